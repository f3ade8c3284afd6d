//! The entry point.

mod dialer;
mod supervisor;

use std::{fmt, sync::Arc, time::Duration};

use harewire_client::amqp::{Connection, Options, Received};
use harewire_codec::amqp::{Method, ReplyCode, Request, Table, View, exchange, queue};
use harewire_recovery::{Token, TokenProvider, Tokens, bounded, retry};

use self::dialer::Dialer;
use self::supervisor::{Hook, Supervisor};
use crate::error::{Error, Result};
use crate::state::{Listener, Recovery, State};

pub(crate) use dialer::Node;

/// A frozen node is noticed only by its silence, so the brokers' default of a minute is too long.
const HEARTBEAT_SECONDS: u16 = 10;

/// A cluster or one node, with the exchanges, queues and bindings that the application needs on it.
///
/// It reconnects after any loss, and declares everything again. Clones share one connection, which
/// carries the declarations and the [consumers](Self::consumer). Each [publisher](Self::publisher) has
/// a connection of its own, so that a resource alarm does not stop acknowledgements.
///
/// It closes in the background once every clone, publisher and consumer has been dropped.
///
/// ```no_run
/// use harewire_queues::Session;
/// use harewire_queues::codec::amqp::TableBuf;
///
/// # async fn run() -> Result<(), harewire_queues::Error> {
/// let session = Session::builder()
///     .seed("amqp://one.example".parse()?)
///     .seed("amqp://two.example".parse()?)
///     .connect()
///     .await?;
/// session.declare_exchange("shop", "topic").await?;
/// session.declare_queue("orders", TableBuf::new().with("x-queue-type", "quorum")?.view()).await?;
/// session.bind("orders", "shop", "order.*").await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Session(Arc<Handle>);

struct Handle(Arc<Supervisor>);

impl Session {
    /// Connects with one seed URI and the default settings.
    ///
    /// Safe to cancel.
    pub async fn connect(uri: &str) -> Result<Self> {
        Self::builder().seed(uri.parse()?).connect().await
    }

    /// Returns a builder, for several seeds or other settings.
    pub fn builder() -> SessionBuilder {
        SessionBuilder {
            seeds: Vec::new(),
            timeout: Duration::from_secs(10),
            event_buffer: usize::MAX / 4,
            provider: None,
            hook: None,
            listener: None,
        }
    }

    /// Declares a durable exchange of a type such as `topic`. See [`call`](Self::call).
    pub async fn declare_exchange(&self, name: &str, kind: &str) -> Result<()> {
        let (exchange, kind) = (name.into(), kind.into());
        let declare = exchange::Declare { exchange, kind, durable: true, ..Default::default() };
        self.call(declare).await.map(drop)
    }

    /// Declares a durable queue. See [`call`](Self::call).
    pub async fn declare_queue(&self, name: &str, arguments: Table<'_>) -> Result<()> {
        if name.is_empty() {
            return Err(Error::invalid("a queue needs a name; use `call` for a server-named one"));
        }
        let queue = name.into();
        let declare = queue::Declare { queue, durable: true, arguments, ..Default::default() };
        self.call(declare).await.map(drop)
    }

    /// Binds a queue to an exchange. See [`call`](Self::call).
    pub async fn bind(&self, queue: &str, exchange: &str, routing_key: &str) -> Result<()> {
        let (queue, exchange, routing_key) = (queue.into(), exchange.into(), routing_key.into());
        self.call(queue::Bind { queue, exchange, routing_key, ..Default::default() })
            .await
            .map(drop)
    }

    /// Sends any request of the classes `exchange` and `queue`, and returns its reply. What it
    /// declares or binds is restored after each loss, and what it deletes or unbinds is forgotten.
    ///
    /// A request that meets a failing node is repeated, for three times the
    /// [timeout](SessionBuilder::timeout). One that the broker refuses is not remembered.
    ///
    /// If cancelled, the request may take effect without being remembered.
    pub async fn call<'a, R>(&self, request: R) -> Result<Received<R::Reply>>
    where
        R: Request + Into<Method<'a>> + Copy,
        for<'r> <R::Reply as View>::View<'r>: Into<Method<'r>>,
    {
        match request.into() {
            // An empty name means the queue last declared on the channel, which others share.
            Method::QueueBind(queue::Bind { queue, .. })
            | Method::QueueUnbind(queue::Unbind { queue, .. })
            | Method::QueuePurge(queue::Purge { queue, .. })
            | Method::QueueDelete(queue::Delete { queue, .. })
            | Method::QueueDeclare(queue::Declare { queue, passive: true, .. })
                if queue.is_empty() =>
            {
                Err(Error::invalid("the request must name its queue"))
            }
            method if ["exchange.", "queue."].iter().any(|c| method.name().starts_with(c)) => {
                self.retry(|| self.supervisor().call(request)).await
            }
            method => Err(Error::invalid(format_args!("a session cannot send {}", method.name()))),
        }
    }

