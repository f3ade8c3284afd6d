//! Stream races, timers and misbehaviour that a real broker cannot be made to show on cue.

use std::time::Duration;

use harewire_client::ErrorKind;
use harewire_client::codec::stream::{
    ChunkBuf, ChunkHeader, Frame, OffsetSpec, ResponseCode, UnknownCommand, command,
};
use harewire_client::stream::{Event, Options};
use tokio::time::Instant;

use crate::script::{self, HEARTBEAT, encoded};
use crate::support::{abandon, event};

fn quiet() -> Options {
    let mut options = Options::default();
    options.handshake.heartbeat = Some(0);
    options
}

fn offset(correlation_id: u32, offset: u64) -> command::QueryOffsetResponse {
    command::QueryOffsetResponse { correlation_id, offset, ..Default::default() }
}

#[tokio::test(start_paused = true)]
async fn heartbeats_start_after_open_and_silence_ends_the_connection_on_time() {
    let (mut peer, connection, _events) = script::stream(&Options::default()).await;
    let opened = Instant::now();
    peer.expect_stream("heartbeat").await;
    assert_eq!(opened.elapsed(), Duration::from_secs(HEARTBEAT.into()) / 2);
    assert_eq!(connection.closed().await.kind(), ErrorKind::HeartbeatMissed);
    assert_eq!(opened.elapsed(), Duration::from_secs(HEARTBEAT.into()) * 2);
}

#[tokio::test(start_paused = true)]
async fn responses_find_their_callers_in_any_order_and_a_late_one_goes_to_nobody() {
    let (mut peer, connection, mut events) = script::stream(&quiet()).await;
    let query = || connection.call(command::QueryOffset::default());
    abandon(query()).await;
    let script = async {
        let mut ids = Vec::new();
        for _ in 0..3 {
            ids.push(peer.expect_stream("query-offset").await);
        }
        // The broker numbers its own requests, so their ids can collide with ours.
        peer.command(command::ConsumerUpdate {
            correlation_id: ids[1],
            subscription_id: 4,
            active: true,
        })
        .await;
        for index in [0, 2, 1] {
            peer.command(offset(ids[index], index as u64)).await;
        }
    };
    let (first, second, ()) = tokio::join!(biased; query(), query(), script);
    assert_eq!((first.unwrap().view().offset, second.unwrap().view().offset), (1, 2));
    event!(events, Event::ConsumerUpdate(update) if update.subscription_id == 4 => ());
    assert!(events.try_next().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_chunk_in_the_same_read_as_the_subscribe_response_is_delivered() {
    let (mut peer, connection, mut events) = script::stream(&quiet()).await;
    let chunk = ChunkBuf::new(ChunkHeader::new(9, 0));
    let script = async {
        let correlation_id = peer.expect_stream("subscribe").await;
        let both = encoded(|out| {
            Frame::from(command::SubscribeResponse { correlation_id, ..Default::default() })
                .encode(out)
                .unwrap();
            Frame::from(command::Deliver::new(1, chunk.view())).encode(out).unwrap();
        });
        peer.write(&both).await;
    };
    tokio::join!(connection.call(command::Subscribe::new(1, "s", OffsetSpec::First, 1)), script)
        .0
        .unwrap();
    assert_eq!(event!(events, Event::Delivery(deliver) => deliver).view().chunk(), chunk.view());
}

#[tokio::test(start_paused = true)]
async fn what_would_cost_the_connection_is_refused_before_it_is_sent() {
    let (mut peer, connection, _events) = script::stream(&quiet()).await;
    let long = "é".repeat(128);
    for (frame, kind) in [
        (Frame::from(command::StreamStats::default()), ErrorKind::Unsupported),
        (command::CreateSuperStream::default().into(), ErrorKind::Unsupported),
        (command::Credit { subscription_id: 0, credit: -1 }.into(), ErrorKind::InvalidInput),
        (
            command::StoreOffset { reference: long.as_str().into(), ..Default::default() }.into(),
            ErrorKind::InvalidInput,
        ),
    ] {
        assert_eq!(connection.send(frame).await.unwrap_err().kind(), kind, "{frame:?}");
    }
    assert_eq!(connection.update_secret("new").await.unwrap_err().kind(), ErrorKind::Unsupported);
    let filtered = connection
        .publish(0, |frames| frames.push(1, "a").and(frames.push_filtered(2, "red", "b")))
        .await;
    assert_eq!(filtered.unwrap_err().kind(), ErrorKind::Unsupported);

    connection.send(UnknownCommand { key: 0x77, version: 1, body: b"" }).await.unwrap();
    peer.expect_stream("unknown").await;
}

#[tokio::test(start_paused = true)]
async fn credit_and_answers_pass_a_full_write_buffer() {
    let mut options = quiet();
    options.write_buffer = 1000;
    let (_peer, connection, _events) = script::stream(&options).await;
    connection.publish(0, |frames| frames.push(1, [0; 8000])).await.unwrap().unwrap();
    let error = connection.publish(0, |_| -> u8 { panic!("there is no room") }).await.unwrap_err();
    assert_eq!(error.to_string(), "publish timed out after 30s: the broker is not reading");
    assert_eq!(
        connection.try_send(command::StoreOffset::default()).unwrap_err().kind(),
        ErrorKind::Full
    );
    connection.try_send(command::Credit::default()).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_close_from_the_broker_is_answered_and_reaches_every_waiter() {
    let (mut peer, connection, mut events) = script::stream(&quiet()).await;
    let script = async {
        peer.expect_stream("query-offset").await;
        let (code, reason) = (ResponseCode::FRAME_TOO_LARGE, "frame too large".into());
        peer.command(command::Close { correlation_id: 1, response_code: code, reason }).await;
        assert_eq!(peer.expect_stream("close-response").await, 1);
        assert_eq!(peer.stream_frame().await, None);
    };
    let error =
        tokio::join!(connection.call(command::QueryOffset::default()), script).0.unwrap_err();
    for cause in [
        error,
        event!(events, Event::Closed(cause) => cause),
        connection.close().await.unwrap_err(),
    ] {
        assert_eq!(cause.kind(), ErrorKind::ConnectionClosed);
        assert_eq!(cause.response_code(), Some(ResponseCode::FRAME_TOO_LARGE));
        assert_eq!(cause.broker_text(), Some("frame too large"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_of_the_wrong_kind_is_a_protocol_error() {
    let (mut peer, connection, _events) = script::stream(&quiet()).await;
    let script = async {
        let id = peer.expect_stream("create").await;
        peer.command(offset(id, 0)).await;
        peer.expect_stream("close").await;
    };
    let error = tokio::join!(connection.call(command::Create::default()), script).0.unwrap_err();
    assert_eq!(error.to_string(), "the broker answered command 0x000d with query-offset-response");
}
