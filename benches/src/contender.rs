//! One way of doing a row's work.

use std::error::Error;
use std::fmt;
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use futures_core::Stream;
use tokio_util::codec::{Decoder, FramedRead};

use crate::framed::Source;
use crate::values::Message;
use crate::wire::{amqp, stream};
use crate::{Checksum, Recording, Row, Workload, allocations, corpus};

/// The name of harewire's main contender in each row. Its other forms add `-` and a suffix.
pub const HAREWIRE: &str = "harewire";

/// The name of the contender that does only the unavoidable part of a row's work.
pub const FLOOR: &str = "floor";

/// A named closure that does one iteration of a row.
///
/// The inputs are valid, so a closure panics on any error. State that a real program would keep
/// between reads, such as a decoder or prepared properties, is captured by the closure.
pub struct Contender {
    row: Row,
    name: &'static str,
    work: Box<dyn Work>,
}

impl Contender {
    /// A decoder, which gets the row's bytes and returns the [`Checksum`] of what it read.
    pub fn decoder(
        row: Row,
        name: &'static str,
        mut decode: impl FnMut(&'static [u8]) -> Checksum + 'static,
    ) -> Self {
        let work = Decode(move |workload: &'static Workload| decode(black_box(&workload.wire)));
        Self { row, name, work: Box::new(work) }
    }

    /// An encoder, which appends the row's messages to an emptied, reused buffer.
    pub fn encoder<B: Buffer>(
        row: Row,
        name: &'static str,
        encode: impl FnMut(&[Message], &mut B) + 'static,
    ) -> Self {
        Self { row, name, work: Box::new(Encode { encode, buffer: B::default() }) }
    }

    /// A decoder that also writes the row's answer to an emptied, reused buffer.
    pub fn responder<B: Buffer>(
        row: Row,
        name: &'static str,
        respond: impl FnMut(&'static [u8], &mut B) -> Checksum + 'static,
    ) -> Self {
        Self { row, name, work: Box::new(Respond { respond, buffer: B::default() }) }
    }

    /// A decoder of confirms, which returns the sum of the numbers that they settle.
    ///
    /// A number is confirmed only once. So before each iteration `publish` is called with the number
    /// of messages to publish, and the confirms are renumbered. Neither is timed.
    pub fn settler<S: 'static>(
        row: Row,
        name: &'static str,
        state: S,
        publish: fn(&mut S, usize),
        settle: impl FnMut(&mut S, &[u8]) -> Checksum + 'static,
    ) -> Self {
        let work = Settle { state, publish, settle, wire: Vec::new(), earlier: 0 };
        Self { row, name, work: Box::new(work) }
    }

    /// A `tokio_util` decoder in one long-lived `FramedRead`; `read` gets each of its items.
    pub fn framed<D: Decoder<Error: fmt::Debug> + 'static>(
        row: Row,
        name: &'static str,
        decoder: D,
        mut read: impl FnMut(D::Item, &mut Checksum) + 'static,
    ) -> Self {
        let mut framed = FramedRead::new(Source { unread: &[] }, decoder);
        Self::decoder(row, name, move |input| {
            framed.get_mut().unread = input;
            let mut context = Context::from_waker(Waker::noop());
            let mut sum = Checksum::default();
            while let Poll::Ready(Some(item)) = Pin::new(&mut framed).poll_next(&mut context) {
                read(item.expect("valid frames"), &mut sum);
            }
            sum
        })
    }

    /// A decoder for [`Row::Corpus`], called for each recording.
    ///
    /// The checksum covers few fields, so `decode` passes each frame to [`black_box`] as well.
    pub fn replay(
        name: &'static str,
        mut decode: impl FnMut(&Recording, &mut Checksum) + 'static,
    ) -> Self {
        Self::decoder(Row::Corpus, name, move |_| {
            let mut sum = Checksum::default();
            for recording in black_box(corpus::recordings()) {
                decode(recording, &mut sum);
            }
            sum
        })
    }

    /// A floor. It does only part of the work, so it has no answer to check.
    pub(crate) fn floor<T>(row: Row, work: impl FnMut(&[u8]) -> T + 'static) -> Self {
        Self { row, name: FLOOR, work: Box::new(Floor(work)) }
    }

    /// The row whose work this does.
    pub fn row(&self) -> Row {
        self.row
    }

    /// The name in tables: `harewire` with or without a suffix, `floor`, or a peer's crate name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Does the work `iterations` times, behind a single dynamic call, and returns how long it took.
    pub fn run(&mut self, iterations: u64) -> Duration {
        self.work.time(self.row.workload(), iterations)
    }

    /// Compares the result with the row's answer, twice over, since state is carried along.
    pub fn check(&mut self) -> Result<(), Mismatch> {
        let checked = self.work.check(self.row).and_then(|()| self.work.check(self.row));
        checked.map_err(|detail| Mismatch { row: self.row, name: self.name, detail })
    }

    /// The calls to Rust's allocator per message, once reused buffers have grown.
    pub fn allocations_per_message(&mut self) -> f64 {
        const ITERATIONS: u64 = 4;
        self.run(ITERATIONS);
        let total = allocations::count(|| _ = self.run(ITERATIONS));
        total as f64 / (ITERATIONS as f64 * self.row.workload().count as f64)
    }
}

impl fmt::Debug for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.row, self.name)
    }
}

