//! Callers that keep their thread busy, or that run outside the connection's runtime.

use std::task::Poll;
use std::thread::sleep;
use std::time::{Duration, Instant};

use harewire_client::codec::amqp::{self as a, basic};
use harewire_client::codec::stream::{self as s, command};
use harewire_client::{ErrorKind, amqp, pace, stream};
use harewire_testbed::{Direction, Relay, wait_until};
use tokio::runtime::Builder;

use crate::support::*;

/// A broker gives a silent client up after three intervals at most, in which six are sent.
const HEARTBEATS: usize = 7;
const INTERVAL: u16 = 2;

/// Runs a test as the only future of a current-thread runtime, and as a task of the other kind.
fn on_both_runtimes<F: Future<Output = ()> + Send + 'static>(test: fn() -> F) {
    std::thread::scope(|scope| {
        scope
            .spawn(|| Builder::new_current_thread().enable_all().build().unwrap().block_on(test()));
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.block_on(runtime.spawn(test())).unwrap();
    });
}

fn amqp_relay() -> (Relay, amqp::Options) {
    let relay = Relay::to(amqp_addr());
    relay.record();
    let mut options: amqp::Options = relay.amqp_uri().parse().unwrap();
    options.handshake.heartbeat = Some(INTERVAL);
    (relay, options)
}

fn amqp_sent(relay: &Relay, name: &str) -> usize {
    let recorded = relay.recorded(Direction::ToServer);
    a::Frames::new(&recorded[0]).flatten().filter(|frame| frame.name() == name).count()
}

/// Keeps the thread for a while, and fails once the test has gone on for too long.
fn work(millis: u64, since: Instant) {
    assert!(since.elapsed() < PATIENCE, "the heartbeats never left");
    sleep(Duration::from_millis(millis));
}

#[test]
fn a_busy_publisher_keeps_its_connection_and_every_message() {
    on_both_runtimes(|| async {
        let (relay, options) = amqp_relay();
        let (connection, channel, _) = open(&options).await;
        let (queue, start, mut count) = (new_queue(&channel).await, Instant::now(), 0);
        while count % 50 != 0 || amqp_sent(&relay, "heartbeat") < HEARTBEATS {
            work(5, start);
            put(&channel, &queue, "x").await;
            count += 1;
        }
        connection.close().await.unwrap();
        await_ready(&open(&amqp_options()).await.1, &queue, count).await;
    });
}

#[test]
fn a_busy_consumer_keeps_its_connection_and_its_acks_leave_as_it_goes() {
    on_both_runtimes(|| async {
        let (relay, options) = amqp_relay();
        let (connection, channel, mut events) = open(&options).await;
        let queue = new_queue(&channel).await;
        for _ in 0..100 {
            put(&channel, &queue, "x").await;
        }
        channel.call(basic::Qos { prefetch_count: 100, ..Default::default() }).await.unwrap();
        channel.call(from(&queue)).await.unwrap();
        for done in 1..=100 {
            let delivery = event!(events, amqp::Event::Delivery(delivery) => delivery);
            sleep(Duration::from_millis(75));
            channel.ack(&delivery).await.unwrap();
            wait_until("the ack has left", || amqp_sent(&relay, "basic.ack") == done);
        }
        assert!(amqp_sent(&relay, "heartbeat") > 0);
        connection.close().await.unwrap();
        let (_connection, channel, _) = open(&amqp_options()).await;
        assert_eq!(channel.call(inspect(&queue)).await.unwrap().view().message_count, 0);
    });
}

#[test]
fn a_busy_stream_publisher_keeps_its_connection_and_hears_its_confirms() {
    on_both_runtimes(|| async {
        let relay = Relay::to(stream_addr());
        relay.record();
        let mut options: stream::Options = relay.stream_uri().parse().unwrap();
        options.handshake.heartbeat = Some(INTERVAL.into());
        let (connection, mut events) = stream::Connection::connect(&options).await.unwrap();
        new_stream(&connection, "").await;
        let heartbeats = || {
            let recorded = relay.recorded(Direction::ToServer);
            let frames = s::Frames::new(&recorded[0], s::Side::Client).flatten();
            frames.filter(|frame| *frame == s::Frame::HEARTBEAT).count()
        };
        let (start, mut count) = (Instant::now(), 0);
        while count % 50 != 0 || heartbeats() < HEARTBEATS {
            work(5, start);
            count += 1;
            connection.publish(0, |frames| frames.push(count, "x")).await.unwrap().unwrap();
        }
        assert_eq!(confirmed(&mut events, count as usize).await, Vec::from_iter(1..=count));
        connection.call(command::Metadata::default()).await.unwrap();
    });
}

