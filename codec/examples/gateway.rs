//! An AMQP 0-9-1 gateway on the codec and `std::net` alone. It answers the login itself, picks a
//! broker by the virtual host, logs in there as the client, and then forwards frames.
//!
//! `cargo run --example gateway VHOST=HOST:PORT...`

use std::collections::HashMap;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;
use std::{env, thread};

use harewire_codec::amqp::{self, ClientConnection, CloseReason, ConnectionError, ReplyCode};
use harewire_codec::amqp::{HandshakeError, HandshakeOptions, ServerConnection, ServerEvent};

use self::pump::{Result, pump};

#[path = "shared/pump.rs"]
mod pump;

/// The broker of each virtual host.
type Routes = HashMap<String, String>;
/// How long a peer may be silent during its login.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(10));

fn main() -> Result<()> {
    let route = |arg: String| arg.rsplit_once('=').map(|(name, to)| (name.into(), to.into()));
    let routes: Option<Routes> = env::args().skip(1).map(route).collect();
    let routes = routes.filter(|routes| !routes.is_empty());
    let routes = routes.ok_or("give routes, each as VHOST=HOST:PORT")?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("connect to amqp://{}", listener.local_addr()?);
    loop {
        let (socket, routes) = (listener.accept()?.0, routes.clone());
        thread::spawn(move || serve(socket, &routes).map_err(|error| eprintln!("{error}")));
    }
}

fn serve(client: TcpStream, routes: &Routes) -> Result<()> {
    let (mut server, mut unread) =
        (ServerConnection::new(Default::default(), Duration::ZERO), vec![]);
    let broker = pump(&client, &client, &mut unread, PATIENCE, |input, output, now| {
        let broker = admit(&mut server, input, now, routes);
        server.output().write_to(output)?;
        broker
    })?;
    let Some(broker) = broker else { return Ok(()) };
    thread::scope(|scope| {
        let up = scope.spawn(|| forward(&client, &broker.socket, unread, broker.frame_max));
        let down =
            forward(&broker.socket, &client, broker.unread.clone(), server.requested().frame_max);
        down.and(up.join().expect("forwarding does not panic"))
    })
}

/// Takes the client's login a step further, and gives its broker once both have agreed.
fn admit(
    server: &mut ServerConnection,
    input: &mut &[u8],
    now: Duration,
    routes: &Routes,
) -> Result<Option<Broker>> {
    server.handle_timeout(now);
    while let Some(event) = server.handle_input(input, now)? {
        match event {
            // The broker judges the credentials, once the virtual host has said which broker.
            ServerEvent::Login(_) => server.accept(now)?,
            ServerEvent::Open { virtual_host, .. } => match routes.get(virtual_host) {
                Some(address) => match log_in(address, server.requested().clone()) {
                    Ok(broker) => return Ok(server.accept(now).map(|()| Some(broker))?),
                    Err(error) => server.close(&refusal(&*error))?,
                },
                None => server.close(&CloseReason::new(ReplyCode::NOT_ALLOWED, "no such vhost"))?,
            },
            _ => return Err("a client was refused, or gave up".into()),
        }
    }
    Ok(None)
}

struct Broker {
    socket: TcpStream,
    unread: Vec<u8>,
    frame_max: u32,
}

fn log_in(address: &str, mut options: HandshakeOptions) -> Result<Broker> {
    // Each side has the frame maximum that it likes, since forwarding splits bodies to fit.
    options.frame_max = 0;
    let (socket, mut unread) = (TcpStream::connect(address)?, vec![]);
    let mut client = ClientConnection::new(options.into(), Duration::ZERO)?;
    let opened = pump(&socket, &socket, &mut unread, PATIENCE, |input, output, now| {
        let opened = client.handle_input(input, now).map(|event| event.map(drop));
        client.output().write_to(output)?;
        Ok(opened?)
    })?;
    opened.ok_or("the broker closed the socket during the login")?;
    Ok(Broker { socket, unread, frame_max: client.negotiated().frame_max })
}

/// The broker's own refusal, or else why it could not be asked.
fn refusal(error: &(dyn std::error::Error + 'static)) -> CloseReason {
    match error.downcast_ref() {
        Some(ConnectionError::Handshake(
            HandshakeError::LoginRefused { code, text, .. }
            | HandshakeError::VirtualHostRefused { code, text, .. }
            | HandshakeError::ConnectionClosed { code, text, .. },
        )) => CloseReason::new(*code, text),
        _ => CloseReason::new(ReplyCode::CONNECTION_FORCED, error),
    }
}

/// Moves frames, heartbeats and closes among them, until either side ends.
fn forward(from: &TcpStream, to: &TcpStream, mut unread: Vec<u8>, frame_max: u32) -> Result<()> {
    let outcome = pump::<()>(from, to, &mut unread, None, |input, output, _| {
        Ok(amqp::forward(input, output, frame_max, &Default::default()).map(|()| None)?)
    });
    to.shutdown(if outcome.is_ok() { Shutdown::Write } else { Shutdown::Both }).ok();
    outcome.map(drop)
}

/// `scripts/interop-proxy` has the tests with pika and RabbitMQ.
#[test]
fn a_login_is_judged_by_the_broker_of_its_virtual_host() {
    let mock = harewire_mock::Broker::builder().deny_deprecated().start().unwrap();
    let routes = ["/", "absent"].map(|name| (name.into(), mock.amqp_addr().to_string())).into();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let gateway = listener.local_addr().unwrap().to_string();
    thread::spawn(move || listener.incoming().for_each(|it| drop(serve(it.unwrap(), &routes))));

    let try_as = |password, virtual_host: &str| {
        let mut options = HandshakeOptions::default();
        options.credentials = harewire_codec::Credentials::plain("guest", password);
        options.virtual_host = virtual_host.into();
        log_in(&gateway, options).map(drop).map_err(|error| refusal(&*error).code)
    };
    assert_eq!(try_as("guest", "/"), Ok(()));
    assert_eq!(try_as("wrong", "/"), Err(ReplyCode::ACCESS_REFUSED));
    assert_eq!(try_as("guest", "absent"), Err(ReplyCode::NOT_ALLOWED));
    assert_eq!(try_as("guest", "unrouted"), Err(ReplyCode::NOT_ALLOWED));
}
