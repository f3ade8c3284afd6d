//! Connecting to one of the seeds, with the current token.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use harewire_client::amqp::{Connection, Events, Options};
use harewire_recovery::{Token, Tokens};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::error::{Error, Result};

pub(crate) struct Dialer {
    seeds: Vec<Options>,
    /// The index of the seed to try first.
    preferred: AtomicUsize,
    tokens: Tokens,
}

/// A connection whose token is kept current.
pub(crate) struct Node {
    pub(crate) connection: Connection,
    /// The seed's `host:port`.
    pub(crate) address: String,
    seed: usize,
    /// Dropping it aborts the task that sends new tokens.
    _renewal: JoinSet<()>,
}

impl Dialer {
    pub(super) fn new(seeds: Vec<Options>, tokens: Tokens) -> Self {
        Self { seeds, preferred: AtomicUsize::new(0), tokens }
    }

    /// Tries each seed once.
    pub(crate) async fn dial(&self) -> Result<(Node, Events)> {
        let (first, mut failure) = (self.preferred.load(Relaxed), None::<Error>);
        for seed in (first..self.seeds.len()).chain(0..first) {
            match self.dial_seed(seed).await {
                Ok(connected) => {
                    self.preferred.store(seed, Relaxed);
                    return Ok(connected);
                }
                // A refusal is a more useful error than another node being down.
                Err(error) => failure = failure.filter(|e| !e.is_transient()).or(Some(error)),
            }
        }
        Err(failure.expect("a session has a seed"))
    }

    /// Makes the seed of `node` the last to be tried, since a frozen node costs a whole timeout.
    pub(crate) fn avoid(&self, node: &Node) {
        let next = (node.seed + 1) % self.seeds.len();
        self.preferred.compare_exchange(node.seed, next, Relaxed, Relaxed).ok();
    }

    async fn dial_seed(&self, seed: usize) -> Result<(Node, Events)> {
        let mut options = self.seeds[seed].clone();
        let mut tokens = self.tokens.subscribe();
        if let Some(tokens) = &mut tokens {
            let credentials = &mut options.handshake.credentials;
            *credentials = credentials.renewed(tokens.borrow_and_update().secret());
        }
        let connected = Connection::connect(&options).await;
        let (connection, events) = connected.inspect_err(|e| self.tokens.handle_failure(e))?;
        let _renewal =
            tokens.map(|tokens| send_tokens(tokens, connection.clone())).into_iter().collect();
        let address = format!("{}:{}", options.host, options.port);
        Ok((Node { connection, address, seed, _renewal }, events))
    }
}

/// Passes each new token to `connection`. If the broker refuses one, or the old one expires first,
/// it closes the connection, and the recovery logs in again.
async fn send_tokens(mut tokens: watch::Receiver<Token>, connection: Connection) {
    while tokens.changed().await.is_ok() {
        let token = tokens.borrow_and_update().clone();
        if let Err(error) = connection.update_secret(token.secret()).await {
            tracing::warn!(%error, "the connection's token was not renewed");
        }
    }
}
