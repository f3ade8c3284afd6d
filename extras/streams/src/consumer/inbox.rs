//! Where chunks wait between the brokers' tasks and the application.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use harewire_client::stream::{Connection, Event};
use harewire_codec::stream::{CreditWindow, command};
use harewire_recovery::lock;
use tokio::sync::Notify;

use super::delivery::Deliver;
use super::position::{Disposition, Position};
use super::record::Provenance;
use super::tally::{Tally, Tenure};
use crate::error::Result;
use crate::identity::Anchor;
use crate::shared_connection::Tenant;
use crate::{Error, ErrorKind};

/// The partitions that have something for the application. They take turns, a chunk at a time.
#[derive(Default)]
pub(super) struct ReadyQueue {
    queue: VecDeque<usize>,
    waker: Option<Waker>,
    /// How often the application has come for more.
    visits: u64,
}

impl ReadyQueue {
    pub(super) fn next(&mut self, waker: &Waker) -> Option<usize> {
        self.visits += 1;
        let next = self.queue.pop_front();
        self.waker = next.is_none().then(|| waker.clone());
        next
    }
}

/// One partition's chunks. Credit bounds them, so the broker's task never has to wait.
pub(super) struct Inbox {
    pub(super) stream: Arc<str>,
    pub(super) tally: Arc<Tally>,
    index: usize,
    ready: Arc<Mutex<ReadyQueue>>,
    pub(super) state: Mutex<State>,
    /// Tells the controller of `updates` or `must_resubscribe`.
    pub(super) attention: Notify,
    /// The last value of `Tally::processed` that the broker is known to have. It is held while
    /// storing, so that stores keep their order.
    pub(super) stored: tokio::sync::Mutex<u64>,
}

pub(super) struct State {
    pub(super) position: Option<Position>,
    /// The position that each of a group's tenures begins from if no offset is stored.
    pub(super) group_origin: Option<Position>,
    /// In a group, the present or the last one.
    pub(super) tenure: Option<Arc<Tenure>>,
    /// The end of what earlier tenures yielded and no handover has waited for, or 0.
    pub(super) unfinished: u64,
    /// Whether the last tenure ended in a handover, so that another member has the partition.
    pub(super) was_handed_over: bool,
    /// Whether the count towards the next store has begun.
    pub(super) is_counting: bool,
    pub(super) chunks: VecDeque<Deliver>,
    pub(super) subscription: Option<Subscription>,
    /// The chunk that a probe was sent.
    pub(super) probed: Option<Anchor>,
    /// Each stays here until it is answered.
    pub(super) updates: VecDeque<command::ConsumerUpdate>,
    pub(super) must_resubscribe: bool,
    /// Whether chunks are expected and offsets are ours to store.
    pub(super) is_active: bool,
    pub(super) has_ended: bool,
    pub(super) was_deleted: bool,
    /// Why it ended, until the application has been told.
    end_cause: Option<Error>,
    is_queued: bool,
}

pub(super) struct Subscription {
    pub(super) connection: Connection,
    pub(super) id: u8,
    pub(super) window: CreditWindow,
}

pub(super) enum Item {
    Chunk { deliver: Deliver, floor: u64, provenance: Provenance },
    End(Error),
}

impl Inbox {
    pub(super) fn new(stream: &str, index: usize, ready: &Arc<Mutex<ReadyQueue>>) -> Arc<Self> {
        let stream = Arc::from(stream);
        let state = Mutex::new(State {
            position: None,
            group_origin: None,
            tenure: None,
            unfinished: 0,
            was_handed_over: false,
            is_counting: false,
            chunks: VecDeque::new(),
            subscription: None,
            probed: None,
            updates: VecDeque::new(),
            must_resubscribe: false,
            is_active: false,
            has_ended: false,
            was_deleted: false,
            end_cause: None,
            is_queued: false,
        });
        let (attention, stored) = Default::default();
        let (tally, ready) = (Tally::new(&stream), ready.clone());
        Arc::new(Self { stream, tally, index, ready, state, attention, stored })
    }

    /// Takes the next item, now that the partition has come to the front of the queue.
    pub(super) fn take(&self, store_after: Option<u64>) -> Option<Item> {
        let state = &mut *lock(&self.state);
        state.is_queued = false;
        let Some(deliver) = state.chunks.pop_front() else {
            return state.end_cause.take().map(Item::End);
        };
        let header = deliver.view().chunk().header();
        let (timestamp, first_offset) = (header.timestamp(), header.first_offset());
        let floor = state.position.as_mut()?.hand_over(header);
        if let Some(count) = store_after
            && !std::mem::replace(&mut state.is_counting, true)
        {
            self.tally.set_due(floor.max(first_offset).saturating_add(count));
        }
        state.credit(CreditWindow::handle_finished);
        self.enqueue(state);
        let (tally, tenure) = (self.tally.clone(), state.tenure.clone());
        let provenance = Provenance { tally, tenure, timestamp, first_offset };
        Some(Item::Chunk { deliver, floor, provenance })
    }

