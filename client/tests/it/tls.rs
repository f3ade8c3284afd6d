//! TLS and client certificates.

use std::{fs, path::Path, time::Duration};

use harewire_client::codec::Credentials;
use harewire_client::{Error, ErrorKind, TlsOptions, amqp, rustls, stream};
use harewire_testbed::shared;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::script::Peer;
use crate::support::{event, from, new_queue, open, put};

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap()
}

fn trusting() -> TlsOptions {
    TlsOptions::new().with_roots(read(&shared().tls().ca))
}

/// Connects over both protocols, and gives what became of each.
async fn connect(tls: TlsOptions, credentials: Credentials) -> [Result<(), Error>; 2] {
    let mut amqp: amqp::Options = shared().tls().amqp_uri().parse().unwrap();
    let mut stream: stream::Options = shared().tls().stream_uri().parse().unwrap();
    (amqp.tls, amqp.handshake.credentials) = (Some(tls.clone()), credentials.clone());
    (stream.tls, stream.handshake.credentials) = (Some(tls), credentials);
    [
        amqp::Connection::connect(&amqp).await.map(drop),
        stream::Connection::connect(&stream).await.map(drop),
    ]
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_uri_with_certificate_files_logs_in_with_external_and_carries_large_messages() {
    let tls = shared().tls();
    let [ca, chain, key] = [&tls.ca, &tls.client_cert, &tls.client_key].map(|path| path.display());
    let uri = format!(
        "amqps://{}?auth_mechanism=external&cacertfile={ca}&certfile={chain}&keyfile={key}",
        tls.amqp_addr
    );
    let (connection, channel, mut events) = open(&uri.parse().unwrap()).await;
    let (queue, body) = (new_queue(&channel).await, vec![7; 3 << 20]);
    put(&channel, &queue, &body).await;
    channel.call(from(&queue)).await.unwrap();
    assert!(*event!(events, amqp::Event::Delivery(delivery) => delivery).body() == body);
    connection.close().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn both_protocols_connect_with_pem_as_editors_save_it() {
    let tls = shared().tls();
    let saved =
        |path| format!("\u{feff}  {}", fs::read_to_string(path).unwrap().replace('\n', "\r\n    "));
    let options = TlsOptions::new().with_roots(saved(&tls.ca));
    for outcome in connect(options.clone(), Credentials::default()).await {
        outcome.unwrap();
    }

    let options = options.with_client_certificate(saved(&tls.client_cert), saved(&tls.client_key));
    let [amqp, stream] = connect(options, Credentials::external()).await;
    amqp.unwrap();
    // 3.10 offers EXTERNAL over the Stream protocol and then hangs up.
    assert_eq!(stream.is_ok(), shared().version().at_least(3, 13), "{stream:?}");
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_certificate_that_either_side_does_not_trust_is_a_tls_error() {
    let tls = shared().tls();
    let stranger = (read(&tls.untrusted_client_cert), read(&tls.untrusted_client_key));
    for (options, expected) in [
        (TlsOptions::new(), "certificate"),
        (TlsOptions::new().with_roots(read(&tls.untrusted_ca)), "invalid peer certificate"),
        (trusting().with_server_name("other.invalid"), "other.invalid"),
        (
            trusting().with_client_certificate(stranger.0, stranger.1),
            "check the client certificate",
        ),
        (
            trusting().with_client_certificate(read(&tls.client_cert), read(&tls.ca)),
            "not a private key",
        ),
    ] {
        for outcome in connect(options, Credentials::default()).await {
            let error = outcome.unwrap_err();
            assert!(
                error.kind() == ErrorKind::Tls && error.to_string().contains(expected),
                "{error:?}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn tls_on_only_one_side_is_named() {
    let mut options: amqp::Options = shared().amqp_uri().parse().unwrap();
    options.tls = Some(trusting());
    let to_plain = amqp::Connection::connect(&options).await.unwrap_err();
    (options.tls, options.port) = (None, shared().tls().amqp_addr.port());
    let to_secure = amqp::Connection::connect(&options).await.unwrap_err();
    for error in [to_plain, to_secure] {
        assert!(
            matches!(error.kind(), ErrorKind::WrongProtocol | ErrorKind::NoGreeting),
            "{error:?}"
        );
        assert!(error.to_string().contains("TLS"), "{error}");
    }
}

#[tokio::test]
async fn unusable_roots_are_named() {
    let utf16: Vec<u8> =
        "\u{feff}-----BEGIN CERTIFICATE-----".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let missing =
        "amqps://?cacertfile=/no/such/ca.pem".parse::<amqp::Options>().unwrap().tls.unwrap();
    for (tls, expected) in [
        (TlsOptions::new().with_roots("ca.pem"), "neither PEM nor DER"),
        (
            TlsOptions::new().with_roots("-----BEGIN PUBLIC KEY-----\n-----END PUBLIC KEY-----"),
            "no readable CERTIFICATE",
        ),
        (TlsOptions::new().with_roots(utf16), "UTF-16"),
        (missing, "/no/such/ca.pem"),
    ] {
        let (mut options, (_peer, pipe)) = (amqp::Options::default(), Peer::new());
        options.tls = Some(tls);
        let error = amqp::Connection::connect_over(pipe, &options).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Tls && error.to_string().contains(expected),
            "{error:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_callers_own_configuration_is_used_as_it_is() {
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&shared().tls().ca).unwrap()).unwrap();
    #[allow(deprecated, reason = "it is the provider that this crate builds")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS12])
        .unwrap();
    let tls = TlsOptions::from_config(config.with_root_certificates(roots).with_no_client_auth());
    for outcome in connect(tls.clone(), Credentials::default()).await {
        outcome.unwrap();
    }
    let [amqp, _] = connect(tls.with_roots("ignored"), Credentials::default()).await;
    assert_eq!(amqp.unwrap_err().kind(), ErrorKind::Tls);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_certificate_file_is_read_again_only_when_it_has_changed() {
    let (tls, name) = (shared().tls(), harewire_testbed::unique_name("ca"));
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let len = fs::copy(&tls.ca, &path).unwrap() as usize;
    let options =
        format!("amqps://{}?cacertfile={}", tls.amqp_addr, path.display()).parse().unwrap();
    amqp::Connection::connect(&options).await.unwrap();

    let modified = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, vec![b'x'; len]).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    amqp::Connection::connect(&options.clone()).await.unwrap();

    fs::write(&path, "changed").unwrap();
    assert_eq!(amqp::Connection::connect(&options).await.unwrap_err().kind(), ErrorKind::Tls);
    fs::remove_file(path).unwrap();
}

/// Forwards one connection, and takes 100 kB/s from the client.
async fn slow_link(listener: tokio::net::TcpListener, broker: std::net::SocketAddr) {
    let (mut client, _) = listener.accept().await.unwrap();
    let mut broker = tokio::net::TcpStream::connect(broker).await.unwrap();
    let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) =
        (client.split(), broker.split());
    let upstream = async {
        let mut buffer = [0; 5000];
        while let Ok(len @ 1..) = from_client.read(&mut buffer).await {
            to_broker.write_all(&buffer[..len]).await.unwrap();
            tokio::time::sleep(Duration::from_micros(10 * len as u64)).await;
        }
    };
    let _ = tokio::join!(upstream, tokio::io::copy(&mut from_broker, &mut to_client));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_slow_link_does_not_time_out_while_bytes_move() {
    // A small buffer keeps the link's far end from hiding seconds of data.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(8192).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let mut options: amqp::Options =
        format!("amqps://{}", socket.local_addr().unwrap()).parse().unwrap();
    (options.tls, options.timeout) = (Some(trusting()), Duration::from_secs(2));
    tokio::spawn(slow_link(socket.listen(1).unwrap(), shared().tls().amqp_addr));

    let (connection, channel, _) = open(&options).await;
    put(&channel, "nowhere", vec![0; 600_000]).await;
    connection.close().await.unwrap();
}
