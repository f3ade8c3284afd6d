//! The settings of a session.

use std::{fmt, sync::Arc, time::Duration};

use harewire_client::amqp::{Connection, Options};
use harewire_recovery::{Token, TokenProvider, Tokens, bounded};

use super::supervisor::{Hook, Supervisor};
use super::{Session, dialer::Dialer};
use crate::error::{Error, ErrorKind, Result};
use crate::state::{Listener, Reporter, State};

/// A frozen node is noticed only by its silence, so the brokers' default of a minute is too long.
const HEARTBEAT_SECONDS: u16 = 10;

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
}

impl SessionBuilder {
    /// Adds a node to connect to; parse one from a URI. Seeds are tried in order. Heartbeats default
    /// to 10 seconds, and the session's [`timeout`](Self::timeout) and
    /// [`event_buffer`](Self::event_buffer) replace the seed's.
    pub fn seed(mut self, seed: Options) -> Self {
        self.seeds.push(seed);
        self
    }

    /// How long a node may take to connect or answer before it counts as failed. Default: 10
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
        let tokens = match self.provider {
            Some(provider) => Some(Tokens::start(provider, self.timeout).await),
            None => None,
        };
        let tokens = tokens.transpose().map_err(|why| Error::new(ErrorKind::Unavailable, why))?;
        let (dialer, reporter) =
            (Dialer::new(self.seeds, tokens), Reporter::new("session", self.listener));
        Supervisor::start(dialer, self.timeout, self.hook, reporter).await.map(Session::new)
    }
}

impl fmt::Debug for SessionBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionBuilder").field("seeds", &self.seeds).finish_non_exhaustive()
    }
}