/// What an encoder writes into.
pub trait Buffer: AsRef<[u8]> + Default + 'static {
    /// Empties the buffer and keeps its memory.
    fn clear(&mut self);
}

impl Buffer for Vec<u8> {
    fn clear(&mut self) {
        self.clear();
    }
}

impl Buffer for BytesMut {
    fn clear(&mut self) {
        self.clear();
    }
}

/// A contender's wrong answer.
#[derive(Debug)]
pub struct Mismatch {
    row: Row,
    name: &'static str,
    detail: String,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is wrong on {}: {}", self.name, self.row, self.detail)
    }
}

impl Error for Mismatch {}

trait Work {
    fn run(&mut self, workload: &'static Workload, iterations: u64);
    fn check(&mut self, row: Row) -> Result<(), String>;

    fn time(&mut self, workload: &'static Workload, iterations: u64) -> Duration {
        let start = Instant::now();
        self.run(workload, iterations);
        start.elapsed()
    }
}

struct Decode<F>(F);

impl<F: FnMut(&'static Workload) -> Checksum> Decode<F> {
    // The closure has this one caller, so the code that is checked is the code that is timed.
    #[inline(never)]
    fn once(&mut self, workload: &'static Workload) -> Checksum {
        (self.0)(workload)
    }
}

impl<F: FnMut(&'static Workload) -> Checksum> Work for Decode<F> {
    fn run(&mut self, workload: &'static Workload, iterations: u64) {
        for _ in 0..iterations {
            black_box(self.once(workload));
        }
    }

    fn check(&mut self, row: Row) -> Result<(), String> {
        same_bytes(&[], &row.workload().answer)?;
        same_sum(self.once(row.workload()), row.workload().checksum)
    }
}

struct Respond<F, B> {
    respond: F,
    buffer: B,
}

impl<F: FnMut(&'static [u8], &mut B) -> Checksum, B: Buffer> Respond<F, B> {
    #[inline(never)]
    fn once(&mut self, workload: &'static Workload) -> Checksum {
        self.buffer.clear();
        (self.respond)(black_box(&workload.wire), &mut self.buffer)
    }
}

impl<F: FnMut(&'static [u8], &mut B) -> Checksum, B: Buffer> Work for Respond<F, B> {
    fn run(&mut self, workload: &'static Workload, iterations: u64) {
        for _ in 0..iterations {
            black_box((self.once(workload), self.buffer.as_ref()));
        }
    }

    fn check(&mut self, row: Row) -> Result<(), String> {
        same_sum(self.once(row.workload()), row.workload().checksum)?;
        same_bytes(self.buffer.as_ref(), &row.workload().answer)
    }
}

struct Settle<S, F> {
    state: S,
    publish: fn(&mut S, usize),
    settle: F,
    wire: Vec<u8>,
    /// How many publishes the earlier iterations have settled.
    earlier: u64,
}

impl<S, F: FnMut(&mut S, &[u8]) -> Checksum> Settle<S, F> {
    /// `scripts/instructions` leaves this function out by its name.
    #[inline(never)]
    fn untimed(&mut self, workload: &Workload) {
        if self.wire.is_empty() {
            self.wire.clone_from(&workload.wire);
        } else {
            self.earlier += workload.count as u64;
            amqp::renumber_acks(&mut self.wire, workload.count as u64);
        }
        (self.publish)(&mut self.state, workload.count);
        // Keeps the call above from becoming a jump out of this function.
        black_box(self);
    }

