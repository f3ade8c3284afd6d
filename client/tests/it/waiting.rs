//! Who is woken, what counts as progress, and what an error says, against a scripted broker.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Wake, Waker};
use std::{io, pin::pin, time::Duration};

use harewire_client::ErrorKind;
use harewire_client::amqp::{Event, Options};
use harewire_client::codec::amqp::{
    Content, Frame, Method, Properties, ReplyCode, basic, channel, confirm, connection,
};
use tokio::time::{Instant, sleep};

use crate::script::{self, encoded};
use crate::support::{event, inspect, put, to};

const TIMEOUT: Duration = Duration::from_secs(2);

fn impatient() -> Options {
    let mut options = Options::default();
    (options.handshake.heartbeat, options.timeout, options.write_buffer) = (Some(0), TIMEOUT, 1000);
    options
}

struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[tokio::test(start_paused = true)]
async fn traffic_wakes_nobody_whom_it_does_not_concern() {
    let (mut peer, connection, channel, _events) = script::amqp(&impatient()).await;
    let other = peer.open_channel(&connection, 2).await;
    let wakes = Arc::new(Wakes(AtomicUsize::new(0)));
    let waker = Waker::from(wakes.clone());
    let (mut closed, mut call) = (pin!(connection.closed()), pin!(other.call(inspect("q"))));
    let (mut behind, mut close) = (pin!(other.call(inspect("q"))), pin!(other.close()));
    let cx = &mut Context::from_waker(&waker);
    assert!(closed.as_mut().poll(cx).is_pending() && call.as_mut().poll(cx).is_pending());
    assert!(behind.as_mut().poll(cx).is_pending() && close.as_mut().poll(cx).is_pending());
    peer.expect_amqp(2, "queue.declare").await;
    peer.expect_amqp(2, "channel.close").await;

    for _ in 0..20 {
        let script = async {
            peer.expect_amqp(1, "basic.qos").await;
            peer.method(1, basic::QosOk {}).await;
        };
        tokio::join!(channel.call(basic::Qos::default()), script).0.unwrap();
    }
    assert_eq!(wakes.0.load(Ordering::Relaxed), 0);
}

#[tokio::test(start_paused = true)]
async fn a_slow_link_times_nothing_out_while_our_bytes_flow() {
    let (mut peer, connection, channel, _events) = script::amqp(&impatient()).await;
    let client = async {
        put(&channel, "q", vec![0; 200_000]).await;
        put(&channel, "q", vec![0; 200_000]).await;
        connection.close().await.unwrap();
    };
    let script = async {
        while peer.amqp_frame().await.unwrap().view().name() != "connection.close" {
            sleep(TIMEOUT / 4).await;
        }
        peer.method(0, connection::CloseOk {}).await;
    };
    let start = Instant::now();
    tokio::join!(client, script);
    assert!(start.elapsed() > TIMEOUT * 10);
}

#[tokio::test(start_paused = true)]
async fn a_reply_may_take_long_to_arrive_but_other_traffic_excuses_none() {
    let (mut peer, _connection, channel, events) = script::amqp(&impatient()).await;
    drop(events);
    let body = &[7; 20_000];
    let script = async {
        peer.expect_amqp(1, "basic.get").await;
        let (method, properties) = (basic::GetOk::default(), Properties::EMPTY);
        let content = Content { channel: 1, method, properties, body };
        for piece in encoded(|out| content.encode(out, 4096).unwrap()).chunks(1000) {
            sleep(TIMEOUT / 2).await;
            peer.write(piece).await;
        }
    };
    let fetched = tokio::join!(channel.call(basic::Get::default()), script).0.unwrap();
    assert_eq!(fetched.into_message().unwrap().body()[..], *body);

    let chatter = async {
        loop {
            channel.try_send(basic::Ack::default()).unwrap();
            peer.amqp_frame().await;
            peer.content(1, basic::Deliver::default(), body).await;
            sleep(TIMEOUT / 10).await;
        }
    };
    let start = Instant::now();
    let error = tokio::select! {
        outcome = channel.call(basic::Qos::default()) => outcome.unwrap_err(),
        () = chatter => unreachable!(),
    };
    assert_eq!((error.kind(), start.elapsed()), (ErrorKind::TimedOut, TIMEOUT));
}

#[tokio::test(start_paused = true)]
async fn a_confirm_is_not_awaited_for_ever() {
    let (_peer, _connection, channel, _events) = script::amqp(&impatient()).await;
    channel.send(confirm::Select { nowait: true }).await.unwrap();
    let confirmation = channel.publish_confirmed(to("q"), Properties::EMPTY, "").await.unwrap();
    assert_eq!(
        confirmation.await.unwrap_err().to_string(),
        "waiting for a confirm timed out after 2s: the broker has not answered"
    );
}

#[tokio::test(start_paused = true)]
async fn a_crossed_close_that_is_never_answered_ends_the_channel_at_once() {
    let (mut peer, connection, channel, mut events) = script::amqp(&impatient()).await;
    let script = async {
        let close = peer.expect_amqp(1, "channel.close").await;
        let Frame::Method { method: Method::ChannelClose(close), .. } = close.view() else {
            unreachable!()
        };
        assert_eq!((close.reply_code.0, close.reply_text), (406, "é".repeat(127).as_str().into()));
        peer.method(1, channel::Close { reply_code: ReplyCode::NOT_FOUND, ..Default::default() })
            .await;
        peer.expect_amqp(1, "channel.close-ok").await;
    };
    let (start, reason) = (Instant::now(), "é".repeat(128));
    let error = tokio::join!(channel.close_with(ReplyCode(406), &reason), script).0.unwrap_err();
    assert_eq!((error.reply_code(), start.elapsed()), (Some(ReplyCode::NOT_FOUND), Duration::ZERO));
    event!(events, Event::ChannelClosed { channel: 1, .. } => ());

    let mut channels = Vec::new();
    for id in [2, 3, 1] {
        channels.push(peer.open_channel(&connection, id).await);
    }
    peer.method(1, channel::CloseOk {}).await;
    peer.method(0, connection::Unblocked {}).await;
    event!(events, Event::Unblocked => ());
    put(&channels[2], "q", "").await;
}

