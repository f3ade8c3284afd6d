//! What a client is told when the broker cannot be reached.

use harewire_client::codec::amqp::ReplyCode;
use harewire_client::codec::stream::ResponseCode;
use harewire_client::{Error, amqp, stream};
use harewire_testbed::shared;

use super::support::{Proxy, Upstream, closed_port};

/// Checks that a client of the proxy, and the proxy's one error, both name `cause`.
async fn assert_refused(proxy: Proxy, cause: &str) {
    let error: Error = if proxy.uri.starts_with("amqp") {
        let error = amqp::Connection::connect(&proxy.uri.parse().unwrap()).await.unwrap_err();
        assert_eq!(error.reply_code(), Some(ReplyCode::CONNECTION_FORCED), "{error}");
        error
    } else {
        let error = stream::Connection::connect(&proxy.uri.parse().unwrap()).await.unwrap_err();
        assert_eq!(error.response_code(), Some(ResponseCode::INTERNAL_ERROR), "{error}");
        error
    };
    assert!(error.broker_text().unwrap().contains(cause), "{error}");
    let run = proxy.stop().says(0, cause);
    assert!(run.stderr.starts_with("error: ") && run.stderr.lines().count() == 1, "{run:?}");
}

#[tokio::test]
async fn a_closed_port() {
    let (_held, closed) = closed_port();
    for scheme in ["amqp", "rabbitmq-stream"] {
        let proxy = Proxy::start(&format!("{scheme}://u:hunter2@{closed}"), &[]);
        assert_refused(proxy, &format!("cannot reach {closed}: Connection refused")).await;
    }
}

#[tokio::test]
async fn the_proxys_own_port() {
    // It is not listening, and both allow the address to be used again, so the proxy can have it.
    let held = tokio::net::TcpSocket::new_v4().unwrap();
    held.set_reuseaddr(true).and(held.bind(([127, 0, 0, 1], 0).into())).unwrap();
    let addr = held.local_addr().unwrap().to_string();
    let _held = cfg!(target_os = "linux").then_some(held);
    let proxy = Proxy::start(&format!("amqp://{addr}"), &["--listen", &addr]);
    assert_refused(proxy, "that is the proxy itself").await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn tls_that_fails_in_any_way() {
    let (tls, silent) = (shared().tls(), Upstream::new());
    let [ca, stranger, chain, key] =
        [&tls.ca, &tls.untrusted_ca, &tls.untrusted_client_cert, &tls.untrusted_client_key]
            .map(|path| path.display());
    for (uri, scheme) in [(tls.amqp_uri(), "amqps"), (tls.stream_uri(), "rabbitmq-stream+tls")] {
        for (upstream, cause) in [
            (format!("{uri}?cacertfile={stranger}"), "UnknownIssuer"),
            (format!("{uri}?cacertfile={ca}&certfile={chain}&keyfile={key}"), "client certificate"),
            (
                format!("{}?cacertfile={ca}&connection_timeout=50", silent.uri(scheme)),
                "no answer within 50ms",
            ),
        ] {
            assert_refused(Proxy::start(&upstream, &[]), cause).await;
        }
    }
}
