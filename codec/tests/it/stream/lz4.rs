//! The LZ4 frame reader, which is our own, against frames from the writer of `lz4_flex`.

use std::io::Write;

use harewire_codec::DecodeErrorKind as Kind;
use harewire_codec::stream::{Batch, Compression, Scratch};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use crate::support::hex;
use crate::support::wire::sized;

/// A frame around one record, with a block for each `block` bytes.
fn frame(info: FrameInfo, record: &[u8], block: usize) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    for piece in sized(4, record).chunks(block) {
        encoder.write_all(piece).unwrap();
        encoder.flush().unwrap();
    }
    encoder.finish().unwrap()
}

fn read(stored: &[u8], len: usize) -> Result<Vec<u8>, Kind> {
    let (compression, uncompressed_length) = (Compression::LZ4, 4 + len as u32);
    let batch = Batch { compression, num_records: 1, uncompressed_length, stored };
    Ok(batch.records(&mut Scratch::new()).map_err(|error| error.kind())?.next().unwrap().into())
}

/// Text that repeats only at a distance, so that linked blocks refer to those before them.
fn text(len: usize) -> Vec<u8> {
    let line: String = (0..300).map(|n| (n * 7919 % 1000).to_string()).collect();
    line.bytes().cycle().take(len).collect()
}

/// `frame` with another descriptor of the same length, and the checksum to go with that.
fn with_descriptor(frame: &[u8], descriptor: &[u8]) -> Vec<u8> {
    let checksum = (XxHash32::oneshot(0, descriptor) >> 8) as u8;
    [&frame[..4], descriptor, &[checksum], &frame[5 + descriptor.len()..]].concat()
}

#[test]
fn every_combination_of_options_is_read() {
    let record = text(150_000);
    let sizes = [BlockSize::Max64KB, BlockSize::Max256KB, BlockSize::Max1MB, BlockSize::Max4MB];
    for (options, size) in (0..16).zip(sizes.into_iter().flat_map(|size| [size; 3]).cycle()) {
        let info = FrameInfo::new()
            .block_size(size)
            .block_mode(if options & 1 == 0 { BlockMode::Independent } else { BlockMode::Linked })
            .block_checksums(options & 2 != 0)
            .content_checksum(options & 4 != 0)
            .content_size((options & 8 != 0).then_some(150_004));
        assert!(read(&frame(info, &record, 100_000), 150_000) == Ok(record.clone()), "{options}");
    }
}

#[test]
fn only_linked_blocks_may_refer_to_earlier_ones() {
    let info = FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Linked);
    let linked = frame(info, &text(5000), 1000);
    assert_eq!(read(&linked, 5000), Ok(text(5000)));
    assert_eq!(read(&with_descriptor(&linked, &[0x60, 0x40]), 5000), Err(Kind::Corrupt));
}

#[test]
fn with_checksums_any_changed_byte_is_an_error() {
    let record = [text(40), vec![7; 100]].concat();
    let info =
        FrameInfo::new().block_checksums(true).content_checksum(true).content_size(Some(144));
    let sound = frame(info, &record, 50);
    assert_eq!(read(&sound, 140), Ok(record));
    for at in 0..sound.len() {
        let mut changed = sound.clone();
        changed[at] ^= 0x11;
        assert_eq!(read(&changed, 140), Err(Kind::Corrupt), "byte {at}");
    }
}

#[test]
fn a_descriptor_that_is_false_or_not_supported_is_an_error() {
    let plain = frame(FrameInfo::new(), b"a", 9);
    assert_eq!(read(&with_descriptor(&plain, &[0x60, 0x40]), 1), Ok(b"a".into()));
    // Another version, a reserved bit, a dictionary, and block sizes that do not exist.
    for descriptor in [[0xa0, 0x40], [0x62, 0x40], [0x61, 0x40], [0x60, 0x30], [0x60, 0x41]] {
        assert_eq!(read(&with_descriptor(&plain, &descriptor), 1), Err(Kind::Corrupt));
    }
    let sized = frame(FrameInfo::new().content_size(Some(5)), b"a", 9);
    let false_size = with_descriptor(&sized, &hex("68 40 0600000000000000"));
    assert_eq!(read(&false_size, 1), Err(Kind::Corrupt));
}

#[test]
fn a_stored_block_is_held_to_the_declared_size() {
    assert_eq!(read(&frame(FrameInfo::new(), b"ab", 9), 1), Err(Kind::TrailingBytes));
}

#[test]
fn skippable_frames_are_skipped() {
    let skippable = hex("5f2a4d18 02000000 cafe");
    let stored = [&skippable[..], &frame(FrameInfo::new(), b"a", 9), &skippable].concat();
    assert_eq!(read(&stored, 1), Ok(b"a".into()));
}
