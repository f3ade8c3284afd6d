//! What the tests share.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use harewire_streams::client::stream::Connection;
use harewire_streams::codec::message::Data;
use harewire_streams::{
    Address, Consumer, Environment, PartitionState, Record, Start, StreamOptions,
};
use harewire_testbed::{Direction, Relay, shared, unique_name};

/// Far more than anything takes, even on a machine that is busy.
pub(crate) const PATIENCE: Duration = Duration::from_secs(240);

pub(crate) async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    let result = tokio::time::timeout(PATIENCE, future).await;
    result.unwrap_or_else(|_| panic!("timed out waiting until {what}"))
}

pub(crate) async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    soon(what, async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

pub(crate) async fn direct() -> Environment {
    let builder = Environment::builder().seed(shared().stream_uri().parse().unwrap());
    builder.timeout(PATIENCE).connect().await.unwrap()
}

/// An environment whose every connection goes through the relay.
pub(crate) async fn relayed() -> (Environment, Relay) {
    let relay = Relay::to(shared().stream_addr());
    let (builder, addr) = (Environment::builder().timeout(PATIENCE), relay.addr());
    let builder = builder.seed(relay.stream_uri().parse().unwrap());
    (builder.map_addresses(move |_| addr.into()).connect().await.unwrap(), relay)
}

/// The key and version that a frame starts with.
pub(crate) const fn frame(key: u16, version: u8) -> [u8; 4] {
    [(key >> 8) as u8, key as u8, 0, version]
}

/// Waits until these bytes have passed a relay that is recording.
pub(crate) async fn passed(relay: &Relay, direction: Direction, pattern: &[u8]) {
    let has_it = |bytes: &Vec<u8>| bytes.windows(pattern.len()).any(|window| window == pattern);
    until("the bytes have passed", async || relay.recorded(direction).iter().any(has_it)).await;
}

/// Cuts a consumer off until the relay accepts again, and waits until it has noticed.
pub(crate) async fn cut_off(relay: &Relay, states: &States, stream: &str) {
    let setbacks = states.setbacks(stream);
    relay.refuse();
    relay.cut();
    until("it is recovering", async || states.setbacks(stream) > setbacks).await;
}

pub(crate) async fn raw() -> (Connection, harewire_streams::client::stream::Events) {
    Connection::connect(&shared().stream_uri().parse().unwrap()).await.unwrap()
}

pub(crate) async fn new_stream(environment: &Environment) -> String {
    let name = unique_name("streams");
    assert!(environment.create_stream(&name, &StreamOptions::default()).await.unwrap());
    name
}

/// Whether the shared broker is recent enough. If not, the test says that it was left out.
pub(crate) fn needs(major: u32, minor: u32) -> bool {
    let is_recent = shared().version().at_least(major, minor);
    if !is_recent {
        eprintln!("left out: this needs RabbitMQ {major}.{minor}");
    }
    is_recent
}

/// Writes these numbers as text, in one chunk for each range.
pub(crate) async fn write(environment: &Environment, stream: &str, numbers: Range<u64>) {
    let producer = environment.sub_batch_producer(u16::MAX, Default::default()).open(stream);
    let producer = producer.await.unwrap();
    producer.send_batch(&each_data(&texts(numbers))).await.unwrap();
    producer.close().await.unwrap();
}

pub(crate) fn data(text: &str) -> Data<'_> {
    Data(text.as_bytes())
}

pub(crate) fn each_data(texts: &[impl AsRef<str>]) -> Vec<Data<'_>> {
    texts.iter().map(|text| data(text.as_ref())).collect()
}

pub(crate) fn number(record: &Record) -> u64 {
    str::from_utf8(&record.payload()).unwrap().parse().unwrap()
}

pub(crate) async fn next(consumer: &mut Consumer) -> Record {
    soon("a record comes", consumer.next()).await.unwrap().unwrap()
}

/// Asserts that exactly these numbers come next.
pub(crate) async fn expect(consumer: &mut Consumer, numbers: impl IntoIterator<Item = u64>) {
    for expected in numbers {
        assert_eq!(number(&next(consumer).await), expected);
    }
}

/// Every body in a stream.
pub(crate) async fn log(environment: &Environment, stream: &str) -> Vec<String> {
    write(environment, stream, u64::MAX - 1..u64::MAX).await;
    let mut consumer = environment.consumer().stream(stream, Start::First).open().await.unwrap();
    let mut bodies = Vec::new();
    loop {
        match String::from_utf8(next(&mut consumer).await.payload().into()).unwrap() {
            end if end == (u64::MAX - 1).to_string() => return bodies,
            body => bodies.push(body),
        }
    }
}

pub(crate) fn texts(numbers: impl IntoIterator<Item = u64>) -> Vec<String> {
    numbers.into_iter().map(|number| number.to_string()).collect()
}

/// The states that a producer or consumer reported.
#[derive(Clone, Default)]
pub(crate) struct States(Arc<Mutex<Vec<(String, PartitionState)>>>);

impl States {
    pub(crate) fn listener(&self) -> impl Fn(&str, &PartitionState) + Send + Sync + use<> {
        let states = self.0.clone();
        move |stream, state| states.lock().unwrap().push((stream.into(), state.clone()))
    }

    pub(crate) fn last(&self, stream: &str) -> Option<PartitionState> {
        self.0.lock().unwrap().iter().rfind(|(name, _)| name == stream).map(|last| last.1.clone())
    }

    pub(crate) fn node(&self, stream: &str) -> Option<Address> {
        if let Some(PartitionState::Active { node, .. }) = self.last(stream) {
            Some(node)
        } else {
            None
        }
    }

    pub(crate) fn is_attached(&self, stream: &str) -> bool {
        matches!(
            self.last(stream),
            Some(PartitionState::Active { .. } | PartitionState::Standby { .. })
        )
    }

    pub(crate) fn setbacks(&self, stream: &str) -> usize {
        let states = self.0.lock().unwrap();
        let is_setback =
            |state: &PartitionState| matches!(state, PartitionState::Recovering { .. });
        states.iter().filter(|(name, state)| name == stream && is_setback(state)).count()
    }

    pub(crate) fn latest(&self, count: usize) -> Vec<(String, PartitionState)> {
        self.0.lock().unwrap().iter().rev().take(count).cloned().collect()
    }
}
