//! Calls, consumers and closes over AMQP 0-9-1.

use harewire_client::ErrorKind;
use harewire_client::amqp::Event;
use harewire_client::codec::amqp::{PropertiesBuf, PropertyFields, ReplyCode, TableBuf};
use harewire_client::codec::amqp::{
    access, basic, channel, confirm, connection, exchange, queue, tx,
};
use harewire_testbed::unique_name;

use crate::support::*;

#[tokio::test]
async fn every_request_gets_its_typed_reply() {
    let (connection, channel, _events) = open(&amqp_options()).await;
    let (queue, source, destination) =
        (new_queue(&channel).await, unique_name("from"), unique_name("to"));
    put(&channel, &queue, "one").await;
    await_ready(&channel, &queue, 1).await;
    let [queue, source, destination] =
        [&queue, &source, &destination].map(|name| name.as_str().into());

    for exchange in [source, destination] {
        channel
            .call(exchange::Declare { exchange, kind: "fanout".into(), ..Default::default() })
            .await
            .unwrap();
    }
    channel.call(exchange::Bind { destination, source, ..Default::default() }).await.unwrap();
    channel.call(exchange::Unbind { destination, source, ..Default::default() }).await.unwrap();
    channel.call(queue::Bind { queue, exchange: source, ..Default::default() }).await.unwrap();
    channel.call(queue::Unbind { queue, exchange: source, ..Default::default() }).await.unwrap();
    channel.call(exchange::Delete { exchange: source, ..Default::default() }).await.unwrap();
    assert_eq!(
        channel
            .call(queue::Purge { queue, ..Default::default() })
            .await
            .unwrap()
            .view()
            .message_count,
        1
    );
    assert_eq!(channel.call(access::Request::default()).await.unwrap().view().ticket, 1);
    assert!(channel.call(channel::Flow { active: true }).await.unwrap().view().active);
    channel.call(basic::Qos { prefetch_count: 1, ..Default::default() }).await.unwrap();
    channel.call(basic::Recover { requeue: true }).await.unwrap();
    let consumer = channel.call(basic::Consume { queue, ..Default::default() }).await.unwrap();
    let consumer_tag = consumer.view().consumer_tag;
    let cancelled = channel.call(basic::Cancel { consumer_tag, nowait: false }).await.unwrap();
    assert_eq!(cancelled.view().consumer_tag, consumer_tag);
    let empty = channel.call(basic::Get { queue, ..Default::default() }).await.unwrap();
    assert!(matches!(empty.view(), basic::GetReply::Empty(_)) && empty.into_message().is_none());
    assert_eq!(
        channel
            .call(queue::Delete { queue, ..Default::default() })
            .await
            .unwrap()
            .view()
            .message_count,
        0
    );

    channel.call(channel::Close::default()).await.unwrap();
    assert_eq!(channel.call(tx::Select {}).await.unwrap_err().kind(), ErrorKind::ClosedLocally);
    connection.call(connection::Close::default()).await.unwrap();
    assert_eq!(connection.open_channel().await.unwrap_err().kind(), ErrorKind::ClosedLocally);
}

#[tokio::test]
async fn a_transaction_shows_only_what_was_committed() {
    let (_connection, channel, _events) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    channel.call(tx::Select {}).await.unwrap();
    put(&channel, &queue, "rolled back").await;
    channel.call(tx::Rollback {}).await.unwrap();
    put(&channel, &queue, "committed").await;
    channel.call(tx::Commit {}).await.unwrap();
    let reply = channel
        .call(basic::Get { queue: queue.as_str().into(), ..Default::default() })
        .await
        .unwrap();
    let message = reply.into_message().unwrap();
    assert_eq!((&**message.body(), message.view().message_count), (&b"committed"[..], 0));
}

#[tokio::test]
async fn state_follows_what_is_sent_and_wrong_routes_are_refused() {
    let (connection, channel, mut events) = open(&amqp_options()).await;
    for error in [
        channel.call(confirm::Select { nowait: true }).await.unwrap_err(),
        channel.send(to("q")).await.unwrap_err(),
        channel.send(connection::Close::default()).await.unwrap_err(),
        connection.send(basic::Ack::default()).await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    }
    assert_eq!(put(&channel, "nowhere", "").await, None);

    channel.send(basic::Qos::default()).await.unwrap();
    assert_eq!(event!(events, Event::Frame(frame) => frame).view().name(), "basic.qos-ok");
    channel.send(confirm::Select { nowait: true }).await.unwrap();
    assert_eq!(put(&channel, "nowhere", "").await, Some(1));
    event!(events, Event::Confirm(confirm) if confirm.delivery_tag == 1 && confirm.ack => ());
    channel.send(channel::Close::default()).await.unwrap();
    event!(events, Event::ChannelClosed { cause, .. } if cause.kind() == ErrorKind::ClosedLocally => ());
    connection.send(connection::Close::default()).await.unwrap();
    event!(events, Event::Closed(cause) if cause.kind() == ErrorKind::ClosedLocally => ());
}

#[tokio::test]
async fn odd_headers_and_bodies_at_the_frame_edges_arrive_intact() {
    let mut options = amqp_options();
    options.handshake.frame_max = 8192;
    let (_connection, channel, mut events) = open(&options).await;
    let queue = new_queue(&channel).await;
    channel.call(from(&queue)).await.unwrap();
    for len in [0, 1, 8183, 8184, 8185, 1 << 20] {
        let body = Vec::from_iter((0..len).map(|at| at as u8));
        put(&channel, &queue, &body).await;
        assert!(
            *event!(events, Event::Delivery(delivery) => delivery).body() == body,
            "{len} bytes"
        );
    }

    // Another connection can publish a header frame far above this one's frame maximum.
    let (_connection, wide, _events) = open(&amqp_options()).await;
    let headers = TableBuf::new().with("big", &[0xff; 50_000][..]).unwrap();
    let fields = PropertyFields { headers: Some(headers.view()), ..Default::default() };
    wide.publish(to(&queue), &PropertiesBuf::new(&fields).unwrap(), b"").await.unwrap();
    assert_eq!(
        event!(events, Event::Delivery(delivery) => delivery).properties().fields().unwrap(),
        fields
    );
}

