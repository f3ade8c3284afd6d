//! The public generators, and round trips of what they make.
//!
//! The generators share their lists of fields with the codec. So the expected JSON is read from
//! the bytes by the protocol's layouts, with no help from either, and a mistake that they share is
//! still found.

mod commands;
mod conversations;
mod methods;
mod reader;
mod shrinking;
mod values;

use std::cell::RefCell;
use std::collections::BTreeSet;

use proptest::arbitrary::{Arbitrary, any};

use crate::support::check;

/// Runs `test` on `cases` values, and gathers what it says that they reached.
#[track_caller]
fn reached<T: Arbitrary, R: IntoIterator<Item: Ord>>(
    cases: u32,
    test: impl Fn(T) -> R,
) -> BTreeSet<R::Item> {
    let all = RefCell::new(BTreeSet::new());
    check(cases, any::<T>(), |value| {
        let found = test(value);
        all.borrow_mut().extend(found);
    });
    all.into_inner()
}
