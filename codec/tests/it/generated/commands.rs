//! Every Stream command.

use harewire_codec::Limits;
use harewire_codec::stream::{Frame, Side};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{json, to_value};

use super::*;
use crate::support::{check, rebuild, stream_frames, wire};

/// The key and name of each request, its fields after the correlation id, and the response's.
#[rustfmt::skip]
const REQUESTS: &[(u16, &str, &str, &str)] = &[
    (0x01, "declare-publisher", "publisher_id:u8 reference:str stream:str", "response_code:u16"),
    (0x05, "query-publisher-sequence", "reference:str stream:str", "response_code:u16 sequence:u64"),
    (0x06, "delete-publisher", "publisher_id:u8", "response_code:u16"),
    (0x07, "subscribe", "subscription_id:u8 stream:str offset_specification:spec credit:u16 properties:map?", "response_code:u16"),
    (0x0b, "query-offset", "reference:str stream:str", "response_code:u16 offset:u64"),
    (0x0c, "unsubscribe", "subscription_id:u8", "response_code:u16"),
    (0x0d, "create", "stream:str arguments:map", "response_code:u16"),
    (0x0e, "delete", "stream:str", "response_code:u16"),
    (0x0f, "metadata", "streams:strings", "brokers:brokers streams:streams"),
    (0x11, "peer-properties", "properties:map", "response_code:u16 properties:map"),
    (0x12, "sasl-handshake", "", "response_code:u16 mechanisms:strings"),
    (0x13, "sasl-authenticate", "mechanism:str data:sasl", "response_code:u16 data:str?"),
    (0x15, "open", "virtual_host:str", "response_code:u16 properties:map?"),
    (0x16, "close", "code:u16 reason:str", "response_code:u16"),
    (0x18, "route", "routing_key:str super_stream:str", "response_code:u16 streams:strings"),
    (0x19, "partitions", "super_stream:str", "response_code:u16 streams:strings"),
    (0x1a, "consumer-update", "subscription_id:u8 active:bool", "response_code:u16 offset_specification:spec"),
    (0x1b, "exchange-command-versions", "commands:versions", "response_code:u16 commands:versions"),
    (0x1c, "stream-stats", "stream:str", "response_code:u16 stats:stats"),
    (0x1d, "create-super-stream", "super_stream:str partitions:strings binding_keys:strings arguments:map", "response_code:u16"),
    (0x1e, "delete-super-stream", "super_stream:str", "response_code:u16"),
    (0x1f, "resolve-offset-spec", "stream:str offset_specification:spec properties:map?", "response_code:u16 offset_type:u16 offset:u64"),
];

/// What has no correlation id, apart from Publish and Deliver.
const NOTICES: &[(u16, &str, &str)] = &[
    (0x0003, "publish-confirm", "publisher_id:u8 publishing_ids:ids"),
    (0x0004, "publish-error", "publisher_id:u8 errors:failures"),
    (0x0009, "credit", "subscription_id:u8 credit:i16"),
    (0x8009, "credit-response", "response_code:u16 subscription_id:u8"),
    (0x000a, "store-offset", "reference:str stream:str offset:u64"),
    (0x0010, "metadata-update", "code:u16 stream:str"),
    (0x0014, "tune", "frame_max:u32 heartbeat:u32"),
    (0x8014, "tune-response", "frame_max:u32 heartbeat:u32"),
    (0x0017, "heartbeat", ""),
];

fn counted(items: Vec<Sample>) -> Sample {
    let count = (items.len() as u32).to_be_bytes();
    let (bytes, json) = join(items);
    ([&count[..], &bytes].concat(), json)
}

fn list(item: Samples) -> Samples {
    vec(item, 0..4).prop_map(counted).boxed()
}

fn spec() -> Samples {
    let kind = |id, name: &str| fixed(&[0, id], json!({"type": name}));
    prop_oneof![
        kind(0, "none"),
        kind(1, "first"),
        kind(2, "last"),
        kind(3, "next"),
        vec![kind(4, "offset"), field("value", "u64")].prop_map(merge),
        vec![kind(5, "timestamp"), field("value", "i64")].prop_map(merge),
    ]
    .boxed()
}

fn field(name: &'static str, kind: &'static str) -> Samples {
    if let Some(kind) = kind.strip_suffix('?') {
        return prop_oneof![fixed(&[], json!({})), field(name, kind)].boxed();
    }
    let records = |layout| list(record(layout, field));
    let samples = match kind {
        "bool" => boolean(),
        "u8" => unsigned(1),
        "u16" => unsigned(2),
        "i16" => signed(2),
        "u32" => unsigned(4),
        "u64" => unsigned(8),
        "i64" => signed(8),
        "str" => text(2),
        "filter" => prop_oneof![fixed(&[0xff; 2], Json::Null), text(2)].boxed(),
        "sasl" => prop_oneof![fixed(&[0xff; 4], Json::Null), text(4)].boxed(),
        "spec" => spec(),
        "ids" => list(unsigned(8)),
        "references" => list(unsigned(2)),
        "strings" => list(text(2)),
        "map" => records("key:str value:str"),
        "stats" => records("key:str value:i64"),
        "failures" => records("publishing_id:u64 code:u16"),
        "versions" => records("key:u16 min_version:u16 max_version:u16"),
        "brokers" => records("reference:u16 host:str port:u32"),
        "streams" => records(
            "stream:str response_code:u16 leader_reference:u16 replica_references:references",
        ),
        _ => unreachable!("{kind}"),
    };
    named(name, samples)
}

struct Command {
    key: u16,
    name: String,
    from: Side,
    /// Whether the last field may be left out.
    optional_end: bool,
    bodies: Samples,
}

