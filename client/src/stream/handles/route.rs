//! What a connection knows of a subscription or publisher that has a handle.

use harewire_codec::BString;
use harewire_codec::stream::command::ConsumerUpdate;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Id {
    #[default]
    Connection,
    Subscription(u8),
    Publisher(u8),
}

#[derive(Default)]
pub(crate) struct StreamRoute {
    pub(super) stream: Option<BString>,
    /// The request that declares it, until that is answered.
    pub(super) start: Option<u32>,
    /// The request that deletes it, once that has been sent.
    pub(super) deletion: Option<u32>,
    pub(super) unanswered: Vec<ConsumerUpdate>,
}

impl Id {
    pub(super) fn name(self) -> &'static str {
        if let Self::Publisher(_) = self { "publisher" } else { "subscription" }
    }
}
