//! What a failure shrinks to, and the two ways of making values.

use arbitrary::Unstructured;
use harewire_codec::amqp::{self, Method, TableBuf, Value, basic};
use harewire_codec::generate::Conversation;
use harewire_codec::message::MessageBuf;
use harewire_codec::{Limits, stream};
use proptest::arbitrary::{Arbitrary, any};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use crate::support::{check, hex};

/// What the first value that `is_bad` shrinks to, with proptest's own default effort.
fn smallest<T: Arbitrary>(seed: u64, is_bad: impl Fn(&T) -> bool) -> T {
    let config =
        Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
    let test = |value| if is_bad(&value) { Err(TestCaseError::fail("bad")) } else { Ok(()) };
    match TestRunner::new(config).run(&any::<T>(), test) {
        Err(TestError::Fail(_, value)) if is_bad(&value) => value,
        other => panic!("{other:?}"),
    }
}

#[test]
fn values_shrink_to_their_cause() {
    for seed in 0..8 {
        let has_flag = |table: &TableBuf| {
            table.view().iter().any(|entry| entry.unwrap().1 == Value::Bool(true))
        };
        assert_eq!(smallest(seed, has_flag), TableBuf::new().with("", true).unwrap());

        let is_long = |message: &MessageBuf| {
            message.view().data().unwrap().is_some_and(|data| data.len() == 2)
        };
        assert_eq!(smallest(seed, is_long).view().as_bytes(), hex("005375 a0 02 2020"));

        let frame = smallest(seed, |frame: &amqp::OwnedFrame| {
            matches!(frame.view().name(), "basic.deliver" | "basic.publish")
        });
        let plainest = [Method::from(basic::Publish::default()), basic::Deliver::default().into()];
        assert!(
            plainest.map(|method| amqp::Frame::method(1, method)).contains(&frame.view()),
            "{frame:?}"
        );
    }
}

#[test]
fn each_of_several_values_shrinks() {
    let is_bad = |(a, b): &(TableBuf, TableBuf)| !a.view().is_empty() && !b.view().is_empty();
    let least = TableBuf::new().with("", Value::Null).unwrap();
    assert_eq!(smallest(0, is_bad), (least.clone(), least));
}

#[test]
fn a_conversation_shrinks_to_the_steps_that_matter() {
    for seed in 0..2 {
        let names = |conversation: &Conversation<amqp::OwnedFrame>| -> Vec<_> {
            conversation.frames().iter().map(|(_, frame)| frame.view().name()).collect()
        };
        let names =
            names(&smallest(seed, |conversation| names(conversation).contains(&"queue.declare")));
        // The login takes seven frames, and the channel, the declaration and the close two each.
        assert!(names.len() <= 13, "{names:?}");
    }
}

#[test]
fn any_bytes_give_valid_values_and_leave_the_rest() {
    check(200, any::<Vec<u8>>(), |bytes| {
        let (mut input, limits) = (Unstructured::new(&bytes), Limits::default());
        input.arbitrary::<amqp::OwnedFrame>().unwrap().validate(&limits).unwrap();
        input.arbitrary::<stream::OwnedFrame>().unwrap().validate(&limits).unwrap();
        input.arbitrary::<MessageBuf>().unwrap().view().validate(&limits).unwrap();
    });
    let mut input = Unstructured::new(&[0, 7]);
    assert_eq!((input.arbitrary(), input.arbitrary()), (Ok(TableBuf::new()), Ok(7u8)));
}

#[test]
fn the_highest_choices_still_end() {
    let (bytes, limits) = ([u8::MAX; 100_000], Limits::default());
    Unstructured::new(&bytes).arbitrary::<TableBuf>().unwrap().view().validate(&limits).unwrap();
    Unstructured::new(&bytes).arbitrary::<stream::OwnedFrame>().unwrap().validate(&limits).unwrap();
    let conversation: Conversation<amqp::OwnedFrame> =
        Unstructured::new(&bytes).arbitrary().unwrap();
    assert_eq!(conversation.frames().last().unwrap().1.view().name(), "connection.close-ok");
}