    #[inline(never)]
    fn once(&mut self) -> Checksum {
        (self.settle)(&mut self.state, black_box(&self.wire))
    }
}

impl<S, F: FnMut(&mut S, &[u8]) -> Checksum> Work for Settle<S, F> {
    fn run(&mut self, workload: &'static Workload, iterations: u64) {
        self.time(workload, iterations);
    }

    fn time(&mut self, workload: &'static Workload, iterations: u64) -> Duration {
        let time = |_| {
            self.untimed(workload);
            let start = Instant::now();
            black_box(self.once());
            start.elapsed()
        };
        (0..iterations).map(time).sum()
    }

    fn check(&mut self, row: Row) -> Result<(), String> {
        let workload = row.workload();
        self.untimed(workload);
        let mut expected = workload.checksum;
        expected.iter_mut().for_each(|sum| sum.number(self.earlier * workload.count as u64));
        same_sum(self.once(), expected)
    }
}

struct Encode<F, B> {
    encode: F,
    buffer: B,
}

impl<F: FnMut(&[Message], &mut B), B: Buffer> Work for Encode<F, B> {
    fn run(&mut self, workload: &'static Workload, iterations: u64) {
        for _ in 0..iterations {
            self.buffer.clear();
            (self.encode)(black_box(&workload.messages), &mut self.buffer);
            black_box(self.buffer.as_ref());
        }
    }

    fn check(&mut self, row: Row) -> Result<(), String> {
        let workload = row.workload();
        if workload.checksum.is_some() {
            return Err("the row wants a decoder".into());
        }
        self.run(workload, 1);
        let written = self.buffer.as_ref();
        let Some(compression) = row.compression() else {
            return same_bytes(written, &workload.wire);
        };

        // Compressors may differ, so only what the batch holds and the frame around it are fixed.
        let data = written.get(stream::PUBLISH_BATCH_HEAD..).ok_or("the frame has no batch")?;
        same_bytes(written, &stream::publish_batch(&workload.messages, compression, data))?;
        let records = compression.decompress(data).map_err(|error| error.to_string())?;
        same_bytes(&records, &stream::records(&workload.messages, stream::plain))
    }
}

fn same_sum(sum: Checksum, expected: Option<Checksum>) -> Result<(), String> {
    match expected.ok_or("the row wants an encoder")? {
        expected if sum == expected => Ok(()),
        expected => Err(format!("{sum:?} should be {expected:?}")),
    }
}

fn same_bytes(written: &[u8], expected: &[u8]) -> Result<(), String> {
    if written == expected {
        return Ok(());
    }
    let at = written.iter().zip(expected).take_while(|(a, b)| a == b).count();
    let (length, wanted) = (written.len(), expected.len());
    Err(format!("its {length} bytes differ from the expected {wanted} at byte {at}"))
}

struct Floor<F>(F);

impl<F: FnMut(&[u8]) -> T, T> Work for Floor<F> {
    fn run(&mut self, workload: &'static Workload, iterations: u64) {
        for _ in 0..iterations {
            black_box((self.0)(black_box(&workload.wire)));
        }
    }

    fn check(&mut self, row: Row) -> Result<(), String> {
        self.run(row.workload(), 1);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copying(row: Row, change: fn(&mut Vec<u8>)) -> Contender {
        Contender::encoder(row, "copy", move |_, out: &mut Vec<u8>| {
            out.extend_from_slice(&row.workload().wire);
            change(out);
        })
    }

    #[test]
    fn a_wrong_sum_is_refused() {
        let error = Contender::decoder(Row::S4, "idle", |_| Checksum::default()).check();
        assert_eq!(
            error.unwrap_err().to_string(),
            "idle is wrong on S4: Checksum(0) should be Checksum(500500)"
        );
    }

    #[test]
    fn only_the_right_bytes_pass() {
        for row in [Row::E1, Row::S3, Row::S3Gzip, Row::S3Snappy, Row::S3Lz4, Row::S3Zstd] {
            copying(row, |_| {}).check().unwrap();
            copying(row, |out| out[20] ^= 1).check().unwrap_err();
            copying(row, |out| out[80] ^= 1).check().unwrap_err();
            copying(row, |out| out.truncate(out.len() - 1)).check().unwrap_err();
        }
    }
}
