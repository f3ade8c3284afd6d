//! LZ4 frames.
//!
//! `lz4_flex` decodes the blocks. The frame around them is read here, because its own frame reader
//! allocates and clears the block size that a header declares, which is up to 4 MiB for a batch of
//! twenty bytes.

use alloc::vec::Vec;

use lz4_flex::block::{DecompressError, decompress_into_with_dict};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use crate::DecodeErrorKind as Kind;

const MAGIC: u32 = 0x184d_2204;
const SKIPPABLE_MAGIC: u32 = 0x184d_2a50;
const VERSION: u8 = 0x40;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
const STORED_BLOCK: u32 = 1 << 31;
/// No byte of a block stands for more than this many bytes of output.
const MOST_EXPANSION: usize = 255;

/// Independent blocks of 64 KiB, which is what the Java client's reader needs.
pub(super) fn encoder(out: &mut Vec<u8>) -> FrameEncoder<&mut Vec<u8>> {
    let info = FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Independent);
    FrameEncoder::with_frame_info(info, out)
}

pub(super) fn decompress(mut input: &[u8], most: usize, out: &mut Vec<u8>) -> Result<(), Kind> {
    while !input.is_empty() {
        match word(&mut input)? {
            MAGIC => frame(&mut input, most, out)?,
            magic if magic & !15 == SKIPPABLE_MAGIC => {
                let len = word(&mut input)?;
                take(&mut input, len as usize)?;
            }
            _ => return Err(Kind::Corrupt),
        }
    }
    Ok(())
}

fn frame(input: &mut &[u8], most: usize, out: &mut Vec<u8>) -> Result<(), Kind> {
    let flags = *input.first().ok_or(Kind::Corrupt)?;
    let descriptor = take(input, if flags & CONTENT_SIZE == 0 { 2 } else { 10 })?;
    require(take(input, 1)?[0] == (hash(descriptor) >> 8) as u8)?;
    require(
        flags & !(INDEPENDENT_BLOCKS | BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM)
            == VERSION,
    )?;
    require(matches!(descriptor[1], 0x40 | 0x50 | 0x60 | 0x70))?;
    let block_max = 1 << (8 + 2 * (descriptor[1] >> 4));

    let start = out.len();
    loop {
        let header = word(input)?;
        if header == 0 {
            break;
        }
        let block = take(input, (header & !STORED_BLOCK) as usize)?;
        require(flags & BLOCK_CHECKSUMS == 0 || word(input)? == hash(block))?;
        let (done, left) = (out.len(), most - out.len());
        if header & STORED_BLOCK != 0 {
            if block.len() > left {
                return Err(Kind::TrailingBytes);
            }
            out.extend_from_slice(block);
            continue;
        }
        let room = block.len().saturating_mul(MOST_EXPANSION).min(block_max).min(left);
        out.resize(done + room, 0);
        let (before, target) = out.split_at_mut(done);
        let window = if flags & INDEPENDENT_BLOCKS == 0 { &before[start..] } else { &[] };
        match decompress_into_with_dict(block, target, window) {
            Ok(len) => out.truncate(done + len),
            Err(DecompressError::OutputTooSmall { .. }) if room == left => {
                return Err(Kind::TrailingBytes);
            }
            Err(_) => return Err(Kind::Corrupt),
        }
    }
    let content = &out[start..];
    require(flags & CONTENT_SIZE == 0 || descriptor[2..] == (content.len() as u64).to_le_bytes())?;
    require(flags & CONTENT_CHECKSUM == 0 || word(input)? == hash(content))
}

fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8], Kind> {
    input.split_off(..len).ok_or(Kind::Corrupt)
}

fn word(input: &mut &[u8]) -> Result<u32, Kind> {
    let (word, rest) = input.split_first_chunk().ok_or(Kind::Corrupt)?;
    *input = rest;
    Ok(u32::from_le_bytes(*word))
}

fn hash(bytes: &[u8]) -> u32 {
    XxHash32::oneshot(0, bytes)
}

fn require(condition: bool) -> Result<(), Kind> {
    if condition { Ok(()) } else { Err(Kind::Corrupt) }
}
