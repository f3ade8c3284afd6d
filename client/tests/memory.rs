//! What a connection keeps alive. The whole process's memory is counted, so there is only one test.

#[allow(dead_code, reason = "only its AMQP half is used here")]
#[path = "it/script.rs"]
mod script;

use std::alloc::System;
use std::time::Duration;

use cap::Cap;
use harewire_client::amqp::{Event, Options};
use harewire_client::codec::amqp::{Properties, basic};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

#[test]
fn memory_follows_what_is_unread() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
    };
    let mut options = Options::default();
    (options.event_buffer, options.handshake.heartbeat) = (4 << 20, Some(0));
    runtime().block_on(an_idle_connection_is_small_whatever_it_carried(&options));
    script::PIPE_SIZE.set(256 * 1024);
    runtime().block_on(small_events_and_kept_bodies_do_not_keep_the_traffic_between_them_alive(
        &options,
    ));
    runtime().block_on(consumers_with_nothing_unread_hold_no_buffers(&options));
}

#[track_caller]
fn assert_grew_less(than: usize, before: usize) {
    let held = HEAP.allocated().saturating_sub(before);
    assert!(held < than, "{held} bytes are held");
}

async fn small_events_and_kept_bodies_do_not_keep_the_traffic_between_them_alive(
    options: &Options,
) {
    let (mut peer, _connection, channel, mut events) = script::amqp(options).await;
    let mut large = peer.consume(&channel, "large", true).await;

    // 120 MB pass, of which the events are 20 kB.
    let (between, before) = (script::delivery(1, "large", &[0; 60_000]), HEAP.allocated());
    for index in 0..2000 {
        peer.write(&script::delivery(1, "small", &[index as u8; 10])).await;
        peer.write(&between).await;
        large.next().await.unwrap().unwrap();
    }
    assert_grew_less(1 << 20, before);
    for index in 0..2000 {
        let Some(Event::Delivery(delivery)) = events.next().await else { panic!("a delivery") };
        assert_eq!(delivery.body()[..], [index as u8; 10]);
    }

    let mut bodies = Vec::new();
    for _ in 0..2000 {
        peer.write(&script::delivery(1, "large", &[0; 10])).await;
        peer.write(&between).await;
        bodies.push(large.next().await.unwrap().unwrap().into_body());
        large.next().await.unwrap().unwrap();
    }
    assert_grew_less(1 << 20, before);
}

async fn consumers_with_nothing_unread_hold_no_buffers(options: &Options) {
    let (mut peer, _connection, channel, _) = script::amqp(options).await;
    let (mut consumers, before) = (Vec::new(), HEAP.allocated());
    for tag in (0..300).map(|index| index.to_string()) {
        let mut consumer = peer.consume(&channel, &tag, true).await;
        peer.write(&script::delivery(1, &tag, &[0; 10]).repeat(2000)).await;
        for _ in 0..2000 {
            consumer.next().await.unwrap().unwrap();
        }
        consumers.push(consumer);
    }
    assert_grew_less(2 << 20, before);
}

async fn an_idle_connection_is_small_whatever_it_carried(options: &Options) {
    // The first connection starts the watchdog, which all share.
    let _first = script::amqp(options).await;
    let before = HEAP.allocated();
    let (mut peer, _connection, channel, mut events) = script::amqp(options).await;
    for size in [3 << 20, 3 << 20, 100_000, 100_000] {
        channel
            .publish(basic::Publish::default(), Properties::EMPTY, &vec![0; size])
            .await
            .unwrap();
        for _ in 0..2 + size.div_ceil(8184) {
            peer.amqp_frame().await;
        }
        peer.write(&script::delivery(1, "", &vec![0; size])).await;
        events.next().await;
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    peer.input = Default::default();
    // The scripted broker's pipe is in the count too.
    assert_grew_less(32_000, before);
}
