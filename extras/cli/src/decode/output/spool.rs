//! Output that never waits for its reader.
//!
//! Threads do the writing. When too much is waiting for one, whole lines are dropped and counted.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{mem, thread};

use anstream::AutoStream;

/// How much may wait for a terminal, where more would only show the past, and for standard error.
const TERMINAL_ROOM: usize = 1 << 20;
/// How much may wait for a file or pipe. It lasts through the pauses of a busy machine.
const PIPE_ROOM: usize = 16 << 20;
/// The longest line. It holds the JSON of the largest AMQP frame.
const MAX_LINE: usize = 64 << 20;
/// The size at which a block takes no more lines, and the most that is written at once.
const BLOCK_SIZE: usize = 16 * 1024;
/// How long a reader may take nothing, at the end, before the rest is given up.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

/// Standard output and standard error. Each has a thread, so that neither holds the other up.
pub(super) struct Spools {
    output: Spool,
    remarks: Spool,
    reported: u64,
}

impl Spools {
    pub(super) fn start() -> io::Result<Self> {
        let room = if io::stdout().is_terminal() { TERMINAL_ROOM } else { PIPE_ROOM };
        Ok(Self {
            output: Spool::start(AutoStream::always_ansi(io::stdout()), room)?,
            remarks: Spool::start(io::stderr(), TERMINAL_ROOM)?,
            reported: 0,
        })
    }

    /// Takes bytes for standard output. A failure to write earlier ones is returned once.
    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.output.write(bytes);
        self.output.failure.take().map_or(Ok(()), Err)
    }

    pub(super) fn remark(&mut self, line: &str) {
        self.remarks.write(line.as_bytes());
    }

    /// Whether a line of output would be dropped now, in which case it is counted.
    pub(super) fn skips_line(&mut self) -> bool {
        let is_full = self.output.is_full();
        self.output.dropped += u64::from(is_full);
        is_full
    }

    pub(super) fn report_drops(&mut self) {
        let dropped = self.output.dropped + self.remarks.dropped;
        if dropped > self.reported && !self.remarks.is_full() {
            self.reported = dropped;
            self.remark(&format!(
                "warning: the output cannot keep up: {dropped} lines dropped in all\n"
            ));
        }
    }

    pub(super) fn keep_the_rest(&mut self) {
        (self.output.room, self.remarks.room) = (usize::MAX, usize::MAX);
    }

    /// Waits for what is left, as long as its readers go on reading.
    pub(super) fn finish(mut self) -> io::Result<()> {
        self.keep_the_rest();
        self.output.finish();
        self.report_drops();
        self.remarks.finish();
        self.output.failure.take().map_or(Ok(()), Err)
    }
}

struct Spool {
    /// Each block holds whole lines.
    blocks: Sender<Vec<u8>>,
    /// The bytes and lines of each write that the thread has finished.
    written: Receiver<io::Result<(usize, u64)>>,
    waiting_bytes: usize,
    waiting_lines: u64,
    failure: Option<io::Error>,
    room: usize,
    /// The start of a line whose end has not come, or `None` if it has grown too long to keep.
    partial: Option<Vec<u8>>,
    dropped: u64,
}

