//! The states that a producer or consumer reports for its partitions.

use std::sync::Arc;

use crate::{Address, Error};

/// The state of one stream or partition of a producer or consumer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum PartitionState {
    /// Writing or reading.
    #[non_exhaustive]
    Active {
        /// The node that it is attached to, as that advertises itself.
        node: Address,
    },
    /// Subscribed in a group whose active member is another one.
    #[non_exhaustive]
    Standby {
        /// The node that it is attached to, as that advertises itself.
        node: Address,
    },
    /// Detached, and trying again. It is reported after each failed attempt.
    #[non_exhaustive]
    Recovering {
        /// What happened.
        cause: Error,
    },
    /// Ended for good.
    #[non_exhaustive]
    Ended {
        /// Why, which may be that it was closed.
        cause: Error,
    },
}

pub(crate) type Listener = Arc<dyn Fn(&str, &PartitionState) + Send + Sync>;
