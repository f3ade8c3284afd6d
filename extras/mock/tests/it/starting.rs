//! Starting, connecting and stopping.

use std::io::ErrorKind;
use std::net::Ipv4Addr;

use bytes::BytesMut;
use harewire_codec::{Limits, amqp, stream};
use harewire_mock::{Broker, Protocol};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use crate::script::Script;

#[test]
fn brokers_share_nothing() {
    let (one, other) = (Broker::start().unwrap(), Broker::start().unwrap());
    Script::on(&one).ask("declare jobs");
    assert_eq!(one.queue_names(), ["jobs"]);
    assert!(other.queue_names().is_empty());
}

#[test]
fn dropping_the_broker_ends_its_connections() {
    let broker = Broker::start().unwrap();
    let mut socket = std::net::TcpStream::connect(broker.amqp_addr()).unwrap();
    drop(broker);
    let outcome = std::io::Read::read(&mut socket, &mut [0]).map_err(|error| error.kind());
    assert!(matches!(outcome, Ok(0) | Err(ErrorKind::ConnectionReset)), "{outcome:?}");
}

#[test]
fn a_port_that_is_taken_is_named() {
    let first = Broker::start().unwrap();
    let error = Broker::builder().stream_port(first.amqp_addr().port()).start().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    assert!(error.to_string().contains(&first.amqp_addr().to_string()), "{error}");
}

#[test]
fn the_login_can_be_changed() {
    let options = Broker::builder().credentials("me", "p@ss/é").virtual_host("a/b");
    assert!(!format!("{options:?}").contains("p@ss"));
    let broker = options.start().unwrap();
    assert_eq!(
        broker.amqp_uri(),
        format!("amqp://me:p%40ss%2F%C3%A9@{}/a%2Fb", broker.amqp_addr())
    );

    let mut script = Script::on(&broker);
    assert_eq!(script.ask("connect vhost=a/b"), "connection closed 403");
    assert_eq!(script.ask("connect anonymous vhost=a/b"), "connection closed 403");
    assert_eq!(script.ask("connect user=me password=p@ss/é"), "connection closed 530");
    assert_eq!(script.ask("connect user=me password=p@ss/é vhost=a/b"), "connected");
    assert_eq!(script.ask("s.connect vhost=a/b"), "connection refused authentication-failure");
    assert!(script.ask("s.connect user=me password=p@ss/é vhost=a/b").starts_with("connected"));
}

#[test]
fn stream_clients_are_sent_to_the_advertised_host() {
    let here = "(log ok leader-here=Some(true)";
    // Linux has every address of 127.0.0.0/8, and other systems only the first.
    let address = Ipv4Addr::new(127, 0, 0, if cfg!(target_os = "linux") { 2 } else { 1 });
    let broker = Broker::builder().listen(address).start().unwrap();
    assert_eq!(broker.amqp_addr().ip(), address);
    assert!(Script::on(&broker).ask("s.create log; s.metadata log").starts_with(here));

    let broker = Broker::builder().advertise("::1").start().unwrap();
    assert!(broker.stream_uri().ends_with(&format!("@[::1]:{}/%2F", broker.stream_addr().port())));
    let answer = Script::on(&broker).ask("s.create log; s.metadata log");
    assert!(answer.starts_with("(log ok leader-here=Some(false)"), "{answer}");
}

#[test]
fn an_advertised_host_never_makes_a_broken_uri() {
    let start = |host: &str| Broker::builder().advertise(host).start();
    assert!(start("[::1]").unwrap().amqp_uri().contains("@[::1]:"));
    for host in ["", "mq:5552", "amqp://mq", "[mq]", "a b", &"h".repeat(254)] {
        assert_eq!(start(host).unwrap_err().kind(), std::io::ErrorKind::InvalidInput, "{host}");
    }
}

async fn exchange(pipe: &mut DuplexStream, output: &mut Vec<u8>, input: &mut BytesMut) {
    pipe.write_all(&std::mem::take(output)).await.unwrap();
    assert_ne!(pipe.read_buf(input).await.unwrap(), 0);
}

#[tokio::test]
async fn both_protocols_work_in_memory_from_inside_a_runtime() {
    let (broker, limits) = (Broker::builder().in_memory().start().unwrap(), Limits::default());
    let (mut output, mut input) = (Vec::new(), BytesMut::new());

    let mut first = broker.connect_amqp();
    let mut client = amqp::ClientConnection::new(Default::default(), Default::default()).unwrap();
    while !client.is_open() {
        client.output().write_to(&mut output).unwrap();
        match amqp::OwnedFrame::decode(&mut input, &limits).unwrap() {
            Some(f) => _ = client.handle_input(&mut &f.as_bytes()[..], Default::default()).unwrap(),
            None => exchange(&mut first, &mut output, &mut input).await,
        }
    }

    let mut second = broker.connect_stream();
    let mut client = stream::ClientConnection::new(Default::default(), Default::default()).unwrap();
    while !client.is_open() {
        client.output().write_to(&mut output).unwrap();
        match stream::OwnedFrame::decode(&mut input, stream::Side::Server, &limits).unwrap() {
            Some(f) => _ = client.handle_input(&mut &f.as_bytes()[..], Default::default()).unwrap(),
            None => exchange(&mut second, &mut output, &mut input).await,
        }
    }

    let protocols: Vec<_> = broker.connections().iter().map(|open| open.protocol).collect();
    assert_eq!(protocols, [Protocol::Amqp, Protocol::Stream]);
    drop(broker);
    assert_eq!(first.read_buf(&mut input).await.unwrap(), 0);
    assert_eq!(second.read_buf(&mut input).await.unwrap(), 0);
}
