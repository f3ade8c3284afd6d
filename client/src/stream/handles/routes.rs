//! Who waits for each response, and which subscriptions and publishers have a handle.

use std::collections::BTreeMap;

use harewire_codec::BString;
use harewire_codec::stream::{Frame, OwnedFrame, command};

use crate::Error;
use crate::error::Result;
use crate::refusals::Refusals;
use crate::shared::inbox::QueueId;

/// A subscription or publisher is known here by its queue, which no other ever has. Its id can be
/// another's once the broker has deleted it.
#[derive(Default)]
pub(crate) struct Routes {
    /// Those that the broker may still know, or that still have a handle.
    pub(super) routes: BTreeMap<QueueId, Route>,
    /// Those that the broker may still know.
    pub(super) by_id: BTreeMap<Id, QueueId>,
    /// By correlation id. The response to a request that has no entry goes to nobody.
    pub(super) requests: BTreeMap<u32, Request>,
    /// The requests that start or end a route.
    pub(super) changes: BTreeMap<u32, QueueId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Id {
    Subscription(u8),
    Publisher(u8),
}

pub(super) struct Route {
    pub(super) id: Id,
    pub(super) stream: BString,
    /// Why it takes no more events.
    pub(super) ended: Option<Error>,
    /// Whether the request to delete it has been sent.
    pub(super) is_leaving: bool,
    pub(super) has_handle: bool,
    pub(super) unanswered: Vec<command::ConsumerUpdate>,
    pub(super) refusals: Refusals,
}

/// What becomes of a response.
pub(super) enum Request {
    Event,
    Awaited,
    Answered(OwnedFrame),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Topic {
    Response(u32),
    Ended(QueueId),
}

impl Id {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Subscription(_) => "subscription",
            Self::Publisher(_) => "publisher",
        }
    }

    /// The request that frees it.
    pub(super) fn deletion(self) -> Frame<'static> {
        let correlation_id = 0;
        match self {
            Self::Subscription(subscription_id) => {
                command::Unsubscribe { correlation_id, subscription_id }.into()
            }
            Self::Publisher(publisher_id) => {
                command::DeletePublisher { correlation_id, publisher_id }.into()
            }
        }
    }
}

impl Routes {
    pub(super) fn add(&mut self, queue: QueueId, id: Id, stream: BString, request: u32) {
        let route = Route {
            id,
            stream,
            ended: None,
            is_leaving: false,
            has_handle: true,
            unanswered: Vec::new(),
            refusals: Refusals::default(),
        };
        self.routes.insert(queue, route);
        self.by_id.insert(id, queue);
        self.changes.insert(request, queue);
    }

    /// Returns the route of a handle.
    #[inline]
    pub(super) fn route(&mut self, queue: QueueId) -> &mut Route {
        self.routes.get_mut(&queue).expect("a route is kept while it has a handle or an id")
    }

    /// Fails once the route has ended.
    #[inline]
    pub(super) fn check_open(&mut self, queue: QueueId) -> Result<()> {
        self.route(queue).ended.as_ref().map_or(Ok(()), |cause| Err(cause.clone()))
    }

    /// Whether the route still exists, and its id is still its own to use.
    #[inline]
    pub(super) fn is_active(&self, queue: QueueId) -> bool {
        self.routes.get(&queue).is_some_and(|route| route.ended.is_none() && !route.is_leaving)
    }
}
