//! The session's own connection, and what is declared on it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::{convert::Infallible, pin::Pin, time::Duration};

use harewire_client::amqp::{Channel, Connection, Received};
use harewire_codec::amqp::{Method, Request, Topology, View, basic, channel};
use harewire_recovery::lock;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::dialer::{Dialer, Node};
use crate::error::{Error, ErrorKind, Result};
use crate::state::{Recovery, State};

type Declaring = Pin<Box<dyn Future<Output = Result<()>> + Send>>;
pub(super) type Hook = Arc<dyn Fn(Connection) -> Declaring + Send + Sync>;

/// Returns can be routine, so they make the session declare again at most this often.
const RETURN_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Supervisor {
    pub(crate) dialer: Dialer,
    pub(crate) timeout: Duration,
    pub(super) recovery: Recovery,
    hook: Option<Hook>,
    /// The connection, `None` while there is none, or why the session has ended.
    node: watch::Sender<Result<Option<Arc<Node>>>>,
    declared: tokio::sync::Mutex<Declared>,
    /// The queues of each consumer by its id, under their current names.
    pub(crate) consumed: Mutex<HashMap<u64, Vec<String>>>,
    /// Signals a returned message, which may mean that a queue or binding is gone.
    pub(crate) returned: Notify,
    pub(super) stop: Notify,
}

#[derive(Default)]
struct Declared {
    /// It has no channels or consumers, since consumers recover by themselves.
    topology: Topology,
    /// The channel for declarations, unless the last one failed.
    channel: Option<Channel>,
    /// When the last replay that succeeded began.
    replayed: Option<Instant>,
}

impl Supervisor {
    /// Connects, and starts the task that reconnects.
    pub(super) async fn start(
        dialer: Dialer,
        timeout: Duration,
        hook: Option<Hook>,
        recovery: Recovery,
    ) -> Result<Arc<Self>> {
        let ((declared, consumed, returned, stop), node) =
            (Default::default(), watch::Sender::new(Ok(None)));
        let this =
            Self { dialer, timeout, recovery, hook, node, declared, consumed, returned, stop };
        let (node, this) = (this.connect().await?, Arc::new(this));
        tokio::spawn(this.clone().run(node));
        Ok(this)
    }

    pub(super) async fn ended(&self) -> Error {
        self.node.subscribe().wait_for(Result::is_err).await.ok();
        self.node.borrow().clone().err().expect("the end is final")
    }

    /// Waits for the connection, for up to the timeout.
    pub(crate) async fn node(&self) -> Result<Arc<Node>> {
        let mut node = self.node.subscribe();
        // A lost connection is still here during the pause before the first attempt.
        let is_open = |node: &Arc<Node>| node.connection.ended().is_none();
        let is_ready = |node: &Result<Option<_>>| match node {
            Ok(node) => node.as_ref().is_some_and(is_open),
            Err(_) => true,
        };
        drop(timeout(self.timeout, node.wait_for(is_ready)).await);
        let node = node.borrow().clone()?.filter(is_open);
        node.ok_or_else(|| match self.recovery.state() {
            State::Recovering { cause, .. } => {
                Error::new(ErrorKind::TimedOut, format_args!("not connected: {cause}"))
            }
            _ => Error::new(ErrorKind::TimedOut, "not connected"),
        })
    }

    /// Sends a request once, and records it if it succeeds.
    pub(super) async fn call<'a, R>(&self, request: R) -> Result<Received<R::Reply>>
    where
        R: Request + Into<Method<'a>> + Copy,
        for<'r> <R::Reply as View>::View<'r>: Into<Method<'r>>,
    {
        let node = self.node().await?;
        let declared = &mut *self.declared.lock().await;
        let channel = match declared.channel.take() {
            Some(channel) => channel,
            None => node.connection.open_channel().await?,
        };
        let reply = channel.call(request).await?;
        declared.channel = Some(channel);
        declared.topology.record(1, request, Some(reply.view().into()));
        declared.topology.record(1, channel::Close::default(), None);
        Ok(reply)
    }

    /// Declares everything again, unless a replay has begun after `since`.
    pub(crate) async fn redeclare(&self, since: Instant) -> Result<()> {
        let node = self.node().await?;
        let declared = &mut *self.declared.lock().await;
        if declared.replayed.is_some_and(|replayed| replayed > since) {
            return Ok(());
        }
        self.replay(&node.connection, declared, false).await
    }

    /// Forgets those of `queues` that the broker deletes with their last consumer.
    pub(crate) async fn forget_auto_deleted(&self, queues: Vec<String>) {
        let topology = &mut self.declared.lock().await.topology;
        for queue in &queues {
            topology.record(
                1,
                basic::Consume { queue: queue.as_str().into(), ..Default::default() },
                None,
            );
        }
        topology.record(1, channel::Close::default(), None);
    }

    async fn run(self: Arc<Self>, node: Arc<Node>) {
        let cause = tokio::select! {
            Err(cause) = self.keep_connected(node) => cause,
            () = self.stop.notified() => Error::closed("session"),
            never = self.redeclare_after_returns() => match never {},
        };
        if let Ok(Some(node)) = self.node.send_replace(Ok(None)) {
            node.connection.close().await.ok();
        }
        self.recovery.report(State::Ended { cause: cause.clone() });
        self.node.send_modify(|node| *node = Err(cause));
    }

    async fn keep_connected(&self, mut node: Arc<Node>) -> Result<Infallible> {
        loop {
            let cause = node.connection.closed().await.into();
            node = self.recovery.recover(cause, |_| self.connect()).await?;
        }
    }

    async fn redeclare_after_returns(&self) -> Infallible {
        loop {
            self.returned.notified().await;
            if let Err(error) = self.redeclare(Instant::now()).await {
                tracing::warn!(%error, "cannot declare again after a return");
            }
            sleep(RETURN_INTERVAL).await;
        }
    }

    /// Connects if necessary, and restores everything. If only a part of the topology is out of
    /// reach, such as a queue whose node is down, the connection is put to use although this fails.
    async fn connect(&self) -> Result<Arc<Node>> {
        let current = self.node.borrow().clone()?;
        let (node, is_new) = match current {
            Some(node) if node.connection.ended().is_none() => (node, false),
            lost => {
                self.node.send_modify(|node| *node = Ok(None));
                lost.inspect(|node| self.dialer.avoid(node));
                (Arc::new(self.dialer.dial().await?.0), true)
            }
        };
        let result = self.replay(&node.connection, &mut *self.declared.lock().await, is_new).await;
        match &result {
            Ok(()) => self.recovery.report(State::Active { node: node.address.clone() }),
            Err(error) if error.is_partial() => {}
            Err(error) => {
                self.dialer.avoid(&node);
                return Err(error.clone());
            }
        }
        self.node.send_modify(|current| *current = Ok(Some(node.clone())));
        result.map(|()| node)
    }

    async fn replay(
        &self,
        connection: &Connection,
        declared: &mut Declared,
        is_new: bool,
    ) -> Result<()> {
        let began = Instant::now();
        let result = if is_new {
            declared.channel = None;
            connection.restore(&mut declared.topology).await.map(drop)
        } else {
            connection.redeclare(&mut declared.topology).await
        };
        for renamed in declared.topology.take_renamed() {
            let mut consumed = lock(&self.consumed);
            let queues = consumed.values_mut().flatten().filter(|queue| renamed.old == **queue);
            queues.for_each(|queue| *queue = renamed.new.to_string());
        }
        result?;
        if let Some(hook) = &self.hook {
            hook(connection.clone()).await?;
        }
        declared.replayed = Some(began);
        Ok(())
    }
}