#[tokio::test(start_paused = true)]
async fn an_error_has_its_source_and_says_whether_to_try_again() {
    for (code, text, is_transient) in [
        (320, "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'", true),
        (530, "NOT_ALLOWED - connection refused: node connection limit (1) is reached", true),
        (530, "NOT_ALLOWED - access to vhost 'limit' refused for user 'guest'", false),
        (
            404,
            "NOT_FOUND - home node 'a' of durable queue 'q' in vhost '/' is down or inaccessible",
            true,
        ),
        (404, "NOT_FOUND - no queue 'stopped' in vhost '/'", false),
        (406, "PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out", true),
        (406, "PRECONDITION_FAILED - unknown delivery tag 1", false),
        (403, "ACCESS_REFUSED", false),
        (403, "ACCESS_REFUSED - queue 'q' in vhost '/' in exclusive use", true),
        (541, "INTERNAL_ERROR", false),
        (
            541,
            "INTERNAL_ERROR - access to vhost '/' refused for user 'guest': vhost '/' is down",
            true,
        ),
        (541, "INTERNAL_ERROR - timed out consuming from quorum queue 'q' in vhost '/'", true),
    ] {
        let (mut peer, connection, _channel, _events) = script::amqp(&impatient()).await;
        let (reply_code, reply_text) = (ReplyCode(code), text.into());
        peer.method(0, connection::Close { reply_code, reply_text, ..Default::default() }).await;
        assert_eq!(connection.closed().await.is_transient(), is_transient, "{text}");
    }

    let (peer, connection, channel, _events) = script::amqp(&impatient()).await;
    let too_long = channel.call(inspect(&"q".repeat(256))).await.unwrap_err();
    assert!(too_long.source().unwrap().is::<harewire_client::codec::EncodeError>());
    drop(peer);
    let cut = connection.closed().await;
    let source = cut.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(
        (source.kind(), cut.is_transient(), too_long.is_transient()),
        (io::ErrorKind::UnexpectedEof, true, false)
    );
}

#[tokio::test(start_paused = true)]
async fn a_publisher_that_is_not_polled_does_not_hold_up_those_behind_it() {
    let (mut peer, _connection, channel, _events) = script::amqp(&impatient()).await;
    let body = [0; 6000];
    put(&channel, "q", body).await;
    let mut neglected = pin!(put(&channel, "q", body));
    for _ in 0..2 {
        assert!(neglected.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
    let start = Instant::now();
    let client = async {
        for _ in 0..10 {
            put(&channel, "q", body).await;
        }
        neglected.await;
    };
    let script = async {
        for _ in 0..12 * 3 {
            peer.amqp_frame().await.unwrap();
        }
    };
    tokio::join!(client, script);
    assert!(start.elapsed() < TIMEOUT / 10, "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_not_polled_does_not_keep_its_channels_turn() {
    let (mut peer, _connection, channel, _events) = script::amqp(&impatient()).await;
    let call = || channel.call(basic::Qos::default());
    let (mut first, mut neglected) = (pin!(call()), pin!(call()));
    let cx = &mut Context::from_waker(Waker::noop());
    assert!(first.as_mut().poll(cx).is_pending() && neglected.as_mut().poll(cx).is_pending());
    let start = Instant::now();
    let client = async {
        call().await.unwrap();
        first.await.and(neglected.await).unwrap();
    };
    let script = async {
        for _ in 0..3 {
            peer.expect_amqp(1, "basic.qos").await;
            peer.method(1, basic::QosOk {}).await;
        }
    };
    tokio::join!(client, script);
    assert!(start.elapsed() < TIMEOUT / 10, "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_consume_that_is_dropped_while_its_tag_is_in_use_does_not_keep_its_channels_turn() {
    let (mut peer, _connection, channel, _events) = script::amqp(&impatient()).await;
    drop(peer.consume(&channel, "jobs", false).await);
    peer.expect_amqp(1, "basic.cancel").await;
    let again =
        channel.consume(basic::Consume { consumer_tag: "jobs".into(), ..Default::default() });
    assert!(tokio::time::timeout(TIMEOUT / 10, again).await.is_err());

    let script = async {
        peer.method(1, basic::CancelOk { consumer_tag: "jobs".into() }).await;
        peer.expect_amqp(1, "basic.qos").await;
        peer.method(1, basic::QosOk {}).await;
        Ok(())
    };
    tokio::try_join!(channel.call(basic::Qos::default()), script).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_comes_after_its_channels_close_has_timed_out_fails_the_connections() {
    let (mut peer, connection, channel, _) = script::amqp(&impatient()).await;
    drop(channel);
    peer.expect_amqp(1, "channel.close").await;
    sleep(2 * TIMEOUT).await;
    peer.method(1, channel::Close { reply_code: ReplyCode::NOT_FOUND, ..Default::default() }).await;
    peer.expect_amqp(1, "channel.close-ok").await;
    let script = async {
        peer.expect_amqp(0, "connection.close").await;
        peer.method(0, connection::CloseOk {}).await;
    };
    let closed = tokio::join!(connection.close(), script).0;
    assert_eq!(closed.unwrap_err().reply_code(), Some(ReplyCode::NOT_FOUND));
}