#[test]
fn a_caller_who_turns_slow_after_a_tight_loop_is_noticed_at_once() {
    on_both_runtimes(|| async {
        let (relay, mut options) = amqp_relay();
        options.handshake.heartbeat = Some(0);
        let (connection, channel, _) = open(&options).await;
        for _ in 0..5000 {
            put(&channel, "nowhere", "").await;
        }
        connection.flush().await.unwrap();
        sleep(Duration::from_millis(50));
        put(&channel, "nowhere", "").await;
        wait_until("the last one has left", || amqp_sent(&relay, "basic.publish") == 5001);
    });
}

#[test]
fn a_short_rest_before_long_work_does_not_count_as_a_turn() {
    on_both_runtimes(|| async {
        let (relay, mut options) = amqp_relay();
        options.handshake.heartbeat = Some(0);
        let (_connection, channel, _) = open(&options).await;
        for round in 1..=3 {
            pace().await;
            tokio::time::sleep(Duration::from_millis(1)).await;
            channel.try_send(basic::RecoverAsync::default()).unwrap();
            sleep(Duration::from_millis(30));
            pace().await;
            wait_until("it has left", || amqp_sent(&relay, "basic.recover-async") == round);
        }
    });
}

#[test]
fn awaiting_one_connection_serves_another() {
    on_both_runtimes(|| async {
        let (relay, options) = amqp_relay();
        let (_idle, ..) = open(&options).await;
        let (_connection, channel, _) = open(&amqp_options()).await;
        let start = Instant::now();
        while amqp_sent(&relay, "heartbeat") < 2 {
            work(20, start);
            put(&channel, "nowhere", "").await;
        }
    });
}

#[tokio::test]
async fn a_busy_caller_leaves_turns_for_a_task_that_paces_too() {
    let (start, other) = (
        Instant::now(),
        tokio::spawn(async {
            for _ in 0..5 {
                pace().await;
                sleep(Duration::from_millis(10));
            }
        }),
    );
    while !other.is_finished() {
        work(10, start);
        pace().await;
    }
}

#[tokio::test]
async fn two_operations_in_one_select_still_yield() {
    let start = Instant::now();
    let other = tokio::spawn(tokio::time::sleep(Duration::from_millis(1)));
    while !other.is_finished() {
        work(1, start);
        tokio::select! {
            () = pace() => {}
            () = pace() => {}
        }
    }
}

#[tokio::test]
async fn pacing_ends_inside_an_executor_that_never_returns_to_the_runtime() {
    for _ in 0..3 {
        sleep(Duration::from_millis(20));
        block_on(pace());
    }
}

fn idle_runtime() -> tokio::runtime::Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn one_task_that_polls_ten_consumers_in_turn_keeps_its_connection() {
    on_both_runtimes(|| async {
        let (relay, options) = amqp_relay();
        let (connection, channel, _) = open(&options).await;
        let mut consumers = Vec::new();
        for _ in 0..10 {
            let queue = new_queue(&channel).await;
            for _ in 0..50 {
                put(&channel, &queue, "x").await;
            }
            consumers.push(channel.consume(from(&queue)).await.unwrap());
        }
        let start = Instant::now();
        while amqp_sent(&relay, "heartbeat") < HEARTBEATS {
            let any = std::future::poll_fn(|cx| {
                let mut polls = consumers.iter_mut().map(|consumer| consumer.poll_next(cx));
                polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
            });
            let delivery = any.await.unwrap().unwrap();
            work(400, start);
            channel.ack(&delivery).await.unwrap();
        }
        connection.close().await.unwrap();
    });
}

#[test]
fn a_handler_that_blocks_its_thread_keeps_its_connection_and_its_output_leaves() {
    on_both_runtimes(|| async {
        let (relay, options) = amqp_relay();
        let (connection, channel, _) = open(&options).await;
        let queue = new_queue(&channel).await;
        put(&channel, &queue, "x").await;
        let mut consumer = channel.consume(from(&queue)).await.unwrap();
        let delivery = consumer.next().await.unwrap().unwrap();
        put(&channel, "nowhere", vec![0; 16 << 20]).await;
        channel.ack(&delivery).await.unwrap();

        // Nothing is awaited from here to the close.
        wait_until("the body has left", || relay.bytes(Direction::ToServer) > 16 << 20);
        wait_until("the ack has left", || amqp_sent(&relay, "basic.ack") == 1);
        let before = relay.bytes(Direction::ToServer);
        let heartbeats = 8 * HEARTBEATS as u64;
        wait_until("heartbeats have left", || {
            relay.bytes(Direction::ToServer) >= before + heartbeats
        });
        connection.close().await.unwrap();
    });
}

