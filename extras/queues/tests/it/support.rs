//! Brokers to test on, and shorthands.

use std::net::SocketAddr;
use std::time::Duration;

use harewire_mock::{Broker, Version};
use harewire_queues::codec::amqp::{TableBuf, queue};
use harewire_queues::{Consumer, Delivery, Message, Session};
use harewire_testbed::{Relay, unique_name};

/// Long enough for any loaded machine. It only ever elapses in a test that fails.
const LIMIT: Duration = Duration::from_secs(120);

/// Runs each `async fn(Site)` on the mock as 4.2 and as 4.3, and on RabbitMQ, on both runtimes.
macro_rules! on_every_broker {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use $crate::support::{Site, in_time};

            #[tokio::test]
            async fn mock_4_2() {
                let broker = $crate::support::mock(harewire_mock::Version::V4_2);
                in_time(super::$test(Site::new(broker.amqp_addr()))).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn mock_4_3() {
                let broker = $crate::support::mock(harewire_mock::Version::V4_3);
                in_time(super::$test(Site::new(broker.amqp_addr()))).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs a broker"]
            async fn rabbitmq() {
                in_time(super::$test(Site::new(harewire_testbed::shared().amqp_addr()))).await;
            }
        }
    )*};
}

pub(crate) use on_every_broker;

pub(crate) fn mock(version: Version) -> Broker {
    Broker::builder().version(version).batch_confirms().start().unwrap()
}

/// A broker behind a relay.
pub(crate) struct Site {
    pub(crate) relay: Relay,
    direct: SocketAddr,
}

impl Site {
    pub(crate) fn new(direct: SocketAddr) -> Self {
        Self { relay: Relay::to(direct), direct }
    }

    /// A session through the relay.
    pub(crate) async fn session(&self) -> Session {
        Session::connect(&self.relay.amqp_uri()).await.unwrap()
    }

    /// A session that no fault of the relay touches.
    pub(crate) async fn outsider(&self) -> Session {
        Session::connect(&format!("amqp://{}", self.direct)).await.unwrap()
    }
}

pub(crate) async fn in_time<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(LIMIT, future).await.expect("it completes in time")
}

pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    in_time(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    })
    .await;
}

pub(crate) fn of_type(kind: &str) -> TableBuf {
    TableBuf::new().with("x-queue-type", kind).unwrap()
}

pub(crate) async fn new_queue(session: &Session, kind: &str) -> String {
    let name = unique_name("queues");
    session.declare_queue(&name, of_type(kind).view()).await.unwrap();
    name
}

pub(crate) async fn delete(session: &Session, name: &str) {
    session.call(queue::Delete { queue: name.into(), ..Default::default() }).await.unwrap();
}

/// Waits until exactly `count` messages are ready in the queue.
pub(crate) async fn await_ready(session: &Session, name: &str, count: u32) {
    let ask = queue::Declare { queue: name.into(), passive: true, ..Default::default() };
    while session.call(ask).await.unwrap().view().message_count != count {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// Stores a message for each number, with the number as its body.
pub(crate) async fn fill(session: &Session, queue: &str, numbers: impl IntoIterator<Item = u32>) {
    let publisher = session.publisher().open().await.unwrap();
    for number in numbers {
        publisher.send(Message::new("", queue, &number.to_string())).await.unwrap();
    }
    publisher.close().await.unwrap();
}

pub(crate) async fn consume(session: &Session, queue: &str) -> Consumer {
    session.consumer().queue(queue).open().await.unwrap()
}

pub(crate) async fn next(consumer: &mut Consumer) -> Delivery {
    in_time(consumer.next()).await.expect("another item").unwrap()
}

pub(crate) fn number(delivery: &Delivery) -> u32 {
    delivery.body().to_string().parse().unwrap()
}

/// Acknowledges the next `count` deliveries, and returns their numbers.
pub(crate) async fn take(consumer: &mut Consumer, count: usize) -> Vec<u32> {
    let mut numbers = Vec::new();
    for _ in 0..count {
        let delivery = next(consumer).await;
        numbers.push(number(&delivery));
        delivery.ack().await.unwrap();
    }
    numbers
}
