//! Every Stream command.

use std::collections::BTreeSet;

use harewire_codec::Limits;
use harewire_codec::stream::{Batch, ChunkBuf, Compression, Frame, OwnedFrame, Scratch, Side};
use serde_json::{Value as Json, json, to_value};

use super::reached;
use super::reader::{Reader, hex_of};
use crate::support::wire::sized;
use crate::support::{rebuild, stream_frames, wire};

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

fn field(reader: &mut Reader<'_>, kind: &str) -> Json {
    let mut list = |item: &dyn Fn(&mut Reader<'_>) -> Json| {
        (0..reader.unsigned(4)).map(|_| item(reader)).collect()
    };
    let mut records = |layout| list(&|reader| reader.record(layout, field));
    match kind {
        "map" => records("key:str value:str"),
        "stats" => records("key:str value:i64"),
        "failures" => records("publishing_id:u64 code:u16"),
        "versions" => records("key:u16 min_version:u16 max_version:u16"),
        "brokers" => records("reference:u16 host:str port:u32"),
        "streams" => records(
            "stream:str response_code:u16 leader_reference:u16 replica_references:references",
        ),
        "ids" => list(&|reader| json!(reader.unsigned(8))),
        "references" => list(&|reader| json!(reader.unsigned(2))),
        "strings" => list(&|reader| reader.text(2)),
        "bool" => json!(reader.unsigned(1) != 0),
        "str" => reader.text(2),
        "filter" => nullable(reader, 2),
        "sasl" => nullable(reader, 4),
        "spec" => match reader.unsigned(2) {
            4 => json!({"type": "offset", "value": reader.unsigned(8)}),
            5 => json!({"type": "timestamp", "value": reader.signed(8)}),
            kind => json!({"type": (["none", "first", "last", "next"][kind as usize])}),
        },
        _ => unreachable!("{kind}"),
    }
}

fn nullable(reader: &mut Reader<'_>, width: usize) -> Json {
    if reader.rest[..width].iter().any(|&byte| byte != 0xff) {
        return reader.text(width);
    }
    reader.take(width);
    Json::Null
}

struct Command {
    key: u16,
    name: String,
    layout: String,
}

fn commands() -> Vec<Command> {
    let correlated =
        |key, name, layout| Command { key, name, layout: format!("correlation_id:u32 {layout}") };
    let requests = REQUESTS.iter().flat_map(|&(key, name, request, response)| {
        [
            correlated(key, name.into(), request),
            correlated(key | 0x8000, format!("{name}-response"), response),
        ]
    });
    let notices = NOTICES.iter().map(|&(key, name, layout)| Command {
        key,
        name: name.into(),
        layout: layout.into(),
    });
    requests.chain(notices).collect()
}

/// The key, version and body of a frame.
fn parts(frame: &OwnedFrame) -> (u16, u16, &[u8]) {
    let mut reader = Reader::new(&frame.as_bytes()[4..]);
    (reader.unsigned(2) as u16, reader.unsigned(2) as u16, reader.rest)
}

/// Runs `test` on generated frames of every command but Publish and Deliver, which must all come up.
#[track_caller]
fn check_commands(cases: u32, test: impl Fn(&OwnedFrame, &Command)) {
    let commands = commands();
    let keys = reached(cases, |frame: OwnedFrame| {
        let key = Some(parts(&frame).0).filter(|key| ![2, 8].contains(key))?;
        test(&frame, commands.iter().find(|command| command.key == key).unwrap());
        Some(key)
    });
    assert_eq!(keys, commands.iter().map(|command| command.key).collect());
}

