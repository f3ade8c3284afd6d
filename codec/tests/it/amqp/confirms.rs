//! Matching confirms to publishes.

use std::collections::BTreeSet;

use harewire_codec::amqp::ConfirmTracker;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::check;

#[test]
fn a_brokers_unordered_acks_settle_each_publish_once() {
    let mut tracker = ConfirmTracker::default();
    assert!((1..=14).all(|number| tracker.handle_publish(number, ()).is_ok()));
    assert!(tracker.handle_publish(14, ()).is_err());
    let mut ack = |tag, multiple| -> Vec<_> {
        tracker.handle_confirm(tag, multiple).map(|(number, ())| number).collect()
    };
    assert_eq!(ack(2, true), [1, 2]);
    assert_eq!([ack(6, false), ack(10, false), ack(14, false)], [[6], [10], [14]]);
    assert_eq!(ack(13, true), [3, 4, 5, 7, 8, 9, 11, 12, 13]);
    assert!(tracker.is_empty());
}

#[test]
fn the_tracker_behaves_like_a_set() {
    // A publish, or a confirm of which only the first `taken` outcomes are looked at.
    let step = prop::option::weighted(0.45, (0..70u64, prop::bool::weighted(0.15), 0..9usize));
    check(256, vec(step, 0..120), |steps| {
        let (mut tracker, mut model, mut last) = (ConfirmTracker::new(), BTreeSet::new(), 0);
        for step in steps {
            if let Some((tag, multiple, taken)) = step {
                let covered = |&n: &u64| n == tag || multiple && (tag == 0 || n < tag);
                let expected = model.iter().copied().filter(covered).map(|n| (n, !n));
                assert!(tracker.handle_confirm(tag, multiple).take(taken).eq(expected.take(taken)));
                model.retain(|n| !covered(n));
            } else {
                last += 1;
                assert_eq!(tracker.handle_publish(last, !last), Ok(()));
                model.insert(last);
            }
            assert_eq!(tracker.len(), model.len());
            assert!(tracker.iter().map(|(number, _)| number).eq(model.iter().copied()));
        }
        assert!(tracker.drain().map(|(number, _)| number).eq(model));
        assert!(tracker.is_empty());
    });
}
