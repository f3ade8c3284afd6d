//! TLS and client certificates.

use std::{fs, path::Path};

use harewire_client::codec::Credentials;
use harewire_client::{Error, ErrorKind, TlsOptions, amqp, stream};
use harewire_testbed::shared;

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
