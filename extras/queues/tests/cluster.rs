//! The proof: quorum queues on three nodes under continuous load, and one fault after another.
//!
//! It is a program of its own so that it can measure the heap. `scripts/soak` runs it for longer,
//! through `HAREWIRE_SOAK_MESSAGES` and `HAREWIRE_SOAK_FAULTS`.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use harewire_queues::codec::amqp::{TableBuf, queue};
use harewire_queues::{Consumer, Delivery, Message, Outcome, Publisher, Receipt, Session, State};
use harewire_testbed::Direction::{ToClient, ToServer};
use harewire_testbed::{Alarm, Cluster, Relay};
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

#[global_allocator]
static HEAP: cap::Cap<std::alloc::System> = cap::Cap::new(std::alloc::System, usize::MAX);

/// Every tenth message goes to the second queue, which one of the faults deletes.
const QUEUES: [&str; 2] = ["kept", "deleted"];
const MARKER: &str = "in the middle of a body";
/// The class and method of `basic.ack`, which is also a confirm.
const ACK: &[u8] = b"\0\x3c\0\x50";
const WINDOW: usize = 200;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillConnected,
    KillLeader,
    Freeze,
    CutFrames,
    MemoryAlarm,
    DeleteQueue,
}

const FAULTS: [Fault; 6] = [
    Fault::KillConnected,
    Fault::KillLeader,
    Fault::Freeze,
    Fault::CutFrames,
    Fault::MemoryAlarm,
    Fault::DeleteQueue,
];

fn queue_of(number: usize) -> usize {
    usize::from(number.is_multiple_of(10))
}

#[derive(Clone, Copy, Default)]
struct Record {
    is_confirmed: bool,
    /// A hash of the `message_id` of its first delivery.
    id: Option<u32>,
}

#[derive(Default)]
struct Audit {
    records: Vec<Record>,
    /// How many messages, from the first on, have their outcome.
    settled: usize,
    /// How many, from the first on, have arrived or need not.
    checked: usize,
    /// The second queue's messages before this one may have been deleted with it.
    deleted_before: usize,
    /// The receipts that were confirmed, returned and refused.
    outcomes: [u64; 3],
    repeats: u64,
    stale: u64,
    /// The load is light while a node boots, which would take minutes on busy cores.
    is_light: bool,
    /// The publisher then waits for consumers that are far behind.
    is_catching_up: bool,
    is_stopping: bool,
    /// The states of the publisher and of the two consumers, and how often each has become active.
    states: [(Option<State>, u64); 3],
}

impl Audit {
    fn handle_outcome(&mut self, outcome: Outcome) {
        let kind = match outcome {
            Outcome::Confirmed => 0,
            Outcome::Returned(_) if queue_of(self.settled) == 1 => 1,
            Outcome::Refused(_) => 2,
            other => panic!("message {}: {other}", self.settled),
        };
        self.outcomes[kind] += 1;
        self.records[self.settled].is_confirmed = kind == 0;
        self.settled += 1;
    }

    fn handle_delivery(&mut self, delivery: &Delivery) {
        let number = delivery.body().to_string().split(' ').next().unwrap().parse().unwrap();
        assert_eq!(delivery.queue(), QUEUES[queue_of(number)]);
        let id = delivery.properties().message_id().unwrap().unwrap();
        let id = BuildHasherDefault::<DefaultHasher>::default().hash_one(id) as u32;
        if let Some(first) = self.records[number].id.replace(id) {
            assert_eq!(first, id, "a repeat of message {number} has another id");
            self.repeats += 1;
        }
    }

    /// Whether each of the first `count` messages has its outcome, and has arrived if confirmed.
    fn has_checked(&mut self, count: usize) -> bool {
        while self.checked < self.settled {
            let Record { is_confirmed, id } = self.records[self.checked];
            let is_deleted = queue_of(self.checked) == 1 && self.checked < self.deleted_before;
            if is_confirmed && id.is_none() && !is_deleted {
                break;
            }
            self.checked += 1;
        }
        self.checked >= count
    }
}

