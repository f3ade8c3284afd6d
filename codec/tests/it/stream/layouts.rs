//! The irregular layouts, and the commands that the corpus lacks.

use harewire_codec::Limits;
use harewire_codec::stream::command::{self, Challenge, ResponseLayout, StreamMetadata};
use harewire_codec::stream::{Frame, Map, MapBuf, OffsetSpec, Request, ResponseCode, Side, View};
use harewire_codec::stream::{StringsBuf, UnknownCommand};
use serde_json::{json, to_value};

use crate::support::{hex, rebuild, stream_frames, wire};

/// Asserts that `body` under `key` and `expected` are the same frame, in both directions.
#[track_caller]
fn assert_same<'a>(key: u16, body: &str, from: Side, expected: impl Into<Frame<'a>>) {
    let (bytes, expected) = (wire::stream(key, 1, &hex(body)), expected.into());
    assert_eq!(stream_frames(&bytes, from), [expected]);
    assert_eq!(rebuild::stream_frame(expected), bytes);
}

fn refuses(key: u16, body: &str, from: Side) -> bool {
    Frame::decode(&wire::stream(key, 1, &hex(body)), from, &Limits::default()).is_err()
}

#[test]
fn old_brokers_answer_route_and_partitions_under_the_requests_key() {
    let names = StringsBuf::from_items(["b", "a"]).unwrap();
    let (streams, layout) = (names.view(), ResponseLayout::RequestKey);
    let route = command::RouteResponse { streams, layout, ..Default::default() };
    let partitions = command::PartitionsResponse { streams, layout, ..Default::default() };
    for (key, frame) in [(0x18, Frame::from(route)), (0x19, partitions.into())] {
        assert_same(key, "00000000 0001 00000002 000162 000161", Side::Server, frame);
        assert!(frame.is_response() && frame.answers(key) && !frame.answers(key ^ 1));
    }
    let none = command::RouteResponse { layout, ..Default::default() };
    assert_same(0x18, "00000000 0001 00000000", Side::Server, none);
}

#[test]
fn the_same_bytes_are_a_request_or_a_response_by_who_sent_them() {
    let body = "00000000 0002 0000 0000";
    let request = command::Route { routing_key: "\0\0".into(), ..Default::default() };
    assert_same(0x18, body, Side::Client, request);
    let (response_code, layout) = (ResponseCode::STREAM_DOES_NOT_EXIST, ResponseLayout::RequestKey);
    let response = command::RouteResponse { response_code, layout, ..Default::default() };
    assert_same(0x18, body, Side::Server, response);
}

#[test]
fn the_oldest_brokers_answer_route_with_one_stream_or_null() {
    let none =
        command::RouteResponse { layout: ResponseLayout::SingleStream, ..Default::default() };
    assert_same(0x18, "00000000 0001 ffff", Side::Server, none);
    let mut names = StringsBuf::from_items(["ab"]).unwrap();
    let one = command::RouteResponse { streams: names.view(), ..none };
    assert_same(0x18, "00000000 0001 0002 6162", Side::Server, one);

    names.push("cd").unwrap();
    let two = command::RouteResponse { streams: names.view(), ..none };
    assert!(Frame::from(two).encoded_len().is_err());
    assert!(refuses(0x8018, "00000000 0001 ffff", Side::Server));
}

#[test]
fn tune_is_answered_under_either_key() {
    let (frame_max, heartbeat) = (1 << 20, 60);
    assert_same(0x0014, "00100000 0000003c", Side::Client, command::Tune { frame_max, heartbeat });
    let response = command::TuneResponse { frame_max, heartbeat };
    assert_same(0x8014, "00100000 0000003c", Side::Client, response);
}

#[test]
fn a_challenge_has_a_length_of_either_width() {
    for (tail, data, wide_length) in [
        ("0002 6869", "hi", false),
        ("00000002 6869", "hi", true),
        ("0000", "", false),
        ("00000000", "", true),
        ("0002 0000", "\0\0", false),
    ] {
        let response = command::SaslAuthenticateResponse {
            correlation_id: 3,
            response_code: ResponseCode::SASL_CHALLENGE,
            challenge: Some(Challenge { data: data.into(), wide_length }),
        };
        assert_same(0x8013, &format!("00000003 000a {tail}"), Side::Server, response);
    }
    assert!(refuses(0x8013, "00000003 000a 0003 6869", Side::Server));
    assert_same(
        0x8013,
        "00000000 0001",
        Side::Server,
        command::SaslAuthenticateResponse::default(),
    );
}

#[test]
fn a_failed_open_ends_after_its_code_and_other_failures_do_not() {
    let response_code = ResponseCode::VIRTUAL_HOST_ACCESS_FAILURE;
    let open = command::OpenResponse { response_code, ..Default::default() };
    assert_same(0x8015, "00000000 000c", Side::Server, open);

    let response_code = ResponseCode::NO_OFFSET;
    let offset = command::QueryOffsetResponse { response_code, ..Default::default() };
    assert_same(0x800b, "00000000 0013 0000000000000000", Side::Server, offset);
    for key in [0x8005, 0x800b, 0x8018, 0x8019, 0x801c] {
        assert!(refuses(key, "00000000 0002", Side::Server));
    }
}

