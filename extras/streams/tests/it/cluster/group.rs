//! Groups whose members join, leave and are killed, one for each kind of start.
//!
//! A member stands for a process: it has a thread, a runtime and connections of its own, and a
//! consumer in every group.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, UNIX_EPOCH};

use futures_util::future::join_all;
use harewire_streams::{Consumer, EnvironmentBuilder, Error, ErrorKind, PartitionState, Start};
use harewire_testbed::Node;
use tokio::sync::{oneshot, watch};
use tokio::task::block_in_place;

use super::load::{Counts, Load, NAME, PARTITIONS};
use crate::support::{soon, until};

/// The first is founded while the streams are empty, and the others under load.
const GROUPS: [&str; 7] = ["empty", "first", "last", "next", "offset", "time", "stored"];

fn start(group: &str) -> Start {
    match group {
        "first" => Start::First,
        "last" => Start::Last,
        "empty" | "next" => Start::Next,
        "offset" => Start::Offset(0),
        "time" => Start::TimestampMillis(UNIX_EPOCH.elapsed().unwrap().as_millis() as i64),
        _ => Start::stored_or(Start::Next),
    }
}

pub(super) struct Groups {
    environment: EnvironmentBuilder,
    /// A node of a broker before 4.1.2, which leaves a partition unread if a member dies as it is
    /// told to step down, or a node fails (spec/stream.md, "Single active consumer").
    fragile: Option<Node>,
    load: Arc<Load>,
    shared: Arc<Shared>,
    /// Oldest first.
    members: Vec<Member>,
}

#[derive(Default)]
struct Shared {
    audits: Mutex<[[Audit; PARTITIONS]; GROUPS.len()]>,
    setbacks: AtomicUsize,
    /// What the members reported of each group's partitions, for a failure's message.
    history: Mutex<BTreeMap<(&'static str, String), VecDeque<String>>>,
}

/// Follows the deduplicating producer's numbers, each of which is in the log once.
#[derive(Clone, Copy, Default)]
struct Audit {
    /// Every number from here on is owed, and then the one after the last that came.
    due: u64,
    has_begun: bool,
    repeats: u64,
}

struct Member {
    /// With `true` it closes its consumers. Otherwise it stops dead.
    stop: watch::Sender<Option<bool>>,
    thread: JoinHandle<Result<(), Error>>,
}

impl Groups {
    /// Founds the first group, with a member that dies before anything is sent.
    pub(super) async fn found(
        environment: EnvironmentBuilder,
        node: &Node,
        load: Arc<Load>,
    ) -> Self {
        let (shared, members) = Default::default();
        let fragile = (!node.version().at_least(4, 2)).then(|| node.clone());
        let mut groups = Self { environment, fragile, load, shared, members };
        groups.join(&GROUPS[..1], false).await;
        groups.kill(0).await;
        groups
    }

    /// Founds the others, with a member that reads nothing and dies, and brings three in.
    pub(super) async fn fill(&mut self) {
        self.join(&GROUPS[1..], false).await;
        let sent = self.load.sent()[0];
        for (group, audits) in GROUPS.iter().zip(&mut *self.shared.audits.lock().unwrap()) {
            if !["empty", "first", "offset"].contains(group) {
                audits.iter_mut().zip(sent).for_each(|(audit, sent)| audit.due = sent);
            }
        }
        self.wait_for_more().await;
        self.kill(0).await;
        for _ in 0..3 {
            self.join(&GROUPS, true).await;
        }
        self.catch_up().await;
        assert!(self.repeats() == 0 || self.shared.setbacks.load(Relaxed) > 0);
    }

    /// Has a member leave and another join, which must repeat nothing, and then replaces one that
    /// is killed.
    pub(super) async fn churn(&mut self, round: usize) {
        // A member that loses its connection may repeat messages, so such an attempt proves nothing
        // and is made again.
        for attempt in round.. {
            assert!(attempt < round + 20, "members keep losing their connections");
            let setbacks = self.shared.setbacks.load(Relaxed);
            self.wait_for_more().await;
            self.catch_up().await;
            let repeats = self.repeats();
            self.end(attempt % 3, true).unwrap();
            self.join(&GROUPS, true).await;
            self.wait_for_more().await;
            self.catch_up().await;
            if self.shared.setbacks.load(Relaxed) == setbacks {
                assert_eq!(self.repeats(), repeats, "an orderly handover repeated messages");
                break;
            }
        }
        self.kill((round + 1) % 3).await;
        self.join(&GROUPS, true).await;
    }

    /// Waits until every group has everything that has been sent by now.
    async fn catch_up(&self) {
        let backlog = |sent: &Counts| {
            assert!(!self.members.iter().any(|member| member.thread.is_finished()));
            let audits = self.shared.audits.lock().unwrap();
            let partitions = audits.iter().flat_map(|group| group.iter().zip(sent[0]));
            partitions.map(|(audit, sent)| sent.saturating_sub(audit.due)).sum()
        };
        self.load.wait_for_readers(backlog).await;
    }

    fn repeats(&self) -> u64 {
        self.shared.audits.lock().unwrap().as_flattened().iter().map(|audit| audit.repeats).sum()
    }

    pub(super) fn is_fragile(&self) -> bool {
        self.fragile.is_some()
    }

    /// Waits until nothing is missing, checks that the run has proved something, and closes.
    pub(super) async fn finish(mut self) {
        self.catch_up().await;
        println!("groups: 0 missing, {} repeats after kills and faults", self.repeats());
        assert!(self.repeats() > 0, "the kills had no effect");
        while !self.members.is_empty() {
            self.end(0, true).unwrap();
        }
    }

