//! Opening connections, and each way in which that fails.

use std::time::Duration;

use harewire_client::codec::Credentials;
use harewire_client::codec::amqp::ReplyCode;
use harewire_client::codec::stream::ResponseCode;
use harewire_client::{Error, ErrorKind, amqp, stream};
use harewire_testbed::{Cluster, unique_name};
use tokio::net::{TcpSocket, TcpStream};

use crate::script::Peer;
use crate::support::*;

async fn amqp_failure(change: impl FnOnce(&mut amqp::Options)) -> Error {
    let mut options = amqp_options();
    change(&mut options);
    amqp::Connection::connect(&options).await.unwrap_err()
}

async fn stream_failure(change: impl FnOnce(&mut stream::Options)) -> Error {
    let mut options = stream_options();
    change(&mut options);
    stream::Connection::connect(&options).await.unwrap_err()
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn defaults_connect_and_the_name_reaches_operators() {
    // Listing Stream connections fails on, and ends, any that is in its handshake, so the node is
    // not shared with other tests.
    let cluster = Cluster::one_node().start();
    let node = cluster.node(0);
    let name = unique_name("named");
    let mut amqp_options: amqp::Options = node.amqp_uri().parse().unwrap();
    let mut stream_options: stream::Options = node.stream_uri().parse().unwrap();
    amqp_options.handshake.connection_name = Some(name.clone());
    amqp_options.handshake.frame_max = 4096;
    stream_options.handshake.connection_name = Some(name.clone());
    let (amqp, _events) = amqp::Connection::connect(&amqp_options).await.unwrap();
    let (stream, _events) = stream::Connection::connect(&stream_options).await.unwrap();

    let agreed = amqp.negotiated();
    assert_eq!(agreed.server_properties.view().get("product").unwrap(), Some("RabbitMQ".into()));
    assert_eq!((agreed.frame_max, agreed.channel_max, agreed.heartbeat), (8192, 2047, 60));
    let agreed = stream.negotiated();
    assert_eq!(agreed.connection_properties.view().get("advertised_host").unwrap(), "127.0.0.1");
    assert_eq!((agreed.frame_max, agreed.heartbeat), (1 << 20, 60));
    assert_eq!(agreed.commands.is_some(), node.version().at_least(3, 11));

    assert!(node.ctl(&["list_connections", "client_properties"]).contains(&name));
    assert!(
        node.tool("streams", &["list_stream_connections", "client_properties"]).contains(&name)
    );
    amqp.close().await.unwrap();
    stream.close().await.unwrap();
    assert_eq!(
        (amqp.closed().await.kind(), stream.closed().await.kind()),
        (ErrorKind::ClosedLocally, ErrorKind::ClosedLocally)
    );
}

#[tokio::test]
async fn other_mechanisms_and_transports_connect() {
    let mut all = vec![Credentials::amqplain("guest", "guest")];
    all.extend(broker_is_at_least(4, 0).then(Credentials::anonymous));
    for credentials in all {
        let (mut amqp_options, mut stream_options) =
            (amqp::Options::default(), stream::Options::default());
        amqp_options.handshake.credentials = credentials.clone();
        stream_options.handshake.credentials = credentials;
        let socket = TcpStream::connect(amqp_addr()).await.unwrap();
        amqp::Connection::connect_over(socket, &amqp_options)
            .await
            .unwrap()
            .0
            .close()
            .await
            .unwrap();
        let socket = TcpStream::connect(stream_addr()).await.unwrap();
        stream::Connection::connect_over(socket, &stream_options)
            .await
            .unwrap()
            .0
            .close()
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn a_wrong_password_mechanism_virtual_host_or_port_each_has_its_own_error() {
    let wrong = || Credentials::plain("guest", "hunter2");
    let short = Duration::from_secs(2);
    let (a, b, c, d, e, f, g, h) = tokio::join!(
        amqp_failure(|o| o.handshake.credentials = wrong()),
        stream_failure(|o| o.handshake.credentials = wrong()),
        amqp_failure(|o| o.handshake.virtual_host = "missing".into()),
        stream_failure(|o| o.handshake.virtual_host = "missing".into()),
        amqp_failure(|o| o.handshake.credentials = Credentials::custom("MD5", [])),
        stream_failure(|o| o.handshake.credentials = Credentials::custom("MD5", [])),
        amqp_failure(|o| (o.port, o.connect_timeout) = (stream_addr().port(), short)),
        stream_failure(|o| o.port = amqp_addr().port()),
    );
    assert_eq!(
        (a.kind(), a.reply_code()),
        (ErrorKind::LoginRefused, Some(ReplyCode::ACCESS_REFUSED))
    );
    assert_eq!(
        (b.kind(), b.response_code()),
        (ErrorKind::LoginRefused, Some(ResponseCode::AUTHENTICATION_FAILURE))
    );
    assert_eq!(
        (c.kind(), c.reply_code()),
        (ErrorKind::VirtualHostRefused, Some(ReplyCode::NOT_ALLOWED))
    );
    assert_eq!(d.kind(), ErrorKind::VirtualHostRefused);
    for error in [e, f] {
        assert!(
            error.kind() == ErrorKind::LoginRefused && error.to_string().contains("PLAIN"),
            "{error}"
        );
    }
    assert!(
        g.kind() == ErrorKind::NoGreeting && g.to_string().contains("the port for AMQP 0-9-1"),
        "{g}"
    );
    assert_eq!(h.kind(), ErrorKind::WrongProtocol);
    assert_eq!(h.to_string(), "the port speaks AMQP, not the Stream protocol");
    assert!(!format!("{a:?}{b:?}").contains("hunter2"));
}

#[tokio::test]
async fn secrets_are_renewed_on_a_live_connection() {
    let (amqp, _events) = amqp::Connection::connect(&amqp_options()).await.unwrap();
    amqp.update_secret("guest").await.unwrap();
    amqp.open_channel().await.unwrap();

    let (stream, _events) = stream::Connection::connect(&stream_options()).await.unwrap();
    if broker_is_at_least(3, 13) {
        stream.update_secret("guest").await.unwrap();
        let error = stream.update_secret("wrong").await.unwrap_err();
        assert_eq!(error.response_code(), Some(ResponseCode::AUTHENTICATION_FAILURE));
    } else {
        assert_eq!(stream.update_secret("guest").await.unwrap_err().kind(), ErrorKind::Unsupported);
        stream.close().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_of_another_kind_is_named() {
    for (answer, kind, expected) in [
        (&b"HTTP/1.1 400 Bad Request\r\n"[..], ErrorKind::WrongProtocol, "the port speaks HTTP"),
        (b"\x15\x03\x03\0\x02\x02\x0a", ErrorKind::WrongProtocol, "the port speaks TLS"),
        (b"\nSSH-2.0", ErrorKind::WrongProtocol, "the port speaks another protocol"),
        (b"AMQP\x03\x01\0\0", ErrorKind::WrongProtocol, "AMQP"),
        (b"", ErrorKind::NoGreeting, "did not answer within 30s"),
    ] {
        let ((mut one, to_one), (mut other, to_other)) = (Peer::new(), Peer::new());
        tokio::join!(one.write(answer), other.write(answer));
        for error in [
            amqp::Connection::connect_over(to_one, &Default::default()).await.unwrap_err(),
            stream::Connection::connect_over(to_other, &Default::default()).await.unwrap_err(),
        ] {
            assert!(error.kind() == kind && error.to_string().contains(expected), "{error:?}");
        }
    }
}

#[tokio::test]
async fn a_closed_port_is_an_io_error_that_names_it() {
    // Bound and not listening, so that nothing else can have the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let error =
        amqp::Connection::connect(&format!("amqp://{address}").parse().unwrap()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.io_kind()),
        (ErrorKind::Io, Some(std::io::ErrorKind::ConnectionRefused))
    );
    assert!(error.to_string().starts_with(&format!("cannot connect to {address}")), "{error}");
}
