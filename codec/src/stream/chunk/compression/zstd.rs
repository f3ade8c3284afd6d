//! Zstandard frames.

use alloc::vec::Vec;

use ::zstd::zstd_safe::{self, DCtx};

use crate::{DecodeErrorKind as Kind, EncodeErrorKind};

/// `ZSTD_error_dstSize_tooSmall`, one of the codes that the library keeps stable.
const TOO_SMALL: usize = 70usize.wrapping_neg();

/// The library's state, which is created on first use.
#[derive(Default)]
pub(super) struct Context(Option<DCtx<'static>>);

impl Context {
    /// The streaming decoder allocates whatever window a frame's header asks for. This one needs
    /// only room for the output, and is given four times more whenever it runs out.
    pub(super) fn decompress(
        &mut self,
        stored: &[u8],
        most: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Kind> {
        let context = self.0.get_or_insert_with(DCtx::create);
        let mut room = stored.len().saturating_mul(8).max(4096);
        loop {
            room = room.min(most);
            out.reserve_exact(room - out.len());
            out.resize(room, 0);
            match context.decompress(out.as_mut_slice(), stored) {
                Ok(len) => {
                    out.truncate(len);
                    return Ok(());
                }
                Err(TOO_SMALL) if room < most => room = room.saturating_mul(4),
                Err(TOO_SMALL) => return Err(Kind::TrailingBytes),
                Err(_) => return Err(Kind::Corrupt),
            }
        }
    }
}

pub(super) fn compress(records: &[u8], out: &mut Vec<u8>) -> Result<(), EncodeErrorKind> {
    out.reserve(zstd_safe::compress_bound(records.len()));
    let written = zstd_safe::compress(out, records, zstd_safe::CLEVEL_DEFAULT);
    written.map(drop).map_err(|_| EncodeErrorKind::CompressionFailed)
}
