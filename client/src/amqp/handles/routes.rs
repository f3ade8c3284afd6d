//! Who waits for what on each channel.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use harewire_codec::amqp::{ConfirmTracker, ConsumerId, Token};

use super::message::Reply;
use crate::Error;
use crate::error::Result;
use crate::refusals::Refusals;
use crate::shared::inbox::QueueId;
use crate::shared::waiters::{self, Stop};

/// A channel is known here by a serial number, which no other channel in the process has. Its id can
/// be another's as soon as it has ended.
#[derive(Default)]
pub(crate) struct Routes {
    /// The channels that have not ended or still have a handle. Id 0 is the connection's own.
    pub(super) channels: BTreeMap<u64, ChannelState>,
    /// The serial numbers of the channels that have not ended, by id.
    pub(super) serials: BTreeMap<u16, u64>,
    pub(super) requests: BTreeMap<Token, Request>,
    /// The owner of each queue of events, apart from the connection's own.
    pub(super) owners: BTreeMap<QueueId, Owner>,
}

pub(super) struct ChannelState {
    pub(super) id: u16,
    pub(super) ended: Option<Error>,
    pub(super) has_handle: bool,
    /// Where its events go.
    pub(super) queue: QueueId,
    pub(super) consumers: BTreeMap<ConsumerId, QueueId>,
    /// The request that the next one has to wait for.
    pub(super) request: Option<Token>,
    /// The publishes that were sent for a `Confirmation`, and whether that still exists.
    pub(super) unconfirmed: ConfirmTracker<bool>,
    /// The nacks and returns for confirmations that still exist. The others have been acked.
    pub(super) refused: BTreeMap<u64, Error>,
    pub(super) refusals: Refusals,
}

/// What becomes of a reply.
pub(super) enum Request {
    Event,
    Awaited,
    Answered(Result<Reply>),
}

#[derive(Clone, Copy)]
pub(super) enum Owner {
    Channel(u64),
    Consumer(u64, ConsumerId),
}

/// What a caller waits for on a channel. `Turn` must stay the first and `Ended` the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Topic {
    /// The end of the outstanding request.
    Turn,
    Reply(Token),
    Confirm(u64),
    Cancelled(ConsumerId),
    /// The end of a `channel.flow` pause.
    Flow,
    Ended,
}

impl Topic {
    #[inline]
    pub(super) fn of(self, serial: u64) -> waiters::Topic<(u64, Self)> {
        waiters::Topic::Own((serial, self))
    }

    /// Has an attempt wait for this topic on a channel.
    pub(super) fn on(self, serial: u64) -> Stop<(u64, Self)> {
        Stop::Wait(self.of(serial))
    }
}

impl Routes {
    /// Adds a channel, and returns its serial number.
    pub(super) fn add(&mut self, id: u16, ended: Option<Error>) -> u64 {
        static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = LAST_SERIAL.fetch_add(1, Ordering::Relaxed) + 1;
        let channel = ChannelState {
            id,
            ended,
            has_handle: true,
            queue: QueueId::MAIN,
            consumers: BTreeMap::new(),
            request: None,
            unconfirmed: ConfirmTracker::new(),
            refused: BTreeMap::new(),
            refusals: Refusals::default(),
        };
        self.channels.insert(serial, channel);
        self.serials.insert(id, serial);
        serial
    }

    /// Returns the channel of a handle.
    #[inline]
    pub(super) fn channel(&mut self, serial: u64) -> &mut ChannelState {
        self.channels.get_mut(&serial).expect("a channel is kept while it has a handle")
    }

    /// Returns the channel of a handle, or why it has ended.
    #[inline]
    pub(super) fn open(&mut self, serial: u64) -> Result<&mut ChannelState> {
        let channel = self.channel(serial);
        channel.check_open()?;
        Ok(channel)
    }

    /// Returns the channel that the broker means by `id`, and its serial number.
    #[inline]
    pub(super) fn by_id(&mut self, id: u16) -> Option<(u64, &mut ChannelState)> {
        let serial = *self.serials.get(&id)?;
        Some((serial, self.channels.get_mut(&serial)?))
    }

    /// Returns the queue for the events of a channel or of one of its consumers, and the channel's
    /// serial number.
    #[inline]
    pub(super) fn queue(&mut self, id: u16, consumer: Option<ConsumerId>) -> (QueueId, u64) {
        self.by_id(id).map_or((QueueId::MAIN, 0), |(serial, channel)| {
            let own = consumer.and_then(|consumer| channel.consumers.get(&consumer));
            (*own.unwrap_or(&channel.queue), serial)
        })
    }
}

impl ChannelState {
    #[inline]
    pub(super) fn check_open(&self) -> Result<()> {
        self.ended.as_ref().map_or(Ok(()), |cause| Err(cause.seen()))
    }

    #[inline]
    pub(super) fn is_unconfirmed(&mut self, number: u64) -> bool {
        // The first test spares the usual case a search.
        self.unconfirmed.iter().next().is_some_and(|(oldest, _)| oldest <= number)
            && self.unconfirmed.get_mut(number).is_some()
    }

    pub(super) fn forget_confirm(&mut self, number: u64) {
        self.unconfirmed.get_mut(number).into_iter().for_each(|is_awaited| *is_awaited = false);
        self.refused.remove(&number);
    }
}