#[tokio::test]
async fn a_body_in_one_frame_is_not_copied_until_it_is_detached() {
    let (_connection, channel, mut events) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    put(&channel, &queue, "shared").await;
    channel.call(from(&queue)).await.unwrap();
    let delivery = event!(events, Event::Delivery(delivery) => delivery);
    let detached = delivery.detach();
    assert!(!std::ptr::eq(delivery.body().as_ptr(), detached.body().as_ptr()));
    assert_eq!((detached.body(), detached.view()), (delivery.body(), delivery.view()));
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_and_abandoned_calls_each_get_their_own_reply() {
    let (connection, channel, mut events) = open(&amqp_options()).await;
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..20 {
        let channel = channel.clone();
        tasks.spawn(async move {
            let name = unique_name("own");
            let declare = |queue| queue::Declare { queue, exclusive: true, ..Default::default() };
            tokio::time::timeout(std::time::Duration::ZERO, channel.call(declare("".into())))
                .await
                .ok();
            let reply = channel.call(declare(name.as_str().into())).await.unwrap();
            put(&channel, &name, "").await;
            assert_eq!(reply.view().queue, name);
        });
    }
    tasks.join_all().await;
    connection.close().await.unwrap();
    event!(events, Event::Closed(_) => ());
}

#[tokio::test]
async fn an_abandoned_get_or_open_loses_nothing() {
    let (connection, channel, mut events) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    put(&channel, &queue, "kept").await;
    abandon(channel.call(basic::Get { queue: queue.as_str().into(), no_ack: true, ticket: 0 }))
        .await;
    assert_eq!(event!(events, Event::Fetched(message) => message).body(), "kept");
    abandon(connection.open_channel()).await;
    event!(events, Event::ChannelClosed { channel: 2, .. } => ());
}

#[tokio::test]
async fn a_channel_error_has_the_brokers_reason_and_other_channels_survive() {
    let (connection, channel, mut events) = open(&amqp_options()).await;
    let (crossing, other) =
        (connection.open_channel().await.unwrap(), connection.open_channel().await.unwrap());
    let error = channel.call(inspect("no-such-queue")).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.reply_code()),
        (ErrorKind::ChannelClosed, Some(ReplyCode::NOT_FOUND))
    );
    assert!(error.broker_text().unwrap().contains("no-such-queue"));
    event!(events, Event::ChannelClosed { channel: 1, cause, .. } if cause.reply_code() == error.reply_code() => ());

    // The bad ack and our close leave in one write, so the two closes cross.
    crossing.send(basic::Ack { delivery_tag: 99, multiple: false }).await.unwrap();
    assert_eq!(
        crossing.close().await.unwrap_err().reply_code(),
        Some(ReplyCode::PRECONDITION_FAILED)
    );
    new_queue(&other).await;
    let (of_channel, of_connection) = tokio::join!(other.close(), connection.close());
    of_channel.and(of_connection).unwrap();
}

#[tokio::test]
async fn a_connection_error_reaches_every_waiter_with_the_brokers_reason() {
    let (connection, channel, mut events) = open(&amqp_options()).await;
    let other = connection.open_channel().await.unwrap();
    let (refused, closed) = tokio::join!(
        channel.call(basic::Qos { prefetch_size: 1, ..Default::default() }),
        connection.closed()
    );
    let later = other.call(tx::Select {}).await.unwrap_err();
    for cause in
        [refused.unwrap_err(), closed, later, event!(events, Event::Closed(cause) => cause)]
    {
        assert_eq!(
            (cause.kind(), cause.reply_code()),
            (ErrorKind::ConnectionClosed, Some(ReplyCode::NOT_IMPLEMENTED))
        );
        assert!(cause.broker_text().unwrap().contains("prefetch_size"), "{cause}");
    }
    assert!(events.next().await.is_none());
}

#[tokio::test]
async fn deleting_a_queue_cancels_its_consumer() {
    let (_connection, channel, mut events) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    channel.call(basic::Consume { consumer_tag: "mine".into(), ..from(&queue) }).await.unwrap();
    channel
        .call(queue::Delete { queue: queue.as_str().into(), ..Default::default() })
        .await
        .unwrap();
    event!(events, Event::Cancelled { channel: 1, consumer_tag, .. } if consumer_tag == "mine" => ());
}

#[tokio::test]
async fn deliveries_on_their_way_at_a_cancel_are_handed_over_and_at_a_drop_requeued() {
    let (connection, channel, mut events) = open(&amqp_options()).await;
    let (watcher, queue) = (connection.open_channel().await.unwrap(), new_queue(&channel).await);
    for _ in 0..500 {
        put(&channel, &queue, "x").await;
    }
    await_ready(&channel, &queue, 500).await;
    channel.call(basic::Consume { consumer_tag: "mine".into(), ..from(&queue) }).await.unwrap();
    channel.call(basic::Cancel { consumer_tag: "mine".into(), nowait: false }).await.unwrap();
    let handed_over = std::iter::from_fn(|| events.try_next()).count() as u32;
    assert!(handed_over > 0);
    await_ready(&watcher, &queue, 500 - handed_over).await;
    drop(channel);
    await_ready(&watcher, &queue, 500).await;
}
