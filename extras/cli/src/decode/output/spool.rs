//! Output that never waits for its reader.
//!
//! Threads do the writing. When too much is waiting for one, whole lines are dropped and counted.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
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
const PATIENCE: Duration = Duration::from_secs(3);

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
        self.output.take_failure()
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
        self.output.take_failure()
    }
}

struct Spool {
    shared: Arc<Shared>,
    room: usize,
    /// The start of a line whose end has not come, or `None` if it has grown too long to keep.
    partial: Option<Vec<u8>>,
    dropped: u64,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    has_lines: Condvar,
    has_progressed: Condvar,
    /// The bytes that are not written yet. It changes under the lock, and is read without.
    waiting: AtomicUsize,
    has_failed: AtomicBool,
}

#[derive(Default)]
struct Queue {
    /// Each holds whole lines.
    blocks: VecDeque<Vec<u8>>,
    /// The lines that are not written yet, also those of the block that the thread has.
    lines: u64,
    failure: Option<io::Error>,
}

impl Spool {
    fn start(writer: impl Write + Send + 'static, room: usize) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let theirs = shared.clone();
        thread::Builder::new().name("output".into()).spawn(move || {
            let Err(error) = theirs.write_for_ever(writer);
            let mut queue = theirs.lock();
            *queue = Queue { failure: Some(error), ..Queue::default() };
            theirs.has_failed.store(true, Relaxed);
            theirs.has_progressed.notify_one();
        })?;
        Ok(Self { shared, room, partial: Some(Vec::new()), dropped: 0 })
    }

    fn is_full(&self) -> bool {
        self.shared.waiting.load(Relaxed) >= self.room
    }

    fn write(&mut self, bytes: &[u8]) {
        let end = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let (mut lines, rest) = bytes.split_at(end);
        if let Some(first) = lines.iter().position(|&byte| byte == b'\n') {
            let start = self.partial.replace(Vec::new()).unwrap_or_else(|| {
                self.dropped += 1;
                lines = &lines[first + 1..];
                Vec::new()
            });
            self.enqueue(start, lines);
        }
        self.partial.take_if(|partial| partial.len() + rest.len() > MAX_LINE);
        self.partial.iter_mut().for_each(|partial| partial.extend_from_slice(rest));
    }

    fn enqueue(&mut self, mut block: Vec<u8>, lines: &[u8]) {
        if self.is_full() {
            self.dropped += count_lines(lines);
            return;
        }
        if self.shared.has_failed.load(Relaxed) {
            return;
        }
        block.extend_from_slice(lines);
        let mut queue = self.shared.lock();
        queue.lines += count_lines(lines);
        let was_idle = self.shared.waiting.fetch_add(block.len(), Relaxed) == 0;
        match queue.blocks.back_mut() {
            Some(last) if last.len() + block.len() <= BLOCK_SIZE => last.append(&mut block),
            _ => queue.blocks.push_back(block),
        }
        drop(queue);
        if was_idle {
            self.shared.has_lines.notify_one();
        }
    }

    fn take_failure(&self) -> io::Result<()> {
        match self.shared.has_failed.load(Relaxed) {
            true => self.shared.lock().failure.take().map_or(Ok(()), Err),
            false => Ok(()),
        }
    }

    fn finish(&mut self) {
        let mut queue = self.shared.lock();
        while queue.lines > 0 && !self.shared.has_failed.load(Relaxed) {
            let waited = self.shared.has_progressed.wait_timeout(queue, PATIENCE);
            let (next, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            queue = next;
            if wait.timed_out() {
                self.dropped += mem::take(&mut queue.lines);
                queue.blocks.clear();
            }
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_for_ever(&self, mut writer: impl Write) -> io::Result<std::convert::Infallible> {
        loop {
            let waited = self.has_lines.wait_while(self.lock(), |queue| queue.blocks.is_empty());
            let block = waited.unwrap_or_else(PoisonError::into_inner).blocks.pop_front();
            let mut rest = block.as_deref().unwrap_or_default();
            while !rest.is_empty() {
                // Pieces end with a line where they can, so that standard error gets in between
                // lines, and not into one.
                let most = &rest[..rest.len().min(BLOCK_SIZE)];
                let len =
                    most.iter().rposition(|&byte| byte == b'\n').map_or(most.len(), |at| at + 1);
                let piece;
                (piece, rest) = rest.split_at(len);
                writer.write_all(piece)?;
                writer.flush()?;

                let lines = count_lines(piece);
                let mut queue = self.lock();
                queue.lines = queue.lines.saturating_sub(lines);
                self.waiting.fetch_sub(len, Relaxed);
                self.has_progressed.notify_one();
            }
        }
    }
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
        assert_eq!(spool.shared.waiting.load(Relaxed), 0);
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
