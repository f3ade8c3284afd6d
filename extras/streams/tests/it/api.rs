//! What the public types promise to the compiler.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::{fmt::Debug, hash::Hash};

use harewire_streams::*;

use crate::support::data;

fn shared<T: Debug + Send + Sync + Unpin + 'static>() {}
fn cloned<T: Clone + Debug + Send + Sync + Unpin + 'static>() {}
fn value<T: Clone + Debug + Eq + Hash + Send + Sync + 'static>() {}
fn unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}
fn send(_: impl Future + Send) {}

const _: &[fn()] = &[
    shared::<(Producer, DeduplicatingProducer, SubBatchProducer, Consumer)>,
    shared::<SuperStreamProducer<DeduplicatingProducer>>,
    cloned::<(Environment, EnvironmentBuilder, ProducerBuilder<Producer>, ConsumerBuilder)>,
    cloned::<(Chunk, Error, PartitionState, Receipt, Receipts, Record, Routing, Token)>,
    cloned::<ConsumerCounters>,
    unwind_safe::<(Receipt, Receipts)>,
    value::<(Assigned, Gap, ProducerCounters, Revoked)>,
    value::<(Address, ErrorKind, LeaderLocator, Outcome, Start, StreamOptions, StreamStats)>,
];

const _: fn(&Environment, &StreamOptions) = |environment, options| {
    send(Environment::connect(""));
    send(Environment::builder().connect());
    send(environment.create_stream("", options));
    send(environment.delete_stream(""));
    send(environment.create_super_stream("", 0..1, options));
    send(environment.delete_super_stream(""));
    send(environment.partitions(""));
    send(environment.stats(""));
    send(environment.stored_offset("", ""));
    send(environment.store_offset("", "", 0));
    send(environment.update_secret(""));
    send(environment.close());
    send(environment.producer().open(""));
    send(environment.producer().open_super_stream("", Routing::hash()));
    send(environment.consumer().open());
};

const _: fn(&Producer, &DeduplicatingProducer, &SubBatchProducer) = |plain, named, packed| {
    send(async { (plain.send(data("")).await, plain.send_batch(&[data("")]).await) });
    send(async { (packed.send(data("")).await, packed.send_batch(&[data("")]).await) });
    send(async { (named.send(data("")).await, named.send_with_id(1, data("")).await) });
    send(async { (plain.flush().await, named.flush().await, packed.flush().await) });
    send(async { (plain.close().await, named.close().await, packed.close().await) });
    send(named.send_batch_with_ids(&[(1, data(""))]));
    send(named.broker_sequence());
    send(Receipt::from(Outcome::Unknown).outcome());
};

const _: fn(&SuperStreamProducer<DeduplicatingProducer>) = |producer| {
    send(producer.route(""));
    send(producer.send("", data("")));
    send(producer.send_with_id("", 1, data("")));
    send(producer.produce("", data("")));
    send(producer.flush());
    send(producer.close());
};

const _: fn(Consumer) = |mut consumer| {
    send(consumer.next());
    send(consumer.next_chunk());
    send(consumer.store_offsets());
    send(consumer.close());
};

#[test]
fn a_record_that_cannot_be_read_is_not_a_failed_connection() {
    use harewire_streams::{Error, ErrorKind, codec::message::Message};
    let error = Message::from_bytes(b"plain text").data().unwrap_err();
    assert_eq!(Error::from(error).kind(), ErrorKind::Unreadable);
    assert_eq!(Error::from(harewire_client::Error::from(error)).kind(), ErrorKind::Unreadable);
}