#[test]
fn every_command_round_trips() {
    check_commands(3000, |owned, &Command { key, ref name, ref layout }| {
        let (frame, mut reader) = (owned.view(), Reader::new(parts(owned).2));
        let fields = reader.record(layout, field);
        assert_eq!(reader.rest, [0; 0]);
        assert_eq!(to_value(frame).unwrap(), json!({"name": name, "version": 1, "fields": fields}));
        assert_eq!(frame.validate(&Limits::default()), Ok(()));
        assert_eq!(&rebuild::stream_frame(frame), owned.as_bytes());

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

#[test]
fn a_command_that_is_cut_short_is_never_a_frame() {
    let limits = Limits::default();
    check_commands(800, |frame, &Command { key, ref layout, .. }| {
        let (whole, body, from) =
            (frame.as_bytes(), parts(frame).2, frame.view().sender().unwrap_or(Side::Client));
        for len in 0..whole.len() {
            assert_eq!(Frame::decode(&whole[..len], from, &limits), Ok(None));
        }
        let decodes = |&len: &usize| {
            Frame::decode(&wire::stream(key, 1, &body[..len]), from, &limits).is_ok()
        };
        let accepted: Vec<_> = (0..body.len()).filter(decodes).collect();
        assert!(accepted.len() <= layout.ends_with('?').into(), "{key:#x} cut at {accepted:?}");
    });
}

/// Reads the records of an entry. Only the decompressing is left to the codec.
fn entry(reader: &mut Reader<'_>) -> Vec<Vec<u8>> {
    if reader.rest[0] < 0x80 {
        return vec![reader.sized(4).into()];
    }
    let compression = Compression(reader.take(1)[0] >> 4 & 7);
    reader.types.insert(compression.0);
    let (num_records, uncompressed_length) = (reader.unsigned(2) as u16, reader.unsigned(4) as u32);
    let batch = Batch { compression, num_records, uncompressed_length, stored: reader.sized(4) };
    batch.records(&mut Scratch::new()).unwrap().map(Vec::from).collect()
}

/// No cut of a frame whose entries are read lazily passes both decoding and validation.
fn assert_no_cut_is_valid(frame: &[u8]) {
    let limits = Limits::default();
    // Every cut of a long frame would take long, and the first and last hundred stand for them.
    for len in (8..frame.len()).filter(|&len| len < 100 || frame.len() - len < 100) {
        let cut = sized(4, &frame[4..len]);
        let decoded = Frame::decode(&cut, Side::Client, &limits);
        assert!(decoded.and_then(|frame| frame.unwrap().0.validate(&limits)).is_err());
    }
}

#[test]
fn publishes_and_deliveries_round_trip_in_both_versions() {
    let versions = reached(500, |frame: OwnedFrame| {
        let (key, version, body) = Some(parts(&frame)).filter(|parts| [2, 8].contains(&parts.0))?;
        let (actual, mut reader) = (&to_value(frame.view()).unwrap()["fields"], Reader::new(body));
        assert_eq!(
            actual[if key == 2 { "publisher_id" } else { "subscription_id" }],
            reader.unsigned(1)
        );
        if key == 2 {
            let layout = ["publishing_id:u64", "publishing_id:u64 filter_value:filter"];
            let mut records = Vec::new();
            for at in 0..reader.unsigned(4) as usize {
                let fields = reader.record(layout[usize::from(version) - 1], field);
                assert_eq!(actual["entries"][at].get("filter_value"), fields.get("filter_value"));
                let record = |data: Vec<u8>| json!({"publishing_id": fields["publishing_id"], "hex": hex_of(&data)});
                records.extend(entry(&mut reader).into_iter().map(record));
            }
            assert_eq!(actual["records"], json!(records));
        } else if version == 2 {
            assert_eq!(actual["committed_chunk_id"], reader.unsigned(8));
        }
        assert_eq!(&rebuild::stream_frame(frame.view()), frame.as_bytes());
        assert_no_cut_is_valid(frame.as_bytes());
        Some((key, version))
    });
    assert_eq!(versions, BTreeSet::from([(2, 1), (2, 2), (8, 1), (8, 2)]));
}

#[test]
fn deliveries_give_their_records_from_any_offset_in_every_compression() {
    let compressions = reached(128, |chunk: ChunkBuf| {
        let (data, mut entries) = (chunk.view().data(), Vec::new());
        let mut reader = Reader::new(data);
        while !reader.rest.is_empty() {
            entries.push(entry(&mut reader));
        }
        let messages = entries.concat();
        let bytes = wire::delivery(entries.len() as u16, messages.len() as u32, data);
        for start in 99..=101 + messages.len() as u64 {
            let expected = (100..).zip(messages.clone()).filter(|record| record.0 >= start);
            let expected: Vec<_> = expected.map(Ok).collect();
            assert_eq!(wire::records(wire::chunk_of(&bytes), start), expected);
        }
        assert_eq!(rebuild::stream_frame(stream_frames(&bytes, Side::Server)[0]), bytes);
        reader.types
    });
    assert_eq!(compressions, (0..5).collect());
}
