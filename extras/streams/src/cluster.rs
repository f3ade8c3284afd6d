//! Finding nodes and connecting to them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use harewire_client::stream::{Connection, Received};
use harewire_codec::stream::{Frame, Request, ResponseCode, StringsBuf, command};
use harewire_recovery::{Backoff, lock};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::dialer::Dialer;
use crate::error::Result;
use crate::shared_connection::{Lease, Role, SharedConnection, Tenant};
use crate::{Address, Error, ErrorKind};

/// The nodes that hold a stream.
#[derive(Clone, Default)]
pub(crate) struct Placement {
    pub(crate) leader: Option<Address>,
    pub(crate) replicas: Vec<Address>,
    /// It is an earlier answer, because none could be had now.
    pub(crate) is_stale: bool,
}

/// The connections to one node in one role. It is locked while one opens, so that others share that.
type Pool = Arc<tokio::sync::Mutex<Vec<Arc<SharedConnection>>>>;

pub(crate) struct Cluster {
    pub(crate) dialer: Dialer,
    pub(crate) timeout: Duration,
    /// Background tasks, which are aborted when the cluster is dropped.
    pub(crate) tasks: Mutex<JoinSet<()>>,
    /// Queries have a connection to themselves, as a frozen node can block them for a minute.
    locator: tokio::sync::Mutex<Locator>,
    known: Mutex<BTreeSet<Address>>,
    pools: Mutex<HashMap<(Role, Address), Pool>>,
    login: Mutex<Login>,
    /// Held while the secret is replaced, so that the last one given is the one that holds.
    renewal: tokio::sync::Mutex<()>,
}

/// The secret that has replaced the seeds' own, and the connections that must follow it.
#[derive(Default)]
struct Login {
    secret: Option<Arc<[u8]>>,
    connections: Vec<Weak<SharedConnection>>,
}

#[derive(Default)]
struct Locator {
    connection: Option<Arc<Connection>>,
    /// Nodes are tried in rotation.
    next_candidate: usize,
}

impl Cluster {
    pub(crate) fn new(dialer: Dialer, timeout: Duration) -> Self {
        let (tasks, locator, known, pools, login, renewal) = Default::default();
        Self { dialer, timeout, tasks, locator, known, pools, login, renewal }
    }

    /// When an operation that starts now stops trying again.
    pub(crate) fn deadline(&self) -> Instant {
        // Each of three nodes may use up the timeout.
        Instant::now() + 3 * self.timeout
    }

    /// The connection for queries, to any node that answers.
    pub(crate) async fn locator(&self) -> Result<Arc<Connection>> {
        let mut locator = self.locator.lock().await;
        if let Some(connection) = &locator.connection {
            return Ok(connection.clone());
        }
        self.relocate(&mut locator, self.secret().as_deref()).await
    }

    /// Tries each node once, and makes the first that answers the one for queries.
    async fn relocate(
        &self,
        locator: &mut Locator,
        secret: Option<&[u8]>,
    ) -> Result<Arc<Connection>> {
        let known = lock(&self.known).clone();
        let candidates = self.dialer.targets(known);
        let (mut left, mut refusal) = (candidates.len(), None);
        loop {
            let target = &candidates[locator.next_candidate % candidates.len()];
            // Before waiting, so that a node that hangs is not the first to be tried next time.
            locator.next_candidate += 1;
            left -= 1;
            match self.dialer.connect(target, secret).await {
                Ok((connection, _)) => {
                    return Ok(locator.connection.insert(Arc::new(connection)).clone());
                }
                Err(error) => {
                    tracing::debug!(%error, "trying another node");
                    // A refusal says more than that some other node is down.
                    let error = refusal.take().unwrap_or(error);
                    if left == 0 {
                        return Err(error);
                    }
                    refusal = Some(error).filter(Error::is_denied);
                }
            }
        }
    }

    pub(crate) async fn update_secret(&self, secret: &[u8]) -> Result<()> {
        let _renewal = self.renewal.lock().await;
        // Brokers close a connection that offers a wrong secret, so a new one tries it first.
        let mut trial = Locator::default();
        if let Err(error) = self.relocate(&mut trial, Some(secret)).await
            && error.is_denied()
        {
            return Err(error);
        }
        let open = {
            let mut login = lock(&self.login);
            login.secret = Some(secret.into());
            Vec::from_iter(login.connections.iter().filter_map(Weak::upgrade))
        };
        let renewals = join_all(open.iter().map(|shared| shared.update_secret(secret)));
        tokio::join!(renewals, async { *self.locator.lock().await = trial });
        Ok(())
    }

    pub(crate) fn set_secret(&self, secret: Arc<[u8]>) {
        lock(&self.login).secret = Some(secret);
    }

