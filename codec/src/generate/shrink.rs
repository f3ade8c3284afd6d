//! A proptest strategy for anything that is generated from choices.
//!
//! It shrinks the choices and not the value, so whatever it arrives at is valid. A round first
//! tries the simplest form of each part, from the outside in, and then lowers each byte that is
//! left. Rounds go on until one finds nothing.

use alloc::vec::Vec;
use core::{fmt, iter, marker::PhantomData};

use proptest::strategy::{BoxedStrategy, NewTree, Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use super::choices::{Choices, Generate, Simplest, Span};

/// More choices than all but a few of the longest conversations take.
const FRESH_BYTES: usize = 8192;

pub(super) fn strategy<T: Generate + fmt::Debug + 'static>() -> BoxedStrategy<T> {
    Generated(PhantomData).boxed()
}

#[derive(Debug)]
struct Generated<T>(PhantomData<T>);

impl<T: Generate + fmt::Debug> Strategy for Generated<T> {
    type Tree = Shrinker<T>;
    type Value = T;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        // The runner's generator is reached through traits of `rand`, which change between
        // releases of proptest. So it supplies only a seed, for SplitMix64.
        let mut state = proptest::num::u64::ANY.new_tree(runner)?.current();
        let mut best = Vec::with_capacity(FRESH_BYTES);
        while best.len() < FRESH_BYTES {
            state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
            let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
            best.extend_from_slice(&(mixed ^ mixed >> 31).to_le_bytes());
        }
        let ((candidate, spans, has_improved, value), step) = (Default::default(), Step::Span(0));
        Ok(Shrinker { best, candidate, spans, step, has_improved, value })
    }
}

struct Shrinker<T> {
    /// The simplest choices that are known to fail.
    best: Vec<u8>,
    /// The choices being tried.
    candidate: Option<Vec<u8>>,
    spans: Vec<Span>,
    /// The step that made the candidate, or that is to make the next.
    step: Step,
    has_improved: bool,
    value: PhantomData<T>,
}

#[derive(Clone, Copy)]
enum Step {
    Span(usize),
    /// A search for the lowest value of one byte. Those below `low` have been ruled out.
    Byte {
        at: usize,
        low: u8,
    },
    Done,
}

impl<T: Generate> Shrinker<T> {
    /// Makes the next candidate, and returns whether there is one.
    fn propose(&mut self) -> bool {
        while self.candidate.is_none() {
            self.step = match self.step {
                Step::Span(index) if index == self.spans.len() => Step::Byte { at: 0, low: 0 },
                Step::Span(index) => {
                    self.candidate = self.with_simplest(&self.spans[index]);
                    Step::Span(index + usize::from(self.candidate.is_none()))
                }
                Step::Byte { at, low } => match self.best.get(at) {
                    Some(&byte) if low < byte => {
                        let mut candidate = self.best.clone();
                        candidate[at] = if low == 0 { 0 } else { low.midpoint(byte) };
                        self.candidate = Some(candidate);
                        self.step
                    }
                    Some(_) => Step::Byte { at: at + 1, low: 0 },
                    None if core::mem::take(&mut self.has_improved) => Step::Span(0),
                    None => Step::Done,
                },
                Step::Done => return false,
            };
        }
        true
    }

    /// The choices with `span` in its simplest form, if that makes them simpler.
    fn with_simplest(&self, span: &Span) -> Option<Vec<u8>> {
        let old = self.best.get(span.range.start..span.range.end.min(self.best.len()))?;
        let zeros = match span.simplest {
            Simplest::Nothing => 0,
            Simplest::OneZero => 1,
            Simplest::AllZeros => old.len(),
        };
        (zeros < old.len() || old.iter().any(|&byte| byte != 0)).then(|| {
            let (before, after) = self.best.split_at(span.range.start);
            let (before, after) = (before.iter().copied(), after[old.len()..].iter().copied());
            before.chain(iter::repeat_n(0, zeros)).chain(after).collect()
        })
    }
}

impl<T: Generate + fmt::Debug> ValueTree for Shrinker<T> {
    type Value = T;

    fn current(&self) -> T {
        T::generate(&mut Choices::new(self.candidate.as_ref().unwrap_or(&self.best)))
    }

    fn simplify(&mut self) -> bool {
        if let Some(failed) = self.candidate.take() {
            (self.best, self.has_improved) = (failed, true);
        }
        let (spans, used) = Choices::survey::<T>(&self.best);
        self.best.truncate(used);
        if let Step::Span(index) = &mut self.step {
            *index = spans.len().min(*index);
        }
        self.spans = spans;
        self.propose()
    }

    fn complicate(&mut self) -> bool {
        let Some(passed) = self.candidate.take() else { return false };
        match &mut self.step {
            Step::Span(index) => *index += 1,
            Step::Byte { at, low } => *low = passed[*at] + 1,
            Step::Done => {}
        }
        // With no candidate left, the value goes back to the best one, which is a change too.
        self.propose();
        true
    }
}
