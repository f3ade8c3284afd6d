//! Reading a file or a pipe in parts that are worth publishing.

use std::io::{self, Read};
use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use harewire_client::pace;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout_at};

use super::row::MAX_ROW;
use crate::{Format, Settings};

/// How much input is gathered before its rows are published, and for how long at most.
const READ_SIZE: usize = 1 << 20;
const READ_TIME: Duration = Duration::from_millis(50);
const PIECE_SIZE: usize = 64 * 1024;
/// The decoder must find this much at its first read, which it cannot take up again.
const MARK_LEN: usize = 3;

pub(super) struct Input<R> {
    source: R,
    decoder: DecodeReaderBytes<Arrived, Vec<u8>>,
    /// Takes what was read to the decoder. `None` once the source has ended.
    to_decoder: Option<mpsc::Sender<Vec<u8>>>,
    /// How much more must arrive before the decoder starts.
    missing: usize,
}

impl<R: AsyncRead + Unpin> Input<R> {
    pub(super) fn new(source: R, settings: &Settings) -> Self {
        let (to_decoder, pieces) = mpsc::channel();
        let is_text = settings.format != Format::Raw;
        // Bytes that are not UTF-8 pass through, so that the splitter can name their line.
        let decoder = DecodeReaderBytesBuilder::new()
            .bom_sniffing(is_text)
            .utf8_passthru(true)
            .build(Arrived { pieces, piece: io::Cursor::default() });
        Self { source, decoder, to_decoder: Some(to_decoder), missing: MARK_LEN }
    }

    /// Waits for input, then takes what follows soon after. Says whether the input has ended.
    pub(super) async fn fill(&mut self, text: &mut Vec<u8>) -> io::Result<bool> {
        // What is left of a long row is scanned again, and doubling keeps the sum of that linear.
        let enough = READ_SIZE.max(text.len() * 2).min(MAX_ROW + READ_SIZE);
        let rounds = 1 + (text.len() / READ_SIZE) as u32;
        self.read(text).await?;
        let deadline = Instant::now() + READ_TIME * rounds;
        // A timeout never ends a read that is ready, however long that has blocked.
        while self.to_decoder.is_some() && text.len() < enough && Instant::now() < deadline {
            timeout_at(deadline, self.read(text)).await.unwrap_or(Ok(()))?;
        }
        Ok(self.to_decoder.is_none())
    }

    /// Reads once. Safe to cancel.
    async fn read(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        // A source may block its thread and always be ready, while the connection needs turns.
        pace().await;
        let mut piece = Vec::with_capacity(PIECE_SIZE);
        let len = self.source.read_buf(&mut piece).await?;
        match &self.to_decoder {
            Some(to_decoder) if len > 0 => to_decoder.send(piece).map_err(io::Error::other)?,
            _ => self.to_decoder = None,
        }
        self.missing = self.missing.saturating_sub(len);
        if self.missing > 0 && len > 0 {
            return Ok(());
        }
        match self.decoder.read_to_end(text) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(()),
        }
    }
}

/// What has come from the source, as the blocking reader that the decoder wants.
struct Arrived {
    pieces: mpsc::Receiver<Vec<u8>>,
    piece: io::Cursor<Vec<u8>>,
}

impl Read for Arrived {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            self.piece = match self.pieces.try_recv() {
                Ok(piece) => io::Cursor::new(piece),
                Err(TryRecvError::Empty) => return Err(io::ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => return Ok(0),
            };
        }
        Read::read(&mut self.piece, buffer)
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