#[test]
fn an_absent_map_differs_from_an_empty_one() {
    let subscribe = command::Subscribe::new(1, "s", OffsetSpec::First, 10);
    let body = "00000000 01 000173 0001 000a";
    assert_same(7, body, Side::Client, subscribe);
    let with_map = subscribe.with_properties(Map::default());
    assert_same(7, &format!("{body} 00000000"), Side::Client, with_map);

    let (stream, offset) = ("s".into(), OffsetSpec::TimestampMillis(-1));
    let resolve = command::ResolveOffsetSpec { stream, offset, ..Default::default() };
    let body = "00000000 000173 0005 ffffffffffffffff";
    assert_same(0x1f, body, Side::Client, resolve);
    let with_map = command::ResolveOffsetSpec { properties: Some(Map::default()), ..resolve };
    assert_same(0x1f, &format!("{body} 00000000"), Side::Client, with_map);
}

#[test]
fn stray_bytes_after_an_offset_type_are_tolerated_only_in_a_consumer_update_response() {
    let (offset, extra) = (OffsetSpec::Next, &[0; 8][..]);
    let response = command::ConsumerUpdateResponse { offset, extra, ..Default::default() };
    assert_same(0x801a, "00000000 0001 0003 0000000000000000", Side::Client, response);
    assert!(refuses(0x801a, "00000000 0002", Side::Client));
    assert!(refuses(7, "00000000 01 000173 0003 0000000000000000 000a", Side::Client));
}

#[test]
fn null_is_no_string_outside_a_filter_value_and_sasl_data() {
    assert!(refuses(1, "00000000 00 ffff 000173", Side::Client));
    assert!(refuses(0x0d, "00000000 000173 00000001 00016b ffff", Side::Client));
    assert!(refuses(0x13, "00000000 0000 fffffffe", Side::Client));
}

#[test]
fn metadata_has_replicas_and_may_lack_a_leader() {
    let body = "00000001 00000002  0000 000161 000015b0  0005 000162 000015b1
                00000002  000173 0001 0005 00000001 0000  000174 0001 ffff 00000000";
    let bytes = wire::stream(0x800f, 1, &hex(body));
    let frame = stream_frames(&bytes, Side::Server)[0];
    assert_eq!((frame.correlation_id(), frame.response_code()), (Some(1), None));
    assert_eq!(rebuild::stream_frame(frame), bytes);

    let metadata = <command::Metadata<'_> as Request>::Reply::select(frame).unwrap();
    let [led, leaderless] = metadata.streams.iter().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(metadata.broker(led.leader_reference).unwrap().port, 5553);
    assert!(led.replica_references.iter().map(|r| metadata.broker(r).unwrap().host).eq(["a"]));
    assert_eq!(leaderless.leader_reference, StreamMetadata::NO_LEADER);
    assert_eq!(metadata.broker(leaderless.leader_reference), None);
    assert_eq!(command::MetadataResponse::select(Frame::HEARTBEAT), None);
}

#[test]
fn a_publish_may_have_no_entries() {
    assert_same(2, "07 00000000", Side::Client, command::Publish::empty(0).with_publisher_id(7));
}

#[test]
fn response_codes_are_an_open_set() {
    for (code, text) in [
        (9, "9 (sasl-error)"),
        (11, "11 (authentication-failure-loopback)"),
        (14, "14 (frame-too-large)"),
        (15, "15 (internal-error)"),
        (21, "21 (sasl-cannot-change-username)"),
        (22, "22 (unknown)"),
    ] {
        let response_code = ResponseCode(code);
        let response = command::CreateResponse { correlation_id: 0, response_code };
        assert_same(0x800d, &format!("00000000 {code:04x}"), Side::Server, response);
        assert_eq!(response_code.to_string(), text);
    }
}

#[test]
fn an_unknown_key_or_version_can_be_forwarded() {
    for (key, version) in [(0x7f, 1), (0x0d, 2), (2, 3), (8, 0), (3, 2)] {
        let bytes = wire::stream(key, version, b"\xca\xfe");
        let frame = Frame::from(UnknownCommand { key, version, body: b"\xca\xfe" });
        assert_eq!(stream_frames(&bytes, Side::Server), [frame]);
        assert_eq!(rebuild::stream_frame(frame), bytes);
        assert_eq!((frame.correlation_id(), frame.response_code()), (None, None));
        assert_eq!(frame.validate(&Limits::default()), Ok(()));
        assert_eq!(to_value(frame).unwrap()["fields"], json!({"key": key, "body_hex": "cafe"}));
    }
}

#[test]
fn the_last_of_repeated_map_keys_wins() {
    let mut map = MapBuf::from_items([("k", "1"), ("other", "2"), ("k", "3")]).unwrap();
    assert_eq!((map.view().get("k"), map.view().get("K")), (Some("3".into()), None));
    assert_eq!((map.view().len(), map.view().iter().len()), (3, 3));
    map.clear();
    assert_eq!(map, MapBuf::default());
}
