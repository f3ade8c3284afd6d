//! What the tests share.

pub(crate) mod allocator;
pub(crate) mod broker;
pub(crate) mod corpus;
pub(crate) mod decoder;
pub(crate) mod rebuild;
pub(crate) mod wire;

use harewire_codec::{Limits, amqp, stream};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Runs `test` on `cases` values, which are the same ones on every run.
#[track_caller]
pub(crate) fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let rng_seed = RngSeed::Fixed(5672);
    let config = Config { cases, rng_seed, failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// The default limits with one change.
pub(crate) fn limits(change: impl FnOnce(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    change(&mut limits);
    limits
}

/// Bytes from hex digits, with any white space between them.
pub(crate) fn hex(text: &str) -> Vec<u8> {
    let digits: String = text.split_whitespace().collect();
    assert_eq!(digits.len() % 2, 0, "half a byte in {text}");
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// The frames that fill `wire`.
#[track_caller]
pub(crate) fn amqp_frames(wire: &[u8]) -> Vec<amqp::Frame<'_>> {
    let mut frames = amqp::Frames::new(wire);
    let all = frames.by_ref().collect::<Result<_, _>>().unwrap();
    assert_eq!(frames.remaining(), [0; 0], "the last frame is incomplete");
    all
}

/// The frames that fill `wire`.
#[track_caller]
pub(crate) fn stream_frames(wire: &[u8], from: stream::Side) -> Vec<stream::Frame<'_>> {
    let mut frames = stream::Frames::new(wire, from);
    let all = frames.by_ref().collect::<Result<_, _>>().unwrap();
    assert_eq!(frames.remaining(), [0; 0], "the last frame is incomplete");
    all
}

/// The frames that fill `wire`, owned.
pub(crate) fn owned_frames(wire: &[u8]) -> Vec<amqp::OwnedFrame> {
    let mut buffer = bytes::BytesMut::from(wire);
    let next = || amqp::OwnedFrame::decode(&mut buffer, &Default::default()).unwrap();
    let all = std::iter::from_fn(next).collect();
    assert!(buffer.is_empty(), "the last frame is incomplete");
    all
}
