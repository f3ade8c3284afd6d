//! The proof: six partitions on three nodes under continuous load, and one fault after another.
//!
//! `scripts/soak` runs it for longer, through `HAREWIRE_SOAK_MESSAGES` and `HAREWIRE_SOAK_FAULTS`.

mod group;
mod load;
mod rolling;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, atomic::Ordering::Relaxed};
use std::time::{Duration, Instant};

use harewire_streams::client::stream::{Connection, Options};
use harewire_streams::codec::stream::{ResponseCode, StringsBuf, command};
use harewire_streams::{
    Consumer, Environment, EnvironmentBuilder, ErrorKind, LeaderLocator, Outcome, Start,
    StreamOptions,
};
use harewire_testbed::Cluster;
use harewire_testbed::Direction::{ToClient, ToServer};
use tokio::task::block_in_place;

use self::group::Groups;
use self::load::{Audit, KINDS, Load, MARKER, NAME, PARTITIONS};
use crate::support::{States, next, soon, until};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    KillSeed,
    CutInMidFrame,
    RestartStream,
    KillLeader,
    Freeze,
}

const FAULTS: [Fault; 5] =
    [Fault::KillSeed, Fault::CutInMidFrame, Fault::RestartStream, Fault::KillLeader, Fault::Freeze];

struct Proof {
    cluster: Cluster,
    /// It goes around the relays.
    operator: Environment,
    streams: Vec<String>,
    load: Arc<Load>,
    consumer: States,
    audit: Arc<Mutex<Audit>>,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a broker"]
async fn a_failing_cluster_loses_and_repeats_nothing() {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<usize>().unwrap());
    let messages = setting("HAREWIRE_SOAK_MESSAGES").unwrap_or(0);
    let faults = setting("HAREWIRE_SOAK_FAULTS").unwrap_or(FAULTS.len());
    let cluster = block_in_place(|| Cluster::three_nodes().relayed().start());
    if !cluster.node(0).version().at_least(3, 13) {
        return eprintln!("left out: this needs RabbitMQ 3.13");
    }
    let started = Instant::now();
    let (proof, environment, mut consumer) = Proof::start(cluster).await;

    let direct = around_the_relays(&proof.cluster);
    let rolling = tokio::spawn(rolling::run(direct.clone(), proof.load.stop.clone()));
    let mut groups = Groups::found(direct, proof.cluster.node(0), proof.load.clone()).await;

    // Enough to spread the messages over the faults, at about ten seconds for each.
    let burst = (messages / faults.max(1) / PARTITIONS / 200).max(3);
    let writers = Vec::from_iter((0..KINDS.len() * PARTITIONS).map(|at| {
        let (load, kind) = (proof.load.clone(), at / PARTITIONS);
        let burst = if kind == 0 { burst } else { 3 };
        tokio::spawn(async move { load.run(kind, at % PARTITIONS, burst).await })
    }));
    let audit = proof.audit.clone();
    let reader = tokio::spawn(async move {
        loop {
            match consumer.next().await.unwrap() {
                Ok(record) => audit.lock().unwrap().check(&record),
                Err(error) => return (consumer, error),
            }
        }
    });

    groups.fill().await;
    groups.churn(0).await;
    let mut groups = Some(groups);
    if let Some(groups) = groups.take_if(|groups| groups.is_fragile()) {
        eprintln!("the groups end before the faults, which this broker's groups do not outlive");
        groups.finish().await;
    }

    let mut memory = Vec::new();
    for (round, fault) in FAULTS.into_iter().cycle().take(faults).enumerate() {
        assert!(!reader.is_finished(), "the consumer failed: {:?}", reader.await);
        let (in_flight, recovery) = proof.inflict(fault, round).await;
        if let Some(groups) = &mut groups {
            groups.churn(round + 1).await;
        }
        memory.extend(resident_kib());
        println!(
            "{:>4}s  fault {:>2} {fault:?}: {in_flight:?} in flight, caught up in {recovery:.1?}, \
             {} deduplicated messages so far, {} KiB resident",
            started.elapsed().as_secs(),
            round + 1,
            proof.load.sent()[0].iter().sum::<u64>(),
            memory.last().unwrap_or(&0),
        );
    }
    while proof.load.sent()[0].iter().sum::<u64>() < messages as u64 {
        tokio::time::sleep(Duration::from_secs(1)).await;
        proof.catch_up().await;
    }

    proof.load.stop.store(true, Relaxed);
    let mut confirmed = 0;
    for writer in writers {
        confirmed += soon("every message has its outcome", writer).await.unwrap();
    }
    rolling.await.unwrap();
    let sent = proof.load.sent();
    assert_eq!(confirmed, sent.as_flattened().iter().sum::<u64>());
    assert_eq!(proof.load.last_confirmed_ids(), sent[0]);
    proof.catch_up().await;
    let seen = proof.audit.lock().unwrap().clone();
    assert_eq!(seen.distinct, sent);

    if let Some(groups) = groups {
        groups.finish().await;
    }

