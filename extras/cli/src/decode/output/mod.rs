//! Everything that `decode` and `proxy` print.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anstream::AutoStream;
use clap::ColorChoice;
use harewire_codec::Limits;
use harewire_codec::message::Message;
use harewire_codec::stream::Side;

pub(crate) use self::console::ClosedPipe;
use self::console::Console;
pub(super) use self::place::{Moment, Peers, Place};
pub(super) use self::spool::Spool;
use self::summary::Summary;
use self::transcript::{Line, Transcript};
use super::frame::{Frame, Protocol};
use crate::escape;

mod console;
mod json;
mod place;
mod spool;
mod summary;
mod transcript;

/// The buffer limit for standard error and for a terminal, where more would only show old traffic.
const TERMINAL_ROOM: usize = 1 << 20;
/// The buffer limit for a file or pipe. It covers the pauses of a busy machine.
const PIPE_ROOM: usize = 16 << 20;

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Options {
    /// Print a JSON object on each line
    #[arg(long)]
    json: bool,

    /// Show the AMQP 1.0 sections of every stream record
    #[arg(long, conflicts_with = "summary")]
    messages: bool,

    /// Count frames, messages and bytes by kind and connection, instead of showing frames
    #[arg(long)]
    summary: bool,

    /// Do not shorten long bodies and lists in the transcript
    #[arg(long)]
    full: bool,

    /// Show passwords and tokens, and the bytes of frames that might hold them
    #[arg(long)]
    show_secrets: bool,

    /// When to colour the transcript
    #[arg(long, value_name = "WHEN", default_value_t = ColorChoice::Auto)]
    color: ColorChoice,
}

/// A failure to write is kept for [`status`](Self::status), so that printing never fails.
pub(crate) struct Output {
    options: Options,
    console: Console,
    /// Where standard output goes, if its reader must not be waited for.
    spool: Option<Spool>,
    line: Line,
    summary: Summary,
    pub(super) has_faults: bool,
}

impl Output {
    pub(super) fn new(options: Options) -> Self {
        let color = match options.color {
            ColorChoice::Auto => AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
            choice => choice == ColorChoice::Always,
        };
        let width = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        Self {
            options,
            console: Console::new(Box::new(console::stdout()), Box::new(io::stderr())),
            spool: None,
            line: Line::new(color, width, options.full),
            summary: Summary::new(options.json),
            has_faults: false,
        }
    }

    /// Makes the output drop lines instead of waiting for its readers. Standard output and standard
    /// error each get a spool, so that neither holds the other up.
    pub(super) fn start_spools(&mut self) -> io::Result<[Spool; 2]> {
        let room = if io::stdout().is_terminal() { TERMINAL_ROOM } else { PIPE_ROOM };
        let stdout = Spool::start(console::stdout(), room)?;
        let stderr = Spool::start(io::stderr(), TERMINAL_ROOM)?;
        self.console = Console::new(Box::new(stdout.clone()), Box::new(stderr.clone()));
        self.spool = Some(stdout.clone());
        Ok([stdout, stderr])
    }

    pub(super) fn shows_secrets(&self) -> bool {
        self.options.show_secrets
    }

    /// Prints a frame that has been checked.
    #[inline]
    pub(super) fn frame(&mut self, place: &Place, frame: &Frame<'_>) {
        // Counting is so cheap that a call would be a large part of its cost.
        if self.options.summary {
            self.summary.count(place, frame)
        } else {
            self.print(place, frame)
        }
    }

    #[inline(never)]
    fn print(&mut self, place: &Place, frame: &Frame<'_>) {
        let messages = self.options.messages && frame.record_key().is_some();
        // Skip formatting a frame that would be dropped, if it is known to be one line.
        if let Some(mut queue) = self.spool.as_ref().map(Spool::lock)
            && queue.is_full()
            && (self.options.json || !messages)
        {
            queue.dropped += 1;
            return;
        }
        let shown = if self.options.show_secrets { *frame } else { frame.redacted() };
        let outcome = match self.transcript() {
            Some(mut transcript) => transcript.frame(place, &shown, messages),
            None => json::frame(&mut self.console, place, &shown, messages),
        };
        outcome.unwrap_or_else(|error| self.fault(error));
    }

    /// Prints an input that is one message. A record may hold any bytes, but what was only
    /// detected as a message has to be one.
    pub(super) fn message(&mut self, bytes: &[u8], is_record: bool) -> anyhow::Result<()> {
        anyhow::ensure!(!self.options.summary, "--summary counts frames, but this is one message");
        let message = Message::from_bytes(bytes);
        let checked = message.validate(&Limits::default());
        match self.transcript() {
            Some(mut transcript) if checked.is_ok() => transcript.message(message)?,
            Some(_) => {}
            None => json::write_line(&mut self.console, &message)?,
        }
        match checked {
            Ok(()) => {}
            Err(error) if is_record => {
                self.note(format!("these {} bytes are not AMQP 1.0: {error}", bytes.len()));
            }
            Err(error) => self.fault(format!("the AMQP 1.0 message is broken: {error}")),
        }
        Ok(())
    }

    /// Introduces a connection of a capture, found at `time` after 1970.
    pub(super) fn open(&mut self, peers: &Peers, protocol: Protocol, time: Duration) {
        if let Some(mut transcript) = self.transcript() {
            transcript.open(peers, protocol, time);
        }
    }

    /// Shows a FIN or a reset.
    pub(super) fn hang_up(&mut self, moment: Moment, from: Side, is_reset: bool) {
        if let Some(mut transcript) = self.transcript() {
            transcript.hang_up(moment, from, is_reset);
        }
    }

    /// Says that a connection has no more frames.
    pub(super) fn close(&mut self, peers: &Peers) {
        self.summary.close(&mut self.console, Some(peers));
    }

    /// Reports a fault after which the rest of the input can still be read.
    pub(crate) fn fault(&mut self, text: impl Display) {
        self.has_faults = true;
        self.remark("error", text);
    }

    pub(crate) fn note(&mut self, text: impl Display) {
        self.remark("note", text);
    }

    pub(crate) fn warn(&mut self, text: impl Display) {
        self.remark("warning", text);
    }

    pub(super) fn flush(&mut self) {
        self.console.drain();
    }

    pub(super) fn status(&self) -> anyhow::Result<()> {
        self.console.status()
    }

    pub(super) fn progress(&mut self, read: u64, len: Option<u64>) {
        self.console.progress(read, len);
    }

    pub(super) fn finish(&mut self) {
        self.summary.finish(&mut self.console);
        self.flush();
    }

    fn remark(&mut self, label: &str, text: impl Display) {
        self.console.remark(&format!("{label}: {}\n", escape::controls(&text.to_string())));
    }

    fn transcript(&mut self) -> Option<Transcript<'_>> {
        let Self { options, console, line, .. } = self;
        (!options.json && !options.summary).then_some(Transcript { console, line })
    }
}
