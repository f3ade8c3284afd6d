//! A broker's shared connection, and the task that hands its events to the partitions on it.
//!
//! Locks are taken in this order: a shared connection's slots, a consumer's partition, the raw connection, a
//! producer's ledger.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use harewire_client::stream::{Connection, Event, Events, Received};
use harewire_codec::stream::{Frame, OffsetSpec, Request, command};
use harewire_recovery::lock;
use tokio::sync::{Notify, SetOnce, oneshot};
use tokio::time::{sleep, timeout};

use crate::error::Result;
use crate::{Error, ErrorKind, StreamStats};

/// Publisher and subscription ids are one byte.
const IDS: usize = 256;
/// How soon a release that found the write buffer full is tried again.
const RETRY: Duration = Duration::from_millis(50);

/// A broker that is short of credit for publishers stops reading, so the two never share.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Publish,
    Consume,
}

/// The holder of an id.
pub(crate) trait Tenant: Send + Sync {
    /// Takes an event without waiting. An error breaks the lease.
    fn handle_event(&self, event: Event) -> Result<()>;
}

pub(crate) struct SharedConnection {
    role: Role,
    connection: Connection,
    slots: Mutex<Slots>,
    /// Wakes the task.
    released: Notify,
    /// Signals that an id became free or the task ended.
    freed: Notify,
}

struct Slots {
    by_id: Vec<Slot>,
    /// Ids are taken in rotation, so that reuse comes as late as it can.
    next: usize,
    /// Requests whose place among the events somebody waits for.
    awaited: Vec<(u32, oneshot::Sender<()>)>,
    is_retired: bool,
    has_ended: bool,
}

enum Slot {
    Free,
    Held {
        stream: Arc<str>,
        tenant: Arc<dyn Tenant>,
        broken: Arc<SetOnce<Error>>,
    },
    /// Given up, and the broker has yet to be told.
    Abandoned,
    /// Free once this request's response is seen among the events, and so after any late frame.
    Releasing(u32),
}

impl SharedConnection {
    pub(crate) fn spawn(
        role: Role,
        connection: Connection,
        events: Events,
        stream: &Arc<str>,
        tenant: &Arc<dyn Tenant>,
    ) -> (Arc<Self>, Lease) {
        let by_id = (0..IDS).map(|_| Slot::Free).collect();
        let slots = Mutex::new(Slots {
            by_id,
            next: 0,
            awaited: Vec::new(),
            is_retired: false,
            has_ended: false,
        });
        let (released, freed) = Default::default();
        let shared = Arc::new(Self { role, connection, slots, released, freed });
        let lease = shared.lease(stream, tenant).expect("a new connection has free ids");
        tokio::spawn(shared.clone().run(events));
        (shared, lease)
    }

    pub(crate) fn lease(
        self: &Arc<Self>,
        stream: &Arc<str>,
        tenant: &Arc<dyn Tenant>,
    ) -> Option<Lease> {
        let mut slots = lock(&self.slots);
        let id = (slots.next..slots.next + IDS)
            .map(|id| id % IDS)
            .find(|&id| !slots.is_retired && matches!(slots.by_id[id], Slot::Free))?;
        let broken = Arc::new(SetOnce::new());
        slots.next = id + 1;
        slots.by_id[id] =
            Slot::Held { stream: stream.clone(), tenant: tenant.clone(), broken: broken.clone() };
        Some(Lease { shared: self.clone(), id: id as u8, broken })
    }

    pub(crate) fn is_retired(&self) -> bool {
        lock(&self.slots).is_retired
    }

    /// Renews the secret, or has the tenants come back on a connection that logs in with it.
    pub(crate) async fn update_secret(&self, secret: &[u8]) {
        if !self.is_retired()
            && let Err(error) = self.connection.update_secret(secret).await
        {
            self.retire(&Error::unavailable(format_args!("its login was not renewed: {error}")));
        }
    }

    /// Sends every tenant away, which ends the task.
    fn retire(&self, cause: &Error) {
        let mut slots = lock(&self.slots);
        slots.is_retired = true;
        for slot in &slots.by_id {
            if let Slot::Held { broken, .. } = slot {
                broken.set(cause.clone()).ok();
            }
        }
    }

    async fn run(self: Arc<Self>, mut events: Events) {
        let mut must_retry = false;
        loop {
            tokio::select! {
                event = events.next() => match event {
                    Some(event) => {
                        self.dispatch(event);
                        continue;
                    }
                    None => break,
                },
                () = self.released.notified() => {}
                () = async { sleep(RETRY).await }, if must_retry => {}
            }
            let mut slots = lock(&self.slots);
            if !slots.by_id.iter().any(|slot| matches!(slot, Slot::Held { .. })) {
                break;
            }
            must_retry = false;
            for (id, slot) in slots.by_id.iter_mut().enumerate() {
                if matches!(slot, Slot::Abandoned) {
                    *slot = self.release(id as u8);
                    must_retry |= matches!(slot, Slot::Abandoned);
                }
            }
        }
        self.retire(&Error::unavailable("its connection was closed"));
        drop(events);
        self.connection.close().await.ok();
        lock(&self.slots).has_ended = true;
        self.freed.notify_waiters();
    }

