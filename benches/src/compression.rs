//! The batch compressions, straight from their libraries.

use std::io::{self, Read, Write};

/// A compression of sub-entry batches. Its value is its id on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// gzip.
    Gzip = 1,
    /// Snappy's framed format.
    Snappy = 2,
    /// LZ4's frame format.
    Lz4 = 3,
    /// Zstandard.
    Zstd = 4,
}

impl Compression {
    /// Compresses at the library's default level.
    pub(crate) fn compress(self, data: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                encoder.write_all(data)?;
                encoder.finish()
            }
            Self::Snappy => {
                let mut encoder = snap::write::FrameEncoder::new(Vec::new());
                encoder.write_all(data)?;
                encoder.into_inner().map_err(|error| error.into_error())
            }
            Self::Lz4 => {
                let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
                encoder.write_all(data)?;
                Ok(encoder.finish()?)
            }
            Self::Zstd => zstd::bulk::compress(data, zstd::DEFAULT_COMPRESSION_LEVEL),
        }
    }

    pub(crate) fn decompress(self, data: &[u8]) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        match self {
            Self::Gzip => flate2::read::GzDecoder::new(data).read_to_end(&mut out),
            Self::Snappy => snap::read::FrameDecoder::new(data).read_to_end(&mut out),
            Self::Lz4 => lz4_flex::frame::FrameDecoder::new(data).read_to_end(&mut out),
            Self::Zstd => zstd::Decoder::new(data)?.read_to_end(&mut out),
        }?;
        Ok(out)
    }
}
