//! What became of a message.

use std::panic::AssertUnwindSafe;
use std::{collections::VecDeque, iter::FusedIterator, ops::Range, sync::Arc};

use harewire_client::pace;
use harewire_codec::stream::ResponseCode;
use tokio::sync::SetOnce;

/// What became of a message. Each has exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// A quorum has stored it, or had already under the same name and id.
    Confirmed,
    /// It is not in the stream: the broker refused it, the stream was deleted
    /// ([`ResponseCode::STREAM_DOES_NOT_EXIST`]), or it can never fit in a frame
    /// ([`ResponseCode::FRAME_TOO_LARGE`]).
    Refused(ResponseCode),
    /// No answer came before the deadline, or before the producer ended. It may be stored or not.
    Unknown,
}

/// The messages of one block that were not confirmed, in order. It is set when all are settled.
///
/// No panic can leave it half set, and receipts have to stay unwind safe.
pub(super) type Verdict = Arc<AssertUnwindSafe<SetOnce<Vec<(Range<usize>, Outcome)>>>>;

/// The claim to one message's [`Outcome`].
///
/// It costs no allocation and may be dropped: the message goes on, and `flush` reports a failure.
/// Outcomes arrive in the order of sending, together for messages that were gathered together.
#[derive(Clone, Debug)]
pub struct Receipt(Claim);

#[derive(Clone, Debug)]
enum Claim {
    Known(Outcome),
    Pending(Verdict, usize),
    All(Vec<Receipt>),
}

impl Receipt {
    #[inline]
    pub(super) fn new(verdict: Verdict, index: usize) -> Self {
        Self(Claim::Pending(verdict, index))
    }

    /// One that is confirmed if all of these are.
    pub(super) fn all(receipts: Vec<Self>) -> Self {
        Self(Claim::All(receipts))
    }

    /// A receipt and the function that settles it, for a stand-in whose confirms come later.
    /// Dropping the function makes the outcome [`Unknown`](Outcome::Unknown).
    pub fn pending() -> (Self, impl FnOnce(Outcome) + Send + Sync + 'static) {
        let settler = Settler(Verdict::default());
        let receipt = Self::new(settler.0.clone(), 0);
        (receipt, move |outcome| settler.settle(outcome))
    }

    /// Waits for the outcome, which comes by the producer's deadline at the latest.
    ///
    /// Safe to cancel.
    pub async fn outcome(&self) -> Outcome {
        pace().await;
        let parts =
            if let Claim::All(parts) = &self.0 { parts } else { std::slice::from_ref(self) };
        for part in parts {
            if let Claim::Pending(verdict, _) = &part.0 {
                verdict.wait().await;
            }
        }
        self.try_outcome().unwrap_or(Outcome::Unknown)
    }

    /// The outcome, if there is one yet.
    pub fn try_outcome(&self) -> Option<Outcome> {
        match &self.0 {
            Claim::Known(outcome) => Some(*outcome),
            Claim::Pending(verdict, index) => {
                let failures = verdict.get()?;
                let at = failures.partition_point(|(messages, _)| messages.end <= *index);
                let failure = failures.get(at).filter(|(messages, _)| messages.contains(index));
                Some(failure.map_or(Outcome::Confirmed, |failure| failure.1))
            }
            Claim::All(parts) => parts.iter().try_fold(Outcome::Confirmed, |worst, part| {
                let outcome = part.try_outcome()?;
                Some(if worst == Outcome::Confirmed { outcome } else { worst })
            }),
        }
    }
}

/// A receipt that is settled already, for a stand-in that implements [`Produce`](crate::Produce).
impl From<Outcome> for Receipt {
    fn from(outcome: Outcome) -> Self {
        Self(Claim::Known(outcome))
    }
}

/// Makes a receipt's outcome unknown if nobody is left to settle it.
struct Settler(Verdict);

impl Settler {
    fn settle(&self, outcome: Outcome) {
        self.0.set(vec![(0..1, outcome)]).ok();
    }
}

impl Drop for Settler {
    fn drop(&mut self) {
        self.settle(Outcome::Unknown);
    }
}

/// A [`Receipt`] for each message of a batch, in its order.
#[derive(Clone, Debug, Default)]
pub struct Receipts(VecDeque<Run>);

#[derive(Clone, Debug)]
enum Run {
    InBlock(Verdict, Range<usize>),
    One(Receipt),
}

impl Receipts {
    #[inline]
    pub(super) fn push(&mut self, verdict: &Verdict, messages: Range<usize>) {
        match self.0.back_mut() {
            Some(Run::InBlock(last, run)) if Arc::ptr_eq(last, verdict) => run.end = messages.end,
            _ => self.0.push_back(Run::InBlock(verdict.clone(), messages)),
        }
    }

    /// For a batch that went to several partitions: each is confirmed if it is in all of them.
    pub(super) fn all(mut batches: Vec<Self>) -> Self {
        if batches.len() <= 1 {
            return batches.pop().unwrap_or_default();
        }
        let next = || batches.iter_mut().map(Self::next).collect::<Option<_>>().map(Receipt::all);
        std::iter::from_fn(next).collect()
    }

    pub(super) fn push_one(&mut self, receipt: Receipt) {
        self.0.push_back(Run::One(receipt));
    }
}

/// For a stand-in that implements [`Produce`](crate::Produce).
impl FromIterator<Receipt> for Receipts {
    fn from_iter<I: IntoIterator<Item = Receipt>>(receipts: I) -> Self {
        Self(receipts.into_iter().map(Run::One).collect())
    }
}

impl Iterator for Receipts {
    type Item = Receipt;

    fn next(&mut self) -> Option<Receipt> {
        loop {
            if let Run::InBlock(verdict, run) = self.0.front_mut()?
                && let Some(index) = run.next()
            {
                return Some(Receipt::new(verdict.clone(), index));
            }
            if let Some(Run::One(receipt)) = self.0.pop_front() {
                return Some(receipt);
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len_of = |run: &Run| if let Run::InBlock(_, run) = run { run.len() } else { 1 };
        let len = self.0.iter().map(len_of).sum();
        (len, Some(len))
    }
}

impl ExactSizeIterator for Receipts {}
impl FusedIterator for Receipts {}