#[test]
fn a_plain_thread_waits_for_room_and_gets_its_replies_while_the_runtime_is_idle() {
    let (relay, mut options) = amqp_relay();
    (options.write_buffer, options.handshake.heartbeat) = (10_000, Some(0));
    let runtime = idle_runtime();
    let (connection, channel, _) = runtime.block_on(open(&options));
    let queue = block_on(new_queue(&channel));
    relay.stall(Direction::ToServer);
    let (body, mut count) = ([0; 50_000], 0);
    let mut publish =
        || channel.try_publish(to(&queue), a::Properties::EMPTY, &body).map(|_| count += 1);
    wait_until("the buffer is full", || publish().is_err());
    std::thread::scope(|scope| {
        scope.spawn(|| (0..200).for_each(|_| _ = block_on(put(&channel, &queue, body))));
        relay.resume(Direction::ToServer);
    });
    while block_on(channel.call(inspect(&queue))).unwrap().view().message_count < count + 200 {}
    block_on(connection.close()).unwrap();
}

#[test]
fn timeouts_hold_on_other_executors_while_the_home_runtime_is_idle() {
    let (relay, mut options) = amqp_relay();
    (options.timeout, options.handshake.heartbeat) = (Duration::from_millis(200), Some(0));
    let home = idle_runtime();
    let (connection, _) = home.block_on(amqp::Connection::connect(&options)).unwrap();
    relay.stall(Direction::ToClient);
    assert_eq!(block_on(connection.open_channel()).unwrap_err().kind(), ErrorKind::TimedOut);
    let closed = idle_runtime().block_on(connection.close());
    assert_eq!(closed.unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn a_transport_of_the_callers_is_served_while_the_runtime_is_idle() {
    let (broker, home) = (harewire_mock::Broker::start().unwrap(), idle_runtime());
    let connect =
        async { amqp::Connection::connect_over(broker.connect_amqp(), &Default::default()).await };
    let (connection, _) = home.block_on(connect).unwrap();
    block_on(async { connection.open_channel().await.and(connection.close().await) }).unwrap();
}

#[test]
fn what_was_published_before_the_runtime_ended_is_written_and_its_close_awaited() {
    let ((relay, options), start) = (amqp_relay(), Instant::now());
    idle_runtime().block_on(async {
        let (_connection, channel, _) = open(&options).await;
        for _ in 0..10 {
            channel.try_publish(to("nowhere"), a::Properties::EMPTY, "x").unwrap();
        }
    });
    let received = relay.recorded(Direction::ToClient);
    let mut answers = a::Frames::new(&received[0]).flatten();
    let is_answered = answers.any(|frame| frame.name() == "connection.close-ok");
    assert!(is_answered || start.elapsed() >= Duration::from_secs(1));
    wait_until("all have left", || amqp_sent(&relay, "content-body") == 10);
}

#[test]
fn a_consumer_elsewhere_is_served_while_the_home_runtime_is_idle_and_nothing_is_due() {
    for is_on_tokio in [false, true] {
        let (mut options, home) = (amqp_options(), idle_runtime());
        options.handshake.heartbeat = Some(0);
        options.timeout = PATIENCE * 2;
        let (queue, mut consumer) = home.block_on(async {
            let (_, channel, _) = open(&options).await;
            let queue = new_queue(&channel).await;
            let consumer = channel.consume(from(&queue)).await.unwrap();
            // The last thing due is the release of the buffers, after a second.
            tokio::time::sleep(Duration::from_millis(1200)).await;
            (queue, consumer)
        });
        let receiver = std::thread::spawn(move || match is_on_tokio {
            true => idle_runtime().block_on(consumer.next()),
            false => block_on(consumer.next()),
        });
        idle_runtime().block_on(async {
            let (connection, channel, _) = open(&amqp_options()).await;
            put(&channel, &queue, "x").await;
            connection.close().await.unwrap();
        });
        wait_until("it is delivered", || receiver.is_finished());
        assert_eq!(receiver.join().unwrap().unwrap().unwrap().body(), "x");
    }
}

#[test]
fn the_end_of_a_runtime_closes_a_connection_that_still_has_handles() {
    let ((relay, options), runtime) = (amqp_relay(), idle_runtime());
    let (connection, channel, _) = runtime.block_on(open(&options));
    channel.try_publish(to("nowhere"), a::Properties::EMPTY, "x").unwrap();
    drop(runtime);
    assert_eq!((amqp_sent(&relay, "content-body"), amqp_sent(&relay, "connection.close")), (1, 1));
    assert_eq!(connection.ended().unwrap().kind(), harewire_client::ErrorKind::Io);
}
