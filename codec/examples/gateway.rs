//! An AMQP 0-9-1 gateway on the codec and `std::net` alone. It answers the login itself, picks a
//! broker by the virtual host, logs in there as the client, and then forwards frames.
//!
//! `cargo run --example gateway [VHOST=HOST:PORT]...`. With no route, `/` leads to a mock broker.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{env, thread};

use harewire_codec::amqp::{self, ClientConnection, CloseReason, ConnectionError, ReplyCode};
use harewire_codec::amqp::{HandshakeError, HandshakeOptions, ServerConnection, ServerEvent};

type Error = Box<dyn std::error::Error + Send + Sync>;
/// The broker of each virtual host.
type Routes = HashMap<String, String>;

fn main() -> Result<(), Error> {
    let route = |arg: String| arg.rsplit_once('=').map(|(name, to)| (name.into(), to.into()));
    let routes: Option<Routes> = env::args().skip(1).map(route).collect();
    let mut routes = routes.ok_or("write a route as VHOST=HOST:PORT")?;
    let mock;
    if routes.is_empty() {
        mock = harewire_mock::Broker::builder().deny_deprecated().start()?;
        routes.insert("/".into(), mock.amqp_addr().to_string());
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("connect to amqp://{}", listener.local_addr()?);
    loop {
        let (socket, routes) = (listener.accept()?.0, routes.clone());
        thread::spawn(move || serve(socket, &routes).map_err(|error| eprintln!("{error}")));
    }
}

fn serve(socket: TcpStream, routes: &Routes) -> Result<(), Error> {
    let mut client = Peer::new(socket)?;
    let mut server = ServerConnection::new(Default::default(), Duration::ZERO);
    let broker = admit(&mut client, &mut server, routes);
    server.output().write_to(&mut client.socket)?;
    client.frame_max = server.requested().frame_max;
    let Some(broker) = broker? else { return Ok(()) };
    thread::scope(|scope| {
        let up = scope.spawn(|| forward(&client, &broker));
        forward(&broker, &client).and(up.join().expect("forwarding does not panic"))
    })
}

/// Leads the client's login, and gives its broker unless it has been refused.
fn admit(
    client: &mut Peer,
    server: &mut ServerConnection,
    routes: &Routes,
) -> Result<Option<Peer>, Error> {
    let (clock, mut broker) = (Instant::now(), None);
    while broker.is_none() {
        server.output().write_to(&mut client.socket)?;
        if !read(&client.socket, &mut client.input)? {
            server.handle_eof();
        }
        let mut rest = &client.input[..];
        while broker.is_none()
            && let Some(event) = server.handle_input(&mut rest, clock.elapsed())?
        {
            match event {
                // The broker judges the credentials, once the virtual host has said which broker.
                ServerEvent::Login(_) => server.accept(clock.elapsed())?,
                ServerEvent::Open { virtual_host, .. } => match routes.get(virtual_host) {
                    Some(address) => match log_in(address, server.requested().clone()) {
                        Ok(peer) => broker = Some(peer),
                        Err(error) => server.close(&refusal(&error))?,
                    },
                    None => {
                        server.close(&CloseReason::new(ReplyCode::NOT_ALLOWED, "no such vhost"))?
                    }
                },
                _ => return Ok(None),
            }
        }
        client.input.drain(..client.input.len() - rest.len());
    }
    server.accept(clock.elapsed())?;
    Ok(broker)
}

fn log_in(address: &str, mut options: HandshakeOptions) -> Result<Peer, Error> {
    // Each side has the frame maximum that it likes, since forwarding splits bodies to fit.
    options.frame_max = 0;
    let (mut broker, clock) = (Peer::new(TcpStream::connect(address)?)?, Instant::now());
    let mut client = ClientConnection::new(options.into(), clock.elapsed())?;
    loop {
        let mut rest = &broker.input[..];
        let is_open = client.handle_input(&mut rest, clock.elapsed()).map(|event| event.is_some());
        broker.input.drain(..broker.input.len() - rest.len());
        let written = client.output().write_to(&mut broker.socket);
        if is_open? {
            return Ok(Peer { frame_max: client.negotiated().frame_max, ..broker });
        } else if written.is_err() || !read(&broker.socket, &mut broker.input)? {
            client.handle_eof();
        }
    }
}

/// The broker's own refusal, or else why it could not be asked.
fn refusal(error: &Error) -> CloseReason {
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
fn forward(from: &Peer, to: &Peer) -> Result<(), Error> {
    from.socket.set_read_timeout(None)?;
    let mut input = from.input.clone();
    let mut pump = || loop {
        let (mut rest, mut output) = (&input[..], Vec::new());
        let outcome = amqp::forward(&mut rest, &mut output, to.frame_max, &Default::default());
        input.drain(..input.len() - rest.len());
        (&to.socket).write_all(&output)?;
        outcome?;
        if !read(&from.socket, &mut input)? {
            return Ok(());
        }
    };
    let outcome = pump();
    to.socket.shutdown(if outcome.is_ok() { Shutdown::Write } else { Shutdown::Both }).ok();
    outcome
}

/// Appends what comes next, and says whether the socket is still open.
fn read(mut socket: &TcpStream, input: &mut Vec<u8>) -> io::Result<bool> {
    let mut block = [0; 64 * 1024];
    let len = socket.read(&mut block)?;
    input.extend_from_slice(&block[..len]);
    Ok(len > 0)
}

struct Peer {
    socket: TcpStream,
    /// What has been read and not used.
    input: Vec<u8>,
    frame_max: u32,
}

impl Peer {
    fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(Duration::from_secs(10)))?;
        Ok(Self { socket, input: Vec::new(), frame_max: 0 })
    }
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
        log_in(&gateway, options).map(drop).map_err(|error| refusal(&error).code)
    };
    assert_eq!(try_as("guest", "/"), Ok(()));
    assert_eq!(try_as("wrong", "/"), Err(ReplyCode::ACCESS_REFUSED));
    assert_eq!(try_as("guest", "absent"), Err(ReplyCode::NOT_ALLOWED));
    assert_eq!(try_as("guest", "unrouted"), Err(ReplyCode::NOT_ALLOWED));
}
