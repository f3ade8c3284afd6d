//! Compressing batches, and decompressing them within limits.
//!
//! The buffer grows with the bytes that a batch really produces. The declared size is only an upper
//! limit.

#[cfg(feature = "lz4")]
mod lz4;
#[cfg(feature = "zstd")]
mod zstd;

use alloc::vec::Vec;
use core::fmt;

use super::code::Compression;
use crate::{DecodeErrorKind as Kind, EncodeErrorKind, Limits};

/// The buffer that compressed batches are unpacked into. Keep one and reuse it.
///
/// It allocates only for compressed batches, and grows to the size of the largest one.
#[derive(Default)]
pub struct Scratch {
    limits: Limits,
    buffer: Vec<u8>,
    #[cfg(feature = "zstd")]
    zstd: zstd::Context,
}

impl Scratch {
    /// Creates a buffer with the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn with_limits(self, limits: &Limits) -> Self {
        Self { limits: *limits, ..self }
    }

    pub(super) fn contents(&self) -> &[u8] {
        &self.buffer
    }

    /// Unpacks `stored`, which must yield exactly `declared` bytes, and adds those to `unpacked`.
    pub(super) fn decompress(
        &mut self,
        compression: Compression,
        stored: &[u8],
        declared: usize,
        unpacked: &mut usize,
    ) -> Result<&[u8], Kind> {
        if declared > self.limits.decompressed_batch_size {
            return Err(Kind::limit(self.limits.decompressed_batch_size, declared));
        }
        let total = unpacked.saturating_add(declared);
        if total > self.limits.decompressed_chunk_size {
            return Err(Kind::limit(self.limits.decompressed_chunk_size, total));
        }
        *unpacked = total;
        self.buffer.clear();
        self.fill(compression, stored, declared)?;
        match self.buffer.len() {
            len if len == declared => Ok(&self.buffer),
            len if len < declared => Err(Kind::mismatch(declared, len)),
            _ => Err(Kind::TrailingBytes),
        }
    }

    /// Stops, with [`Kind::TrailingBytes`] or an overfull buffer, soon after `most` bytes.
    #[allow(unused_variables, reason = "no compression may be enabled")]
    fn fill(&mut self, compression: Compression, stored: &[u8], most: usize) -> Result<(), Kind> {
        match compression {
            #[cfg(feature = "gzip")]
            Compression::GZIP => {
                read_up_to(flate2::bufread::MultiGzDecoder::new(stored), most, &mut self.buffer)
            }
            #[cfg(feature = "snappy")]
            Compression::SNAPPY => {
                read_up_to(snap::read::FrameDecoder::new(stored), most, &mut self.buffer)
            }
            #[cfg(feature = "lz4")]
            Compression::LZ4 => lz4::decompress(stored, most, &mut self.buffer),
            #[cfg(feature = "zstd")]
            Compression::ZSTD => self.zstd.decompress(stored, most, &mut self.buffer),
            _ => Err(compression
                .name()
                .map_or(Kind::UnknownCompression(compression.0), Kind::FeatureDisabled)),
        }
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").field("capacity", &self.buffer.capacity()).finish_non_exhaustive()
    }
}

#[cfg(any(feature = "gzip", feature = "snappy"))]
fn read_up_to(mut decoder: impl std::io::Read, most: usize, out: &mut Vec<u8>) -> Result<(), Kind> {
    use std::io::Read;
    decoder.by_ref().take(most as u64).read_to_end(out).map_err(|_| Kind::Corrupt)?;
    // Reading on to the end is also what checks the last checksum.
    match decoder.read(&mut [0]) {
        Ok(0) => Ok(()),
        Ok(_) => Err(Kind::TrailingBytes),
        Err(_) => Err(Kind::Corrupt),
    }
}

/// Appends `records` to `out` in the framing that the official clients use.
#[allow(unused_variables, clippy::ptr_arg, reason = "no compression may be enabled")]
pub(super) fn compress(
    compression: Compression,
    records: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), EncodeErrorKind> {
    #[cfg(any(feature = "gzip", feature = "snappy", feature = "lz4"))]
    fn through<W: std::io::Write, T, E>(
        mut encoder: W,
        records: &[u8],
        finish: impl FnOnce(W) -> Result<T, E>,
    ) -> Result<(), EncodeErrorKind> {
        let finished = encoder.write_all(records).is_ok() && finish(encoder).is_ok();
        finished.then_some(()).ok_or(EncodeErrorKind::CompressionFailed)
    }

    match compression {
        #[cfg(feature = "gzip")]
        Compression::GZIP => through(
            flate2::write::GzEncoder::new(out, flate2::Compression::default()),
            records,
            |e| e.finish(),
        ),
        #[cfg(feature = "snappy")]
        Compression::SNAPPY => {
            through(snap::write::FrameEncoder::new(out), records, |e| e.into_inner().map_err(drop))
        }
        #[cfg(feature = "lz4")]
        Compression::LZ4 => through(lz4::encoder(out), records, |e| e.finish()),
        #[cfg(feature = "zstd")]
        Compression::ZSTD => zstd::compress(records, out),
        _ => Err(compression.name().map_or(
            EncodeErrorKind::UnknownCompression(compression.0),
            EncodeErrorKind::FeatureDisabled,
        )),
    }
}
