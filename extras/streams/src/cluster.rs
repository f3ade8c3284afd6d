//! Finding nodes and connecting to them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use harewire_client::stream::{Connection, Received};
use harewire_codec::stream::{Frame, Request, ResponseCode, StringsBuf, command};
use harewire_recovery::{lock, retry};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::dialer::Dialer;
use crate::error::Result;
use crate::node::Node;
use crate::{Address, Error, ErrorKind};

/// How many references to a connection may exist. Each user takes one of its 256 ids at a time, and
/// the rest are for ids that the broker has yet to release.
const MAX_USERS: usize = 240;

/// What a connection is used for. A broker stops reading from a connection whose publishers are out
/// of credit, so consumers never share one with them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Publish,
    Consume,
}

/// The nodes that hold a stream.
#[derive(Clone, Default)]
pub(crate) struct Placement {
    pub(crate) leader: Option<Address>,
    pub(crate) replicas: Vec<Address>,
    /// Whether this is an earlier answer, because no node answered this time.
    pub(crate) is_stale: bool,
}

/// The connections to one node in one role. It is locked while a connection opens, so that
/// concurrent callers share the new one.
type Pool = Arc<tokio::sync::Mutex<Vec<Weak<Node>>>>;

pub(crate) struct Cluster {
    pub(crate) dialer: Dialer,
    pub(crate) timeout: Duration,
    /// Applies new tokens. It is aborted when the cluster is dropped.
    _task: JoinSet<()>,
    /// Queries have a connection to themselves, as a frozen node can block them for a minute.
    locator: tokio::sync::Mutex<Locator>,
    known: Mutex<BTreeSet<Address>>,
    pools: Mutex<HashMap<(Role, Address), Pool>>,
    login: Mutex<Login>,
    /// Held while the secret is replaced, so that the last call wins.
    renewal: tokio::sync::Mutex<()>,
}

/// The secret that has replaced the seeds' own, and the connections that must follow it.
#[derive(Default)]
struct Login {
    secret: Option<Arc<[u8]>>,
    connections: Vec<Weak<Node>>,
}

#[derive(Default)]
struct Locator {
    connection: Option<Arc<Connection>>,
    /// Nodes are tried in rotation.
    next_candidate: usize,
}

impl Cluster {
    pub(crate) fn new(dialer: Dialer, timeout: Duration) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| {
            let (mut task, mut login, this) = (JoinSet::new(), Login::default(), this.clone());
            if let Some(mut token) = dialer.tokens.subscribe() {
                login.secret = Some(token.borrow_and_update().secret().into());
                task.spawn(async move {
                    while let (Ok(()), Some(this)) = (token.changed().await, this.upgrade()) {
                        let token = token.borrow_and_update().clone();
                        // If it is refused, the dialer asks for another.
                        this.update_secret(token.secret()).await.ok();
                    }
                });
            }
            let ((locator, known, pools, renewal), login) = (Default::default(), login.into());
            Self { dialer, timeout, _task: task, locator, known, pools, login, renewal }
        })
    }

    /// Returns how long an operation keeps trying. Each of three nodes may use up the timeout.
    pub(crate) fn retry_limit(&self) -> Duration {
        3 * self.timeout
    }

    /// Returns the connection for queries, to any node that answers.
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
            // Advance before connecting, so that a node that hangs is not tried first next time.
            locator.next_candidate += 1;
            left -= 1;
            match self.dialer.connect(target, secret).await {
                Ok(connection) => {
                    return Ok(locator.connection.insert(Arc::new(connection)).clone());
                }
                Err(error) => {
                    tracing::debug!(%error, "trying another node");
                    // A refusal is a more useful error than another node being down.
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
        let renewals = join_all(open.iter().map(|node| node.update_secret(secret)));
        tokio::join!(renewals, async { *self.locator.lock().await = trial });
        Ok(())
    }

    fn secret(&self) -> Option<Arc<[u8]>> {
        lock(&self.login).secret.clone()
    }

    /// Makes the next query use another connection than this one.
    pub(crate) fn discard_locator(&self, connection: &Arc<Connection>) {
        // If the lock is taken, its holder is already replacing the connection.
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

    /// Sends a request to any node, without retrying.
    pub(crate) async fn ask_once<'a, R>(&self, request: R) -> Result<Received<R::Reply>>
    where
        R: Request + Into<Frame<'a>>,
    {
        let connection = self.with_timeout("finding a node", self.locator()).await?;
        connection.call(request).await.map_err(Error::from).inspect_err(|error| {
            if matches!(error.kind(), ErrorKind::Connection | ErrorKind::TimedOut) {
                self.discard_locator(&connection);
            }
        })
    }

    /// Sends a request to any node, and retries transient errors up to the retry limit.
    pub(crate) async fn ask<'a, R>(&self, request: R) -> Result<Received<R::Reply>>
    where
        R: Request + Into<Frame<'a>> + Copy,
    {
        self.retry(|| self.ask_once(request)).await
    }

    /// Repeats `attempt` while its errors are transient, up to the retry limit.
    pub(crate) async fn retry<T, F>(&self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        retry(self.retry_limit(), Error::is_transient, attempt).await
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

    /// Returns a connection to the node at `address` that has room for one more user. With
    /// `is_alone`, it is a new one which nobody else will use.
    pub(crate) async fn node(
        &self,
        role: Role,
        address: &Address,
        is_alone: bool,
    ) -> Result<Arc<Node>> {
        let pool = match is_alone {
            true => Pool::default(),
            false => lock(&self.pools).entry((role, address.clone())).or_default().clone(),
        };
        let what = format!("connecting to {address}");
        let mut pool = self.with_timeout(&what, async { Ok(pool.lock().await) }).await?;
        pool.retain(|node| node.upgrade().is_some_and(|node| node.is_usable()));
        let mut with_room = pool.iter().filter(|node| node.strong_count() < MAX_USERS);
        if let Some(node) = with_room.find_map(Weak::upgrade) {
            return Ok(node);
        }
        loop {
            let secret = self.secret();
            let node = Node::new(address, self.dialer.dial(address, secret.as_deref()).await?);
            let mut login = lock(&self.login);
            // Otherwise it logged in with a secret that was replaced meanwhile.
            if login.secret == secret {
                login.connections.retain(|node| node.strong_count() > 0);
                login.connections.push(Arc::downgrade(&node));
                pool.push(Arc::downgrade(&node));
                return Ok(node);
            }
        }
    }

    /// Limits `future` to the environment's timeout.
    async fn with_timeout<T>(
        &self,
        what: &str,
        future: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        timeout(self.timeout, future).await.unwrap_or_else(|_| {
            let message = format!("{what} timed out after {:?}", self.timeout);
            Err(Error::new(ErrorKind::TimedOut, message))
        })
    }
}