struct Proof {
    cluster: Cluster,
    relays: Vec<Relay>,
    publisher: Publisher,
    audit: Arc<Mutex<Audit>>,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a broker"]
async fn a_failing_cluster_loses_no_confirmed_message() {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<usize>().unwrap());
    let messages = setting("HAREWIRE_SOAK_MESSAGES").unwrap_or(0);
    let faults = setting("HAREWIRE_SOAK_FAULTS").unwrap_or(FAULTS.len());
    let (proof, [kept, deleted]) = Proof::start().await;
    let proof = Arc::new(proof);
    let load = [
        tokio::spawn(proof.clone().publish()),
        tokio::spawn(proof.clone().consume(kept)),
        tokio::spawn(proof.clone().consume(deleted)),
    ];

    let mut heap = Vec::new();
    for fault in FAULTS.into_iter().cycle().take(faults) {
        proof.catch_up().await;
        let (began, in_flight) = (Instant::now(), proof.inflict(fault).await);
        assert!(in_flight > 0, "{fault:?} found no message in flight");
        proof.catch_up().await;
        let audit = proof.audit.lock().unwrap();
        heap.push(HEAP.allocated() - audit.records.capacity() * size_of::<Record>());
        println!(
            "{fault:?}: {in_flight} in flight, over in {:.1?}; so far {} sent and {} repeats; {} KiB of heap",
            began.elapsed(),
            audit.records.len(),
            audit.repeats,
            heap[heap.len() - 1] / 1024,
        );
    }
    while proof.sent() < messages {
        proof.catch_up().await;
    }

    proof.audit.lock().unwrap().is_stopping = true;
    for task in load {
        timeout(Duration::from_secs(180), task).await.expect("the load ends").unwrap();
    }
    let (closed, counters) = (proof.publisher.close().await, proof.publisher.counters());
    let mut audit = proof.audit.lock().unwrap();
    println!("{counters:?}, {} repeats, {} stale deliveries", audit.repeats, audit.stale);
    assert!(audit.has_checked(counters.sent as usize));
    assert_eq!(audit.outcomes, [counters.confirmed, counters.returned, counters.refused]);
    assert_eq!(audit.outcomes.iter().sum::<u64>(), counters.sent);
    assert_eq!(closed.is_ok(), counters.confirmed == counters.sent);
    // The buffers of the connections and relays vary with the moment.
    assert!(heap.iter().all(|&bytes| bytes < heap[0] + (2 << 20)), "the heap grew: {heap:?}");
}

impl Proof {
    async fn start() -> (Self, [Consumer; 2]) {
        let cluster = block_in_place(|| Cluster::three_nodes().start());
        let relays = Vec::from_iter(cluster.nodes().iter().map(|node| Relay::to(node.amqp_addr())));
        let seeds = relays.iter().map(|relay| format!("{}?heartbeat=3", relay.amqp_uri()));
        let builder =
            seeds.fold(Session::builder(), |builder, seed| builder.seed(seed.parse().unwrap()));
        let (session, audit) = (builder.connect().await.unwrap(), Arc::<Mutex<Audit>>::default());
        let listener = |index: usize| {
            let audit = audit.clone();
            move |state: &State| {
                let (latest, activations) = &mut audit.lock().unwrap().states[index];
                *activations += u64::from(matches!(state, State::Active { .. }));
                *latest = Some(state.clone());
            }
        };
        let quorum = TableBuf::new().with("x-queue-type", "quorum").unwrap();
        session.declare_exchange("load", "direct").await.unwrap();
        let open = async |index: usize| {
            session.declare_queue(QUEUES[index], quorum.view()).await.unwrap();
            session.bind(QUEUES[index], "load", QUEUES[index]).await.unwrap();
            session
                .consumer()
                .queue(QUEUES[index])
                .on_state(listener(1 + index))
                .open()
                .await
                .unwrap()
        };
        let consumers = [open(0).await, open(1).await];
        let publisher = session.publisher().max_unconfirmed(WINDOW).on_state(listener(0));
        let publisher = publisher.open().await.unwrap();
        (Self { cluster, relays, publisher, audit }, consumers)
    }