fn commands() -> Vec<Command> {
    let command = |key: u16, name: String, id, layout: &'static str| Command {
        key,
        name,
        from: if key & 0x8000 == 0 { Side::Client } else { Side::Server },
        optional_end: layout.ends_with('?'),
        bodies: vec![record(id, field), record(layout, field)].prop_map(merge).boxed(),
    };
    let requests = REQUESTS.iter().flat_map(|&(key, name, request, response)| {
        [
            command(key, name.into(), "correlation_id:u32", request),
            command(key | 0x8000, format!("{name}-response"), "correlation_id:u32", response),
        ]
    });
    let notices = NOTICES.iter().map(|&(key, name, layout)| command(key, name.into(), "", layout));
    requests.chain(notices).collect()
}

#[test]
fn every_command_round_trips() {
    for Command { key, name, from, bodies, .. } in commands() {
        check(48, bodies, |(body, fields)| {
            let bytes = wire::stream(key, 1, &body);
            let frame = stream_frames(&bytes, from)[0];
            let expected = json!({"name": name, "version": 1, "fields": fields});
            assert_eq!(to_value(frame).unwrap(), expected);
            assert_eq!(frame.validate(&Limits::default()), Ok(()));
            assert_eq!(rebuild::stream_frame(frame), bytes);

            assert_eq!((frame.key(), frame.is_response()), (key, name.ends_with("-response")));
            assert_eq!(json!(frame.correlation_id()), fields["correlation_id"]);
            let renumbered = frame.with_correlation_id(7);
            assert_eq!(renumbered.correlation_id(), frame.correlation_id().map(|_| 7));
            assert_eq!(renumbered.with_correlation_id(frame.correlation_id().unwrap_or(0)), frame);
            if frame.correlation_id().is_some() {
                assert_eq!(json!(frame.response_code()), fields["response_code"]);
            }
            for request in 0..0x30 {
                assert_eq!(frame.answers(request), key == request | 0x8000);
            }
        });
    }
}

#[test]
fn a_command_that_is_cut_short_is_never_a_frame() {
    let limits = Limits::default();
    for Command { key, from, optional_end, bodies, .. } in commands() {
        check(6, bodies, |(body, _)| {
            let whole = wire::stream(key, 1, &body);
            for len in 0..whole.len() {
                assert_eq!(Frame::decode(&whole[..len], from, &limits), Ok(None));
            }
            let decodes = |&len: &usize| {
                Frame::decode(&wire::stream(key, 1, &body[..len]), from, &limits).is_ok()
            };
            let accepted: Vec<_> = (0..body.len()).filter(decodes).collect();
            assert!(accepted.len() <= optional_end.into(), "{key:#x} cut at {accepted:?}");
        });
    }
}

/// The bytes of an entry, and its records.
fn entry() -> impl Strategy<Value = (Vec<u8>, Vec<Vec<u8>>)> + Clone {
    let message = || vec(any::<u8>(), 0..20);
    let batch = (0..5u8, vec(message(), 0..4)).prop_map(|(id, records)| {
        (wire::batch_of(harewire_codec::stream::Compression(id), &records), records)
    });
    prop_oneof![2 => message().prop_map(|bytes| (sized(4, &bytes), vec![bytes])), 1 => batch]
}

/// No cut of a frame whose entries are read lazily passes both decoding and validation.
fn assert_no_cut_is_valid(frame: &[u8]) {
    let limits = Limits::default();
    for len in 8..frame.len() {
        let cut = sized(4, &frame[4..len]);
        let decoded = Frame::decode(&cut, Side::Client, &limits);
        assert!(decoded.and_then(|frame| frame.unwrap().0.validate(&limits)).is_err());
    }
}

#[test]
fn publishes_round_trip() {
    for (version, layout) in
        [(1, "publishing_id:u64"), (2, "publishing_id:u64 filter_value:filter")]
    {
        check(48, (any::<u8>(), vec((record(layout, field), entry()), 1..4)), |(id, entries)| {
            let mut body = [&[id][..], &(entries.len() as u32).to_be_bytes()].concat();
            let mut records = Vec::new();
            for ((prefix, fields), (entry, messages)) in &entries {
                body.extend(prefix.iter().chain(entry));
                let id = &fields["publishing_id"];
                records.extend(
                    messages.iter().map(|m| json!({"publishing_id": id, "hex": hex_of(m)})),
                );
            }
            let bytes = wire::stream(2, version, &body);
            let frame = stream_frames(&bytes, Side::Client)[0];
            let actual = &to_value(frame).unwrap()["fields"];
            assert_eq!(
                (&actual["publisher_id"], &actual["records"]),
                (&json!(id), &json!(records))
            );
            for (at, ((_, fields), _)) in entries.iter().enumerate() {
                assert_eq!(actual["entries"][at].get("filter_value"), fields.get("filter_value"));
            }
            assert_eq!(rebuild::stream_frame(frame), bytes);
            assert_no_cut_is_valid(&bytes);
        });
    }
}

#[test]
fn deliveries_round_trip_and_give_their_records_from_any_offset() {
    check(128, vec(entry(), 0..6), |entries| {
        let (data, messages): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        let messages = messages.concat();
        let bytes = wire::delivery(data.len() as u16, messages.len() as u32, &data.concat());
        for start in 99..=101 + messages.len() as u64 {
            let expected = (100..).zip(messages.clone()).filter(|record| record.0 >= start);
            let expected: Vec<_> = expected.map(Ok).collect();
            assert_eq!(wire::records(wire::chunk_of(&bytes), start), expected);
        }
        assert_eq!(rebuild::stream_frame(stream_frames(&bytes, Side::Server)[0]), bytes);
        assert_no_cut_is_valid(&bytes);
    });
}
