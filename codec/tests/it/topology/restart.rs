//! Random histories on a real broker, whose own listing must be the same after a replay.

use std::collections::{BTreeMap, BTreeSet};

use harewire_codec::amqp::{Method, OwnedFrame, TableBuf, Topology};
use harewire_codec::amqp::{basic, channel, confirm, exchange, queue, tx};
use harewire_testbed::{Cluster, Node};
use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::Value as Json;

use crate::support::broker::{AmqpPeer, method_of};

const SEEDS: u16 = 24;
const STEPS: usize = 120;
/// The channel for what no topology is shown. Each history has the three channels after it.
const SPARE: u16 = 1;

/// One history, with names and channels of its own on a connection that all of them share.
struct History<'p> {
    peer: &'p mut AmqpPeer,
    topology: Topology,
    rng: TestRng,
    seed: u16,
    server_named: Vec<String>,
    tags: Vec<(u16, String)>,
}

impl History<'_> {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(..choices.len())].clone()
    }

    fn name(&mut self, stem: &str) -> String {
        let line_end = if self.rng.random_bool(0.05) { "\n" } else { "" };
        format!("{}.{stem}{}{line_end}", self.seed, self.rng.random_range(0..3))
    }

    fn source(&mut self) -> String {
        if self.rng.random_bool(0.1) { "amq.topic".into() } else { self.name("x") }
    }

    /// A queue that may exist: by its own name, the broker's, or as the last one declared.
    fn queue(&mut self) -> String {
        match self.rng.random_range(0..6) {
            0 => String::new(),
            1 | 2 if !self.server_named.is_empty() => {
                let recent = self.server_named.len().saturating_sub(2);
                let index = self.rng.random_range(recent..self.server_named.len());
                self.server_named[index].clone()
            }
            _ => self.name("q"),
        }
    }

    /// Sends a request, and shows the topology what came of it.
    fn call<'a>(&mut self, on: u16, request: impl Into<Method<'a>>) -> Option<OwnedFrame> {
        let request = request.into();
        let outcome = self.peer.call(on, request);
        match &outcome {
            Ok(reply) => self.topology.record(on, request, Some(method_of(reply))),
            Err(close) => {
                assert!(matches!(method_of(close), Method::ChannelClose(_)), "{close:?}");
                self.topology.record_notice(on, method_of(close));
                self.peer.send(on, channel::CloseOk {});
                self.call(on, channel::Open::default());
            }
        }
        while let Some(notice) = self.peer.unasked.pop_front() {
            self.topology.record_notice(notice.view().channel(), method_of(&notice));
        }
        if outcome.is_err() || matches!(request, Method::BasicCancel(_) | Method::ChannelClose(_)) {
            self.await_auto_deletion();
        }
        outcome.ok()
    }

    /// A queue deletes itself after it has answered the cancel, and it answers this only if it stays.
    fn await_auto_deletion(&mut self) {
        let own = [0, 1, 2].map(|index| format!("{}.q{index}", self.seed));
        for name in own.into_iter().chain(self.server_named.clone()) {
            if self.consumers_of(&name).is_none() {
                self.server_named.retain(|known| *known != name);
            }
        }
    }

    fn consumers_of(&mut self, name: &str) -> Option<u32> {
        let look = queue::Declare { queue: name.into(), passive: true, ..Default::default() };
        let Ok(reply) = self.peer.call(SPARE, look) else {
            self.peer.send(SPARE, channel::CloseOk {});
            self.peer.expect(SPARE, channel::Open::default());
            return None;
        };
        let Method::QueueDeclareOk(found) = method_of(&reply) else { unreachable!() };
        Some(found.consumer_count)
    }

    fn step(&mut self, on: u16) {
        let (source, exchange, queue) = (self.source(), self.name("x"), self.queue());
        let (source, exchange, queue) = (source.as_str(), exchange.as_str(), queue.as_str());
        let pairs = self.pick(&[&[][..], &[], &[("a", 1), ("b", 2)], &[("b", 2), ("a", 1)]]);
        let arguments = TableBuf::from_pairs(pairs.iter().copied()).unwrap();
        let (arguments, routing_key) = (arguments.view(), self.pick(&["", "k", queue]).into());
        let (ticket, nowait) = (0, false);
        match self.rng.random_range(0..100) {
            0..14 => self.declare_exchange(on, exchange),
            14..30 => self.declare_queue(on),
            30..48 => {
                let (queue, exchange) = (queue.into(), source.into());
                self.call(
                    on,
                    queue::Bind { ticket, queue, exchange, routing_key, nowait, arguments },
                );
            }
            48..58 => {
                let (queue, exchange) = (queue.into(), source.into());
                self.call(on, queue::Unbind { ticket, queue, exchange, routing_key, arguments });
            }
            kind @ 58..68 => {
                let (destination, source, routing_key) =
                    (exchange.into(), source.into(), "k".into());
                let bind =
                    exchange::Bind { ticket, destination, source, routing_key, nowait, arguments };
                let unbind = exchange::Unbind {
                    ticket,
                    destination,
                    source,
                    routing_key,
                    nowait,
                    arguments,
                };
                self.call(on, if kind < 63 { Method::from(bind) } else { unbind.into() });
            }
            68..80 => self.consume(on, queue),
            80..84 if !self.tags.is_empty() => {
                let (on, tag) = self.tags.swap_remove(self.rng.random_range(..self.tags.len()));
                self.call(on, basic::Cancel { consumer_tag: tag.as_str().into(), nowait });
            }
            84..91 => {
                let (prefetch_count, global) =
                    (self.rng.random_range(0..4), self.rng.random_bool(0.3));
                self.call(on, basic::Qos { prefetch_size: 0, prefetch_count, global });
            }
            91 | 92 => drop(self.call(on, confirm::Select::default())),
            93 => drop(self.call(on, tx::Select {})),
            94 => {
                self.call(on, channel::Close::default());
                self.call(on, channel::Open::default());
            }
            95 | 96 => {
                self.call(on, exchange::Delete { exchange: exchange.into(), ..Default::default() });
            }
            97 => drop(self.call(on, queue::Delete { queue: queue.into(), ..Default::default() })),
            _ => self.delete_under_consumers(queue),
        }
    }

    fn declare_exchange(&mut self, on: u16, name: &str) {
        // The name decides the rest, so that most declarations agree with what exists.
        let index = usize::from(name.trim().as_bytes().last().unwrap() - b'0');
        let arguments = TableBuf::from_pairs([("note", name.trim())]).unwrap();
        let declare = exchange::Declare {
            exchange: name.into(),
            kind: ["direct", "topic", "headers"][index].into(),
            passive: self.rng.random_bool(0.1),
            durable: index == 0,
            auto_delete: (index + usize::from(self.seed)) % 3 != 0,
            internal: index == 2,
            arguments: arguments.view(),
            ..Default::default()
        };
        self.call(on, declare);
    }

    fn declare_queue(&mut self, on: u16) {
        let name = if self.rng.random_bool(0.3) { String::new() } else { self.name("q") };
        let exclusive = name.is_empty() || name.contains("q0");
        let arguments = TableBuf::from_pairs([("x-max-length", i32::from(self.seed) + 1)]).unwrap();
        let declare = queue::Declare {
            queue: name.as_str().into(),
            passive: !name.is_empty() && self.rng.random_bool(0.1),
            durable: !exclusive,
            exclusive,
            auto_delete: if name.is_empty() { self.rng.random() } else { name.contains("q1") },
            arguments: arguments.view(),
            ..Default::default()
        };
        if let Some(reply) = self.call(on, declare).filter(|_| name.is_empty())
            && let Method::QueueDeclareOk(declared) = method_of(&reply)
        {
            self.server_named.push(declared.queue.to_string());
        }
    }

    fn consume(&mut self, on: u16, queue: &str) {
        let tag = if self.rng.random() { String::new() } else { self.rng.next_u64().to_string() };
        let arguments =
            TableBuf::from_pairs([("x-priority", self.rng.random_range(0..3))]).unwrap();
        let consume = basic::Consume {
            queue: queue.into(),
            consumer_tag: tag.as_str().into(),
            no_ack: self.rng.random_bool(0.2),
            exclusive: self.rng.random_bool(0.1),
            arguments: arguments.view(),
            ..Default::default()
        };
        if let Some(reply) = self.call(on, consume)
            && let Method::BasicConsumeOk(started) = method_of(&reply)
        {
            self.tags.push((on, started.consumer_tag.to_string()));
        }
    }

    /// Deletes a queue that has consumers on another channel, so that their cancels come too.
    fn delete_under_consumers(&mut self, queue: &str) {
        let queue = queue.trim();
        if queue.is_empty() || self.consumers_of(queue).unwrap_or(0) == 0 {
            return;
        }
        let delete = queue::Delete { queue: queue.into(), ..Default::default() };
        self.peer.expect(SPARE, delete);
        self.topology.record(SPARE, delete, None);
    }
}

