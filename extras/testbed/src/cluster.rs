//! Nodes that one test owns.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::node::{Node, script};
use crate::relay::Relay;

/// One node or three that belong to a single test, and are stopped and deleted on drop.
///
/// They also stop if the test process is killed. Nodes count from 0 and keep their ports for life.
///
/// ```no_run
/// # use harewire_testbed::Cluster;
/// let cluster = Cluster::three_nodes().relayed().start();
/// cluster.kill(1);
/// cluster.relay(2).cut();
/// cluster.restart(1);
/// ```
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Node>,
    relays: Vec<Relay>,
    /// `scripts/rabbitmq run`, whose command ends when its standard input closes.
    keeper: Child,
}

impl Cluster {
    /// Describes a node that stands alone.
    pub fn one_node() -> ClusterBuilder {
        ClusterBuilder { size: 1, relayed: false, args: Vec::new() }
    }

    /// Describes a cluster of three, which notices a frozen member in seconds (`net_ticktime = 5`).
    pub fn three_nodes() -> ClusterBuilder {
        ClusterBuilder { size: 3, relayed: false, args: vec!["--cluster".into()] }
    }

    /// Every node, running or not.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// One node.
    #[track_caller]
    pub fn node(&self, node: usize) -> &Node {
        &self.nodes[node]
    }

    /// The relay in front of a node's Stream port. Needs [`ClusterBuilder::relayed`].
    #[track_caller]
    pub fn relay(&self, node: usize) -> &Relay {
        assert!(!self.relays.is_empty(), "this cluster was started without `relayed`");
        &self.relays[node]
    }

    /// Which node a Stream port belongs to, be it the node's own or its relay's. This turns the
    /// leader in a Metadata response into the node to kill.
    pub fn node_at(&self, port: u16) -> Option<usize> {
        let own = self.nodes.iter().position(|node| node.stream_addr().port() == port);
        own.or_else(|| self.relays.iter().position(|relay| relay.addr().port() == port))
    }

    /// Sends SIGKILL and waits until the node is gone. Like any crash, this can lose what the node
    /// had yet to save, such as a declaration of the last second.
    #[track_caller]
    pub fn kill(&self, node: usize) {
        self.act("kill", node);
    }

    /// Sends SIGSTOP: the node's sockets stay open, but it sends nothing.
    #[track_caller]
    pub fn freeze(&self, node: usize) {
        self.act("freeze", node);
    }

    /// Lets a frozen node run again.
    #[track_caller]
    pub fn thaw(&self, node: usize) {
        self.act("thaw", node);
    }

    /// Stops a node in an orderly way and waits until it is gone.
    #[track_caller]
    pub fn shutdown(&self, node: usize) {
        self.act("shutdown", node);
    }

    /// Shuts a node down if it runs, boots it with its data, and waits until it listens.
    #[track_caller]
    pub fn restart(&self, node: usize) {
        self.act("restart", node);
    }

    /// Raises a resource alarm on a node, which blocks publishers in the whole cluster.
    #[track_caller]
    pub fn raise_alarm(&self, node: usize, alarm: Alarm) {
        self.alarm(node, &format!("set_alarm({{{}, []}})", alarm.term()));
    }

    /// Clears an alarm raised by [`raise_alarm`](Self::raise_alarm).
    #[track_caller]
    pub fn clear_alarm(&self, node: usize, alarm: Alarm) {
        self.alarm(node, &format!("clear_alarm({})", alarm.term()));
    }

    #[track_caller]
    fn alarm(&self, node: usize, call: &str) {
        // The first call is asynchronous; the second returns once it has been handled.
        self.node(node).ctl(&["eval", &format!("rabbit_alarm:{call}, rabbit_alarm:get_alarms().")]);
    }

    #[track_caller]
    fn act(&self, action: &str, node: usize) {
        self.node(node).script(&[action, &node.to_string()]);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes the keeper's standard input first.
        let _ = self.keeper.wait();
    }
}

/// A resource that a node can run short of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alarm {
    /// Blocks AMQP 0-9-1 publishers.
    Memory,
    /// Blocks publishers of both protocols.
    Disk,
}

impl Alarm {
    fn term(self) -> &'static str {
        match self {
            Self::Memory => "{resource_limit, memory, node()}",
            Self::Disk => "{resource_limit, disk, node()}",
        }
    }
}

/// The settings of a [`Cluster`]. `RABBITMQ_VERSION` in the environment picks the broker.
#[derive(Clone, Debug)]
#[must_use = "nothing runs until `start`"]
pub struct ClusterBuilder {
    size: usize,
    relayed: bool,
    args: Vec<String>,
}

impl ClusterBuilder {
    /// Also listens with TLS; see [`Node::tls`].
    pub fn tls(mut self) -> Self {
        self.args.push("--tls".into());
        self
    }

    /// Adds a line to each node's `rabbitmq.conf`, such as `heartbeat = 1`.
    pub fn config(mut self, line: &str) -> Self {
        self.args.extend(["--config".into(), line.into()]);
        self
    }

    /// Enables these plugins instead of `rabbitmq_stream` and `rabbitmq_consistent_hash_exchange`.
    pub fn plugins(mut self, plugins: &[&str]) -> Self {
        self.args.extend(["--plugins".into(), plugins.join(",")]);
        self
    }

    /// Puts a [`Relay`] in front of each node's Stream port and has the node advertise it, so that
    /// clients that follow Metadata stay behind the relays.
    pub fn relayed(mut self) -> Self {
        self.relayed = true;
        self
    }

    /// Boots the nodes and waits until all of them listen.
    #[track_caller]
    pub fn start(self) -> Cluster {
        let mut command = script();
        command.arg("run").args(&self.args);
        let mut relays = Vec::new();
        if self.relayed {
            relays.resize_with(self.size, Relay::unconnected);
            let ports: Vec<_> = relays.iter().map(|r| r.addr().port().to_string()).collect();
            command.args(["--advertise", &ports.join(",")]);
        }
        let mut keeper = command
            .args(["--", "sh", "-c", "env | grep ^HAREWIRE_; echo; read -r _"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("cannot run scripts/rabbitmq");

        let variables: HashMap<_, _> = BufReader::new(keeper.stdout.take().expect("piped"))
            .lines()
            .map_while(|line| line.ok()?.split_once('=').map(|(k, v)| (k.into(), v.into())))
            .collect();
        let nodes = (0..self.size).map_while(|n| Node::from_variables(&variables, n)).collect();
        let cluster = Cluster { nodes, relays, keeper };
        assert!(
            cluster.nodes.len() == self.size,
            "scripts/rabbitmq run {:?} failed; the cause is on standard error",
            self.args
        );
        for (relay, node) in cluster.relays.iter().zip(&cluster.nodes) {
            relay.redirect(node.stream_addr());
        }
        cluster
    }
}
