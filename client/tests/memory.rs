//! What a connection keeps alive. The tests count the whole process's memory, so they take turns.

#[allow(dead_code, reason = "only its AMQP half is used here")]
#[path = "it/script.rs"]
mod script;

use std::alloc::System;
use std::time::Duration;

use cap::Cap;
use harewire_client::amqp::{Event, Options};
use harewire_client::codec::amqp::{Properties, basic};
use tokio::sync::{Mutex, MutexGuard};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

async fn take_turn() -> (MutexGuard<'static, ()>, Options) {
    static TURN: Mutex<()> = Mutex::const_new(());
    script::PIPE_SIZE.set(256 * 1024);
    let mut options = Options::default();
    (options.event_buffer, options.handshake.heartbeat) = (4 << 20, Some(0));
    (TURN.lock().await, options)
}

fn assert_grew_less(than: usize, before: usize) {
    let held = HEAP.allocated().saturating_sub(before);
    assert!(held < than, "{held} bytes are held");
}

#[tokio::test]
async fn small_unread_events_and_kept_bodies_do_not_keep_the_traffic_between_them_alive() {
    let (_turn, options) = take_turn().await;
    let (mut peer, _connection, channel, mut events) = script::amqp(&options).await;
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

#[tokio::test]
async fn consumers_with_nothing_unread_hold_no_buffers() {
    let (_turn, options) = take_turn().await;
    let (mut peer, _connection, channel, _) = script::amqp(&options).await;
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

#[tokio::test(start_paused = true)]
async fn an_idle_connection_is_small_whatever_it_carried() {
    let (_turn, options) = take_turn().await;
    script::PIPE_SIZE.set(4096);
    // The first connection starts the watchdog, which all share.
    let _first = script::amqp(&options).await;
    let before = HEAP.allocated();
    let (mut peer, _connection, channel, mut events) = script::amqp(&options).await;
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
    // The scripted broker's pipe and input are in the count too.
    assert_grew_less(48 * 1024, before);
}
