//! Reading URIs.

use std::time::Duration;

use harewire_client::{ErrorKind, amqp, stream};

#[test]
fn the_parts_are_read_as_other_clients_read_them() {
    for (uri, login, host, port, virtual_host) in [
        ("amqp://", "guest:guest", "localhost", 5672, "/"),
        ("amqp://user:pass@host:10000/vhost", "user:pass", "host", 10000, "vhost"),
        ("amqp://user%61:%61pass@ho%61st/v%2fhost", "usera:apass", "hoast", 5672, "v/host"),
        ("amqp://:@/", ":", "localhost", 5672, "/"),
        ("amqp://user@", "user:guest", "localhost", 5672, "/"),
        ("amqp://user:pass@", "user:pass", "localhost", 5672, "/"),
        ("amqp://host", "guest:guest", "host", 5672, "/"),
        ("amqp://host:", "guest:guest", "host", 5672, "/"),
        ("amqp://!$&'()*+,;=:!$&'()*+,;=@h", "!$&'()*+,;=:!$&'()*+,;=", "h", 5672, "/"),
        ("amqp://host/team@prod:1", "guest:guest", "host", 5672, "team@prod:1"),
        ("amqp://[::1]/team@prod", "guest:guest", "::1", 5672, "team@prod"),
        ("amqp://u:p@host:1/a:b%40c?other=d%40e/f?", "u:p", "host", 1, "a:b@c"),
        ("amqp://u@host/team@prod?ssl=false", "u:guest", "host", 5672, "team@prod"),
        ("amqps://host?ssl=true", "guest:guest", "host", 5671, "/"),
        ("amqp://:10000", "guest:guest", "localhost", 10000, "/"),
        ("amqp:///vhost", "guest:guest", "localhost", 5672, "vhost"),
        ("amqp://host/", "guest:guest", "host", 5672, "/"),
        ("amqp://host/%2f", "guest:guest", "host", 5672, "/"),
        ("amqp://host/%252f", "guest:guest", "host", 5672, "%2f"),
        ("amqp://host/..", "guest:guest", "host", 5672, ".."),
        ("amqp://[::1]", "guest:guest", "::1", 5672, "/"),
        ("amqps://[::1]:1/é", "guest:guest", "::1", 1, "é"),
        ("amqps://u:a+b:c%40@host?heartbeat=1", "u:a+b:c@", "host", 5671, "/"),
        ("\u{feff} AMQP://host\r\n", "guest:guest", "host", 5672, "/"),
    ] {
        let options: amqp::Options = uri.parse().unwrap();
        let response = format!("\0{}", login.replacen(':', "\0", 1));
        assert_eq!(options.handshake.credentials.response().expose(), response.as_bytes(), "{uri}");
        assert_eq!(
            (&*options.host, options.port, &*options.handshake.virtual_host),
            (host, port, virtual_host)
        );
        assert_eq!(options.tls.is_some(), uri.starts_with("amqps"));
    }
}

#[test]
fn stream_uris_have_their_own_schemes_and_ports() {
    let plain: stream::Options =
        "rabbitmq-stream://u:p@host/v?heartbeat=7&frame_max=9000".parse().unwrap();
    assert_eq!(
        (plain.port, plain.tls.is_some(), &*plain.handshake.virtual_host),
        (5552, false, "v")
    );
    assert_eq!((plain.handshake.heartbeat, plain.handshake.frame_max), (Some(7), 9000));
    let secure: stream::Options = "rabbitmq-stream+tls://host".parse().unwrap();
    assert_eq!((secure.port, secure.tls.is_some()), (5551, true));
    assert_eq!(
        "amqp://host".parse::<stream::Options>().unwrap_err().to_string(),
        "invalid URI: it must start with rabbitmq-stream:// or rabbitmq-stream+tls://"
    );
}

#[test]
fn parameters_set_options() {
    let uri = "amqp://h?heartbeat=0&channel_max=5&connection_timeout=1500&connection_name=a%20b&auth_mechanism=EXTERNAL&x=1";
    let amqp::Options { handshake, connect_timeout, .. } = uri.parse().unwrap();
    assert_eq!((handshake.heartbeat, handshake.channel_max), (Some(0), 5));
    assert_eq!(
        (handshake.connection_name.as_deref(), handshake.credentials.mechanism()),
        (Some("a b"), "EXTERNAL")
    );
    assert_eq!(connect_timeout, Duration::from_millis(1500));
}