    async fn join(&mut self, groups: &'static [&str], reads: bool) {
        let (builder, shared) = (self.environment.clone(), self.shared.clone());
        let ((stop, stopped), (opened, is_open)) = (watch::channel(None), oneshot::channel());
        let member = async move {
            let environment = builder.connect().await?;
            let (mut consumers, was_cut_off) = (Vec::new(), Arc::new(AtomicBool::new(false)));
            for group in groups {
                let (shared, was_cut_off) = (shared.clone(), was_cut_off.clone());
                let builder = environment.consumer().name(group).single_active();
                let builder = builder.store_after(500).store_every(Duration::from_secs(2));
                let builder = builder.handover_timeout(Duration::from_secs(40)).credit(16);
                let builder =
                    builder.super_stream(NAME, start(group)).on_state(move |stream, state| {
                        let mut history = shared.history.lock().unwrap();
                        let history = history.entry((group, stream.into())).or_default();
                        history.push_front(format!("{:?} {state:?}", thread::current().id()));
                        history.truncate(16);

                        if matches!(state, PartitionState::Recovering { .. }) {
                            shared.setbacks.fetch_add(1, Relaxed);
                            was_cut_off.store(true, Relaxed);
                        }
                    });
                consumers.push(builder.open().await?);
            }
            opened.send(()).ok();
            let runs = consumers.into_iter().enumerate().map(async |(group, mut consumer)| {
                let (mut told, mut stopped) = (stopped.clone(), stopped.clone());
                while reads && shared.read(group, &mut consumer, &mut told).await {}
                let closes =
                    stopped.wait_for(Option::is_some).await.is_ok_and(|stop| *stop == Some(true));
                if closes { consumer.close().await } else { std::future::pending().await }
            });
            let mut killed = stopped.clone();
            tokio::select! {
                _ = killed.wait_for(|stop| *stop == Some(false)) => Ok(()),
                closed = join_all(runs) => {
                    // Closing reports the marks that a lost connection kept from being stored.
                    let is_expected = |error: &Error| {
                        was_cut_off.load(Relaxed) && error.kind() == ErrorKind::Unavailable
                    };
                    closed.into_iter().filter(|it| !it.as_ref().is_err_and(is_expected)).collect()
                }
            }
        };
        // The runtime goes with the future, so nothing that was left to its tasks gets done.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let thread = thread::spawn(move || runtime.block_on(member));
        if soon("a member has joined", is_open).await.is_err() {
            panic!("a member could not join: {:?}", thread.join());
        }
        self.members.push(Member { stop, thread });
    }

    async fn wait_for_more(&self) {
        let sent = self.load.sent()[0];
        let has_moved = || self.load.sent()[0].iter().zip(sent).all(|(now, then)| *now > then + 12);
        until("more has been sent", async || has_moved()).await;
    }

    async fn kill(&mut self, index: usize) {
        self.end(index, false).unwrap();
        let Some(node) = &self.fragile else { return };
        // The next to join must not have the dead one told to step down.
        until("the broker has noticed the death", async || {
            let list = ["list_stream_consumer_groups", "consumers"];
            let sizes = block_in_place(|| node.tool("streams", &list));
            sizes
                .split_whitespace()
                .flat_map(str::parse)
                .all(|size: usize| size <= self.members.len())
        })
        .await;
    }

    fn end(&mut self, index: usize, closes: bool) -> Result<(), Error> {
        let Member { stop, thread } = self.members.remove(index);
        stop.send_replace(Some(closes));
        block_in_place(|| thread.join().unwrap())
    }
}

impl Drop for Groups {
    fn drop(&mut self) {
        if !thread::panicking() {
            return;
        }
        let audits = *self.shared.audits.lock().unwrap_or_else(PoisonError::into_inner);
        let dues = (0..GROUPS.len() * PARTITIONS).map(|at| (at / PARTITIONS, at % PARTITIONS));
        let sent = self.load.sent()[0];
        if let Some((group, partition)) =
            dues.max_by_key(|&(g, p)| sent[p].saturating_sub(audits[g][p].due))
        {
            let (key, due) =
                ((GROUPS[group], format!("{NAME}-{partition}")), audits[group][partition].due);
            let history = self.shared.history.lock().unwrap();
            eprintln!(
                "furthest behind is {key:?}, at {due} of {}: {:#?}",
                sent[partition],
                history.get(&key)
            );
        }
        for member in &self.members {
            member.stop.send_replace(Some(false));
        }
    }
}

impl Shared {
    /// Works on one chunk, unless the member is told to stop.
    async fn read(
        &self,
        group: usize,
        consumer: &mut Consumer,
        told: &mut watch::Receiver<Option<bool>>,
    ) -> bool {
        let chunk = tokio::select! {
            biased;
            _ = told.wait_for(Option::is_some) => return false,
            chunk = consumer.next_chunk() => chunk.unwrap().unwrap(),
        };
        // Handovers should find chunks in hand, but chunks are so small here that a pause for each
        // would leave a member barely faster than the load.
        if chunk.records().next().is_some_and(|first| first.offset % 16 == 0) {
            tokio::time::sleep(Duration::from_millis(4)).await;
        }
        let partition: usize = chunk.stream().rsplit('-').next().unwrap().parse().unwrap();
        let audit = &mut self.audits.lock().unwrap()[group][partition];
        for record in chunk.records().filter(|record| record.data[0] == 0) {
            let number = u64::from_be_bytes(record.data[1..9].try_into().unwrap());
            let (name, due) = (GROUPS[group], audit.due);
            assert!(number <= due, "group {name}: {due} is missing before {number}, {chunk:?}");
            if number == due || !std::mem::replace(&mut audit.has_begun, true) {
                (audit.due, audit.has_begun) = (number + 1, true);
            } else {
                audit.repeats += 1;
            }
        }
        chunk.mark_processed();
        true
    }
}
