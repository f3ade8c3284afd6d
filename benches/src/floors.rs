//! For each row, a part of its work that no contender can avoid.

use std::hint::black_box;

use flate2::{FlushCompress, FlushDecompress};

use crate::values::{FRAME_MAX, OTHER_CHANNEL};
use crate::wire::stream;
use crate::{Checksum, Compression, Contender, Protocol, Recording, Row, corpus};

pub(crate) fn floor(row: Row) -> Contender {
    match row {
        Row::A1 | Row::A2 | Row::A2Mix | Row::A2Struct | Row::A3 | Row::A4 => {
            Contender::floor(row, walk_amqp)
        }
        Row::W1 | Row::W2 | Row::W3 | Row::W4 | Row::W1Server | Row::W1Mixed => {
            Contender::floor(row, walk_amqp)
        }
        Row::W7 | Row::W7Nack | Row::W8 | Row::W8Mixed | Row::W9 | Row::W9Nack | Row::W9Call => {
            Contender::floor(row, walk_amqp)
        }
        Row::W1Return | Row::W1Get | Row::W1Call => Contender::floor(row, walk_amqp),
        Row::W5Confirm | Row::W5Call | Row::W5Server | Row::W5Credit => {
            Contender::floor(row, |wire| stream_frames(wire).count())
        }
        Row::W6 | Row::W6Mandatory | Row::W6Server | Row::W8Server | Row::W10 => copy(row),
        Row::W5Publish | Row::W5Store | Row::W5Deliver => copy(row),
        Row::A1Framed | Row::A2Framed | Row::A3Framed => read(row),
        Row::A2All | Row::E1 | Row::E2Pre | Row::E2Built | Row::E1Large | Row::S3 => copy(row),
        Row::W5 | Row::W5Single | Row::S1 | Row::S2 | Row::S1Single => {
            Contender::floor(row, |wire| {
                let crc = |frame: &[u8]| crc32fast::hash(&frame[stream::DELIVER_HEAD..]);
                stream_frames(wire).map(crc).fold(0, u32::wrapping_add)
            })
        }
        Row::S4 => Contender::floor(row, |wire| {
            wire[13..].as_chunks().0.iter().map(|&id| u64::from_be_bytes(id)).sum::<u64>()
        }),
        Row::S1Gzip | Row::S1Snappy | Row::S1Lz4 | Row::S1Zstd => decompress(row),
        Row::S3Gzip | Row::S3Snappy | Row::S3Lz4 | Row::S3Zstd => compress(row),
        Row::Corpus => Contender::floor(row, |_| {
            black_box(corpus::recordings()).iter().map(walk_recording).sum::<usize>()
        }),
    }
}

/// Counts frames by following their lengths.
fn walk_amqp(mut wire: &[u8]) -> usize {
    let mut frames = 0;
    while let Some(&[_, _, _, length @ ..]) = wire.first_chunk::<7>() {
        wire = &wire[8 + u32::from_be_bytes(length) as usize..];
        frames += 1;
    }
    frames
}

fn stream_frames(mut wire: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = u32::from_be_bytes(*wire.first_chunk()?) as usize;
        wire.split_off(..4 + length)
    })
}

fn walk_recording(recording: &Recording) -> usize {
    let bytes = &recording.bytes;
    match recording.protocol {
        Protocol::Amqp if bytes.starts_with(b"AMQP") => 1 + walk_amqp(&bytes[8..]),
        Protocol::Amqp => walk_amqp(bytes),
        Protocol::Stream => stream_frames(bytes).count(),
    }
}

/// Copies everything, a frame's worth at a time: one `memcpy` of a megabyte can be slower.
fn copy(row: Row) -> Contender {
    let mut out = Vec::new();
    Contender::floor(row, move |wire| {
        out.clear();
        wire.chunks(FRAME_MAX as usize).for_each(|part| out.extend_from_slice(black_box(part)));
        black_box(out.as_slice());
    })
}

/// Copies each message's finished head, its body and its end marker. An encoder that is given
/// one message at a time cannot copy in larger pieces.
pub(crate) fn pieces(row: Row) -> Contender {
    let workload = row.workload();
    let head = &workload.wire
        [..workload.wire.len() / workload.count - workload.messages[0].body.len() - 1];
    Contender::encoder(row, "floor-pieces", move |messages, out: &mut Vec<u8>| {
        for message in messages {
            out.extend_from_slice(black_box(head));
            out.extend_from_slice(&message.body);
            out.push(0xce);
        }
    })
}