fn open(node: &Node, virtual_host: &str) -> AmqpPeer {
    let mut peer = AmqpPeer::connect(node.amqp_addr(), virtual_host);
    peer.expect(SPARE, channel::Open::default());
    peer
}

/// Replays every topology, and returns the earlier name of each server-named queue by its new one.
fn replay(peer: &mut AmqpPeer, topologies: &mut [Topology]) -> BTreeMap<String, String> {
    let mut earlier = BTreeMap::new();
    for topology in topologies {
        for number in topology.channels() {
            peer.expect(number, channel::Open::default());
        }
        let mut replay = topology.replay();
        while let Some(step) = replay.step() {
            let reply = peer.expect(step.channel.unwrap_or(SPARE), step.method);
            let renamed = replay.handle_reply(method_of(&reply));
            earlier.extend(renamed.map(|names| (names.new.to_string(), names.old.to_string())));
        }
    }
    earlier
}

/// A line for everything that the broker lists in a virtual host.
fn listing(node: &Node, virtual_host: &str) -> BTreeSet<String> {
    let list = |what: &str, columns: &str| {
        let scope = if what == "channels" { &[][..] } else { &["--vhost", virtual_host] };
        let (command, columns) = (format!("list_{what}"), columns.split(' '));
        let start = [command.as_str(), "--formatter", "json"].into_iter();
        let args: Vec<_> = start.chain(scope.iter().copied()).chain(columns).collect();
        serde_json::from_str::<Vec<Json>>(&node.ctl(&args)).unwrap()
    };
    let columns = "pid vhost number confirm transactional prefetch_count";
    let mut channels = list("channels", columns);
    channels.retain(|row| row["vhost"] == virtual_host);
    let columns = "queue_name channel_pid consumer_tag ack_required prefetch_count arguments";
    let mut consumers = list("consumers", columns);
    for consumer in &mut consumers {
        let channel = channels.iter().find(|channel| channel["pid"] == consumer["channel_pid"]);
        consumer["channel_pid"] = channel.unwrap()["number"].clone();
    }
    for channel in &mut channels {
        (channel["pid"], channel["vhost"]) = (Json::Null, Json::Null);
    }
    let rows = [
        list("exchanges", "name type durable auto_delete internal arguments"),
        list("queues", "name durable auto_delete exclusive exclusive_consumer_tag arguments"),
        list("bindings", "source_name destination_name destination_kind routing_key arguments"),
        channels,
        consumers,
    ];
    // The broker puts its log's exchange in the default virtual host alone.
    let rows = rows.iter().flatten().filter(|row| row["name"] != "amq.rabbitmq.log");
    rows.map(Json::to_string).collect()
}

