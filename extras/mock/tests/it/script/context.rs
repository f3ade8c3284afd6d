//! What a script talks to, and what it remembers between commands.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use harewire_mock::Broker;
use harewire_testbed::{Cluster, Node, unique_name};

use super::line::Outcome;
use super::wire::{self, TIMEOUT};
use super::{amqp_peer, stream_peer};

#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Mock(&'a Broker),
    /// With its cluster if the script may cause a fault.
    Real(&'a Node, Option<&'a Cluster>),
}

pub(crate) struct Script<'a> {
    pub(super) target: Target<'a>,
    pub(super) prefix: String,
    pub(super) names: BTreeSet<String>,
    /// What `@queue`, `@tag`, `@reply`, `@mark` and the like stand for.
    pub(super) aliases: BTreeMap<&'static str, String>,
    pub(super) connection: String,
    pub(super) channel: u16,
    /// The words of the last close, which differ between brokers and so are in no transcript.
    pub(crate) reason: String,
    pub(super) peers: BTreeMap<String, amqp_peer::Peer>,
    pub(super) stream_peers: BTreeMap<String, stream_peer::Peer>,
}

impl<'a> Script<'a> {
    pub(crate) fn new(target: Target<'a>) -> Self {
        Self {
            target,
            prefix: unique_name("mock") + "-",
            names: BTreeSet::new(),
            aliases: BTreeMap::new(),
            connection: "a".into(),
            channel: 1,
            reason: String::new(),
            peers: BTreeMap::new(),
            stream_peers: BTreeMap::new(),
        }
    }

    /// A script for a test of the mock alone.
    pub(crate) fn on(broker: &'a Broker) -> Self {
        Self::new(Target::Mock(broker))
    }

    /// Starts a consumer without a tag, and returns the tag that the broker made up.
    pub(crate) fn generated_tag(&mut self) -> String {
        assert_eq!(self.ask("declare q durable; consume q ''"), "basic.consume-ok @tag");
        self.aliases["@tag"].clone()
    }

    pub(super) fn addrs(&self) -> (SocketAddr, SocketAddr) {
        match self.target {
            Target::Mock(broker) => (broker.amqp_addr(), broker.stream_addr()),
            Target::Real(node, _) => (node.amqp_addr(), node.stream_addr()),
        }
    }

    pub(super) fn now(&self) -> SystemTime {
        match self.target {
            Target::Mock(broker) => broker.now(),
            Target::Real(..) => SystemTime::now(),
        }
    }

    /// Lets RabbitMQ's processes send something that they should not. The mock has
    /// done all that it will by the time it answers.
    pub(super) fn linger(&self) {
        if let Target::Real(..) = self.target {
            thread::sleep(Duration::from_millis(200));
        }
    }

    /// Repeats `look` until it succeeds. Its error is what it found instead.
    pub(super) fn poll(&mut self, look: impl Fn(&mut Self) -> Result<(), String>) -> Outcome {
        let deadline = Instant::now() + wire::patience();
        while let Err(found) = look(self) {
            if Instant::now() > deadline {
                return Err(format!("{TIMEOUT} at {found}"));
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(Vec::new())
    }
}
