//! The task that runs the assignments of all a consumer's partitions.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::SetOnce;

use super::assignment::Assignment;
use super::partition::{Partition, closed};
use crate::error::Result;

pub(super) struct Controller {
    pub(super) partitions: Vec<Partition>,
    pub(super) stop: SetOnce<()>,
}

impl Controller {
    /// Runs until it is told to stop, and says whether the last offsets were stored.
    pub(super) async fn run(self: Arc<Self>) -> Result<()> {
        let _guard = EndAll(&self);
        let runs =
            self.partitions.iter().map(|partition| Assignment::new(partition).run(&self.stop));
        join_all(runs).await.into_iter().collect()
    }
}

/// However the task ends, its runtime's shutdown included, nobody is left waiting.
struct EndAll<'c>(&'c Controller);

impl Drop for EndAll<'_> {
    fn drop(&mut self) {
        for partition in &self.0.partitions {
            partition.end(closed().about(&partition.inbox.stream));
        }
    }
}
