//! The four connections, each under any bytes, calls and times.
//!
//! An input is a byte of [`Mode`] and then steps of three bytes: what to do, and two arguments. A
//! step of `0, 0, n` is followed by `n` bytes from the peer. The steps are run twice, with whole
//! reads and with split ones, and the events and the output must be the same.

pub mod amqp_client;
pub mod amqp_server;
pub mod stream_client;
pub mod stream_server;

mod admission;
mod amqp_peer;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use harewire_codec::{Connection, Limits};

/// No frame is larger.
const FRAME_SIZE: usize = 2048;
/// Nor than this, until a server has let its client in.
const LOGIN_FRAME_SIZE: usize = 600;

fn limits() -> Limits {
    let mut limits = crate::limits();
    (limits.amqp_frame_size, limits.stream_frame_size) = (FRAME_SIZE, FRAME_SIZE);
    limits
}

#[derive(Clone, Copy)]
struct Mode(u8);

impl Mode {
    /// Whether a valid login goes ahead of the steps.
    fn is_logged_in(self) -> bool {
        self.0 & 3 == 1
    }

    /// Whether a server accepts at once, without waiting for a step that says so.
    fn is_eager(self) -> bool {
        self.0 & 3 != 0
    }

    /// Whether it challenges the first login at once, too. Few random steps keep a login alive.
    fn is_wary(self) -> bool {
        self.0 & 3 == 3
    }

    /// Whether a server leaves the answers to opens and closes to the steps.
    fn defers_replies(self) -> bool {
        self.0 & 4 != 0
    }

    /// The size of the split reads.
    fn read_size(self) -> usize {
        usize::from(self.0 >> 2) + 1
    }
}

/// A connection, with a model of what its application knows.
trait Subject {
    type Connection: Connection<Error: PartialEq>;

    fn new(mode: Mode) -> Self;
    fn connection(&mut self) -> &mut Self::Connection;
    /// The peer's side of a valid login.
    fn login() -> Vec<u8>;
    /// Appends one of the peer's frames, since few random bytes are any.
    fn compose(kind: u8, id: u8, number: u8, wire: &mut Vec<u8>);
    /// Makes one of the application's calls.
    fn call(&mut self, kind: u8, id: u8, number: u8);
    /// Reads an event, checks it against the model and logs it. Returns false if there is none.
    fn next(
        &mut self,
        input: &mut &[u8],
        now: Duration,
        log: &mut DefaultHasher,
    ) -> Result<bool, Error<Self>>;
    /// The most input that it may leave its caller to keep, unless it is taking none.
    fn most_kept(&self) -> Option<usize>;
    /// Accepts a login or virtual host that awaits its answer, and returns whether one did.
    fn accept_waiting(&mut self) -> bool {
        false
    }
    fn check_output(&mut self, wire: &[u8]);
    /// Checks the model once the connection has ended.
    fn check_end(&self);
}

type Error<S> = <<S as Subject>::Connection as Connection>::Error;

fn check<S: Subject>(data: &[u8]) {
    let Some((&mode, steps)) = data.split_first() else { return };
    let whole = run::<S>(Mode(mode), steps, usize::MAX);
    let split = run::<S>(Mode(mode), steps, Mode(mode).read_size());
    assert_eq!(whole, split, "the outcome depends on the reads");
}

/// Returns a hash of the events and the output, and the error that the connection ended with.
fn run<S: Subject>(mode: Mode, mut steps: &[u8], read_size: usize) -> (u64, Option<Error<S>>) {
    let mut run = Run {
        subject: S::new(mode),
        kept: Vec::new(),
        now: Duration::ZERO,
        log: DefaultHasher::new(),
        error: None,
    };
    if mode.is_logged_in() {
        run.read(&S::login());
    }
    let mut wire = Vec::new();
    // Longer runs reach no other state, and slow the fuzzer down.
    for _ in 0..200 {
        let Some((&[step, id, number], rest)) = steps.split_first_chunk() else { break };
        steps = rest;
        match step {
            0..16 => wire.extend(steps.split_off(..steps.len().min(number.into())).unwrap_or(&[])),
            16..128 => S::compose(step % 16, id % 4, number, &mut wire),
            128..240 => run.subject.call(step % 16, id % 4, number),
            240..252 => {
                run.now = run.now.saturating_add(Duration::from_millis(500) * number.into())
            }
            252 => run.now = run.now.saturating_add(Duration::from_secs(1 << (number % 56))),
            253 | 254 => run.subject.connection().set_reading(step == 253, run.now),
            255 => run.subject.connection().handle_eof(),
        }
        // The peer's bytes can gather, so that one read holds several frames.
        if step >= 128 {
            run.read(&[]);
        } else if id < 128 {
            wire.chunks(read_size).for_each(|read| run.read(read));
            wire.clear();
        }
        run.write();
    }
    run.subject.connection().handle_eof();
    run.read(&[]);
    // Input that waits behind a question comes before the end of the socket.
    while run.subject.accept_waiting() {
        run.read(&[]);
    }
    assert_eq!(run.subject.connection().poll_timeout(), None);
    run.subject.check_end();
    (run.log.finish(), run.error)
}

struct Run<S: Subject> {
    subject: S,
    kept: Vec<u8>,
    now: Duration,
    log: DefaultHasher,
    error: Option<Error<S>>,
}

impl<S: Subject> Run<S> {
    fn read(&mut self, bytes: &[u8]) {
        self.kept.extend_from_slice(bytes);
        let mut input = &self.kept[..];
        let outcome = loop {
            match self.subject.next(&mut input, self.now, &mut self.log) {
                Ok(true) => assert!(self.error.is_none(), "an event after an error"),
                other => break other.err(),
            }
        };
        self.kept.drain(..self.kept.len() - input.len());
        match &self.error {
            None => self.error = outcome.inspect(|error| crate::report(error)),
            Some(first) => assert_eq!(outcome.as_ref(), Some(first)),
        }
        assert!(
            self.subject.connection().poll_timeout().is_none_or(|due| due > self.now),
            "a driver would spin"
        );
        let most = self.subject.most_kept().filter(|_| self.error.is_none());
        assert!(most.is_none_or(|most| self.kept.len() <= most));
    }

    fn write(&mut self) {
        let mut wire = Vec::new();
        self.subject.connection().output().write_to(&mut wire).unwrap();
        self.subject.check_output(&wire);
        wire.hash(&mut self.log);
    }
}