    let mut again = environment.consumer().super_stream(NAME, Start::First).open().await.unwrap();
    let mut log = Audit::default();
    while log.backlog(&sent) > 0 {
        log.check(&next(&mut again).await);
    }
    again.close().await.unwrap();
    assert_eq!(log, seen, "the log is not what the consumer saw through the faults");
    for (kind, (sent, duplicates)) in KINDS.iter().zip(sent.iter().zip(log.duplicates)) {
        let sent: u64 = sent.iter().sum();
        println!("{kind}: {sent} sent and confirmed, 0 missing, {duplicates} duplicates");
    }
    assert!(faults < 2 || log.duplicates[1] > 0, "the control shows that no fault had any effect");

    // The first round of faults is the one that fills the windows and buffers.
    if let Some((first, rest)) = memory.split_at_checked(FAULTS.len()) {
        let bound = first.iter().max().unwrap() * 3 / 2 + 16 * 1024;
        assert!(rest.iter().all(|kib| *kib < bound), "memory grew: {memory:?} KiB");
    }

    crate::recovery::a_balancer_is_redialled(&proof.cluster, &proof.streams).await;
    proof.delete_a_partition().await;
    let (mut consumer, error) = soon("the partition ends", reader).await.unwrap();
    assert_eq!((error.kind(), error.stream()), (ErrorKind::StreamDeleted, Some("proof-0")));
    proof.load.send(0, 1).await;
    assert_eq!(next(&mut consumer).await.stream(), "proof-1");
    consumer.close().await.unwrap();
}

impl Proof {
    async fn start(cluster: Cluster) -> (Self, Environment, Consumer) {
        let seeds = cluster.nodes().iter().map(|node| node.stream_uri().parse().unwrap());
        let operator = seeds.fold(Environment::builder(), |builder, seed| builder.seed(seed));
        let operator = operator.timeout(Duration::from_secs(60)).connect().await.unwrap();
        let mut options = StreamOptions::default();
        (options.initial_cluster_size, options.leader_locator) =
            (Some(3), Some(LeaderLocator::Balanced));
        operator.create_super_stream(NAME, 0..PARTITIONS, &options).await.unwrap();
        operator.create_stream(rolling::STREAM, &options).await.unwrap();
        let streams = operator.partitions(NAME).await.unwrap();
        wait_for_replicas(&cluster, &streams).await;

        // One seed, so that the other nodes have to be learnt.
        let mut seed: Options = cluster.relay(0).stream_uri().parse().unwrap();
        seed.handshake.heartbeat = Some(3);
        let builder = Environment::builder().seed(seed).timeout(Duration::from_secs(8));
        let (environment, states) = (builder.connect().await.unwrap(), States::default());
        let load = Arc::new(Load::open(&environment).await);
        let consumer = environment.consumer().super_stream(NAME, Start::Next).credit(16);
        let consumer = consumer.on_state(states.listener()).open().await.unwrap();
        for stream in streams.iter().filter(|stream| states.setbacks(stream) == 0) {
            assert_ne!(
                states.node(stream),
                load.states[0].node(stream),
                "it reads from the leader"
            );
        }
        let audit = Arc::default();
        (Self { cluster, operator, streams, load, consumer: states, audit }, environment, consumer)
    }

    /// Returns what each producer had in flight, and how long it took to catch up after the fault.
    async fn inflict(&self, fault: Fault, round: usize) -> ([usize; KINDS.len()], Duration) {
        self.catch_up().await;
        let (partition, node) = self.choose(fault, round).await;
        let (stream, relay) = (&self.streams[partition], self.cluster.relay(node));
        let watchers = || self.load.states.iter().chain([&self.consumer]);
        let setbacks = Vec::from_iter(watchers().map(|states| states.setbacks(stream)));

        // Holding the confirms back makes sure that stored messages are unconfirmed at the fault.
        relay.stall(ToClient);
        let (sent, committed) = (self.load.sent(), self.committed(stream).await);
        let mut in_flight = [0; KINDS.len()];
        until("messages are stored and unconfirmed", async || {
            let now = self.load.sent();
            in_flight = self.load.unconfirmed(partition);
            (0..KINDS.len()).all(|kind| now[kind][partition] >= sent[kind][partition] + 12)
                && !in_flight.contains(&0)
                && self.committed(stream).await > committed
        })
        .await;

        match fault {
            Fault::KillSeed | Fault::KillLeader => block_in_place(|| self.cluster.kill(node)),
            Fault::Freeze => block_in_place(|| self.cluster.freeze(node)),
            Fault::RestartStream => self.restart_stream(stream, node),
            Fault::CutInMidFrame => self.cut(node, ToServer).await,
        }
        relay.resume(ToClient);
        let struck = Instant::now();
        if fault == Fault::CutInMidFrame {
            self.cut(self.node_of(&self.consumer, stream).await, ToClient).await;
        }
        until("all have noticed", async || {
            watchers().zip(&setbacks).all(|(states, before)| states.setbacks(stream) > *before)
        })
        .await;
        // The node is still away, so this is a recovery on the other two.
        self.catch_up().await;
        let recovery = struck.elapsed();
        block_in_place(|| match fault {
            Fault::KillSeed | Fault::KillLeader => self.cluster.restart(node),
            Fault::Freeze => {
                self.cluster.thaw(node);
                // Before 4.2 the metadata is in Mnesia, which stays split until the node restarts.
                if !self.cluster.node(node).version().at_least(4, 2) {
                    self.cluster.restart(node);
                }
            }
            _ => {}
        });
        wait_for_replicas(&self.cluster, &self.streams).await;
        (in_flight, recovery)
    }