impl Spool {
    fn start(mut writer: impl Write + Send + 'static, room: usize) -> io::Result<Self> {
        let ((blocks, queue), (report, written)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
        thread::Builder::new().name("output".into()).spawn(move || {
            while let Ok(mut block) = queue.recv() {
                while block.len() < BLOCK_SIZE
                    && let Ok(next) = queue.try_recv()
                {
                    block.extend(next);
                }
                for piece in pieces(&block) {
                    let outcome = writer.write_all(piece).and_then(|()| writer.flush());
                    let has_failed = outcome.is_err();
                    let outcome = outcome.map(|()| (piece.len(), count_lines(piece)));
                    if report.send(outcome).is_err() || has_failed {
                        return;
                    }
                }
            }
        })?;
        let (waiting_bytes, waiting_lines, failure, dropped) = Default::default();
        let partial = Some(Vec::new());
        Ok(Self { blocks, written, waiting_bytes, waiting_lines, failure, room, partial, dropped })
    }

    fn is_full(&mut self) -> bool {
        if self.waiting_bytes >= self.room {
            self.poll();
        }
        self.waiting_bytes >= self.room
    }

    fn write(&mut self, bytes: &[u8]) {
        self.poll();
        let end = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let (mut lines, rest) = bytes.split_at(end);
        if let Some(first) = lines.iter().position(|&byte| byte == b'\n') {
            let mut block = self.partial.replace(Vec::new()).unwrap_or_else(|| {
                self.dropped += 1;
                lines = &lines[first + 1..];
                Vec::new()
            });
            if self.is_full() {
                self.dropped += count_lines(lines);
            } else {
                block.extend_from_slice(lines);
                self.waiting_bytes += block.len();
                self.waiting_lines += count_lines(lines);
                // This fails only after the thread has reported its failure.
                self.blocks.send(block).ok();
            }
        }
        self.partial.take_if(|partial| partial.len() + rest.len() > MAX_LINE);
        self.partial.iter_mut().for_each(|partial| partial.extend_from_slice(rest));
    }

    /// Takes note of what the thread has written.
    fn poll(&mut self) {
        while let Ok(report) = self.written.try_recv() {
            self.handle(report);
        }
    }

    fn handle(&mut self, report: io::Result<(usize, u64)>) {
        match report {
            Ok((bytes, lines)) => {
                self.waiting_bytes -= bytes;
                self.waiting_lines -= lines;
            }
            Err(error) => self.failure = Some(error),
        }
    }

    fn finish(&mut self) {
        while self.waiting_lines > 0 {
            match self.written.recv_timeout(DRAIN_TIMEOUT) {
                Ok(report) => self.handle(report),
                Err(RecvTimeoutError::Timeout) => {
                    self.dropped += mem::take(&mut self.waiting_lines)
                }
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}

/// Splits a block into writes. Each ends with a line where it can, so that standard error appears
/// between lines and not inside one.
fn pieces(mut block: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let most = &block[..block.len().min(BLOCK_SIZE)];
        let len = most.iter().rposition(|&byte| byte == b'\n').map_or(most.len(), |at| at + 1);
        block.split_off(..len).filter(|piece| !piece.is_empty())
    })
}

fn count_lines(bytes: &[u8]) -> u64 {
    bytes.iter().filter(|&&byte| byte == b'\n').count() as u64
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_line_is_written_whole_or_counted() {
        let (mut reader, writer) = io::pipe().unwrap();
        let mut spool = Spool::start(writer, 1000).unwrap();
        let text: String = (0..100_000).map(|number| format!("line {number:05}\n")).collect();
        text.as_bytes().chunks(37).for_each(|piece| spool.write(piece));
        assert!(spool.dropped > 0);

        let mut kept = vec![0; (100_000 - spool.dropped as usize) * "line 00000\n".len()];
        reader.read_exact(&mut kept).unwrap();
        spool.finish();
        assert_eq!(spool.waiting_bytes, 0);
        let lines: Vec<_> = str::from_utf8(&kept).unwrap().lines().collect();
        assert!(
            lines.is_sorted() && lines.iter().all(|it| it.len() == 10 && it.starts_with("line"))
        );
    }

    #[test]
    fn a_line_above_the_limit_is_dropped_alone() {
        let (mut reader, writer) = io::pipe().unwrap();
        let mut spool = Spool::start(writer, 1000).unwrap();
        spool.write(b"before\nlong");
        spool.write(&vec![b'g'; MAX_LINE]);
        spool.write(b"g\nafter\n");
        let mut kept = [0; 13];
        reader.read_exact(&mut kept).unwrap();
        assert_eq!((&kept, spool.dropped), (b"before\nafter\n", 1));
    }
}