    /// Has an application that is waiting come again, and gives the count of its visits before that.
    pub(super) fn prompt(&self) -> u64 {
        let mut ready = lock(&self.ready);
        let (visits, waker) = (ready.visits, ready.waker.take());
        drop(ready);
        waker.into_iter().for_each(Waker::wake);
        visits
    }

    pub(super) fn visits(&self) -> u64 {
        lock(&self.ready).visits
    }

    /// Queues a partition again that was passed over while it was paused.
    pub(super) fn requeue(&self) {
        let state = &mut *lock(&self.state);
        state.is_queued = false;
        self.enqueue(state);
    }

    pub(super) fn end(&self, cause: Error) {
        let state = &mut *lock(&self.state);
        (state.subscription, state.is_active) = (None, false);
        if !std::mem::replace(&mut state.has_ended, true) {
            state.was_deleted = cause.kind() == ErrorKind::StreamDeleted;
            state.end_cause = Some(cause);
            self.enqueue(state);
        }
    }

    fn enqueue(&self, state: &mut State) {
        if !state.is_queued && (!state.chunks.is_empty() || state.end_cause.is_some()) {
            state.is_queued = true;
            let mut ready = lock(&self.ready);
            ready.queue.push_back(self.index);
            if let Some(waker) = ready.waker.take() {
                drop(ready);
                waker.wake();
            }
        }
    }
}

impl State {
    /// Whether the partition is ours, and in the stream that the marks were made in.
    pub(super) fn may_store(&self) -> bool {
        self.is_active && !self.position.as_ref().is_some_and(Position::is_in_doubt)
    }

    /// Drops the chunks that are waiting. They lie after the position, so they will come again.
    pub(super) fn discard(&mut self) {
        while self.chunks.pop_front().is_some() {
            self.credit(CreditWindow::handle_finished);
        }
    }

    /// Stops yielding a group's records, even in the middle of a chunk, and gives the end of those
    /// that the application may be working on.
    pub(super) fn revoke(&mut self) -> u64 {
        if let Some(tenure) = self.tenure.as_ref().filter(|tenure| !tenure.is_revoked()) {
            let yielded = tenure.revoke();
            self.unfinished = self.unfinished.max(yielded);
            self.position.iter_mut().for_each(|position| position.take_back(yielded));
            self.discard();
        }
        self.unfinished
    }

    /// Forgets what was yielded, so that a group's next tenure goes by what is stored alone.
    pub(super) fn rewind(&mut self) {
        // A chunk that is still on its way must not move the new position.
        self.is_active = false;
        (self.position, self.unfinished) = (self.group_origin.clone(), 0);
    }

    fn credit(&mut self, change: impl FnOnce(&mut CreditWindow)) {
        let Some(Subscription { connection, id, window }) = &mut self.subscription else { return };
        change(window);
        if let Some(credit) = window.poll_credit() {
            // It fails only if the connection has ended, which its task reports.
            connection.try_send(command::Credit { subscription_id: *id, credit }).ok();
        }
    }
}

impl Tenant for Inbox {
    fn handle_event(&self, event: Event) -> Result<()> {
        let state = &mut *lock(&self.state);
        match event {
            Event::ConsumerUpdate(update) => {
                state.updates.push_back(update);
                self.attention.notify_one();
            }
            Event::Delivery(deliver) if state.subscription.is_none() => {
                state.probed.get_or_insert(deliver.view().chunk().header().into());
            }
            Event::Delivery(deliver) if !state.must_resubscribe => {
                state.credit(CreditWindow::handle_delivered);
                let disposition = match &mut state.position {
                    Some(position) if state.is_active => {
                        position.handle_chunk(deliver.view().chunk().header())?
                    }
                    // A broker takes a late answer to "stop" for the answer to a "start" that it has
                    // sent since, and reads from the wrong place.
                    _ if state.was_handed_over => Disposition::Resubscribe,
                    _ => Disposition::Skip,
                };
                match disposition {
                    Disposition::Keep if state.tenure.as_ref().is_none_or(|t| !t.is_revoked()) => {
                        state.chunks.push_back(deliver);
                        self.enqueue(state);
                    }
                    Disposition::Keep | Disposition::Skip => {
                        state.credit(CreditWindow::handle_finished)
                    }
                    Disposition::Resubscribe => {
                        state.must_resubscribe = true;
                        self.attention.notify_one();
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}
