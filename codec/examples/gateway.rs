//! An AMQP 0-9-1 gateway on the codec and `std::net` alone. It answers the login itself, picks a
//! broker by the virtual host, logs in there as the client, and then forwards frames.
//!
//! `cargo run --example gateway VHOST=HOST:PORT...`

use std::collections::HashMap;
use std::io::Write;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;
use std::{env, thread};

use harewire_codec::ReceiveBuffer;
use harewire_codec::amqp::{self, ClientConnection, CloseReason, ConnectionError, ReplyCode};
use harewire_codec::amqp::{HandshakeError, HandshakeOptions, ServerConnection, ServerEvent};

use self::socket::{Result, Socket};

#[path = "shared/socket.rs"]
mod socket;

/// The broker of each virtual host.
type Routes = HashMap<String, String>;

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
    let mut client = Socket::new(client)?;
    let mut server = ServerConnection::new(Default::default(), Duration::ZERO);
    let broker = client.drive(&mut server, None, |server, event, now| {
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
            _ => {}
        }
        Ok(None)
    })?;
    let (broker, frame_max) = broker.ok_or("a client was refused, or gave up")?;
    thread::scope(|scope| {
        let (near, far) = (&client.stream, &broker.stream);
        let up = scope.spawn(move || forward(near, client.input, far, frame_max));
        let down = forward(far, broker.input, near, server.requested().frame_max);
        down.and(up.join().expect("forwarding does not panic"))
    })
}

/// Returns the broker's socket and its frame maximum.
fn log_in(address: &str, mut options: HandshakeOptions) -> Result<(Socket, u32)> {
    // Each side has the frame maximum that it likes, since forwarding splits bodies to fit.
    options.frame_max = 0;
    let mut socket = Socket::new(TcpStream::connect(address)?)?;
    let mut client = ClientConnection::new(options.into(), Duration::ZERO)?;
    // The first event is `Opened`.
    socket.drive(&mut client, None, |_, _, _| Ok(Some(())))?;
    Ok((socket, client.negotiated().frame_max))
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
fn forward(
    mut from: &TcpStream,
    mut buffer: ReceiveBuffer,
    mut to: &TcpStream,
    frame_max: u32,
) -> Result<()> {
    let mut pump = || -> Result<()> {
        from.set_read_timeout(None).and(to.set_write_timeout(None))?;
        loop {
            let mut output = Vec::new();
            let moved = buffer
                .lend(|input| amqp::forward(input, &mut output, frame_max, &Default::default()));
            to.write_all(&output)?;
            moved?;
            if buffer.read_from(&mut from, 0)? == 0 {
                return Ok(());
            }
        }
    };
    let outcome = pump();
    to.shutdown(if outcome.is_ok() { Shutdown::Write } else { Shutdown::Both }).ok();
    outcome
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