    /// Keeps the publisher's window full.
    async fn publish(self: Arc<Self>) {
        let mut receipts = VecDeque::<Receipt>::new();
        while !self.audit.lock().unwrap().is_stopping {
            if self.audit.lock().unwrap().is_light {
                sleep(Duration::from_millis(20)).await;
            }
            self.until("the consumers keep up", |audit| {
                !audit.is_catching_up || audit.has_checked(audit.settled.saturating_sub(5 * WINDOW))
            })
            .await;
            let number = self.sent();
            self.audit.lock().unwrap().records.push(Record::default());
            let body = format!("{number} {MARKER} {}", "x".repeat(number % 200));
            let message = Message::new("load", QUEUES[queue_of(number)], &body);
            receipts.push_back(self.publisher.send(message).await.unwrap());
            // Outcomes are audited in order, so the receipts behind a slow one are kept.
            if receipts.len() > 10 * WINDOW {
                receipts[0].outcome().await;
            }
            while let Some(outcome) = receipts.front().and_then(Receipt::try_outcome) {
                self.audit.lock().unwrap().handle_outcome(outcome);
                receipts.pop_front();
            }
        }
        for receipt in receipts {
            let outcome = receipt.outcome().await;
            self.audit.lock().unwrap().handle_outcome(outcome);
        }
    }

    /// Always has a delivery in hand, so that a fault finds one.
    async fn consume(self: Arc<Self>, mut consumer: Consumer) {
        let mut in_hand = None;
        loop {
            let Ok(delivery) = timeout(Duration::from_millis(100), consumer.next()).await else {
                let (sent, mut audit) = (self.sent(), self.audit.lock().unwrap());
                if audit.is_stopping && audit.has_checked(sent) {
                    break;
                }
                continue;
            };
            let delivery = delivery.unwrap().unwrap();
            self.audit.lock().unwrap().handle_delivery(&delivery);
            if let Some(previous) = in_hand.replace(delivery) {
                let is_stale = previous.ack().await.is_err();
                self.audit.lock().unwrap().stale += u64::from(is_stale);
            }
        }
        in_hand.unwrap().ack().await.unwrap();
        consumer.close().await.unwrap();
    }

