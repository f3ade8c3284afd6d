//! What unread events keep alive. It counts the whole process's memory, so it has one to itself.

use std::alloc::System;

use cap::Cap;
use harewire_client::amqp::{Connection, Event, Options};
use harewire_client::codec::amqp::{Properties, basic, queue};
use harewire_mock::Broker;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

#[tokio::test]
async fn small_unread_events_do_not_keep_the_traffic_between_them_alive() {
    let broker = Broker::start().unwrap();
    let mut options: Options = broker.amqp_uri().parse().unwrap();
    options.event_buffer = 4 << 20;
    let (connection, mut events) = Connection::connect(&options).await.unwrap();
    let channel = connection.open_channel().await.unwrap();
    let to =
        |queue: &'static str| basic::Publish { routing_key: queue.into(), ..Default::default() };
    for queue in ["small".into(), "large".into()] {
        channel.call(queue::Declare { queue, durable: true, ..Default::default() }).await.unwrap();
    }
    let consume = basic::Consume { queue: "small".into(), no_ack: true, ..Default::default() };
    channel.call(consume).await.unwrap();

    // 60 MB pass, of which the events are a thousand bytes.
    let (large, before) = (vec![0; 60_000], HEAP.allocated());
    for index in 0..1000 {
        channel.publish(to("small"), Properties::EMPTY, &[index as u8]).await.unwrap();
        channel.publish(to("large"), Properties::EMPTY, &large).await.unwrap();
        let get = basic::Get { queue: "large".into(), no_ack: true, ..Default::default() };
        assert!(channel.call(get).await.unwrap().into_message().is_some());
    }
    let held = HEAP.allocated().saturating_sub(before);
    assert!(held < options.event_buffer, "{held} bytes are held");

    for index in 0..1000 {
        let Some(Event::Delivery(delivery)) = events.next().await else { panic!("a delivery") };
        assert_eq!(delivery.body()[..], [index as u8]);
    }
}
