//! Writing standard output, standard error and the progress bar without interleaving them.

use std::io::{self, IsTerminal, Write};

use anstream::AutoStream;
use indicatif::{ProgressBar, ProgressStyle};

/// How much output is gathered for one write.
const BUFFER_SIZE: usize = 64 * 1024;
/// A shorter input is decoded too quickly to need a progress bar.
const LONG_INPUT: u64 = 8 << 20;

/// Writing to it never fails. [`status`](Self::status) returns any error.
pub(super) struct Console {
    buffer: Vec<u8>,
    stdout: Box<dyn Write>,
    stderr: Box<dyn Write>,
    failure: Option<io::Error>,
    bar: Option<ProgressBar>,
}

/// The reader of the output has closed it.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub(crate) struct ClosedPipe;

/// Colour is left out at the source, so there is none to strip.
pub(super) fn stdout() -> AutoStream<io::Stdout> {
    AutoStream::always_ansi(io::stdout())
}

impl Console {
    pub(super) fn new(stdout: Box<dyn Write>, stderr: Box<dyn Write>) -> Self {
        Self {
            buffer: Vec::with_capacity(2 * BUFFER_SIZE),
            stdout,
            stderr,
            failure: None,
            bar: None,
        }
    }

    pub(super) fn put(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= BUFFER_SIZE {
            self.drain();
        }
    }

    pub(super) fn drain(&mut self) {
        if self.failure.is_none() {
            let mut write =
                || self.stdout.write_all(&self.buffer).and_then(|()| self.stdout.flush());
            self.failure = match &self.bar {
                Some(bar) if !self.buffer.is_empty() && io::stdout().is_terminal() => {
                    bar.suspend(write).err()
                }
                _ => write().err(),
            };
        }
        self.buffer.clear();
    }

    pub(super) fn status(&self) -> anyhow::Result<()> {
        match &self.failure {
            None => Ok(()),
            Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
            Some(error) => anyhow::bail!("cannot write the output: {error}"),
        }
    }

    /// Writes a line to standard error, after the output so far.
    pub(super) fn remark(&mut self, line: &str) {
        self.drain();
        // Frames are still printed if standard error is closed.
        let mut write = || drop(self.stderr.write_all(line.as_bytes()));
        match &self.bar {
            _ if self.failure.is_some() => {}
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    /// Shows that `read` bytes of the input are done, out of `len` if that is known.
    pub(super) fn progress(&mut self, read: u64, len: Option<u64>) {
        if len.unwrap_or(0).max(read) < LONG_INPUT {
            return;
        }
        // It draws nothing unless standard error is a terminal, and clears itself when dropped.
        let new = || {
            let (bar, template) = match len {
                Some(len) => (
                    ProgressBar::new(len),
                    "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left",
                ),
                None => (ProgressBar::no_length(), "{spinner} {bytes}, {bytes_per_sec}"),
            };
            bar.with_style(ProgressStyle::with_template(template).expect("a valid template"))
        };
        self.bar.get_or_insert_with(new).set_position(read);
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