    fn secret(&self) -> Option<Arc<[u8]>> {
        lock(&self.login).secret.clone()
    }

    /// Has the next query use another connection than this one.
    pub(crate) fn distrust(&self, connection: &Arc<Connection>) {
        // Whoever holds the lock for long is already replacing it.
        if let Ok(mut locator) = self.locator.try_lock() {
            locator.connection.take_if(|current| Arc::ptr_eq(current, connection));
        }
    }

    pub(crate) async fn close(&self) {
        let connection = self.locator.lock().await.connection.take();
        if let Some(connection) = connection {
            connection.close().await.ok();
        }
    }

    /// Asks any node, once.
    pub(crate) async fn ask_once<'a, R>(&self, request: R) -> Result<Received<R::Reply>>
    where
        R: Request + Into<Frame<'a>>,
    {
        let connection = self.in_time("finding a node", self.locator()).await?;
        connection.call(request).await.map_err(Error::from).inspect_err(|error| {
            if matches!(error.kind(), ErrorKind::Connection | ErrorKind::TimedOut) {
                self.distrust(&connection);
            }
        })
    }

    /// Asks until there is an answer that waiting would not change, or until the deadline.
    pub(crate) async fn ask<'a, R>(&self, request: R) -> Result<Received<R::Reply>>
    where
        R: Request + Into<Frame<'a>> + Copy,
    {
        self.retry(|| self.ask_once(request)).await
    }

    /// Repeats `attempt` while its errors can pass, until the deadline.
    pub(crate) async fn retry<T, F>(&self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (deadline, mut backoff) = (self.deadline(), Backoff::new());
        loop {
            match attempt().await {
                Err(error) if error.is_transient() && Instant::now() < deadline => {}
                result => return result,
            }
            backoff.wait().await;
        }
    }

    /// Brings `placement` up to date. If no node answers, what it held is kept and marked stale.
    pub(crate) async fn locate(&self, stream: &str, placement: &mut Placement) -> Result<()> {
        let streams = StringsBuf::new().with(stream)?;
        let request = command::Metadata { correlation_id: 0, streams: streams.view() };
        let response = match self.ask_once(request).await {
            Ok(response) => response,
            Err(error) if error.kind() == ErrorKind::TimedOut && placement.leader.is_some() => {
                placement.is_stale = true;
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        let response = response.view();
        let Some(found) = response.streams.iter().find(|found| found.stream == stream) else {
            return Err(Error::unavailable("the broker's metadata leaves it out"));
        };
        if found.response_code != ResponseCode::OK {
            return Err(Error::from_code(found.response_code));
        }
        let node = |reference| {
            let broker = response.broker(reference)?;
            Some(Address { host: broker.host.to_string(), port: broker.port.try_into().ok()? })
        };
        let replicas = found.replica_references.iter().filter_map(node).collect();
        *placement = Placement { leader: node(found.leader_reference), replicas, is_stale: false };
        lock(&self.known).extend(placement.leader.iter().chain(&placement.replicas).cloned());
        Ok(())
    }

    /// Takes a publisher or subscription id on the node's connection, opening one if need be.
    /// With `is_alone`, that is a new connection which nobody else will use.
    pub(crate) async fn lease(
        &self,
        role: Role,
        node: &Address,
        stream: &Arc<str>,
        tenant: Arc<dyn Tenant>,
        is_alone: bool,
    ) -> Result<Lease> {
        let pool = match is_alone {
            true => Pool::default(),
            false => lock(&self.pools).entry((role, node.clone())).or_default().clone(),
        };
        let what = format!("connecting to {node}");
        let mut pool = self.in_time(&what, async { Ok(pool.lock().await) }).await?;
        pool.retain(|shared| !shared.is_retired());
        if let Some(lease) = pool.iter().find_map(|shared| shared.lease(stream, &tenant)) {
            return Ok(lease);
        }
        loop {
            let secret = self.secret();
            let (connection, events) = self.dialer.dial(node, secret.as_deref()).await?;
            let mut login = lock(&self.login);
            // Otherwise it logged in with a secret that was replaced meanwhile.
            if login.secret == secret {
                let (shared, lease) =
                    SharedConnection::spawn(role, connection, events, stream, &tenant);
                login.connections.retain(|shared| shared.strong_count() > 0);
                login.connections.push(Arc::downgrade(&shared));
                pool.push(shared);
                return Ok(lease);
            }
        }
    }

    /// Gives `future` the environment's timeout.
    async fn in_time<T>(&self, what: &str, future: impl Future<Output = Result<T>>) -> Result<T> {
        timeout(self.timeout, future).await.unwrap_or_else(|_| {
            let message = format!("{what} timed out after {:?}", self.timeout);
            Err(Error::new(ErrorKind::TimedOut, message))
        })
    }
}
