//! Opening a connection to a particular node.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use harewire_client::stream::{Connection, Options};
use harewire_recovery::{Tokens, lock};

use crate::error::Result;
use crate::{Address, Error};

/// How to get to a node that Metadata names.
#[derive(Clone)]
pub(crate) enum Addressing {
    /// Through a seed at which that node answers, or else at its advertised address.
    Advertised,
    Mapped(Arc<dyn Fn(Address) -> Address + Send + Sync>),
    Balanced {
        attempts: usize,
    },
}

pub(crate) struct Dialer {
    pub(crate) seeds: Vec<Options>,
    addressing: Addressing,
    /// For each seed, the nodes that have answered there. A load balancer has several.
    answered: Mutex<Vec<BTreeSet<Address>>>,
    pub(crate) tokens: Tokens,
}

/// Where to open a connection.
pub(crate) enum Target {
    Seed(usize),
    Node(Address),
}

impl Dialer {
    pub(crate) fn new(seeds: Vec<Options>, addressing: Addressing, tokens: Tokens) -> Self {
        let answered = Mutex::new(vec![BTreeSet::new(); seeds.len()]);
        Self { seeds, addressing, answered, tokens }
    }

    /// Returns the places at which to look for any node: the seeds, then the nodes that are known.
    pub(crate) fn targets(&self, known: BTreeSet<Address>) -> Vec<Target> {
        let is_direct = !matches!(self.addressing, Addressing::Balanced { .. });
        let nodes = known.into_iter().filter(|_| is_direct).map(Target::Node);
        (0..self.seeds.len()).map(Target::Seed).chain(nodes).collect()
    }

    /// Connects to `node` and no other. `secret` replaces the seeds' password.
    pub(crate) async fn dial(&self, node: &Address, secret: Option<&[u8]>) -> Result<Connection> {
        let (seeds, direct) = (0..self.seeds.len(), Target::Node(node.clone()));
        match self.addressing {
            Addressing::Mapped(_) => self.connect(&direct, secret).await,
            Addressing::Balanced { attempts } => {
                self.find_at(seeds.cycle().take(attempts).collect(), node, secret).await
            }
            Addressing::Advertised => {
                let answered = lock(&self.answered).clone();
                let known = seeds.clone().filter(|&seed| answered[seed].iter().eq([node]));
                match self.find_at(known.collect(), node, secret).await {
                    Err(error) if !error.is_denied() => {}
                    result => return result,
                }
                let error = match self.connect(&direct, secret).await {
                    Err(error) if !error.is_denied() => error,
                    result => return result,
                };
                let untried = seeds.filter(|&seed| answered[seed].is_empty());
                self.find_at(untried.collect(), node, secret).await.map_err(|_| {
                    error.with_detail(format_args!(
                        "{node} is the address that this node advertises; if it is up, set \
                         stream.advertised_host and stream.advertised_port on it, add a seed for \
                         it, or use map_addresses or load_balancer (--load-balancer)"
                    ))
                })
            }
        }
    }

    /// Connects to each of `seeds` until `node` is the one that answers.
    async fn find_at(
        &self,
        seeds: Vec<usize>,
        node: &Address,
        secret: Option<&[u8]>,
    ) -> Result<Connection> {
        let (mut others, mut failure) = (BTreeSet::new(), None);
        for &seed in &seeds {
            match self.connect(&Target::Seed(seed), secret).await {
                Ok(opened) => match advertised(&opened) {
                    Some(answered) if answered == *node => return Ok(opened),
                    answered => others.extend(answered.map(|other| other.to_string())),
                },
                Err(error) if error.is_denied() => return Err(error),
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.filter(|_| others.is_empty()).unwrap_or_else(|| {
            Error::unavailable(format_args!(
                "{} connections through the load balancer did not reach {node}, only {}",
                seeds.len(),
                Vec::from_iter(others).join(", ")
            ))
        }))
    }

    pub(crate) async fn connect(
        &self,
        target: &Target,
        secret: Option<&[u8]>,
    ) -> Result<Connection> {
        let mut options =
            self.seeds[if let Target::Seed(seed) = target { *seed } else { 0 }].clone();
        if let Target::Node(node) = target {
            let node = node.clone();
            let address =
                if let Addressing::Mapped(map) = &self.addressing { map(node) } else { node };
            (options.host, options.port) = (address.host, address.port);
        }
        if let Some(secret) = secret {
            options.handshake.credentials = options.handshake.credentials.renewed(secret);
        }
        let connected = Connection::connect(&options).await;
        let (connection, _) = connected.inspect_err(|e| self.tokens.handle_failure(e))?;
        if let Target::Seed(seed) = target {
            lock(&self.answered)[*seed].extend(advertised(&connection));
        }
        Ok(connection)
    }
}

fn advertised(connection: &Connection) -> Option<Address> {
    let properties = connection.negotiated().connection_properties.view();
    let port = properties.get("advertised_port")?.to_string().parse().ok()?;
    Some(Address { host: properties.get("advertised_host")?.to_string(), port })
}
