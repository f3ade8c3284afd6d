//! Every recorded frame decodes to what is expected, and its fields encode to what was recorded.

use harewire_codec::{Limits, amqp, stream};
use serde_json::{json, to_value};

use crate::support::corpus::{AMQP, STREAM};
use crate::support::{amqp_frames, rebuild, stream_frames};

#[test]
fn amqp_decodes_to_the_expected_json() {
    for recording in AMQP.iter() {
        let mut frames = amqp::Frames::new(&recording.bytes);
        for expected in &recording.frames {
            let at = frames.consumed();
            let frame = frames.next().unwrap().unwrap();
            assert_eq!(frame.validate(&Limits::default()), Ok(()));
            let mut actual = to_value(frame).unwrap();
            actual["at"] = json!(at);
            assert_eq!(&actual, expected, "{}", recording.name);
        }
        assert_eq!(frames.consumed(), recording.bytes.len(), "{}", recording.name);
    }
}

#[test]
fn stream_decodes_to_the_expected_json() {
    for recording in STREAM.iter() {
        let mut frames = stream::Frames::new(&recording.bytes, recording.from);
        for expected in &recording.frames {
            let at = frames.consumed();
            let frame = frames.next().unwrap().unwrap();
            assert_eq!(frame.validate(&Limits::default()), Ok(()));
            let mut actual = to_value(frame).unwrap();
            actual["at"] = json!(at);
            assert_eq!(&actual, expected, "{}", recording.name);
        }
        assert_eq!(frames.consumed(), recording.bytes.len(), "{}", recording.name);
    }
}

#[test]
fn amqp_fields_encode_to_the_recorded_bytes() {
    for recording in AMQP.iter() {
        for (frame, bytes) in amqp_frames(&recording.bytes).into_iter().zip(recording.pieces()) {
            assert_eq!(rebuild::amqp_frame(frame), bytes, "{}: {frame:?}", recording.name);
        }
    }
}

#[test]
fn stream_fields_encode_to_the_recorded_bytes() {
    for recording in STREAM.iter() {
        let frames = stream_frames(&recording.bytes, recording.from);
        for (frame, bytes) in frames.into_iter().zip(recording.pieces()) {
            assert_eq!(rebuild::stream_frame(frame), bytes, "{}: {frame:?}", recording.name);
        }
    }
}

#[test]
fn the_record_cursor_gives_the_expected_records_from_every_start() {
    let (mut scratch, mut chunks) = (stream::Scratch::new(), 0);
    for recording in STREAM.iter() {
        let frames = stream_frames(&recording.bytes, recording.from);
        for (frame, expected) in frames.into_iter().zip(&recording.frames) {
            let stream::Frame::Deliver(deliver) = frame else { continue };
            let (chunk, header) = (deliver.chunk(), deliver.chunk().header());
            let expected: Vec<_> = (expected["fields"]["records"].as_array().unwrap().iter())
                .filter(|_| header.chunk_type() == stream::ChunkType::USER)
                .map(|r| (r["offset"].as_u64().unwrap(), r["hex"].as_str().unwrap()))
                .map(|(offset, digits)| (offset, crate::support::hex(digits)))
                .collect();
            for start in 0..=header.first_offset() + u64::from(header.num_records()) + 1 {
                let mut records = chunk.records_from(start, &mut scratch).unwrap();
                for (offset, data) in expected.iter().filter(|(offset, _)| *offset >= start) {
                    let record = records.next_record().unwrap().unwrap();
                    assert_eq!((record.offset, record.data), (*offset, &data[..]));
                }
                assert_eq!(records.next_record(), Ok(None), "{}", recording.name);
            }
            chunks += 1;
        }
    }
    assert!(chunks > 30, "only {chunks} chunks");
}

#[test]
fn every_recorded_frame_came_from_its_sender_and_can_be_kept() {
    for recording in AMQP.iter() {
        for frame in amqp_frames(&recording.bytes) {
            if let amqp::Frame::Method { method, .. } = frame {
                assert!(method.sender().is_none_or(|side| side == recording.from), "{frame:?}");
            }
            assert_eq!(amqp::OwnedFrame::try_from(frame).unwrap().view(), frame);
        }
    }
    for recording in STREAM.iter() {
        for frame in stream_frames(&recording.bytes, recording.from) {
            // One client sends a server's command, to make the broker close the connection.
            let is_misplaced = recording.name == "raw-server-close.client"
                && matches!(frame, stream::Frame::PublishConfirm(_));
            let is_from_sender = frame.sender().is_none_or(|side| side == recording.from);
            assert_eq!(is_from_sender, !is_misplaced, "{frame:?}");
            assert_eq!(stream::OwnedFrame::try_from(frame).unwrap().view(), frame);
        }
    }
}
