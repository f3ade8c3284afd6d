//! Shorthands for tests on a broker: RabbitMQ if `scripts/rabbitmq` has started one, else the mock.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use harewire_client::codec::amqp::{Properties, basic, queue};
use harewire_client::codec::stream::command;
use harewire_client::{Events, amqp, stream};
use harewire_mock::{Broker, Version};
use harewire_testbed::{shared, unique_name};

/// Long enough for any loaded machine. It only ever elapses in a test that fails.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Matches the next event, or fails showing it.
macro_rules! event {
    ($events:expr, $pattern:pat $(if $guard:expr)? => $value:expr) => {
        match $crate::support::next(&mut $events).await {
            $pattern $(if $guard)? => $value,
            other => panic!("expected {}, got {other:?}", stringify!($pattern)),
        }
    };
}

pub(crate) use event;

pub(crate) async fn next<E>(events: &mut Events<E>) -> E {
    tokio::time::timeout(PATIENCE, events.next())
        .await
        .expect("an event in time")
        .expect("another event")
}

/// Waits for a condition that depends on the connection's task, which must keep running.
pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    let polling = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.expect("the condition in time");
}

/// Polls `future` once, so that it sends what it can, and drops it.
pub(crate) async fn abandon(future: impl Future) {
    let mut future = std::pin::pin!(future);
    assert!(std::future::poll_fn(|cx| future.as_mut().poll(cx).is_pending().into()).await);
}

/// An executor that is not tokio.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(std::thread::Thread);
    impl std::task::Wake for Unpark {
        fn wake(self: std::sync::Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = std::sync::Arc::new(Unpark(std::thread::current())).into();
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut std::task::Context::from_waker(&waker)) {
            std::task::Poll::Ready(output) => return output,
            std::task::Poll::Pending => std::thread::park(),
        }
    }
}

/// The mock's mode: `HAREWIRE_MOCK_VERSION`, such as `4.3`, or else its default.
static MOCK_VERSION: LazyLock<Version> = LazyLock::new(|| {
    let Ok(wanted) = std::env::var("HAREWIRE_MOCK_VERSION") else { return Version::default() };
    Version::ALL.into_iter().find(|it| it.to_string() == wanted).expect("a version of the mock")
});

/// The mock, unless there is a real broker.
static MOCK: LazyLock<Option<Broker>> = LazyLock::new(|| {
    let start = || Broker::builder().version(*MOCK_VERSION).start().unwrap();
    std::env::var_os("HAREWIRE_AMQP_URI").is_none().then(start)
});

pub(crate) fn amqp_addr() -> SocketAddr {
    MOCK.as_ref().map_or_else(|| shared().amqp_addr(), Broker::amqp_addr)
}

pub(crate) fn stream_addr() -> SocketAddr {
    MOCK.as_ref().map_or_else(|| shared().stream_addr(), Broker::stream_addr)
}

/// Whether the broker has what RabbitMQ has from this version on.
pub(crate) fn broker_is_at_least(major: u32, minor: u32) -> bool {
    if MOCK.is_some() {
        (4, if *MOCK_VERSION == Version::V4_3 { 3 } else { 2 }) >= (major, minor)
    } else {
        shared().version().at_least(major, minor)
    }
}

pub(crate) fn amqp_options() -> amqp::Options {
    format!("amqp://{}", amqp_addr()).parse().unwrap()
}

pub(crate) fn stream_options() -> stream::Options {
    format!("rabbitmq-stream://{}", stream_addr()).parse().unwrap()
}

pub(crate) async fn open(
    options: &amqp::Options,
) -> (amqp::Connection, amqp::Channel, amqp::Events) {
    let (connection, events) = amqp::Connection::connect(options).await.unwrap();
    let channel = connection.open_channel().await.unwrap();
    (connection, channel, events)
}

/// Declares a durable queue.
pub(crate) async fn new_queue(channel: &amqp::Channel) -> String {
    let name = unique_name("client");
    channel
        .call(queue::Declare { queue: name.as_str().into(), durable: true, ..Default::default() })
        .await
        .unwrap();
    name
}

pub(crate) fn inspect(queue: &str) -> queue::Declare<'_> {
    queue::Declare { queue: queue.into(), passive: true, ..Default::default() }
}

pub(crate) fn to(queue: &str) -> basic::Publish<'_> {
    basic::Publish { routing_key: queue.into(), ..Default::default() }
}

pub(crate) fn from(queue: &str) -> basic::Consume<'_> {
    basic::Consume { queue: queue.into(), ..Default::default() }
}

pub(crate) async fn put(
    channel: &amqp::Channel,
    queue: &str,
    body: impl AsRef<[u8]>,
) -> Option<u64> {
    channel.publish(to(queue), Properties::EMPTY, body.as_ref()).await.unwrap()
}

/// Waits until exactly `count` messages are ready in the queue.
pub(crate) async fn await_ready(channel: &amqp::Channel, queue: &str, count: u32) {
    let asking = async {
        while channel.call(inspect(queue)).await.unwrap().view().message_count != count {}
    };
    tokio::time::timeout(PATIENCE, asking).await.expect("the count in time");
}

/// Creates a stream, and declares publisher 0 on it.
pub(crate) async fn new_stream(connection: &stream::Connection, reference: &str) -> String {
    let name = unique_name("client");
    let (reference, stream) = (reference.into(), name.as_str().into());
    connection.call(command::Create { stream, ..Default::default() }).await.unwrap();
    connection
        .call(command::DeclarePublisher { reference, stream, ..Default::default() })
        .await
        .unwrap();
    name
}

/// The next `count` confirmed ids, sorted.
pub(crate) async fn confirmed(events: &mut stream::Events, count: usize) -> Vec<u64> {
    let mut ids = Vec::new();
    while ids.len() < count {
        ids.extend(
            event!(*events, stream::Event::Confirm(confirm) => confirm).view().publishing_ids,
        );
    }
    ids.sort();
    ids
}