    /// A partition and its leader.
    async fn choose(&self, fault: Fault, round: usize) -> (usize, usize) {
        loop {
            for partition in (round..round + PARTITIONS).map(|at| at % PARTITIONS) {
                let node = self.node_of(&self.load.states[0], &self.streams[partition]).await;
                if fault != Fault::KillSeed || node == 0 {
                    return (partition, node);
                }
            }
            self.restart_stream(&self.streams[0], 0);
            self.catch_up().await;
        }
    }

    async fn node_of(&self, states: &States, stream: &str) -> usize {
        let mut node = None;
        until("the partition is attached", async || {
            node = states.node(stream);
            node.is_some()
        })
        .await;
        self.cluster.node_at(node.unwrap().port).unwrap()
    }

    async fn committed(&self, stream: &str) -> Option<u64> {
        self.operator.stats(stream).await.unwrap().committed_chunk_id
    }

    async fn cut(&self, node: usize, direction: harewire_testbed::Direction) {
        let relay = self.cluster.relay(node);
        let cuts = relay.cuts();
        relay.cut_on(direction, MARKER);
        until("a frame is cut", async || relay.cuts() > cuts).await;
    }

    fn restart_stream(&self, stream: &str, leader: usize) {
        let leader = self.cluster.node(leader);
        let arguments = ["restart_stream", stream, "--preferred-leader-node", &leader.name()];
        block_in_place(|| leader.tool("streams", &arguments));
    }

    /// Waits until the consumer has everything that has been sent by now.
    async fn catch_up(&self) {
        self.load.wait_for_readers(|sent| self.audit.lock().unwrap().backlog(sent)).await;
    }

    async fn delete_a_partition(&self) {
        let relay = self.cluster.relay(self.node_of(&self.load.states[0], "proof-0").await);
        relay.stall(ToServer);
        let mut receipts = Vec::new();
        for kind in 0..KINDS.len() {
            receipts.push(self.load.send(kind, 0).await);
        }
        assert!(self.operator.delete_stream("proof-0").await.unwrap());
        relay.resume(ToServer);
        for receipt in receipts {
            let outcome = soon("the message has its outcome", receipt.outcome()).await;
            assert_eq!(outcome, Outcome::Refused(ResponseCode::STREAM_DOES_NOT_EXIST));
        }
    }
}

impl Drop for Proof {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the producer's latest states: {:#?}", self.load.states[0].latest(12));
            eprintln!("the consumer's latest states: {:#?}", self.consumer.latest(12));
        }
    }
}

/// For clients that must not catch a cut which is meant for another.
fn around_the_relays(cluster: &Cluster) -> EnvironmentBuilder {
    let (mut builder, mut nodes) = (Environment::builder(), HashMap::new());
    for (index, node) in cluster.nodes().iter().enumerate() {
        builder = builder.seed((node.stream_uri() + "?heartbeat=3").parse().unwrap());
        nodes.insert(cluster.relay(index).addr().port(), node.stream_addr());
    }
    builder.timeout(Duration::from_secs(20)).map_addresses(move |relay| nodes[&relay.port].into())
}

/// Waits until every node sees three members of every stream.
async fn wait_for_replicas(cluster: &Cluster, streams: &[String]) {
    let streams = streams.iter().map(String::as_str).chain([rolling::STREAM]);
    let streams = StringsBuf::from_items(streams).unwrap();
    for node in cluster.nodes() {
        let is_whole = async || {
            let (connection, _) =
                Connection::connect(&node.stream_uri().parse().ok()?).await.ok()?;
            let request = command::Metadata { correlation_id: 0, streams: streams.view() };
            let response = connection.call(request).await.ok()?;
            let view = response.view();
            Some(view.streams.iter().all(|stream| {
                stream.replica_references.len() == 2
                    && view.broker(stream.leader_reference).is_some()
            }))
        };
        until("every stream has three members", async || {
            tokio::time::sleep(Duration::from_millis(100)).await;
            is_whole().await == Some(true)
        })
        .await;
    }
}

fn resident_kib() -> Option<u64> {
    let pid = std::process::id().to_string();
    let status = std::fs::read_to_string("/proc/self/status").ok();
    let line = status.and_then(|all| Some(all.split_once("VmRSS:")?.1.to_owned())).or_else(|| {
        let output = std::process::Command::new("ps").args(["-o", "rss=", "-p", &pid]).output();
        String::from_utf8(output.ok()?.stdout).ok()
    });
    line?.split_whitespace().next()?.parse().ok()
}
