//! Every recorded client, with a server in place of the broker.
//!
//! The application decides as the broker did. What it is told is held to the expected decoding of
//! the client's frames, and what the connection sends by itself to that of the broker's.

use harewire_codec::stream::Side;
use serde_json::Value;

use super::{reason, server};
use crate::support::corpus::{Recording, STREAM};
use crate::support::stream_frames;

/// The conversations whose client breaks the rules, how, and the last that the application is told.
const BREACHES: [(&str, &str, &[&str]); 3] = [
    ("raw-bad-mechanism", "it picks a mechanism that was not offered", &["error: violation 7"]),
    ("raw-reauthenticate", "it renews with another mechanism", &["error: violation 20"]),
    ("raw-server-close", "it sends an unknown command", &["closing 13", "closed"]),
];

/// The frames that a connection sends without the application's spelling them out.
const OWN: [&str; 8] = [
    "peer-properties-response",
    "sasl-handshake-response",
    "sasl-authenticate-response",
    "tune",
    "open-response",
    "exchange-command-versions-response",
    "close",
    "close-response",
];

#[test]
fn every_recorded_client_gets_the_brokers_answers() {
    let mut breaches = 0;
    for [client, broker] in STREAM.as_chunks().0 {
        let name = client.name.strip_suffix(".client").unwrap();
        assert_eq!(broker.name, format!("{name}.server"));
        let (told, wire) = replay(client, broker);

        let sent = stream_frames(&wire, Side::Server).into_iter().map(|frame| {
            let code = frame.response_code().map(|code| code.0.into());
            (frame.name(), frame.correlation_id().map(u64::from), code)
        });
        let own = broker.frames.iter().filter(|frame| OWN.contains(&name_of(frame)));
        let expected = own.map(|frame| {
            (name_of(frame), frame["fields"]["correlation_id"].as_u64(), code_of(frame))
        });
        assert_eq!(sent.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "{name}");

        match BREACHES.iter().find(|breach| breach.0 == name) {
            Some((_, how, last)) => {
                assert_eq!(told[told.len() - last.len()..], **last, "{name}: {how}");
                breaches += 1;
            }
            None => {
                let is_refused = name.ends_with("-bad-login") || name.ends_with("-bad-vhost");
                let mut expected = events_of(client);
                expected.extend(is_refused.then(|| "closed".into()));
                assert_eq!(told, expected, "{name}");
            }
        }
    }
    assert_eq!(breaches, BREACHES.len());
}

/// Returns what the application was told, and what the connection sent.
fn replay(client: &Recording, broker: &Recording) -> (Vec<String>, Vec<u8>) {
    let mut server = server(|o| o.mechanisms.extend(["ANONYMOUS".into(), "RABBIT-CR-DEMO".into()]));
    let is_decision =
        |frame: &&Value| matches!(name_of(frame), "sasl-authenticate-response" | "open-response");
    let mut decisions = broker.frames.iter().filter(is_decision).filter_map(code_of);
    let mut told = Vec::new();
    for bytes in client.pieces() {
        let events = server.feed(bytes);
        if events.iter().any(|event| event.starts_with("login ") || event.starts_with("open ")) {
            let outcome = match decisions.next().unwrap() {
                1 => server.accept(Default::default()),
                10 => server.challenge(b"?"),
                code => server.close(&reason(code as u16)),
            };
            outcome.unwrap();
        }
        told.extend(events);
    }
    told.extend(server.feed(&[]));
    (told, server.written())
}

/// The events that the frames of a client which keeps the rules stand for.
fn events_of(client: &Recording) -> Vec<String> {
    let events = client.frames.iter().filter_map(|frame| {
        let text = |field: &str| frame["fields"][field].as_str().unwrap();
        Some(match name_of(frame) {
            "peer-properties" | "sasl-handshake" | "tune" | "tune-response" => return None,
            "heartbeat" | "exchange-command-versions" => return None,
            "sasl-authenticate" => format!("login {}", text("mechanism")),
            "open" => format!("open {}", text("virtual_host")),
            "publish" => {
                format!("publish {}", frame["fields"]["entries"].as_array().unwrap().len())
            }
            "close" => "closed".into(),
            name => format!("request {name}"),
        })
    });
    events.collect()
}

fn name_of(frame: &Value) -> &str {
    frame["name"].as_str().unwrap()
}

fn code_of(frame: &Value) -> Option<u64> {
    frame["fields"]["response_code"].as_u64()
}