    fn dispatch(&self, event: Event) {
        let id = match &event {
            Event::Delivery(deliver) => deliver.view().subscription_id(),
            Event::ConsumerUpdate(update) => update.subscription_id,
            Event::Confirm(confirm) => confirm.view().publisher_id,
            Event::PublishError(error) => error.view().publisher_id,
            Event::Closed(cause) => return self.retire(&cause.clone().into()),
            Event::MetadataUpdate(update) => {
                for slot in &lock(&self.slots).by_id {
                    if let Slot::Held { stream, broken, .. } = slot
                        && update.view().stream == &**stream
                    {
                        broken.set(Error::unavailable("it moved, stopped or was deleted")).ok();
                    }
                }
                return;
            }
            Event::Frame(frame) => {
                let answered = frame.view().correlation_id();
                let mut slots = lock(&self.slots);
                for (_, seen) in slots.awaited.extract_if(.., |(id, _)| Some(*id) == answered) {
                    seen.send(()).ok();
                }
                for slot in &mut slots.by_id {
                    if matches!(slot, Slot::Releasing(request) if Some(*request) == answered) {
                        *slot = Slot::Free;
                    }
                }
                return self.freed.notify_waiters();
            }
            _ => return,
        };
        match &lock(&self.slots).by_id[usize::from(id)] {
            Slot::Held { tenant, broken, .. } if broken.get().is_none() => {
                if let Err(error) = tenant.handle_event(event) {
                    broken.set(error).ok();
                }
            }
            _ => {
                if let Event::ConsumerUpdate(update) = event {
                    decline(&self.connection, update);
                }
            }
        }
    }

    fn release(&self, id: u8) -> Slot {
        let request: Frame<'_> = match self.role {
            Role::Publish => {
                command::DeletePublisher { correlation_id: 0, publisher_id: id }.into()
            }
            Role::Consume => command::Unsubscribe { correlation_id: 0, subscription_id: id }.into(),
        };
        self.connection.try_send(request).ok().flatten().map_or(Slot::Abandoned, Slot::Releasing)
    }
}

/// Answers for a subscription that is ending. An update that nobody answers would cost everyone the
/// connection.
pub(crate) fn decline(connection: &Connection, update: command::ConsumerUpdate) {
    connection.try_send(update.respond(OffsetSpec::Next)).ok();
}

/// A publisher or subscription id on a shared connection. Once it is dropped, its tenant gets no more events.
pub(crate) struct Lease {
    shared: Arc<SharedConnection>,
    pub(crate) id: u8,
    broken: Arc<SetOnce<Error>>,
}

impl Lease {
    pub(crate) fn connection(&self) -> &Connection {
        &self.shared.connection
    }

    /// Once this returns, the tenant gets no more events.
    pub(crate) fn stop_events(&self) {
        let _slots = lock(&self.shared.slots);
        self.broken.set(Error::unavailable("it was given up")).ok();
    }

    pub(crate) fn is_broken(&self) -> bool {
        self.broken.get().is_some()
    }

    /// Waits until the id is of no more use, and says why.
    pub(crate) async fn broken(&self) -> Error {
        self.broken.wait().await.clone()
    }

    /// Makes a request about the lease's stream. A connection that does not answer is given up.
    pub(crate) async fn call<'a, R>(&self, request: R) -> Result<Received<R::Reply>>
    where
        R: Request + Into<Frame<'a>>,
    {
        self.connection().call(request).await.map_err(|error| match Error::from(error) {
            // This node may only be behind. Metadata has the last word.
            error if error.kind() == ErrorKind::StreamNotFound => {
                Error::unavailable("the node does not know it")
            }
            error if error.kind() == ErrorKind::TimedOut => {
                self.shared.retire(&error);
                error
            }
            error => error,
        })
    }

    /// `None` if the broker is too old to have them.
    pub(crate) async fn stats(&self, stream: &str) -> Result<Option<StreamStats>> {
        match self.call(command::StreamStats { correlation_id: 0, stream: stream.into() }).await {
            Ok(response) => Ok(Some(StreamStats::new(response.view().stats))),
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Has the tenant sent the chunk at `start`, if the stream has one, and nothing more.
    pub(crate) async fn probe(
        &self,
        stream: &str,
        start: OffsetSpec,
        limit: Duration,
    ) -> Result<()> {
        self.call(command::Subscribe::new(self.id, stream, start, 1)).await?;
        // A broker sends what it has for a new subscription before it reads the next request.
        self.unsubscribe(limit).await
    }

    /// Ends the subscription and keeps its id. On success the tenant has had its every chunk.
    async fn unsubscribe(&self, limit: Duration) -> Result<()> {
        let (sender, seen) = oneshot::channel();
        {
            // Under the lock, so that the response cannot be dispatched before it is awaited.
            let mut slots = lock(&self.shared.slots);
            let request = command::Unsubscribe { correlation_id: 0, subscription_id: self.id };
            slots.awaited.extend(self.connection().try_send(request)?.map(|id| (id, sender)));
        }
        tokio::select! {
            biased;
            error = self.broken() => Err(error),
            Ok(()) = seen => Ok(()),
            () = sleep(limit) => {
                let error = Error::new(ErrorKind::TimedOut, "unsubscribing timed out");
                self.shared.retire(&error);
                Err(error)
            }
        }
    }

    /// Gives the id back and waits for the broker to agree, and for the task if it ends with that.
    pub(crate) async fn release(self, limit: Duration) {
        let (shared, id) = (self.shared.clone(), usize::from(self.id));
        drop(self);
        let is_done = || {
            let slots = lock(&shared.slots);
            let is_held = |slot: &Slot| matches!(slot, Slot::Held { .. });
            let is_free = matches!(slots.by_id[id], Slot::Free | Slot::Held { .. });
            slots.has_ended || is_free && slots.by_id.iter().any(is_held)
        };
        let done = async {
            loop {
                let freed = shared.freed.notified();
                if is_done() {
                    break;
                }
                freed.await;
            }
        };
        timeout(limit, done).await.ok();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut slots = lock(&self.shared.slots);
        slots.by_id[usize::from(self.id)] = self.shared.release(self.id);
        slots.is_retired |= !slots.by_id.iter().any(|slot| matches!(slot, Slot::Held { .. }));
        self.shared.released.notify_one();
    }
}
