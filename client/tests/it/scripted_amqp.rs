//! AMQP 0-9-1 races, timers and misbehaviour that a real broker cannot be made to show on cue.

use std::time::Duration;

use harewire_client::ErrorKind;
use harewire_client::amqp::{Event, Options};
use harewire_client::codec::amqp::{
    Frame, Method, Properties, ReplyCode, basic, channel, confirm, connection, queue,
};
use tokio::time::{Instant, sleep, timeout};

use crate::script::{self, HEARTBEAT, encoded};
use crate::support::{abandon, event, inspect, put, to};

const INTERVAL: Duration = Duration::from_secs(HEARTBEAT as u64);

fn quiet() -> Options {
    let mut options = Options::default();
    options.handshake.heartbeat = Some(0);
    options
}

fn not_found() -> channel::Close<'static> {
    channel::Close {
        reply_code: ReplyCode::NOT_FOUND,
        reply_text: "no such thing".into(),
        class_id: 60,
        method_id: 40,
    }
}

#[tokio::test(start_paused = true)]
async fn heartbeats_go_out_for_minutes_while_nobody_reads_events_and_our_pause_is_not_the_peers_fault()
 {
    let mut options = Options::default();
    options.event_buffer = 100;
    let (mut peer, _connection, channel, mut events) = script::amqp(&options).await;
    peer.content(1, basic::Deliver::default(), &[0; 1000]).await;
    for _ in 0..60 {
        let start = Instant::now();
        assert_eq!(peer.amqp_frame().await.unwrap().view(), Frame::HEARTBEAT);
        assert_eq!(start.elapsed(), INTERVAL / 2);
    }

    let error = channel.call(inspect("q")).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "queue.declare timed out after 30s: reading is paused because events are not being read"
    );
    event!(events, Event::Delivery(_) => ());
    let resumed = Instant::now();
    event!(events, Event::Closed(cause) if cause.kind() == ErrorKind::HeartbeatMissed => ());
    assert_eq!(resumed.elapsed(), INTERVAL * 2);
}

