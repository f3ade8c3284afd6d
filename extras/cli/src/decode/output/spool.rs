//! Output that never waits for its reader.
//!
//! A thread does the writing. When too much is waiting for it, whole lines are dropped and counted.
//!
//! The lossy writer of `tracing-appender` is not suitable. It limits the number of lines, which
//! does not bound memory when a line can have 64 MiB, and it does not report a closed pipe.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

/// The longest line. It holds the JSON of the largest AMQP frame.
const MAX_LINE: usize = 64 << 20;
/// The most that is written at once.
const BLOCK_SIZE: usize = 16 * 1024;
/// At exit, how long the reader may accept nothing before the remaining lines are dropped.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

/// A clone is the same spool. A flush returns the failure of an earlier write.
#[derive(Clone)]
pub(in crate::decode) struct Spool(Arc<(Mutex<Queue>, Condvar)>);

#[derive(Default)]
pub(in crate::decode) struct Queue {
    /// Lines are dropped while this many bytes are waiting.
    pub(in crate::decode) room: usize,
    pub(in crate::decode) dropped: usize,
    /// The bytes that the thread has not finished writing.
    waiting: VecDeque<u8>,
    /// The start of a line whose end has not come, unless that line is too long to keep.
    partial: Vec<u8>,
    is_too_long: bool,
    failure: Option<io::ErrorKind>,
}

impl Spool {
    pub(super) fn start(writer: impl Write + Send + 'static, room: usize) -> io::Result<Self> {
        let spool =
            Self(Arc::new((Mutex::new(Queue { room, ..Queue::default() }), Condvar::new())));
        let theirs = spool.clone();
        thread::Builder::new().name("output".into()).spawn(move || theirs.run(writer))?;
        Ok(spool)
    }

    pub(in crate::decode) fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.0.lock().unwrap()
    }

    /// Waits for what is left, as long as the reader goes on reading.
    pub(in crate::decode) fn finish(&self) {
        let mut queue = self.lock();
        while let (left @ 1.., None) = (queue.waiting.len(), queue.failure) {
            let is_stuck =
                |queue: &mut Queue| queue.waiting.len() == left && queue.failure.is_none();
            queue = self.0.1.wait_timeout_while(queue, DRAIN_TIMEOUT, is_stuck).unwrap().0;
            if is_stuck(&mut queue) {
                queue.dropped += queue.waiting.iter().filter(|&&byte| byte == b'\n').count();
                return;
            }
        }
    }

    fn run(&self, mut writer: impl Write) {
        let mut queue = self.lock();
        while queue.failure.is_none() {
            queue = self.0.1.wait_while(queue, |queue| queue.waiting.is_empty()).unwrap();
            let mut block: Vec<u8> = queue.waiting.iter().take(BLOCK_SIZE).copied().collect();
            drop(queue);
            // Each write ends with a line where it can, so that standard error comes between lines.
            block.truncate(
                block.iter().rposition(|&it| it == b'\n').map_or(BLOCK_SIZE, |at| at + 1),
            );
            let outcome = writer.write_all(&block).and_then(|()| writer.flush());
            queue = self.lock();
            queue.failure = outcome.err().map(|error| error.kind());
            queue.waiting.drain(..block.len());
            if queue.waiting.is_empty() {
                queue.waiting.shrink_to(1 << 20);
            }
            self.0.1.notify_all();
        }
    }
}

impl Queue {
    pub(in crate::decode) fn is_full(&self) -> bool {
        self.waiting.len() >= self.room
    }

    /// Takes a whole line or a part of one.
    fn push(&mut self, text: &[u8]) {
        self.is_too_long |= self.partial.len() + text.len() > MAX_LINE;
        if text.ends_with(b"\n") {
            let start = std::mem::take(&mut self.partial);
            match std::mem::take(&mut self.is_too_long) || self.is_full() {
                true => self.dropped += 1,
                false => [&start, text].into_iter().for_each(|part| self.waiting.extend(part)),
            }
        } else if !self.is_too_long {
            self.partial.extend_from_slice(text);
        }
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut queue = self.lock();
        if queue.waiting.is_empty() {
            self.0.1.notify_all();
        }
        bytes.split_inclusive(|&byte| byte == b'\n').for_each(|text| queue.push(text));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.lock().failure.map_or(Ok(()), |kind| Err(kind.into()))
    }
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
        text.as_bytes().chunks(37).for_each(|piece| spool.write_all(piece).unwrap());
        let dropped = spool.lock().dropped;
        assert!(dropped > 0);

        let mut kept = vec![0; (100_000 - dropped) * "line 00000\n".len()];
        reader.read_exact(&mut kept).unwrap();
        spool.finish();
        assert!(spool.lock().waiting.is_empty());
        let lines: Vec<_> = str::from_utf8(&kept).unwrap().lines().collect();
        assert!(
            lines.is_sorted() && lines.iter().all(|it| it.len() == 10 && it.starts_with("line"))
        );
    }

    #[test]
    fn a_line_above_the_limit_is_dropped_alone() {
        let (mut reader, writer) = io::pipe().unwrap();
        let mut spool = Spool::start(writer, 1000).unwrap();
        spool.write_all(b"before\nlong").unwrap();
        spool.write_all(&vec![b'g'; MAX_LINE]).unwrap();
        spool.write_all(b"g\nafter\n").unwrap();
        let mut kept = [0; 13];
        reader.read_exact(&mut kept).unwrap();
        assert_eq!((&kept, spool.lock().dropped), (b"before\nafter\n", 1));
    }
}
