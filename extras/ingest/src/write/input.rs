//! Reading a file or a pipe in parts that are worth publishing.

use std::{io, time::Duration};

use encoding_rs::{Decoder, Encoding, UTF_8};
use harewire_client::pace;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout_at};

use super::row::MAX_ROW;
use crate::{Format, Settings};

/// How much input is gathered before its rows are published, and for how long at most.
const READ_SIZE: usize = 1 << 20;
const READ_TIME: Duration = Duration::from_millis(50);
const PIECE_SIZE: usize = 64 * 1024;
const LONGEST_MARK: usize = 3;

pub(super) struct Input<R> {
    source: R,
    /// What has been read and not passed on.
    piece: Vec<u8>,
    /// Whether the input may yet turn out to start with a byte-order mark.
    awaits_mark: bool,
    /// `None` for UTF-8, which passes through so that the splitter can name the line of a bad byte.
    decoder: Option<Decoder>,
    has_ended: bool,
}

impl<R: AsyncRead + Unpin> Input<R> {
    pub(super) fn new(source: R, settings: &Settings) -> Self {
        let (piece, awaits_mark) = (Vec::with_capacity(PIECE_SIZE), settings.format != Format::Raw);
        Self { source, piece, awaits_mark, decoder: None, has_ended: false }
    }

    /// Waits for input, then takes what follows soon after. Returns whether the input has ended.
    pub(super) async fn fill(&mut self, text: &mut Vec<u8>) -> io::Result<bool> {
        // What is left of a long row is scanned again, and doubling keeps the sum of that linear.
        let enough = READ_SIZE.max(text.len() * 2).min(MAX_ROW + READ_SIZE);
        let rounds = 1 + (text.len() / READ_SIZE) as u32;
        self.read(text).await?;
        let deadline = Instant::now() + READ_TIME * rounds;
        // A timeout never ends a read that is ready, however long that has blocked.
        while !self.has_ended && text.len() < enough && Instant::now() < deadline {
            timeout_at(deadline, self.read(text)).await.unwrap_or(Ok(()))?;
        }
        Ok(self.has_ended)
    }

    /// Reads once. Safe to cancel.
    async fn read(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        // A source may block its thread and always be ready, and other tasks need turns.
        pace().await;
        self.has_ended = self.source.read_buf(&mut self.piece).await? == 0;
        if self.awaits_mark {
            if self.piece.len() < LONGEST_MARK && !self.has_ended {
                return Ok(());
            }
            let marked = Encoding::for_bom(&self.piece).filter(|&(encoding, _)| encoding != UTF_8);
            (self.awaits_mark, self.decoder) = (false, marked.map(|it| it.0.new_decoder()));
        }
        if let Some(decoder) = &mut self.decoder {
            let room = decoder.max_utf8_buffer_length(self.piece.len());
            let mut decoded = String::with_capacity(room.expect("a piece is small"));
            _ = decoder.decode_to_string(&self.piece, &mut decoded, self.has_ended);
            text.extend_from_slice(decoded.as_bytes());
        } else {
            text.extend_from_slice(&self.piece);
        }
        self.piece.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    async fn read(format: Format, bytes: &[u8], step: usize) -> Vec<u8> {
        let (mut pipe, source) = tokio::io::duplex(step);
        let mut input = Input::new(source, &Settings { format, ..Settings::new("t", "x") });
        let mut text = Vec::new();
        tokio::join!(async move { pipe.write_all(bytes).await.unwrap() }, async {
            while !input.fill(&mut text).await.unwrap() {}
        });
        text
    }

    #[tokio::test]
    async fn text_follows_its_byte_order_mark_and_nothing_else_is_touched() {
        let text = "é,\u{1f407}\r\n".repeat(2000);
        let utf16 = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
        };
        for step in [1, 2, 5, 100_000] {
            for saved in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                assert_eq!(read(Format::Csv, &saved, step).await, text.as_bytes());
                assert_eq!(read(Format::Raw, &saved, step).await, saved);
            }
            for other in [&b""[..], b"1", b"a\0b\0c\0", b"\xef\xbb\xbfcaf\xe9"] {
                assert_eq!(read(Format::Csv, other, step).await, other);
            }
        }
    }
}
