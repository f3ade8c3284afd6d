//! Acknowledging many deliveries at once.

use std::fmt;

use harewire_client::pace;

use super::delivery::Delivery;
use super::settle::{Disposition, Unsettled};
use crate::error::Result;

/// Deliveries that are acknowledged together. It keeps their tags and frees their bodies.
///
/// Dropping it puts them back in their queues.
///
/// ```no_run
/// # async fn run(mut consumer: harewire_queues::Consumer) -> Result<(), harewire_queues::Error> {
/// let (mut batch, mut rows) = (harewire_queues::Batch::new(), Vec::new());
/// while let Some(delivery) = consumer.try_next().transpose()? {
///     rows.push(delivery.body().to_vec());
///     batch.push(delivery);
/// }
/// // Store the rows, and then:
/// batch.ack().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Default)]
pub struct Batch {
    runs: Vec<Unsettled>,
    len: usize,
}

impl Batch {
    /// Creates an empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a delivery of any consumer.
    #[inline]
    pub fn push(&mut self, delivery: Delivery) {
        let mut next = delivery.unsettled;
        self.len += 1;
        if !self.runs.last_mut().is_some_and(|last| last.absorb(&mut next)) {
            self.runs.push(next);
        }
    }

    /// Acknowledges every delivery and empties the batch. It sends one frame for them all, unless
    /// that would also settle a delivery outside the batch.
    ///
    /// It fails with [`Stale`](crate::ErrorKind::Stale) if any is stale. The others are still acknowledged.
    ///
    /// Safe to cancel: if the future has not completed, the batch is as it was.
    pub async fn ack(&mut self) -> Result<()> {
        pace().await;
        self.len = 0;
        self.runs.drain(..).map(|mut run| run.settle(Disposition::Ack)).fold(Ok(()), Result::and)
    }

    /// Returns how many deliveries it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether it holds none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len).finish_non_exhaustive()
    }
}
