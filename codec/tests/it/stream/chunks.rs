//! Reading and building chunks.

use harewire_codec::stream::{ChunkBuf, ChunkHeader, ChunkType, Compression, Frame, Scratch, Side};
use harewire_codec::stream::{Entry, command};
use harewire_codec::{DecodeErrorKind as Kind, Limits};

use crate::support::wire::{self, batch, batch_of, chunk_of, delivery, sized};
use crate::support::{hex, rebuild, stream_frames};

/// What the cursor gives from `start`, as `offset=data` or the cause of an error.
fn read(frame: &[u8], start: u64) -> Vec<String> {
    let show = |(offset, data)| format!("{offset}={}", String::from_utf8(data).unwrap());
    let records = wire::records(chunk_of(frame), start).into_iter();
    records.map(|record| record.map_or_else(|error| error.kind().to_string(), show)).collect()
}

#[test]
fn a_chunk_announces_a_trailer_that_is_not_sent() {
    let bytes = hex("00000067 0008 0002 01 0000000000000000
        50 00 0002 00000003 000001a2ab18674b 0000000000000001 0000000000000000
        d94ffe4d 0000002a 0000000b 00 000000
        00000007 005375a0026869
        80 0002 00000014 00000014 00000006 005375a00161 00000006 005375a00162");
    let header = chunk_of(&bytes).header();
    assert_eq!((header.magic_version(), header.crc()), (0x50, 0xd94f_fe4d));
    assert_eq!((header.data_length(), header.trailer_length()), (42, 11));
    let records = wire::records(chunk_of(&bytes), 0).into_iter().map(Result::unwrap);
    let expected = ["005375a0026869", "005375a00161", "005375a00162"].map(hex);
    assert!(records.eq((0..).zip(expected)));
    assert_eq!(rebuild::stream_frame(stream_frames(&bytes, Side::Server)[0]), bytes);

    for extra in 0..=12 {
        let longer = sized(4, &[&bytes[4..], &vec![0; extra]].concat());
        let decoded = Frame::decode(&longer, Side::Server, &Limits::default());
        assert_eq!(decoded.is_ok(), extra == 0 || extra == 11, "{extra} bytes of trailer");
    }
}

#[test]
fn reading_from_45_in_a_chunk_from_32_starts_at_45() {
    let mut chunk = ChunkBuf::new(ChunkHeader::new(32, 0));
    (32..48u8).for_each(|offset| chunk.push([offset]).unwrap());
    assert_eq!(wire::records(chunk.view(), 45), [45, 46, 47].map(|n| Ok((n.into(), vec![n]))));
    assert_eq!(wire::records(chunk.view(), u64::MAX), []);
    assert_eq!(chunk.view().records_from(45, &mut Scratch::new()).unwrap().next_offset(), 45);
}

#[test]
fn tracking_chunks_hold_no_messages() {
    for kind in [ChunkType::TRACKING_DELTA, ChunkType::TRACKING_SNAPSHOT, ChunkType(9)] {
        let mut chunk = ChunkBuf::new(ChunkHeader::new(5, 0).with_chunk_type(kind));
        chunk.push("tracking").unwrap();
        assert_eq!(wire::records(chunk.view(), 0), []);
        assert!(chunk.view().entries().unwrap().eq([Ok(Entry::Simple(b"tracking"))]));
        assert_eq!(chunk.view().validate(&mut Scratch::new()), Ok(()));
    }
}

#[test]
fn a_wrong_checksum_or_format_is_an_error_of_that_chunk() {
    let (declared, actual) = (crc32fast::hash(b"\0\0\0\x01b"), crc32fast::hash(b"\0\0\0\x01c"));
    for (at, kind) in
        [(61, Kind::ChecksumMismatch { declared, actual }), (9, Kind::Unexpected(0x51))]
    {
        let mut bytes = delivery(1, 1, &sized(4, b"b"));
        bytes[at] ^= 1;
        let (chunk, mut scratch) = (chunk_of(&bytes), Scratch::new());
        assert_eq!(chunk.records(&mut scratch).unwrap_err().kind(), kind);
        assert_eq!(chunk.records_from(u64::MAX, &mut scratch).unwrap_err().kind(), kind);
        assert_eq!(chunk.entries().unwrap_err().kind(), kind);
        assert_eq!(chunk.validate(&mut scratch).unwrap_err().kind(), kind);
        assert_eq!(chunk.data(), &bytes[57..]);
    }
}

#[test]
fn a_bad_batch_is_one_error_and_later_records_keep_their_offsets() {
    let none = Compression::NONE;
    for (bad, cause) in [
        (batch(Compression(7), 2, 10, b"??"), "unknown compression 7"),
        (batch(Compression::GZIP, 2, 10, b"not gzip at all"), "the compressed data is corrupt"),
        (batch(none, 2, 5, &sized(4, b"x")), "2 declared but 1 found"),
        (batch(none, 2, 9, &sized(4, b"x")), "9 declared but 5 found"),
        (batch(none, 2, 5, b"\0\0\0\x02x"), "it is cut short"),
    ] {
        let last = batch_of(Compression::LZ4, &["b", "c"]);
        let bytes = delivery(3, 5, &[sized(4, b"a"), bad, last].concat());
        assert_eq!(read(&bytes, 0), ["100=a", cause, "103=b", "104=c"]);
        assert_eq!(read(&bytes, 102), [cause, "103=b", "104=c"]);
        assert_eq!(read(&bytes, 103), ["103=b", "104=c"]);
        assert!(chunk_of(&bytes).validate(&mut Scratch::new()).is_err());
        assert!(serde_json::to_value(stream_frames(&bytes, Side::Server)[0]).is_err());
    }
}

#[test]
fn false_counts_and_cut_entries_are_the_last_thing_in_a_chunk() {
    let a = sized(4, b"a");
    assert_eq!(read(&delivery(2, 1, &a), 0), ["100=a", "2 declared but 1 found"]);
    assert_eq!(read(&delivery(1, 0, &a), 0), ["100=a", "0 declared but 1 found"]);
    assert_eq!(read(&delivery(1, 9, &a), 500), ["9 declared but 1 found"]);
    for cut in [&b"\0\0\0\x09b"[..], b"\0", b"\x80\0"] {
        let bytes = delivery(2, 2, &[&a, cut].concat());
        assert_eq!(read(&bytes, 0), ["100=a", "it is cut short"]);
        assert_eq!(read(&bytes, 500), ["it is cut short"]);
    }
    let bytes = delivery(2, 1, &a);
    let entries = chunk_of(&bytes).entries().unwrap().map(|entry| entry.map_err(|e| e.kind()));
    assert!(entries.eq([Ok(Entry::Simple(b"a")), Err(Kind::Mismatch { declared: 2, actual: 1 })]));
}

#[test]
fn a_chunk_is_full_at_65535_entries() {
    let mut chunk = ChunkBuf::new(ChunkHeader::new(0, 0));
    (0..65_535).for_each(|_| chunk.push("").unwrap());
    let full = chunk.clone();
    assert_eq!(chunk.push("").unwrap_err().what(), "a chunk's entry count");
    assert_eq!(chunk, full);
    assert_eq!(chunk.view().validate(&mut Scratch::new()), Ok(()));

    chunk.reset(ChunkHeader::new(7, 0));
    chunk.push("x").unwrap();
    assert_eq!(wire::records(chunk.view(), 0), [Ok((7, b"x".to_vec()))]);
}

#[test]
fn a_chunk_built_on_the_default_header_can_be_read() {
    let mut chunk = ChunkBuf::new(ChunkHeader::default());
    chunk.push("x").unwrap();
    assert_eq!(wire::records(chunk.view(), 0), [Ok((0, b"x".to_vec()))]);
}

#[test]
fn a_chunk_can_be_kept_and_delivered_again_above_the_frame_maximum() {
    let mut bytes = delivery(1, 1, &sized(4, &[7; 5000]));
    let kept = ChunkBuf::from(chunk_of(&bytes));
    let mut out = Vec::new();
    let deliver = command::Deliver::new(0, kept.view()).with_subscription_id(9);
    Frame::from(deliver).encode_within(&mut out, 4096).unwrap();
    bytes[8] = 9;
    assert_eq!(out, bytes);
}

#[test]
fn a_chunk_is_its_bytes_in_a_deliver_frame() {
    use harewire_codec::stream::{Chunk, Frame, command};

    let mut built = ChunkBuf::new(ChunkHeader::new(40, 7));
    built.push("one").unwrap();
    for trailer in ["", "tracking"] {
        built.set_trailer(trailer.as_bytes()).unwrap();
        let (mut bytes, mut frame) = (Vec::new(), Vec::new());
        built.view().encode(&mut bytes);
        Frame::from(command::Deliver::new(0, built.view())).encode(&mut frame).unwrap();
        assert_eq!((&bytes[..], bytes.len()), (&frame[9..], built.view().encoded_len()));
        assert_eq!(Chunk::decode(&bytes), Ok(built.view()));
        assert!(Chunk::decode(&bytes[..bytes.len() - 1]).is_err());
        assert!(Chunk::decode(&[&bytes[..], b"x"].concat()).is_err());
    }
}
