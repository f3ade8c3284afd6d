//! Everything that `decode` and `proxy` print.

use std::time::Duration;

use harewire_codec::Limits;
use harewire_codec::message::Message;
use harewire_codec::stream::Side;

pub(crate) use self::console::ClosedPipe;
use self::console::Console;
pub(crate) use self::options::Options;
pub(super) use self::place::{Moment, Peers, Place};
use self::spool::Spools;
use self::summary::Summary;
use self::transcript::Transcript;
use super::frame::{Frame, Protocol};

mod console;
mod json;
mod options;
mod place;
mod spool;
mod summary;
mod transcript;

pub(super) struct Output {
    console: Console,
    format: Format,
    show_secrets: bool,
    has_faults: bool,
}

enum Format {
    Transcript(Transcript),
    Json { messages: bool },
    Summary(Summary),
}

impl Output {
    /// `len` is the size of the input, if that is known.
    pub(super) fn new(options: &Options, len: Option<u64>) -> Self {
        Self::on(Console::new(options.color, len, None), options)
    }

    /// An output that never waits for its reader, and drops lines instead.
    pub(super) fn spooled(options: &Options) -> anyhow::Result<Self> {
        Ok(Self::on(Console::new(options.color, None, Some(Spools::start()?)), options))
    }

    fn on(console: Console, options: &Options) -> Self {
        let format = if options.summary {
            Format::Summary(Summary::new(options.json))
        } else if options.json {
            Format::Json { messages: options.messages }
        } else {
            Format::Transcript(Transcript::new(&console, options.full, options.messages))
        };
        Self { console, format, show_secrets: options.show_secrets, has_faults: false }
    }

    pub(super) fn shows_secrets(&self) -> bool {
        self.show_secrets
    }

    pub(super) fn has_faults(&self) -> bool {
        self.has_faults
    }

    /// Prints a frame that has been checked.
    #[inline]
    pub(super) fn frame(&mut self, place: &Place, frame: &Frame<'_>) -> anyhow::Result<()> {
        // Counting takes so little that a call would be a good part of it.
        if let Format::Summary(summary) = &mut self.format {
            summary.count(place, frame);
            return Ok(());
        }
        self.print(place, frame)
    }

    #[inline(never)]
    fn print(&mut self, place: &Place, frame: &Frame<'_>) -> anyhow::Result<()> {
        let shown = || if self.show_secrets { *frame } else { frame.redacted() };
        match &mut self.format {
            // Lines that would be dropped are not worth making, where their number is known.
            Format::Transcript(transcript)
                if !transcript.is_one_line(frame) || !self.console.skips_line() =>
            {
                transcript.frame(&mut self.console, place, &shown())?;
            }
            Format::Json { messages } if !self.console.skips_line() => {
                json::frame(&mut self.console, place, &shown(), *messages)?;
            }
            _ => {}
        }
        self.console.status()
    }

    /// Prints an input that is one message. A record may hold any bytes, but what was only
    /// detected as a message has to be one.
    pub(super) fn message(&mut self, bytes: &[u8], is_record: bool) -> anyhow::Result<()> {
        let message = Message::from_bytes(bytes);
        let checked = message.validate(&Limits::default());
        match &mut self.format {
            Format::Transcript(transcript) if checked.is_ok() => {
                transcript.message(&mut self.console, message)?;
            }
            Format::Transcript(_) => {}
            Format::Json { .. } => json::write_line(&mut self.console, &message)?,
            Format::Summary(_) => anyhow::bail!("--summary counts frames, but this is one message"),
        }
        match checked {
            Ok(()) => Ok(()),
            Err(error) if is_record => {
                self.note(&format!("these {} bytes are not AMQP 1.0: {error}", bytes.len()))
            }
            Err(error) => self.fault(&format!("the AMQP 1.0 message is broken: {error}")),
        }
    }

    /// Introduces a connection of a capture, found at `time` after 1970.
    pub(super) fn open(
        &mut self,
        peers: &Peers,
        protocol: Protocol,
        time: Duration,
    ) -> anyhow::Result<()> {
        if let Format::Transcript(transcript) = &mut self.format {
            transcript.open(&mut self.console, peers, protocol, time);
        }
        self.console.status()
    }

    /// Shows a FIN or a reset.
    pub(super) fn hang_up(
        &mut self,
        moment: Moment,
        from: Side,
        is_reset: bool,
    ) -> anyhow::Result<()> {
        if let Format::Transcript(transcript) = &mut self.format {
            transcript.hang_up(&mut self.console, moment, from, is_reset);
        }
        self.console.status()
    }

    /// Says that a connection has no more frames.
    pub(super) fn close(&mut self, peers: &Peers) -> anyhow::Result<()> {
        if let Format::Summary(summary) = &mut self.format {
            summary.close(&mut self.console, Some(peers))?;
        }
        self.console.status()
    }

    /// Reports a fault after which the rest of the input can still be read.
    pub(super) fn fault(&mut self, text: &str) -> anyhow::Result<()> {
        self.has_faults = true;
        self.console.remark("error", text)
    }

    pub(super) fn note(&mut self, text: &str) -> anyhow::Result<()> {
        self.console.remark("note", text)
    }

    pub(super) fn warn(&mut self, text: &str) -> anyhow::Result<()> {
        self.console.remark("warning", text)
    }

    /// Sends what has gathered on its way.
    pub(super) fn flush(&mut self) -> anyhow::Result<()> {
        self.console.drain();
        self.console.status()
    }

    /// Says how many lines have been dropped, if more have been since the last time.
    pub(super) fn report_drops(&mut self) -> anyhow::Result<()> {
        self.console.report_drops()
    }

    /// Drops no more lines, because little more will come.
    pub(super) fn keep_the_rest(&mut self) {
        self.console.keep_the_rest();
    }

    /// Notes that `len` more bytes of input have been dealt with, and shows what they gave.
    pub(super) fn advance(&mut self, len: usize) -> anyhow::Result<()> {
        self.console.advance(len)
    }

    pub(super) fn finish(&mut self) -> anyhow::Result<()> {
        if let Format::Summary(summary) = &mut self.format {
            summary.finish(&mut self.console)?;
        }
        self.console.finish()
    }
}