#[track_caller]
fn assert_same(
    before: &BTreeSet<String>,
    after: &BTreeSet<String>,
    names: &BTreeMap<String, String>,
) {
    let as_before =
        |line: &String| names.iter().fold(line.clone(), |line, (new, old)| line.replace(new, old));
    let after: BTreeSet<_> = after.iter().map(as_before).collect();
    let (lost, added): (Vec<_>, Vec<_>) =
        (before.difference(&after).collect(), after.difference(before).collect());
    assert!(lost.is_empty() && added.is_empty(), "lost {lost:#?}\nadded {added:#?}");
}

#[test]
#[ignore = "needs a broker"]
fn the_broker_lists_the_same_after_a_restart_and_a_replay() {
    let cluster = Cluster::one_node().start();
    let node = cluster.node(0);
    node.ctl(&["add_vhost", "empty"]);
    node.ctl(&["set_permissions", "--vhost", "empty", "guest", ".*", ".*", ".*"]);

    let mut peer = open(node, "/");
    let run = |seed: u16| {
        let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed as u8; 32]);
        let (topology, server_named, tags) = Default::default();
        let mut history = History { peer: &mut peer, topology, rng, seed, server_named, tags };
        let channels = [1, 2, 3].map(|index| SPARE + 3 * seed + index);
        channels.iter().for_each(|&on| drop(history.call(on, channel::Open::default())));
        for _ in 0..STEPS {
            let on = history.pick(&channels);
            history.step(on);
        }
        history.topology
    };
    let mut topologies: Vec<_> = (0..SEEDS).map(run).collect();
    let before = listing(node, "/");
    for sign in ["amq.gen-", "amq.ctag-", "\"confirm\":true", "\"destination_kind\":\"exchange\""] {
        let count = before.iter().filter(|line| line.contains(sign)).count();
        assert!(count >= 5, "only {count} of {} lines have {sign}", before.len());
    }

    cluster.shutdown(0);
    cluster.restart(0);
    let mut peer = open(node, "/");
    let names = replay(&mut peer, &mut topologies);
    let after = listing(node, "/");
    assert_same(&before, &after, &names);

    // What is durable outlives a restart, and could hide that it was left out of the replay.
    let mut peer = open(node, "empty");
    let names = replay(&mut peer, &mut topologies);
    assert_same(&after, &listing(node, "empty"), &names);
}

/// The listing does not show a channel's own limit, so this tries the rule that a replay relies on.
#[test]
#[ignore = "needs a broker"]
fn rabbitmq_follows_the_rule_that_a_prefetch_for_each_consumer_lifts_the_channels() {
    for (limits, left_in_queue) in [([(5, false), (1, true)], 2), ([(1, true), (5, false)], 0)] {
        let (mut peer, name) = (AmqpPeer::shared(), harewire_testbed::unique_name("prefetch"));
        let queue = name.as_str().into();
        let declare = queue::Declare { queue, exclusive: true, ..Default::default() };
        peer.expect(1, declare);
        for (prefetch_count, global) in limits {
            peer.expect(1, basic::Qos { prefetch_size: 0, prefetch_count, global });
        }
        (0..3).for_each(|_| peer.publish(&name, Default::default()));
        peer.expect(1, basic::Consume { queue, ..Default::default() });
        harewire_testbed::wait_until("the deliveries that the limits allow", || {
            let reply = peer.expect(1, declare);
            matches!(method_of(&reply), Method::QueueDeclareOk(ok) if ok.message_count == left_in_queue)
        });
    }
}
