//! The shapes of `--json`. A key may be added here. None may go, or change its type or meaning.

use std::time::{Duration, SystemTime};

use harewire_mock::Broker;
use serde_json::json;

use crate::packets::{Tcp, pcap};
use crate::support::{decode, harewire, unhex};

const ACK: &str = "0100010000000d003c0050000000000000000701ce";
/// Publishing id 1, with the body `hi`.
const PUBLISH: &str = "0000001c000200010000000001000000000000000100000007005375a0026869";

#[test]
fn of_a_frame() {
    let mut ack = json!({
        "at": 0, "channel": 1, "name": "basic.ack", "fields": {"delivery_tag": 7, "multiple": true},
    });
    assert_eq!(decode(&["--json"], ACK).clean().json(), [ack.clone()]);

    (ack["at"], ack["connection"], ack["from"]) = (8.into(), 1.into(), "client".into());
    let packet = &packets()[2];
    let dump: String = packet.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(decode(&["--json"], dump).clean().json()[1], ack, "a hex dump has no times");
    ack["time_us"] = 1_700_000_000_002_000_u64.into();
    assert_eq!(decode(&["--json"], capture()).clean().json()[1], ack);

    let publish = &decode(&["--json", "--messages"], PUBLISH).clean().json()[0];
    let keys: Vec<_> = publish.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["at", "fields", "messages", "name", "version"]);
    let message = decode(&["--json"], "005375a0026869").clean().json();
    let section = json!({
        "name": "data",
        "descriptor": {"type": "ulong", "value": 117},
        "value": {"type": "binary", "value": "hi"},
    });
    assert_eq!(message, [json!({"sections": [section]})]);
    assert_eq!(publish["messages"], json!(message));
}

#[test]
fn of_a_summary() {
    let kind = |from, name, bytes| json!({"from": from, "name": name, "frames": 1, "messages": 0, "bytes": bytes});
    let raw = json!({
        "protocol": "amqp", "frames": 1, "messages": 0, "bytes": 21,
        "kinds": [kind(None, "basic.ack", 21)],
    });
    assert_eq!(decode(&["--summary", "--json"], ACK).clean().json(), [raw]);

    let connection = json!({
        "connection": 1, "client": "192.0.2.1:9", "server": "192.0.2.2:5672",
        "protocol": "amqp", "frames": 2, "messages": 0, "bytes": 29,
        "kinds": [kind(Some("client"), "protocol-header", 8), kind(Some("client"), "basic.ack", 21)],
    });
    assert_eq!(decode(&["--summary", "--json"], capture()).clean().json(), [connection]);
}

#[test]
fn of_a_consumed_message() {
    let start = SystemTime::UNIX_EPOCH + Duration::from_millis(1_234);
    let broker = Broker::builder().manual_clock(start).start().unwrap();
    let uri = broker.stream_uri();
    harewire(&["produce", &uri, "s", "--create"], b"a\xc2\x9b\n\xff\n").clean();
    assert_eq!(
        harewire(&["consume", &uri, "s", "--json", "--count", "2"], b"").clean().stdout,
        concat!(
            r#"{"stream":"s","offset":0,"timestamp":1234,"body":"a\u009b"}"#,
            "\n",
            r#"{"stream":"s","offset":1,"timestamp":1234,"body":{"hex":"ff"}}"#,
            "\n",
        )
    );
}

fn capture() -> Vec<u8> {
    pcap(&packets())
}

fn packets() -> Vec<Vec<u8>> {
    let client = unhex(&format!("414d515000000901{ACK}"));
    Tcp::new("192.0.2.1:9", "192.0.2.2:5672").whole(&client, b"", 200)
}
