//! Waiting for the outcome of a message.

use std::panic::AssertUnwindSafe;
use std::{collections::VecDeque, iter::FusedIterator, ops::Range, sync::Arc};

use harewire_client::pace;
use tokio::sync::SetOnce;

/// What became of a message, in the terms of one protocol.
pub trait Outcome: Clone + PartialEq + Send + Sync + 'static {
    /// The broker has stored it.
    const CONFIRMED: Self;
    /// It may or may not be stored.
    const UNKNOWN: Self;
}

/// The outcomes of a group of messages, which are set together. Clones share them.
// It is set in one step, so no panic can leave it half set.
#[derive(Clone, Debug)]
pub struct Settlement<O>(Arc<AssertUnwindSafe<SetOnce<Failures<O>>>>);

type Failures<O> = Vec<(Range<usize>, O)>;

impl<O> Settlement<O> {
    /// Returns the receipt of the message at `index` in the group.
    #[inline]
    pub fn receipt(&self, index: usize) -> Receipt<O> {
        Receipt(Claim::One((Self(self.0.clone()), index)))
    }

    /// Sets every outcome. `failures` lists the messages that were not confirmed, in rising order.
    /// Only the first call has an effect.
    #[inline]
    pub fn settle(&self, failures: Failures<O>) {
        self.0.set(failures).ok();
    }
}

impl<O> Default for Settlement<O> {
    #[inline]
    fn default() -> Self {
        Self(Arc::default())
    }
}

/// A handle to the outcome of one message.
///
/// It may be dropped: the message is still sent, and `flush` reports a failure.
#[derive(Clone, Debug)]
pub struct Receipt<O>(Claim<O>);

#[derive(Clone, Debug)]
enum Claim<O> {
    One(Part<O>),
    All(Vec<Part<O>>),
}

/// A group, and the index of a message in it.
type Part<O> = (Settlement<O>, usize);

impl<O: Outcome> Receipt<O> {
    /// Combines receipts into one that has the first failure among them, or else is confirmed.
    pub fn all(receipts: Vec<Self>) -> Self {
        Self(Claim::All(receipts.iter().flat_map(Self::parts).cloned().collect()))
    }

    /// Returns a receipt and the function that settles it, for a test double whose confirms come
    /// later. Dropping the function makes the outcome unknown.
    pub fn pending() -> (Self, impl FnOnce(O) + Send + Sync + 'static) {
        let settler = Settler(Settlement::default());
        (settler.0.receipt(0), move |outcome| settler.settle(outcome))
    }

    /// Waits for the outcome, which comes by the confirm timeout at the latest.
    ///
    /// Safe to cancel.
    pub async fn outcome(&self) -> O {
        pace().await;
        for (settlement, _) in self.parts() {
            settlement.0.wait().await;
        }
        self.try_outcome().unwrap_or(O::UNKNOWN)
    }

    /// Returns the outcome, if there is one yet.
    pub fn try_outcome(&self) -> Option<O> {
        self.parts().iter().try_fold(O::CONFIRMED, |worst, (settlement, index)| {
            let failures = settlement.0.get()?;
            let at = failures.partition_point(|(messages, _)| messages.end <= *index);
            Some(match failures.get(at).filter(|(messages, _)| messages.contains(index)) {
                Some((_, failure)) if worst == O::CONFIRMED => failure.clone(),
                _ => worst,
            })
        })
    }

    fn parts(&self) -> &[Part<O>] {
        match &self.0 {
            Claim::One(part) => std::slice::from_ref(part),
            Claim::All(parts) => parts,
        }
    }
}

/// A receipt that is settled already, for a test double.
impl<O: Outcome> From<O> for Receipt<O> {
    fn from(outcome: O) -> Self {
        let (receipt, settle) = Self::pending();
        settle(outcome);
        receipt
    }
}

/// Makes a receipt's outcome unknown when it is dropped unsettled.
struct Settler<O: Outcome>(Settlement<O>);

impl<O: Outcome> Settler<O> {
    fn settle(&self, outcome: O) {
        self.0.settle(vec![(0..1, outcome)]);
    }
}

impl<O: Outcome> Drop for Settler<O> {
    fn drop(&mut self) {
        self.settle(O::UNKNOWN);
    }
}

/// A [`Receipt`] for each message of a batch, in its order.
#[derive(Clone, Debug)]
pub struct Receipts<O>(VecDeque<Run<O>>);

#[derive(Clone, Debug)]
enum Run<O> {
    InGroup(Settlement<O>, Range<usize>),
    One(Receipt<O>),
}

impl<O: Outcome> Receipts<O> {
    /// Appends the receipts of `messages` in the group that `settlement` belongs to.
    #[inline]
    pub fn push(&mut self, settlement: &Settlement<O>, messages: Range<usize>) {
        match self.0.back_mut() {
            Some(Run::InGroup(last, run))
                if Arc::ptr_eq(&last.0, &settlement.0) && run.end == messages.start =>
            {
                run.end = messages.end;
            }
            _ => self.0.push_back(Run::InGroup(settlement.clone(), messages)),
        }
    }

    /// Appends one receipt.
    pub fn push_one(&mut self, receipt: Receipt<O>) {
        self.0.push_back(Run::One(receipt));
    }

    /// Combines the receipts of a batch that went to several places, message by message, with
    /// [`Receipt::all`].
    pub fn all(mut batches: Vec<Self>) -> Self {
        if batches.len() <= 1 {
            return batches.pop().unwrap_or_default();
        }
        let next = || batches.iter_mut().map(Self::next).collect::<Option<_>>().map(Receipt::all);
        std::iter::from_fn(next).collect()
    }
}

impl<O> Default for Receipts<O> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<O> FromIterator<Receipt<O>> for Receipts<O> {
    fn from_iter<I: IntoIterator<Item = Receipt<O>>>(receipts: I) -> Self {
        Self(receipts.into_iter().map(Run::One).collect())
    }
}

impl<O> Iterator for Receipts<O> {
    type Item = Receipt<O>;

    fn next(&mut self) -> Option<Receipt<O>> {
        loop {
            if let Run::InGroup(settlement, run) = self.0.front_mut()?
                && let Some(index) = run.next()
            {
                return Some(settlement.receipt(index));
            }
            if let Some(Run::One(receipt)) = self.0.pop_front() {
                return Some(receipt);
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len_of = |run: &Run<O>| if let Run::InGroup(_, run) = run { run.len() } else { 1 };
        let len = self.0.iter().map(len_of).sum();
        (len, Some(len))
    }
}

impl<O> ExactSizeIterator for Receipts<O> {}
impl<O> FusedIterator for Receipts<O> {}
