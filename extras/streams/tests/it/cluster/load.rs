//! Three producers that never stop, and the audit of what they wrote.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use harewire_streams::codec::message::Raw;
use harewire_streams::codec::stream::Compression;
use harewire_streams::{
    DeduplicatingProducer, Environment, Outcome, Producer, ProducerBuilder, Receipt, Record,
    Routing, SubBatchProducer, SuperStreamProducer,
};
use tokio::sync::RwLock;

use crate::support::{States, until};

pub(super) const NAME: &str = "proof";
pub(super) const PARTITIONS: usize = 6;
pub(super) const KINDS: [&str; 3] = ["deduplicating", "standard", "sub-batching"];
/// Every message ends in this, so a relay can find the middle of a frame.
pub(super) const MARKER: &[u8] = b"the middle of a frame";

pub(super) type Counts = [[u64; PARTITIONS]; KINDS.len()];

/// All write to the same partitions. A message holds its kind and its number in its partition.
pub(super) struct Load {
    deduplicating: SuperStreamProducer<DeduplicatingProducer>,
    standard: SuperStreamProducer<Producer>,
    sub_batching: SuperStreamProducer<SubBatchProducer>,
    pub(super) states: [States; KINDS.len()],
    sent: [[AtomicU64; PARTITIONS]; KINDS.len()],
    pub(super) stop: Arc<AtomicBool>,
    /// Each burst takes this for reading, so that a writer can hold the load back.
    gate: RwLock<()>,
}

impl Load {
    pub(super) async fn open(environment: &Environment) -> Self {
        async fn open<P>(builder: ProducerBuilder<P>, states: &States) -> SuperStreamProducer<P> {
            let builder = builder.confirm_timeout(Duration::MAX).on_state(states.listener());
            let builder = builder.linger(Duration::from_millis(20));
            builder
                .open_super_stream(NAME, Routing::custom(|key, _| key.parse().unwrap()))
                .await
                .unwrap()
        }
        let states: [States; 3] = Default::default();
        Self {
            deduplicating: open(environment.deduplicating_producer("proof"), &states[0]).await,
            standard: open(environment.producer(), &states[1]).await,
            sub_batching: open(environment.sub_batch_producer(8, Compression::LZ4), &states[2])
                .await,
            states,
            sent: Default::default(),
            stop: Arc::default(),
            gate: RwLock::new(()),
        }
    }

    pub(super) async fn send(&self, kind: usize, partition: usize) -> Receipt {
        let number = self.sent[kind][partition].fetch_add(1, Relaxed);
        let message = [&[kind as u8][..], &number.to_be_bytes(), MARKER, b"."].concat();
        let (key, message) = (partition.to_string(), Raw(&message));
        match kind {
            0 => self.deduplicating.send_with_id(&key, number + 1, message).await,
            1 => self.standard.send(&key, message).await,
            _ => self.sub_batching.send(&key, message).await,
        }
        .unwrap()
    }

    /// Sends `burst` messages at a time until stopped, and returns the number that were confirmed.
    pub(super) async fn run(&self, kind: usize, partition: usize, burst: usize) -> u64 {
        let (mut receipts, mut confirmed) = (VecDeque::new(), 0);
        loop {
            let is_last = self.stop.load(Relaxed);
            for _ in 0..burst {
                receipts.push_back(self.send(kind, partition).await);
            }
            while let Some(receipt) = receipts.front()
                && (is_last || receipt.try_outcome().is_some())
            {
                assert_eq!(receipt.outcome().await, Outcome::Confirmed);
                receipts.pop_front();
                confirmed += 1;
            }
            if is_last {
                return confirmed;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
            drop(self.gate.read().await);
        }
    }

    /// Waits until `backlog` is 0 for what has been sent by now. Nothing is sent meanwhile, so readers
    /// catch up however slow the machine is, and only a standstill times out.
    pub(super) async fn wait_for_readers(&self, backlog: impl Fn(&Counts) -> u64) {
        let (_held, sent) = (self.gate.write().await, self.sent());
        while let before @ 1.. = backlog(&sent) {
            until("the backlog shrinks", async || backlog(&sent) < before).await;
        }
    }

    pub(super) fn sent(&self) -> Counts {
        self.sent.each_ref().map(|kind| kind.each_ref().map(|sent| sent.load(Relaxed)))
    }

    pub(super) fn unconfirmed(&self, partition: usize) -> [usize; KINDS.len()] {
        [
            self.deduplicating.partitions()[partition].unconfirmed(),
            self.standard.partitions()[partition].unconfirmed(),
            self.sub_batching.partitions()[partition].unconfirmed(),
        ]
    }

    pub(super) fn last_confirmed_ids(&self) -> [u64; PARTITIONS] {
        std::array::from_fn(|at| self.deduplicating.partitions()[at].last_confirmed_id().unwrap())
    }
}

/// Holds records to the input, in constant memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Audit {
    pub(super) distinct: Counts,
    pub(super) duplicates: [u64; KINDS.len()],
    last_offsets: [Option<u64>; PARTITIONS],
}

impl Audit {
    pub(super) fn check(&mut self, record: &Record) {
        let partition: usize = record.stream().rsplit('-').next().unwrap().parse().unwrap();
        let previous = self.last_offsets[partition].replace(record.offset());
        assert!(previous < Some(record.offset()), "{record:?} came after offset {previous:?}");
        let kind = usize::from(record.data()[0]);
        let number = u64::from_be_bytes(record.data()[1..9].try_into().unwrap());
        let next = &mut self.distinct[kind][partition];
        assert!(number <= *next, "{}: {next} is missing before {number}, {record:?}", KINDS[kind]);
        if number == *next {
            *next += 1;
        } else {
            assert_ne!(kind, 0, "{number} was stored twice despite deduplication, {record:?}");
            self.duplicates[kind] += 1;
        }
    }

    /// How many of the messages that were `sent` it has yet to see.
    pub(super) fn backlog(&self, sent: &Counts) -> u64 {
        let pairs = self.distinct.as_flattened().iter().zip(sent.as_flattened());
        pairs.map(|(seen, sent)| sent.saturating_sub(*seen)).sum()
    }
}
