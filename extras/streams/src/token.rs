//! Tokens that expire, and the task that renews them.

use std::sync::{Arc, Weak};
use std::{error::Error as StdError, fmt, time::Duration};

use futures_util::future::BoxFuture;
use harewire_recovery::{Backoff, bounded, lock};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::Error;
use crate::cluster::Cluster;
use crate::error::Result;

/// The provider is not called more often than this, whatever lifetime it reports.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

/// A secret that expires, such as an OAuth 2.0 access token. See
/// [`token_provider`](crate::EnvironmentBuilder::token_provider).
#[derive(Clone)]
pub struct Token {
    secret: Arc<[u8]>,
    lifetime: Duration,
}

impl Token {
    /// A token that is valid for `lifetime` from now.
    pub fn new(secret: impl AsRef<[u8]>, lifetime: Duration) -> Self {
        Self { secret: secret.as_ref().into(), lifetime: bounded(lifetime) }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("lifetime", &self.lifetime).finish_non_exhaustive()
    }
}

type Fetch = BoxFuture<'static, Result<Token, Box<dyn StdError + Send + Sync>>>;
pub(crate) type Provider = Arc<dyn Fn() -> Fetch + Send + Sync>;

/// Fetches the first token, and starts a task that renews it for as long as the cluster is in use.
pub(crate) async fn start(cluster: &Arc<Cluster>, provider: Provider) -> Result<()> {
    let Token { secret, lifetime } = fetch(&provider, cluster.timeout).await?;
    cluster.set_secret(secret);
    let refused = cluster.dialer.login_refused.clone();
    lock(&cluster.tasks).spawn(keep_renewing(Arc::downgrade(cluster), provider, refused, lifetime));
    Ok(())
}

async fn keep_renewing(
    cluster: Weak<Cluster>,
    provider: Provider,
    refused: Arc<Notify>,
    lifetime: Duration,
) {
    let (mut pause, mut backoff) = (lifetime / 2, Backoff::new());
    loop {
        tokio::join!(sleep(MIN_INTERVAL), timeout(pause, refused.notified())).1.ok();
        let Some(cluster) = cluster.upgrade() else { return };
        let renewal = async {
            let token = fetch(&provider, cluster.timeout).await?;
            cluster.update_secret(&token.secret).await.map(|()| token.lifetime)
        };
        pause = renewal.await.map(|lifetime| lifetime / 2).unwrap_or_else(|error| {
            tracing::warn!(%error, "the token was not renewed; trying again");
            backoff.next_pause()
        });
    }
}

async fn fetch(provider: &Provider, limit: Duration) -> Result<Token> {
    let fetched = timeout(limit, provider()).await.unwrap_or_else(|late| Err(late.into()));
    fetched.map_err(|why| Error::unavailable(format_args!("the token provider failed: {why}")))
}