    /// Returns the state of the session's own connection. Publishers and consumers report their
    /// own.
    pub fn state(&self) -> State {
        self.supervisor().recovery.state()
    }

    /// Waits until the session has ended, and returns why.
    ///
    /// Safe to cancel.
    pub async fn closed(&self) -> Error {
        self.supervisor().ended().await
    }

    /// Closes the session's connection. Close publishers and consumers first: a consumer that is
    /// still open ends with an error, and its deliveries go back to their queues.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(&self) {
        self.supervisor().stop.notify_one();
        self.closed().await;
    }

    pub(crate) fn supervisor(&self) -> &Supervisor {
        &self.0.0
    }

    /// Repeats `attempt` while nodes fail, for three timeouts.
    pub(crate) async fn retry<T, F: Future<Output = Result<T>>>(
        &self,
        attempt: impl FnMut() -> F,
    ) -> Result<T> {
        // Another connection's exclusive use is transient too, but may last for any time.
        let in_use = [Some(ReplyCode::RESOURCE_LOCKED), Some(ReplyCode::ACCESS_REFUSED)];
        let is_retryable = |e: &Error| e.is_transient() && !in_use.contains(&e.reply_code());
        retry(3 * self.supervisor().timeout, is_retryable, attempt).await
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.stop.notify_one();
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("state", &self.state()).finish_non_exhaustive()
    }
}

/// The settings of a [`Session`].
#[derive(Clone)]
#[must_use]
pub struct SessionBuilder {
    seeds: Vec<Options>,
    timeout: Duration,
    event_buffer: usize,
    provider: Option<TokenProvider>,
    hook: Option<Hook>,
    listener: Option<Listener>,
}

impl SessionBuilder {
    /// Adds a node to connect to; parse one from a URI. Seeds are tried in order. Heartbeats default
    /// to 10 seconds, and the session's [`timeout`](Self::timeout) and
    /// [`event_buffer`](Self::event_buffer) replace the seed's.
    pub fn seed(mut self, seed: Options) -> Self {
        self.seeds.push(seed);
        self
    }

    /// Sets how long a node may take to connect or answer before it counts as failed. Default: 10
    /// seconds. Less recovers sooner, and may mistake a busy node for a dead one. Keep it above the
    /// three seconds for which brokers hold back a refused login.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: bounded(timeout), ..self }
    }

    /// Pauses reading while this many bytes of deliveries are unread. By default only each
    /// consumer's prefetch bounds them, because a pause holds up all consumers and declarations of
    /// the session. Set it where prefetch times the size of a message is too much memory.
    pub fn event_buffer(self, bytes: usize) -> Self {
        Self { event_buffer: bytes, ..self }
    }

    /// Takes the password from `provider`. It is called before the first login, after half of each
    /// token's lifetime, and after a refused login. Open connections get each new token without being
    /// closed.
    ///
    /// If the first call fails, so does [`connect`](Self::connect). Later failures are logged and
    /// retried.
    pub fn token_provider<F>(self, provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, Box<dyn std::error::Error + Send + Sync>>>
            + Send
            + 'static,
    {
        Self { provider: Some(TokenProvider::new(provider)), ..self }
    }

    /// Calls `declare` with the session's connection when it first connects, and whenever it has
    /// declared everything again. Use it for declarations that depend on what the broker has.
    ///
    /// It must not use the session itself, which waits for it. Its error counts as that of a failed
    /// declaration.
    pub fn declare_with<F>(self, declare: impl Fn(Connection) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self { hook: Some(Arc::new(move |connection| Box::pin(declare(connection)))), ..self }
    }

    /// Calls `listener` whenever the state of the session's own connection changes. It must not
    /// block.
    pub fn on_state(self, listener: impl Fn(&State) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Connects to the first seed that answers, trying each once.
    ///
    /// Safe to cancel.
    pub async fn connect(mut self) -> Result<Session> {
        if self.seeds.is_empty() || self.timeout.is_zero() {
            return Err(Error::invalid("a session needs a seed, and a timeout above zero"));
        }
        for seed in &mut self.seeds {
            (seed.timeout, seed.event_buffer) = (self.timeout, self.event_buffer);
            seed.connect_timeout = seed.connect_timeout.min(self.timeout);
            seed.handshake.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        }
        let tokens = Tokens::start(self.provider, self.timeout).await;
        let dialer = Dialer::new(self.seeds, tokens.map_err(Error::unavailable)?);
        let recovery = Recovery::new("session", self.listener);
        let supervisor = Supervisor::start(dialer, self.timeout, self.hook, recovery).await?;
        Ok(Session(Arc::new(Handle(supervisor))))
    }
}

impl fmt::Debug for SessionBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionBuilder").field("seeds", &self.seeds).finish_non_exhaustive()
    }
}