#[test]
fn a_parameter_may_hold_an_at_sign() {
    for start in ["amqp://", "amqp://host", "amqp://host:5673/v", "amqp://u:p@host:5673"] {
        let options: amqp::Options = format!("{start}?connection_name=app@host1").parse().unwrap();
        assert_eq!(options.handshake.connection_name.as_deref(), Some("app@host1"));
        assert_ne!(options.host, "host1");
    }
}

#[test]
fn parameters_may_stand_on_lines_of_their_own() {
    let uri =
        "amqps://host?cacertfile=/a@b/ca.pem\r\n  &heartbeat=5\n  &verify=verify_peer\n  &x=1";
    let options: amqp::Options = uri.parse().unwrap();
    assert_eq!(options.handshake.heartbeat, Some(5));
    assert!(format!("{:?}", options.tls).contains(r#"["/a@b/ca.pem"]"#), "{options:?}");
}

#[tokio::test]
async fn the_first_mechanism_that_the_broker_offers_is_used() {
    let broker = harewire_mock::Broker::start().unwrap();
    let lacking = "?auth_mechanism=external&auth_mechanism=crdemo";
    let error = amqp::Connection::connect(&(broker.amqp_uri() + lacking).parse().unwrap()).await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::LoginRefused);

    let query = format!("{lacking}&auth_mechanism=plain");
    amqp::Connection::connect(&(broker.amqp_uri() + &query).parse().unwrap()).await.unwrap();
    stream::Connection::connect(&(broker.stream_uri() + &query).parse().unwrap()).await.unwrap();
}

#[test]
fn a_malformed_uri_names_the_cause_and_never_the_password() {
    for (uri, cause) in [
        ("u:hunter2@host", "must start with amqp://"),
        ("http://u:hunter2@host", "must start with amqp://"),
        ("amqp://u:12/hunter2@host", "%2F"),
        ("amqp://u:x@hunter2@host", "%40"),
        ("amqp://u:?hunter2@host", "%3F"),
        ("amqp://u:12?a=hunter2@host", "%3F"),
        ("amqp://u:a/hunter2@host?connection_name=a@b", "%2F"),
        ("amqp://u:x@y?hunter2@host", "%3F"),
        ("amqp://u/v:hunter2@host", "%2F"),
        ("amqp://app:p@ss/hunter2@host", "%40"),
        ("amqp://app:p@hunter2/x@host:5672", "%40"),
        ("amqp://app:p@ss:1?a=hunter2@host", "%40"),
        ("amqp://u:hunter2%+1@host", "as %25"),
        ("amqp://u:hunter2@host?ssl=true", "ssl needs the scheme with TLS, amqps://"),
        ("amqp://u:hunter2@host?TLS", "TLS needs the scheme with TLS"),
        ("amqp://u:hunter2@host?ssl_options=%7B%7D", "needs the scheme with TLS"),
        ("amqp://u:hunter2@host?cafile=ca.pem", "needs the scheme with TLS"),
        ("amqp://u:hunter2@host?fail_if_no_peer_cert=true", "needs the scheme with TLS"),
        ("amqp://u:#hunter2@host", "%23"),
        ("amqp://u:hunter2%@host", "write `%` in the password as %25"),
        ("amqp://u:hunter2", "the port"),
        ("amqp://u:hunter2@host:65536", "the port"),
        ("amqp://u:hunter2@::1", "the port"),
        ("amqp://u:hunter2@[host]", "IPv6"),
        ("amqp://u:hunter2@a,b", "one name"),
        ("amqp://u:hunter2@host//", "virtual host"),
        ("amqp://u:hunter2@host/%ff", "not UTF-8"),
        ("amqp://u:hunter2@host?heartbeat=soon", "heartbeat must be"),
        ("amqp://u:hunter2@host?auth_mechanism=md5", "auth_mechanism must be"),
        ("amqp://u:hunter2@host?cacertfile=ca.pem", "cacertfile needs the scheme with TLS"),
        ("amqps://u:hunter2@host?keyfile=key.pem", "keyfile needs certfile"),
        ("amqps://u:hunter2@host?verify=verify_none", "cannot be turned off"),
    ] {
        let error = uri.parse::<amqp::Options>().unwrap_err();
        let shown = format!("{error} {error:?}");
        assert_eq!(error.kind(), ErrorKind::InvalidUri);
        assert!(shown.contains(cause) && !shown.contains("hunter2"), "{uri}: {shown}");
    }
}

#[test]
fn options_do_not_show_secrets() {
    let mut options: amqp::Options = "amqps://u:hunter2@host".parse().unwrap();
    options.tls = options.tls.map(|tls| tls.with_client_certificate("chain", "hunter2"));
    let shown = format!("{options:?}");
    assert!(!shown.contains("hunter2") && !shown.contains("104, 117"), "{shown}");
}