/// Follows the frame lengths, and copies each message in one piece with its channel changed.
pub(crate) fn relayed_pieces() -> Contender {
    Contender::responder(Row::W10, "floor-pieces", |mut wire, out: &mut Vec<u8>| {
        let mut sum = Checksum::default();
        while !wire.is_empty() {
            let after = |at: usize| {
                at + 8 + u32::from_be_bytes(*wire[at + 3..].first_chunk().unwrap()) as usize
            };
            let (start, header, body) = (out.len(), after(0), after(after(0)));
            let len = after(body);
            out.extend_from_slice(wire.split_off(..len).unwrap());
            [0, header, body].into_iter().for_each(|at| out[start + at + 2] = OTHER_CHANNEL as u8);
            sum.number(1u8);
        }
        sum
    })
}

/// Copies everything through one small buffer, as reading from a socket does.
fn read(row: Row) -> Contender {
    let mut buffer = vec![0; 16 * 1024];
    Contender::floor(row, move |wire| {
        for part in wire.chunks(buffer.len()) {
            buffer[..part.len()].copy_from_slice(part);
            black_box(buffer.as_slice());
        }
    })
}

/// A library's bare block format with its state reused: no framing and no checksum.
type Transform = Box<dyn FnMut(&[u8], &mut [u8]) -> usize>;

/// Room for a batch's records, compressed or not.
const SCRATCH: usize = 1 << 16;

fn compress(row: Row) -> Contender {
    let (mut compress, records, mut out) = (compressor(row), records(row), vec![0; SCRATCH]);
    Contender::floor(row, move |_| compress(&records, &mut out))
}

fn decompress(row: Row) -> Contender {
    let mut out = vec![0; SCRATCH];
    let length = compressor(row)(&records(row), &mut out);
    let (mut decompress, compressed) = (decompressor(row), out[..length].to_vec());
    Contender::floor(row, move |_| decompress(&compressed, &mut out))
}

fn records(row: Row) -> Vec<u8> {
    stream::records(&row.workload().messages, stream::plain)
}

fn compressor(row: Row) -> Transform {
    match row.compression().expect("the row has a batch") {
        Compression::Gzip => {
            let mut state = flate2::Compress::new(Default::default(), false);
            Box::new(move |from, to| {
                state.reset();
                state.compress(from, to, FlushCompress::Finish).unwrap();
                state.total_out() as usize
            })
        }
        Compression::Snappy => {
            let mut state = snap::raw::Encoder::new();
            Box::new(move |from, to| state.compress(from, to).unwrap())
        }
        Compression::Lz4 => Box::new(|from, to| lz4_flex::compress_into(from, to).unwrap()),
        Compression::Zstd => {
            let mut state = zstd::bulk::Compressor::default();
            Box::new(move |from, to| state.compress_to_buffer(from, to).unwrap())
        }
    }
}

fn decompressor(row: Row) -> Transform {
    match row.compression().expect("the row has a batch") {
        Compression::Gzip => {
            let mut state = flate2::Decompress::new(false);
            Box::new(move |from, to| {
                state.reset(false);
                state.decompress(from, to, FlushDecompress::Finish).unwrap();
                state.total_out() as usize
            })
        }
        Compression::Snappy => {
            Box::new(|from, to| snap::raw::Decoder::new().decompress(from, to).unwrap())
        }
        Compression::Lz4 => Box::new(|from, to| lz4_flex::decompress_into(from, to).unwrap()),
        Compression::Zstd => {
            let mut state = zstd::bulk::Decompressor::default();
            Box::new(move |from, to| state.decompress_to_buffer(from, to).unwrap())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn walks_meet_every_frame() {
        assert_eq!(walk_amqp(&Row::A2Mix.workload().wire), 3 * 4000);
        assert_eq!(walk_amqp(&Row::A3.workload().wire), 2 + 9);
        assert_eq!(stream_frames(&Row::S1Single.workload().wire).count(), 100);
        let recorded: usize = corpus::recordings().iter().map(walk_recording).sum();
        assert_eq!(recorded, Row::Corpus.workload().count);
        assert!(recorded > 1000);
    }

    #[test]
    fn bare_compression_round_trips_the_whole_batch() {
        for row in [Row::S1Gzip, Row::S1Snappy, Row::S1Lz4, Row::S1Zstd] {
            let (mut packed, mut unpacked) = (vec![0; SCRATCH], vec![0; SCRATCH]);
            let length = compressor(row)(&records(row), &mut packed);
            let length = decompressor(row)(&packed[..length], &mut unpacked);
            assert_eq!(unpacked[..length], records(row), "{row}");
        }
    }
}