#[tokio::test(start_paused = true)]
async fn no_heartbeat_is_sent_or_expected_when_they_are_off() {
    let (mut peer, connection, _channel, _events) = script::amqp(&quiet()).await;
    assert!(timeout(INTERVAL * 1000, peer.amqp_frame()).await.is_err());
    assert!(timeout(INTERVAL, connection.closed()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn any_byte_counts_as_life_and_silence_ends_the_connection_on_time() {
    let (mut peer, connection, _channel, _events) = script::amqp(&Options::default()).await;
    for byte in &encoded(|out| Frame::HEARTBEAT.encode(out).unwrap())[..7] {
        sleep(INTERVAL * 3 / 2).await;
        peer.write(&[*byte]).await;
    }
    let last_byte = Instant::now();
    assert_eq!(connection.closed().await.kind(), ErrorKind::HeartbeatMissed);
    assert_eq!(last_byte.elapsed(), INTERVAL * 2);
}

#[tokio::test(start_paused = true)]
async fn crossing_channel_closes_keep_the_brokers_reason_and_discard_stragglers() {
    let (mut peer, connection, channel, mut events) = script::amqp(&quiet()).await;
    let other = peer.open_channel(&connection, 2).await;
    let script = async {
        peer.expect_amqp(1, "channel.close").await;
        peer.content(1, basic::Deliver::default(), b"straggler").await;
        peer.method(1, not_found()).await;
        peer.expect_amqp(1, "channel.close-ok").await;
        peer.method(1, channel::CloseOk {}).await;
    };
    let error = tokio::join!(channel.close(), script).0.unwrap_err();
    assert_eq!(
        (error.kind(), error.reply_code()),
        (ErrorKind::ChannelClosed, Some(ReplyCode::NOT_FOUND))
    );
    assert_eq!(error.broker_text(), Some("no such thing"));
    event!(events, Event::ChannelClosed { channel: 1, .. } => ());

    put(&other, "q", "").await;
    peer.expect_amqp(2, "basic.publish").await;
}

#[tokio::test(start_paused = true)]
async fn crossing_connection_closes_end_every_close_with_the_brokers_reason() {
    let (mut peer, connection, channel, _events) = script::amqp(&quiet()).await;
    let script = async {
        peer.expect_amqp(1, "channel.close").await;
        peer.expect_amqp(0, "connection.close").await;
        peer.method(
            0,
            connection::Close { reply_code: ReplyCode::CONNECTION_FORCED, ..Default::default() },
        )
        .await;
        peer.expect_amqp(0, "connection.close-ok").await;
        assert_eq!(peer.amqp_frame().await, None);
    };
    let (of_channel, of_connection, ()) =
        tokio::join!(biased; channel.close(), connection.close(), script);
    for outcome in [of_channel, of_connection] {
        assert_eq!(outcome.unwrap_err().reply_code(), Some(ReplyCode::CONNECTION_FORCED));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stale_handle_never_reaches_the_channel_that_took_its_id() {
    let (mut peer, connection, stale, mut events) = script::amqp(&quiet()).await;
    let _others =
        (peer.open_channel(&connection, 2).await, peer.open_channel(&connection, 3).await);
    assert_eq!(connection.open_channel().await.unwrap_err().to_string(), "all 3 channels are open");

    peer.method(1, not_found()).await;
    peer.expect_amqp(1, "channel.close-ok").await;
    event!(events, Event::ChannelClosed { channel: 1, .. } => ());
    let fresh = peer.open_channel(&connection, 1).await;
    assert_eq!(
        stale.try_send(basic::Ack::default()).unwrap_err().reply_code(),
        Some(ReplyCode::NOT_FOUND)
    );
    drop(stale);
    put(&fresh, "q", "").await;
    peer.expect_amqp(1, "basic.publish").await;
}

#[tokio::test(start_paused = true)]
async fn a_fetched_message_becomes_an_event_if_its_caller_gives_up_after_it_arrived() {
    let (mut peer, _connection, channel, mut events) = script::amqp(&quiet()).await;
    let mut get = Box::pin(channel.call(basic::Get::default()));
    abandon(&mut get).await;
    peer.expect_amqp(1, "basic.get").await;
    peer.content(1, basic::GetOk::default(), b"kept").await;
    peer.method(0, connection::Unblocked {}).await;
    event!(events, Event::Unblocked => ());
    drop(get);
    assert_eq!(event!(events, Event::Fetched(message) => message).body(), "kept");
}

#[tokio::test(start_paused = true)]
async fn a_full_write_buffer_holds_publishes_back_whole_and_lets_acks_and_reads_through() {
    let mut options = quiet();
    options.write_buffer = 10_000;
    let (mut peer, connection, channel, mut events) = script::amqp(&options).await;
    // A message larger than the bound is admitted, and the next has to wait.
    put(&channel, "large", vec![1; 50_000]).await;
    abandon(channel.publish(to("abandoned"), Properties::EMPTY, b"never")).await;
    assert_eq!(
        channel.try_send(basic::RecoverAsync::default()).unwrap_err().kind(),
        ErrorKind::Full
    );
    let error = channel.publish(to("late"), Properties::EMPTY, b"never").await.unwrap_err();
    assert_eq!(error.to_string(), "basic.publish timed out after 30s: the broker is not reading");
    assert_eq!(connection.flush().await.unwrap_err().kind(), ErrorKind::TimedOut);

    channel.try_send(basic::Ack::default()).unwrap();
    peer.content(1, basic::Deliver::default(), b"still reading").await;
    event!(events, Event::Delivery(_) => ());

    let script = async {
        for name in ["basic.publish", "content-header"]
            .into_iter()
            .chain(["content-body"; 7])
            .chain(["basic.ack"])
        {
            peer.expect_amqp(1, name).await;
        }
    };
    tokio::join!(connection.flush(), script).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn dropping_the_receiver_discards_events_and_lets_replies_flow() {
    let mut options = quiet();
    options.event_buffer = 100;
    let (mut peer, _connection, channel, events) = script::amqp(&options).await;
    peer.content(1, basic::Deliver::default(), &[0; 1000]).await;
    let script = async {
        peer.expect_amqp(1, "queue.declare").await;
        drop(events);
        peer.content(1, basic::Deliver::default(), &[0; 100_000]).await;
        peer.method(1, queue::DeclareOk { message_count: 7, ..Default::default() }).await;
    };
    assert_eq!(tokio::join!(channel.call(inspect("q")), script).0.unwrap().view().message_count, 7);
}

#[tokio::test(start_paused = true)]
async fn a_close_gets_through_unread_events() {
    let mut options = quiet();
    options.event_buffer = 100;
    let (mut peer, connection, _channel, _events) = script::amqp(&options).await;
    peer.content(1, basic::Return::default(), &[0; 1000]).await;
    let script = async {
        peer.expect_amqp(0, "connection.close").await;
        peer.content(1, basic::Return::default(), &[0; 100_000]).await;
        peer.method(0, connection::CloseOk {}).await;
    };
    let unseen = tokio::join!(connection.close(), script).0.unwrap_err();
    assert_eq!(unseen.to_string().matches("no queue took").count(), 2, "{unseen}");
    assert!(
        connection.closed().await.to_string().ends_with("events beyond the budget were dropped")
    );
}

#[tokio::test(start_paused = true)]
async fn dropping_the_handles_sends_what_is_waiting_and_gives_up_on_a_silent_broker() {
    let (mut peer, connection, channel, mut events) = script::amqp(&quiet()).await;
    put(&channel, "q", "").await;
    drop((connection, channel));
    for (channel, name) in
        [(1, "basic.publish"), (1, "content-header"), (1, "channel.close"), (0, "connection.close")]
    {
        peer.expect_amqp(channel, name).await;
    }
    let cause = event!(events, Event::Closed(cause) => cause);
    assert_eq!(
        cause.to_string(),
        "closing the connection timed out after 30s: the broker has not answered"
    );
    assert!(events.next().await.is_none());
    assert_eq!(peer.amqp_frame().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_broken_frame_ends_the_connection_after_the_events_before_it() {
    let body_alone = encoded(|out| Frame::Body { channel: 1, payload: b"x" }.encode(out).unwrap());
    for (bytes, expected) in [
        (&[9][..], "cannot read the frame type at byte 0"),
        (&[3, 0, 1, 0xff, 0xff, 0xff, 0xff], "above the limit of 16777216"),
        (&body_alone, "unexpected content-body on channel 1"),
    ] {
        let (mut peer, _connection, channel, mut events) = script::amqp(&quiet()).await;
        channel.send(confirm::Select { nowait: true }).await.unwrap();
        peer.expect_amqp(1, "confirm.select").await;
        for _ in 0..3 {
            put(&channel, "q", "").await;
            peer.expect_amqp(1, "basic.publish").await;
            peer.expect_amqp(1, "content-header").await;
        }
        peer.method(1, basic::Nack { delivery_tag: 3, multiple: true, requeue: false }).await;
        peer.write(bytes).await;
        event!(events, Event::Confirm(confirm) if confirm.delivery_tag == 3 && confirm.multiple && !confirm.ack => ());
        let cause =
            event!(events, Event::Closed(cause) if cause.kind() == ErrorKind::Protocol => cause);
        assert!(cause.to_string().contains(expected), "{cause}");
        let close = peer.expect_amqp(0, "connection.close").await;
        let Frame::Method { method: Method::ConnectionClose(close), .. } = close.view() else {
            unreachable!()
        };
        assert_eq!(close.reply_code.0, if bytes == body_alone { 505 } else { 501 });
    }
}

#[tokio::test(start_paused = true)]
async fn the_brokers_reason_wins_over_the_failed_write_that_follows_it() {
    let (mut peer, connection, channel, _events) = script::amqp(&quiet()).await;
    peer.method(
        0,
        connection::Close { reply_code: ReplyCode::INTERNAL_ERROR, ..Default::default() },
    )
    .await;
    drop(peer);
    channel.try_publish(to("q"), Properties::EMPTY, "").ok();
    assert_eq!(connection.closed().await.reply_code(), Some(ReplyCode::INTERNAL_ERROR));
}

#[tokio::test(start_paused = true)]
async fn methods_without_an_event_of_their_own_can_be_seen() {
    let (mut peer, _connection, _channel, mut events) = script::amqp(&quiet()).await;
    peer.method(1, channel::Flow { active: false }).await;
    assert_eq!(
        event!(events, Event::Frame(frame) => frame).view(),
        Frame::method(1, channel::Flow { active: false })
    );
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_never_rests_does_not_starve_the_others() {
    let mut options = quiet();
    options.write_buffer = 1000;
    let (mut peer, _connection, channel, _events) = script::amqp(&options).await;
    let (publisher, asker) = (channel.clone(), channel.clone());
    tokio::spawn(async move {
        while publisher.publish(to("q"), Properties::EMPTY, &[0; 5000]).await.is_ok() {}
    });
    tokio::spawn(async move { while asker.call(basic::Qos::default()).await.is_ok() {} });
    tokio::task::yield_now().await;
    let call = tokio::spawn(async move { channel.call(inspect("q")).await.map(drop) });

    for _ in 0..100 {
        match peer.amqp_frame().await.unwrap().view().name() {
            "basic.qos" => peer.method(1, basic::QosOk {}).await,
            "queue.declare" => {
                peer.method(1, queue::DeclareOk::default()).await;
                return call.await.unwrap().unwrap();
            }
            _ => {}
        }
    }
    panic!("the call was never written");
}

#[tokio::test(start_paused = true)]
async fn deliveries_that_the_broker_will_not_requeue_survive_a_close() {
    let (mut peer, _connection, channel, mut events) = script::amqp(&quiet()).await;
    channel
        .send(basic::Consume { no_ack: true, nowait: true, ..Default::default() })
        .await
        .unwrap();
    drop(channel);
    peer.content(1, basic::Deliver::default(), b"only copy").await;
    assert_eq!(event!(events, Event::Delivery(delivery) => delivery).body(), "only copy");
}

#[tokio::test(start_paused = true)]
async fn the_brokers_text_cannot_break_a_log_line() {
    let (mut peer, _connection, _channel, mut events) = script::amqp(&quiet()).await;
    peer.method(1, channel::Close { reply_text: "é\n\x1b[2J".into(), ..Default::default() }).await;
    let cause = event!(events, Event::ChannelClosed { cause, .. } => cause);
    assert!(cause.to_string().ends_with("é\\n\\u{1b}[2J"), "{cause}");
    assert_eq!(cause.broker_text(), Some("é\n\x1b[2J"));
}

#[test]
fn stopping_the_runtime_wakes_waiters_elsewhere() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let first = runtime();
    let (_peer, connection, _channel, _events) = first.block_on(script::amqp(&quiet()));
    drop(first);
    assert_eq!(
        runtime().block_on(connection.closed()).to_string(),
        "the connection's task was stopped with its runtime"
    );
}

#[tokio::test(start_paused = true)]
async fn publishers_wait_while_the_broker_has_stopped_their_channel() {
    let (mut peer, connection, stopped, mut events) = script::amqp(&quiet()).await;
    let other = peer.open_channel(&connection, 2).await;
    peer.method(1, channel::Flow { active: false }).await;
    event!(events, Event::Frame(_) => ());
    peer.expect_amqp(1, "channel.flow-ok").await;

    let refused = stopped.try_publish(to("q"), Properties::EMPTY, "").unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Full);
    let script = async {
        sleep(INTERVAL).await;
        put(&other, "q", "").await;
        peer.expect_amqp(2, "basic.publish").await;
        peer.expect_amqp(2, "content-header").await;
        peer.method(1, channel::Flow { active: true }).await;
        peer.expect_amqp(1, "channel.flow-ok").await;
        peer.expect_amqp(1, "basic.publish").await;
    };
    tokio::join!(put(&stopped, "q", ""), script);
}

#[tokio::test(start_paused = true)]
async fn a_channel_whose_close_times_out_ends_its_consumers_even_if_nobody_awaits_it() {
    for is_awaited in [true, false] {
        let (mut peer, _connection, channel, _events) = script::amqp(&quiet()).await;
        let mut consumer = peer.consume(&channel, "c", false).await;
        match is_awaited {
            true => assert_eq!(channel.close().await.unwrap_err().kind(), ErrorKind::TimedOut),
            false => channel.try_send(channel::Close::default()).unwrap(),
        }
        assert_eq!(
            consumer.next().await.unwrap().unwrap_err().to_string(),
            "channel.close timed out after 30s: the broker has not answered"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_oversized_delivery_can_be_rejected_and_the_next_one_arrives() {
    let mut options = quiet();
    options.limits.body_size = 100;
    let (mut peer, _connection, channel, _events) = script::amqp(&options).await;
    let mut consumer = peer.consume(&channel, "c", false).await;
    for (delivery_tag, size) in [(1, 101), (2, 100), (3, 101)] {
        let deliver =
            basic::Deliver { consumer_tag: "c".into(), delivery_tag, ..Default::default() };
        peer.content(1, deliver, &[0; 101][..size]).await;
    }
    let error = consumer.next().await.unwrap().unwrap_err();
    let reject = error.oversized().and_then(|message| message.reject(false));
    assert_eq!((error.kind(), reject.unwrap().delivery_tag), (ErrorKind::Oversized, 1));
    assert_eq!(consumer.next().await.unwrap().unwrap().delivery_tag(), 2);

    drop(consumer);
    peer.expect_amqp(1, "basic.cancel").await;
    let requeue = basic::Nack { delivery_tag: 3, multiple: false, requeue: true };
    assert_eq!(peer.expect_amqp(1, "basic.nack").await.view(), Frame::method(1, requeue));
}

#[tokio::test(start_paused = true)]
async fn a_prefetch_of_most_of_the_budget_holds_up_no_reply() {
    for (body_size, is_trickle) in [(10, false), (10, true), (3000, false), (100_000, false)] {
        let mut options = quiet();
        options.event_buffer = 1 << 20;
        let (mut peer, connection, channel, _events) = script::amqp(&options).await;
        let other = peer.open_channel(&connection, 2).await;
        let _unread = peer.consume(&channel, "c", false).await;
        let delivery = script::delivery(1, "c", &vec![0; body_size]);
        for _ in 0..options.event_buffer * 8 / 10 / delivery.len() {
            peer.write(&delivery).await;
            if is_trickle {
                tokio::task::yield_now().await;
            }
        }
        let script = async {
            peer.expect_amqp(2, "basic.qos").await;
            peer.method(2, basic::QosOk {}).await;
        };
        tokio::join!(other.call(basic::Qos::default()), script).0.unwrap();
    }
}