    /// Returns how many messages the fault found in flight.
    async fn inflict(&self, fault: Fault) -> u64 {
        let (cluster, connected, resent) =
            (&self.cluster, self.connected().await, self.publisher.counters().resent);
        let in_flight = match fault {
            Fault::KillConnected => self.kill(connected).await,
            Fault::KillLeader => {
                let listed = block_in_place(|| {
                    cluster.node(connected).ctl(&["list_queues", "name", "leader"])
                });
                let line = listed.lines().find(|line| line.starts_with(QUEUES[0])).unwrap();
                let leader =
                    (0..3).find(|&node| line.ends_with(&cluster.node(node).name())).unwrap();
                // The publisher moves to another node, so that its connection outlives the leader.
                while self.connected().await == leader {
                    self.relays[leader].cut();
                    self.catch_up().await;
                }
                return self.kill(leader).await;
            }
            Fault::Freeze => {
                block_in_place(|| cluster.freeze(connected));
                let in_flight = self.in_flight().await;
                self.catch_up().await;
                self.bring_back(connected, Cluster::thaw);
                in_flight
            }
            Fault::CutFrames => {
                let cuts = || self.relays.iter().map(Relay::cuts).sum::<usize>();
                for (direction, pattern) in [MARKER.as_bytes(), ACK]
                    .into_iter()
                    .flat_map(|p| [(ToServer, p), (ToClient, p)])
                {
                    let before = cuts();
                    self.relays.iter().for_each(|relay| relay.cut_on(direction, pattern));
                    self.until("a frame is cut", |_| cuts() > before).await;
                    self.relays.iter().for_each(|relay| relay.cancel_cut(direction));
                    self.catch_up().await;
                }
                self.publisher.counters().resent - resent
            }
            Fault::MemoryAlarm => {
                block_in_place(|| cluster.raise_alarm(connected, Alarm::Memory));
                let is_blocked =
                    |audit: &mut Audit| matches!(audit.states[0].0, Some(State::Blocked { .. }));
                self.until("the publisher is blocked", is_blocked).await;
                self.until("the consumers drain the queues", |audit| {
                    audit.has_checked(audit.settled)
                })
                .await;
                let in_flight = self.publisher.counters().in_flight;
                block_in_place(|| cluster.clear_alarm(connected, Alarm::Memory));
                return in_flight;
            }
            Fault::DeleteQueue => {
                let operator = Session::connect(&cluster.node(connected).amqp_uri()).await.unwrap();
                let activations = self.audit.lock().unwrap().states[2].1;
                let in_flight = self.in_flight().await;
                operator
                    .call(queue::Delete { queue: QUEUES[1].into(), ..Default::default() })
                    .await
                    .unwrap();
                self.until("the queue is back", |audit| audit.states[2].1 > activations).await;
                let sent = self.sent();
                self.audit.lock().unwrap().deleted_before = sent;
                return in_flight;
            }
        };
        assert!(self.publisher.counters().resent > resent, "{fault:?} left nothing to resend");
        in_flight
    }

    /// Kills a node, and restarts it once the load has gone on without it.
    async fn kill(&self, node: usize) -> u64 {
        let in_flight = self.in_flight().await;
        block_in_place(|| self.cluster.kill(node));
        self.catch_up().await;
        self.bring_back(node, Cluster::restart);
        in_flight
    }

    /// Revives a node, and waits until the queues would outlive the loss of another.
    fn bring_back(&self, node: usize, revive: fn(&Cluster, usize)) {
        self.audit.lock().unwrap().is_light = true;
        block_in_place(|| {
            revive(&self.cluster, node);
            self.cluster.node((node + 1) % 3).tool("upgrade", &["await_online_quorum_plus_one"]);
        });
        self.audit.lock().unwrap().is_light = false;
    }

    /// Waits until all that has been sent is accounted for, and many new messages too.
    async fn catch_up(&self) {
        let count = self.sent() + 5 * WINDOW;
        self.audit.lock().unwrap().is_catching_up = true;
        self.until("every confirmed message arrives", |audit| audit.has_checked(count)).await;
        self.audit.lock().unwrap().is_catching_up = false;
    }

    /// The window empties for a moment when one confirm covers all of it.
    async fn in_flight(&self) -> u64 {
        loop {
            match self.publisher.counters().in_flight {
                0 => tokio::task::yield_now().await,
                in_flight => return in_flight,
            }
        }
    }

    /// The node that the publisher is connected to.
    async fn connected(&self) -> usize {
        let mut found = None;
        self.until("the publisher is active", |audit| {
            if let Some(State::Active { node, .. }) = &audit.states[0].0 {
                found = self.relays.iter().position(|relay| relay.addr().to_string() == *node);
            }
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    fn sent(&self) -> usize {
        self.audit.lock().unwrap().records.len()
    }

    async fn until(&self, what: &str, mut condition: impl FnMut(&mut Audit) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(180);
        loop {
            {
                let audit = &mut *self.audit.lock().unwrap();
                if condition(audit) {
                    return;
                }
                let Audit { checked, settled, states, .. } = audit;
                assert!(
                    Instant::now() < deadline,
                    "timed out until {what}: {checked} of {settled} checked, {states:?}"
                );
            }
            sleep(Duration::from_millis(10)).await;
        }
    }
}
