//! The settings of a consumer.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, sync::Arc};

use harewire_codec::amqp::{OffsetSpec, Table, TableBuf};
use harewire_recovery::lock;

use super::attachment::Subscription;
use super::handle::Consumer;
use super::position::Position;
use crate::error::{Error, Result};
use crate::session::Session;
use crate::state::{Listener, Recovery, State};

/// The settings of a [`Consumer`].
#[derive(Clone)]
#[must_use]
pub struct ConsumerBuilder {
    session: Session,
    queues: Vec<(String, Position)>,
    prefetch: u16,
    exclusive: bool,
    arguments: TableBuf,
    listener: Option<Listener>,
}

impl Session {
    /// Returns a builder of a consumer.
    pub fn consumer(&self) -> ConsumerBuilder {
        let (session, queues, arguments) = (self.clone(), Vec::new(), TableBuf::new());
        ConsumerBuilder {
            session,
            queues,
            prefetch: 100,
            exclusive: false,
            arguments,
            listener: None,
        }
    }
}

impl ConsumerBuilder {
    /// Adds a queue to read. A server-named queue of the session is followed when a recovery
    /// renames it.
    ///
    /// A consumer's queues share one channel and recover together, so one that is unavailable holds
    /// up the others.
    pub fn queue(mut self, name: impl Into<String>) -> Self {
        self.queues.push((name.into(), Position::new(None)));
        self
    }

    /// Adds a stream queue to read from `start`. After a recovery the consumer resumes after the
    /// last offset that it has yielded.
    pub fn stream(mut self, name: impl Into<String>, start: OffsetSpec) -> Self {
        self.queues.push((name.into(), Position::new(Some(start))));
        self
    }

    /// Sets how many deliveries of each queue may be unsettled. Default: 100. More is faster for
    /// small messages, and less shares slow work more evenly between consumers.
    pub fn prefetch(self, prefetch: u16) -> Self {
        Self { prefetch, ..self }
    }

    /// Sets whether to exclude other consumers from the queues. Default: `false`.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// Sets the arguments of `basic.consume`, such as `x-priority` or `x-stream-filter`.
    pub fn arguments(self, arguments: Table<'_>) -> Self {
        Self { arguments: arguments.into(), ..self }
    }

    /// Calls `listener` whenever the consumer's state changes. It must not block.
    pub fn on_state(self, listener: impl Fn(&State) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Starts to consume. It fails if a queue does not exist, and waits out a failing node for three
    /// of the session's timeouts.
    ///
    /// Safe to cancel.
    pub async fn open(self) -> Result<Consumer> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let Self { session, queues, prefetch, exclusive, arguments, listener } = self;
        let (names, positions): (Vec<_>, _) = queues.into_iter().unzip();
        if names.is_empty() || names.iter().any(String::is_empty) || prefetch == 0 {
            return Err(Error::invalid(
                "a consumer needs a queue's name, and a prefetch above zero",
            ));
        }
        if arguments.view().get(OffsetSpec::KEY)?.is_some() {
            return Err(Error::invalid("pass a stream's offset to `stream`, not as an argument"));
        }
        let (id, recovery) = (NEXT_ID.fetch_add(1, Relaxed), Recovery::new("consumer", listener));
        lock(&session.supervisor().consumed).insert(id, names);
        let subscription = Subscription { session, id, prefetch, exclusive, arguments, recovery };
        Consumer::open(Arc::new(subscription), positions).await
    }
}

impl fmt::Debug for ConsumerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumerBuilder").field("queues", &self.queues).finish_non_exhaustive()
    }
}
