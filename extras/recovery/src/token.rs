//! Tokens that expire, and the task that renews them.

use std::{error::Error, fmt, pin::Pin, sync::Arc, time::Duration};

use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::{Backoff, bounded};

/// The provider is not called more often than this, whatever lifetime it reports.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

type Fetched = Result<Token, Box<dyn Error + Send + Sync>>;
type Fetch = Pin<Box<dyn Future<Output = Fetched> + Send>>;

/// A secret that expires, such as an OAuth 2.0 access token.
#[derive(Clone)]
pub struct Token {
    secret: Arc<[u8]>,
    lifetime: Duration,
}

impl Token {
    /// Creates a token that is valid for `lifetime` from now.
    pub fn new(secret: impl AsRef<[u8]>, lifetime: Duration) -> Self {
        Self { secret: secret.as_ref().into(), lifetime: bounded(lifetime) }
    }

    /// Returns the secret.
    pub fn secret(&self) -> &[u8] {
        &self.secret
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("lifetime", &self.lifetime).finish_non_exhaustive()
    }
}

/// The application's function that fetches a token.
#[derive(Clone)]
pub struct TokenProvider(Arc<dyn Fn() -> Fetch + Send + Sync>);

impl TokenProvider {
    /// Wraps `provider`.
    pub fn new<F>(provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        Self(Arc::new(move || Box::pin(provider())))
    }

    async fn fetch(&self, limit: Duration) -> Result<Token, String> {
        let fetched = timeout(limit, self.0()).await.unwrap_or_else(|late| Err(late.into()));
        fetched.map_err(|why| format!("the token provider failed: {why}"))
    }
}

impl fmt::Debug for TokenProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenProvider").finish_non_exhaustive()
    }
}

/// The current token, if there is a provider. A task renews it after half of its lifetime, until
/// this value and all of its subscribers have been dropped.
#[derive(Debug, Default)]
pub struct Tokens {
    current: Option<watch::Receiver<Token>>,
    refused: Arc<Notify>,
}

impl Tokens {
    /// Fetches the first token, or returns the text of the failure. Later failures are logged and
    /// retried. The provider has `limit` for each answer.
    pub async fn start(provider: Option<TokenProvider>, limit: Duration) -> Result<Self, String> {
        let Some(provider) = provider else { return Ok(Self::default()) };
        let (sender, current) = watch::channel(provider.fetch(limit).await?);
        let tokens = Self { current: Some(current), refused: Arc::default() };
        let refused = tokens.refused.clone();
        tokio::spawn(async move {
            tokio::select! {
                () = sender.closed() => {}
                () = keep_renewing(&provider, limit, &sender, &refused) => {}
            }
        });
        Ok(tokens)
    }

    /// Returns a receiver of the current token and of each new one, or `None` without a provider.
    pub fn subscribe(&self) -> Option<watch::Receiver<Token>> {
        self.current.clone()
    }

    /// Asks for a new token early if a connection has failed because its login was refused.
    pub fn handle_failure(&self, error: &harewire_client::Error) {
        if error.kind() == harewire_client::ErrorKind::LoginRefused {
            self.refused.notify_one();
        }
    }
}

async fn keep_renewing(
    provider: &TokenProvider,
    limit: Duration,
    sender: &watch::Sender<Token>,
    refused: &Notify,
) {
    let (mut pause, mut backoff) = (sender.borrow().lifetime / 2, Backoff::new());
    loop {
        tokio::join!(sleep(MIN_INTERVAL), timeout(pause, refused.notified())).1.ok();
        match provider.fetch(limit).await {
            Ok(token) => {
                pause = token.lifetime / 2;
                sender.send_replace(token);
            }
            Err(error) => {
                tracing::warn!(error, "the token was not renewed; trying again");
                pause = backoff.next_pause();
            }
        }
    }
}
