//! Finding nodes and connecting to them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use harewire_client::stream::{Connection, Events, Options, Received};
use harewire_codec::stream::{Frame, Request, ResponseCode, StringsBuf, command};
use tokio::time::{Instant, timeout};

use crate::error::Result;
use crate::link::{Lease, Link, Role, Tenant};
use crate::sync::{Backoff, lock};
use crate::{Address, Error, ErrorKind};

/// How to get to a node that Metadata names.
#[derive(Clone)]
pub(crate) enum Reach {
    Mapped(Arc<dyn Fn(Address) -> Address + Send + Sync>),
    Balanced { attempts: usize },
}

/// The nodes that hold a stream.
#[derive(Clone, Default)]
pub(crate) struct Placement {
    pub(crate) leader: Option<Address>,
    pub(crate) replicas: Vec<Address>,
    /// It is an earlier answer, because none could be had now.
    pub(crate) is_stale: bool,
}

type Links = Arc<tokio::sync::Mutex<Vec<Arc<Link>>>>;

pub(crate) struct Cluster {
    pub(crate) seeds: Vec<Options>,
    pub(crate) timeout: Duration,
    reach: Reach,
    /// Queries have a connection to themselves, as a frozen node can block them for a minute.
    locator: tokio::sync::Mutex<Locator>,
    known: Mutex<BTreeSet<Address>>,
    links: Mutex<HashMap<(Role, Address), Links>>,
    login: Mutex<Login>,
    /// Held while the secret is replaced, so that the last one given is the one that holds.
    renewal: tokio::sync::Mutex<()>,
}

/// The secret that has replaced the seeds' own, and the connections that must follow it.
#[derive(Default)]
struct Login {
    secret: Option<Arc<[u8]>>,
    links: Vec<Weak<Link>>,
}

#[derive(Default)]
struct Locator {
    connection: Option<Arc<Connection>>,
    turn: usize,
}

impl Cluster {
    pub(crate) fn new(seeds: Vec<Options>, reach: Reach, timeout: Duration) -> Self {
        let (locator, known, links, login, renewal) = Default::default();
        Self { seeds, timeout, reach, locator, known, links, login, renewal }
    }

    /// When an operation that starts now stops trying again.
    pub(crate) fn deadline(&self) -> Instant {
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
        let mut candidates = self.seeds.clone();
        if let Reach::Mapped(map) = &self.reach {
            let known = lock(&self.known).clone();
            candidates.extend(known.into_iter().map(|node| self.options_for(map(node))));
        }
        let (mut left, mut refusal) = (candidates.len(), None);
        loop {
            let options = &candidates[locator.turn % candidates.len()];
            // Before waiting, so that a node that hangs is not the first to be tried next time.
            locator.turn += 1;
            left -= 1;
            match connect(options, secret).await {
                Ok((connection, _)) => {
                    return Ok(locator.connection.insert(Arc::new(connection)).clone());
                }
                Err(error) => {
                    tracing::debug!(%error, "trying another node");
                    // A refusal says more than that some other node is down.
                    let error = refusal.take().unwrap_or_else(|| Error::from(error));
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
        let links = {
            let mut login = lock(&self.login);
            login.secret = Some(secret.into());
            Vec::from_iter(login.links.iter().filter_map(Weak::upgrade))
        };
        let renewals = join_all(links.iter().map(|link| link.update_secret(secret)));
        tokio::join!(renewals, async { *self.locator.lock().await = trial });
        Ok(())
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
        let connection = self.within("finding a node", self.locator()).await?;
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
        self.persist(|| self.ask_once(request)).await
    }

    pub(crate) async fn persist<T, F>(&self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (deadline, mut backoff) = (self.deadline(), Backoff::default());
        loop {
            match attempt().await {
                Err(error) if error.is_transient() && Instant::now() < deadline => {}
                result => return result,
            }
            backoff.pause().await;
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
        let links = match is_alone {
            true => Links::default(),
            false => lock(&self.links).entry((role, node.clone())).or_default().clone(),
        };
        let what = format!("connecting to {node}");
        let mut links = self.within(&what, async { Ok(links.lock().await) }).await?;
        links.retain(|link| !link.is_retired());
        if let Some(lease) = links.iter().find_map(|link| link.lease(stream, &tenant)) {
            return Ok(lease);
        }
        loop {
            let secret = self.secret();
            let (connection, events) = self.dial(node, secret.as_deref()).await?;
            let mut login = lock(&self.login);
            // Otherwise it logged in with a secret that was replaced meanwhile.
            if login.secret == secret {
                let (link, lease) = Link::spawn(role, connection, events, stream, &tenant);
                login.links.retain(|link| link.strong_count() > 0);
                login.links.push(Arc::downgrade(&link));
                links.push(link);
                return Ok(lease);
            }
        }
    }

    async fn dial(&self, node: &Address, secret: Option<&[u8]>) -> Result<(Connection, Events)> {
        let attempts = match &self.reach {
            Reach::Balanced { attempts } => *attempts,
            Reach::Mapped(map) => {
                return Ok(connect(&self.options_for(map(node.clone())), secret).await?);
            }
        };
        let (mut others, mut failure) = (BTreeSet::new(), None);
        for seed in self.seeds.iter().cycle().take(attempts) {
            match connect(seed, secret).await {
                Ok(opened) => match advertised(&opened.0) {
                    Some(answered) if answered == *node => return Ok(opened),
                    answered => others.extend(answered.map(|other| other.to_string())),
                },
                Err(error) => failure = Some(error),
            }
        }
        match failure {
            Some(failure) if others.is_empty() => Err(failure.into()),
            _ => Err(Error::unavailable(format_args!(
                "{attempts} connections through the load balancer did not reach {node}, only {}",
                Vec::from_iter(others).join(", ")
            ))),
        }
    }

    fn options_for(&self, address: Address) -> Options {
        let mut options = self.seeds[0].clone();
        (options.host, options.port) = (address.host, address.port);
        options
    }

    async fn within<T>(&self, what: &str, future: impl Future<Output = Result<T>>) -> Result<T> {
        timeout(self.timeout, future).await.unwrap_or_else(|_| {
            let message = format!("{what} timed out after {:?}", self.timeout);
            Err(Error::new(ErrorKind::TimedOut, message))
        })
    }
}

async fn connect(
    options: &Options,
    secret: Option<&[u8]>,
) -> Result<(Connection, Events), harewire_client::Error> {
    let mut options = options.clone();
    if let Some(secret) = secret {
        options.handshake.credentials = options.handshake.credentials.renewed(secret);
    }
    Connection::connect(&options).await
}

fn advertised(connection: &Connection) -> Option<Address> {
    let properties = connection.negotiated().connection_properties.view();
    let port = properties.get("advertised_port")?.to_string().parse().ok()?;
    Some(Address { host: properties.get("advertised_host")?.to_string(), port })
}
