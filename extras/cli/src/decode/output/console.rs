//! Standard output, standard error and the progress bar, kept out of each other's way.

use std::io::{self, IsTerminal, Write};

use anstream::AutoStream;
use clap::ColorChoice;
use indicatif::{ProgressBar, ProgressStyle};

use super::spool::Spools;

/// How much output is gathered for one write.
const BUFFER_SIZE: usize = 64 * 1024;
/// A shorter input is over before a bar could be read.
const LONG_INPUT: u64 = 8 << 20;

/// Writing to it never fails. [`status`](Self::status) tells whether the bytes got through.
pub(super) struct Console {
    buffer: Vec<u8>,
    stdout: AutoStream<io::Stdout>,
    /// Where lines go instead, if their reader must not be waited for.
    spools: Option<Spools>,
    failure: Option<io::Error>,
    color: bool,
    is_terminal: bool,
    bar: Option<ProgressBar>,
    read: u64,
    len: Option<u64>,
}

/// The reader of the output has closed it.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub(crate) struct ClosedPipe;

impl Console {
    pub(super) fn new(color: ColorChoice, len: Option<u64>, spools: Option<Spools>) -> Self {
        let color = match color {
            ColorChoice::Auto => AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
            ColorChoice::Always => true,
            ColorChoice::Never => false,
        };
        Self {
            buffer: Vec::with_capacity(2 * BUFFER_SIZE),
            // Colour is left out at the source, so there is none to strip.
            stdout: AutoStream::always_ansi(io::stdout()),
            spools,
            failure: None,
            color,
            is_terminal: io::stdout().is_terminal(),
            bar: None,
            read: 0,
            len,
        }
    }

    pub(super) fn has_color(&self) -> bool {
        self.color
    }

    /// The number of columns, if the output is a terminal.
    pub(super) fn width(&self) -> Option<usize> {
        terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
    }

    pub(super) fn put(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= BUFFER_SIZE {
            self.drain();
        }
    }

    /// Whether the next line would be dropped. If so, it has been counted and must not be written.
    pub(super) fn skips_line(&mut self) -> bool {
        self.spools.as_mut().is_some_and(Spools::skips_line)
    }

    pub(super) fn report_drops(&mut self) -> anyhow::Result<()> {
        self.drain();
        self.spools.iter_mut().for_each(Spools::report_drops);
        self.status()
    }

    pub(super) fn keep_the_rest(&mut self) {
        self.spools.iter_mut().for_each(Spools::keep_the_rest);
    }

    pub(super) fn status(&self) -> anyhow::Result<()> {
        match &self.failure {
            None => Ok(()),
            Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
            Some(error) => anyhow::bail!("cannot write the output: {error}"),
        }
    }

    /// Writes a line to standard error, after the output so far.
    pub(super) fn remark(&mut self, label: &str, text: &str) -> anyhow::Result<()> {
        self.drain();
        self.status()?;
        let line = format!("{label}: {text}\n");
        if let Some(spools) = &mut self.spools {
            spools.remark(&line);
            return Ok(());
        }
        // A closed standard error is no reason to withhold the frames.
        let write = || drop(io::stderr().write_all(line.as_bytes()));
        match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
        Ok(())
    }

    pub(super) fn advance(&mut self, len: usize) -> anyhow::Result<()> {
        self.drain();
        self.read += len as u64;
        if self.bar.is_none() && self.len.unwrap_or(0).max(self.read) >= LONG_INPUT {
            let (bar, template) = match self.len {
                Some(len) => (
                    ProgressBar::new(len),
                    "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left",
                ),
                None => (ProgressBar::no_length(), "{spinner} {bytes}, {bytes_per_sec}"),
            };
            // It draws nothing unless standard error is a terminal.
            self.bar = Some(bar.with_style(ProgressStyle::with_template(template)?));
        }
        if let Some(bar) = &self.bar {
            bar.set_position(self.read);
        }
        self.status()
    }

    pub(super) fn finish(&mut self) -> anyhow::Result<()> {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
        self.drain();
        if let Some(spools) = self.spools.take() {
            self.failure = self.failure.take().or(spools.finish().err());
        }
        self.status()
    }

    pub(super) fn drain(&mut self) {
        if let Some(spools) = &mut self.spools {
            if let Err(error) = spools.write(&self.buffer) {
                self.failure = Some(error);
            }
        } else if self.failure.is_none() && !self.buffer.is_empty() {
            let mut write =
                || self.stdout.write_all(&self.buffer).and_then(|()| self.stdout.flush());
            self.failure = match &self.bar {
                Some(bar) if self.is_terminal => bar.suspend(write),
                _ => write(),
            }
            .err();
        }
        self.buffer.clear();
    }
}

impl Write for Console {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put(bytes);
        Ok(bytes.len())
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.put(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.drain();
        Ok(())
    }
}
