//! Confirms, consumers, channels and subscriptions that tasks await on their own.

use harewire_client::amqp::Event;
use harewire_client::codec::amqp::{
    Method, Properties, PropertyFields, ReplyCode, TableBuf, basic, confirm, queue,
};
use harewire_client::codec::stream::{OffsetSpec, ResponseCode, Scratch, command};
use harewire_client::{ErrorKind, stream};
use tokio::task::JoinSet;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn eight_tasks_on_one_channel_each_get_their_own_acks_and_nacks() {
    let (connection, channel, mut events) = open(&amqp_options()).await;
    let taking = new_queue(&channel).await;
    let limit = TableBuf::new().with("x-max-length", 0).unwrap();
    let limit = limit.with("x-overflow", "reject-publish").unwrap();
    let full = queue::Declare { exclusive: true, arguments: limit.view(), ..Default::default() };
    let full = channel.call(full).await.unwrap().view().queue.to_string();
    let early = channel.publish_confirmed(to(&taking), Properties::EMPTY, "x").await;
    assert_eq!(early.unwrap_err().kind(), ErrorKind::InvalidInput);
    channel.call(confirm::Select::default()).await.unwrap();

    let mut tasks = JoinSet::new();
    for _ in 0..8 {
        let (channel, queues) = (channel.clone(), [taking.clone(), full.clone()]);
        tasks.spawn(async move {
            let (persistent, mut waiting) =
                (PropertyFields { delivery_mode: Some(2), ..Default::default() }, Vec::new());
            for queue in queues.iter().cycle().take(200) {
                waiting.push(channel.publish_confirmed(to(queue), persistent, "x").await.unwrap());
                drop(channel.publish_confirmed(to(&queues[1]), persistent, "x").await.unwrap());
            }
            for (confirmation, nack) in
                waiting.into_iter().zip([None, Some(ErrorKind::Nacked)].iter().cycle())
            {
                assert_eq!(confirmation.await.err().map(|error| error.kind()), *nack);
            }
        });
    }
    tasks.join_all().await;
    await_ready(&channel, &taking, 800).await;
    let unseen = connection.close().await.unwrap_err();
    assert!(unseen.kind() == ErrorKind::Nacked && unseen.to_string().ends_with("more refusals"));
    event!(events, Event::Closed(_) => ());
}

#[tokio::test]
async fn a_returned_message_never_counts_as_routed_and_blames_no_other() {
    let (_connection, channel, _) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    channel.call(confirm::Select::default()).await.unwrap();
    let headers = TableBuf::new().with("z", 1).unwrap().with("a", 2).unwrap();
    let fields = PropertyFields {
        delivery_mode: Some(2),
        headers: Some(headers.view()),
        ..Default::default()
    };
    let mut waiting = Vec::new();
    for key in [&queue, "dropped", "nowhere", &queue, "nowhere"] {
        let publish = basic::Publish { mandatory: true, ..to(key) };
        let confirmation = channel.publish_confirmed(publish, fields, &[0; 200_000]).await.unwrap();
        waiting.extend((key != "dropped").then_some((confirmation, key)));
    }
    for (confirmation, key) in waiting {
        let expected = (key == "nowhere").then_some(ErrorKind::Returned);
        assert_eq!(confirmation.await.err().map(|error| error.kind()), expected);
    }
}

#[tokio::test]
async fn a_consumer_that_has_ended_never_cancels_the_one_that_took_its_tag() {
    let (_connection, channel, _) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    let request = basic::Consume { consumer_tag: "same".into(), ..from(&queue) };
    let stale = channel.consume(request).await.unwrap();
    stale.cancel().await.unwrap();
    let mut fresh = channel.consume(request).await.unwrap();
    stale.cancel().await.unwrap();
    drop(stale);
    put(&channel, &queue, "x").await;
    assert_eq!(fresh.next().await.unwrap().unwrap().body(), "x");
}

#[tokio::test]
async fn a_confirm_that_never_comes_is_unknown_with_the_cause() {
    let (_connection, channel, _) = open(&amqp_options()).await;
    channel.call(confirm::Select::default()).await.unwrap();
    let acked = channel.publish_confirmed(to("nowhere"), Properties::EMPTY, "").await.unwrap();
    channel.publish_confirmed(to("nowhere"), Properties::EMPTY, "").await.unwrap().await.unwrap();
    let lost = basic::Publish { exchange: "no-such-exchange".into(), ..Default::default() };
    let cause =
        channel.publish_confirmed(lost, Properties::EMPTY, "").await.unwrap().await.unwrap_err();
    assert_eq!(
        (cause.kind(), cause.reply_code()),
        (ErrorKind::ChannelClosed, Some(ReplyCode::NOT_FOUND))
    );
    assert!(!cause.is_transient());
    acked.await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn each_consumer_gets_its_own_deliveries_and_ends_with_its_reason() {
    let (_connection, channel, mut events) = open(&amqp_options()).await;
    let (mut queues, mut tags, mut tasks) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..3 {
        let queue = new_queue(&channel).await;
        for _ in 0..100 {
            put(&channel, &queue, &queue).await;
        }
        let (mut consumer, name) = (channel.consume(from(&queue)).await.unwrap(), queue.clone());
        for _ in 0..100 {
            let delivery = consumer.next().await.unwrap().unwrap();
            assert_eq!(delivery.body(), &name);
            consumer.channel().ack(&delivery).await.unwrap();
        }
        queues.push(queue);
        tags.push(consumer.tag().to_owned());
        tasks.push(tokio::spawn(async move {
            let cause = consumer.next().await.unwrap().unwrap_err();
            assert!(consumer.next().await.is_none());
            cause.kind()
        }));
    }

    let delete = queue::Delete { queue: queues[0].as_str().into(), ..Default::default() };
    channel.call(delete).await.unwrap();
    assert_eq!(tasks.remove(0).await.unwrap(), ErrorKind::Cancelled);
    channel.call(basic::Cancel { consumer_tag: tags[1].as_ref(), nowait: false }).await.unwrap();
    assert_eq!(tasks.remove(0).await.unwrap(), ErrorKind::ClosedLocally);
    channel.call(inspect("no-such-queue")).await.unwrap_err();
    assert_eq!(tasks.remove(0).await.unwrap(), ErrorKind::ChannelClosed);
    event!(events, event @ Event::ChannelClosed { .. } if event.channel() == Some(channel.id()) => ());
}

#[tokio::test]
async fn a_dropped_or_abandoned_consumer_is_cancelled_and_loses_nothing() {
    let (_connection, channel, mut events) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    for index in 0..50u8 {
        put(&channel, &queue, [index]).await;
    }
    let mut consumer = channel.consume(from(&queue)).await.unwrap();
    let first = consumer.next().await.unwrap().unwrap();
    drop(consumer);
    channel.ack(&first).await.unwrap();
    await_ready(&channel, &queue, 49).await;

    abandon(channel.consume(basic::Consume { no_ack: true, ..from(&queue) })).await;
    let mut seen = 0;
    // What the broker has not sent by the time of the cancel stays in the queue.
    loop {
        let state = channel.call(inspect(&queue)).await.unwrap();
        seen += std::iter::from_fn(|| events.try_next())
            .inspect(|e| assert!(matches!(e, Event::Delivery(_))))
            .count();
        if (state.view().consumer_count, state.view().message_count as usize + seen) == (0, 49) {
            break;
        }
    }
}

#[tokio::test]
async fn a_delivery_is_never_acknowledged_on_another_channel() {
    let (_connection, channel, _) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    put(&channel, &queue, "x").await;
    let mut consumer = channel.consume(from(&queue)).await.unwrap();
    let delivery = consumer.next().await.unwrap().unwrap().detach();

    let (_connection, namesake, _) = open(&amqp_options()).await;
    assert_eq!(namesake.id(), delivery.channel());
    assert_eq!(namesake.ack(&delivery).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    consumer.cancel().await.unwrap();
    channel.reject(&delivery, true).await.unwrap();
    await_ready(&channel, &queue, 1).await;
}

#[tokio::test]
async fn a_channel_has_events_of_its_own_until_they_are_dropped() {
    let (connection, channel, mut events) = open(&amqp_options()).await;
    let mandatory = basic::Publish { mandatory: true, ..to("nowhere") };
    let mut own = channel.events().unwrap();
    assert_eq!(channel.events().unwrap_err().kind(), ErrorKind::InvalidInput);
    for body in ["read", "unread"] {
        channel.publish(mandatory, Properties::EMPTY, body.as_bytes()).await.unwrap();
    }
    assert_eq!(event!(own, Event::Returned(message) => message).body(), "read");
    drop(own);
    assert_eq!(event!(events, Event::Returned(message) => message).body(), "unread");

    let mut own = channel.events().unwrap();
    channel.close_with(ReplyCode::PRECONDITION_FAILED, &"é".repeat(128)).await.unwrap();
    event!(own, Event::ChannelClosed { cause, .. } if cause.kind() == ErrorKind::ClosedLocally => ());
    assert!(own.next().await.is_none());
    connection.close_with(ReplyCode::CONNECTION_FORCED, &"é".repeat(128)).await.unwrap();
    event!(events, Event::Closed(_) => ());
}

#[tokio::test]
async fn a_method_that_is_known_only_at_run_time_can_be_called() {
    let (_connection, channel, _) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    put(&channel, &queue, "x").await;
    await_ready(&channel, &queue, 1).await;
    let reply = channel.call(Method::from(inspect(&queue))).await.unwrap();
    assert!(matches!(reply.view(), Method::QueueDeclareOk(ok) if ok.message_count == 1));
    let get = basic::Get { queue: queue.as_str().into(), ..Default::default() };
    let fetched = channel.call(Method::from(get)).await.unwrap().into_fetched().unwrap();
    assert_eq!(fetched.body(), "x");
    channel.reject(&fetched, true).await.unwrap();
    await_ready(&channel, &queue, 1).await;
}

#[tokio::test]
async fn large_bodies_go_out_by_reference_and_come_back_in_pieces() {
    let (connection, channel, _) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    let mut consumer = channel.consume(from(&queue)).await.unwrap();
    let lengths = [16_384, 40_000, 131_064, 131_065, 1 << 20, 3, 5 << 20, 70_000, 0, 300_000];
    let bodies =
        lengths.map(|len| bytes::Bytes::from_iter((0..len).map(|at: usize| (at % 251) as u8)));
    for body in &bodies {
        channel.publish(to(&queue), Properties::EMPTY, body).await.unwrap();
    }
    connection.flush().await.unwrap();
    let mut deliveries = Vec::new();
    for _ in &bodies {
        deliveries.push(consumer.next().await.unwrap().unwrap());
    }
    for (delivery, body) in deliveries.iter().zip(&bodies) {
        assert!(body.is_empty() || body.is_unique(), "the connection has let go of it");
        assert!(delivery.pieces().eq(body.chunks(131_064)) && delivery.body() == &body[..]);
    }
}

#[tokio::test]
async fn a_subscription_returns_its_credit_and_ends_with_its_reason() {
    let (connection, mut events) = stream::Connection::connect(&stream_options()).await.unwrap();
    let name = new_stream(&connection, "").await;
    // Waiting for each confirm gives each message a chunk of its own.
    for id in 1..=20 {
        connection.publish(0, |frames| frames.push(id, "x")).await.unwrap().unwrap();
        confirmed(&mut events, 1).await;
    }
    let subscribe =
        |stream| connection.subscribe(command::Subscribe::new(0, stream, OffsetSpec::First, 2));
    let refusal = subscribe("no-such-stream").await.unwrap_err();
    assert_eq!(refusal.response_code(), Some(ResponseCode::STREAM_DOES_NOT_EXIST));

    let (mut reader, mut stalled) =
        (subscribe(&name).await.unwrap(), subscribe(&name).await.unwrap());
    assert_ne!(reader.id(), stalled.id());
    for offset in 0..20 {
        let Ok(stream::Event::Delivery(chunk)) = reader.next().await.unwrap() else {
            panic!("a chunk")
        };
        let mut scratch = Scratch::new();
        let mut records = chunk.view().chunk().records(&mut scratch).unwrap();
        assert_eq!(records.next_record().unwrap().unwrap().offset, offset);
    }
    stalled.cancel().await.unwrap();
    let mut chunks = 0;
    let cause = loop {
        match stalled.next().await.unwrap() {
            Ok(_) => chunks += 1,
            Err(cause) => break cause,
        }
    };
    assert!(chunks <= 2 && cause.kind() == ErrorKind::ClosedLocally, "{chunks}, {cause}");

    let (other, _) = stream::Connection::connect(&stream_options()).await.unwrap();
    other.call(command::Delete { correlation_id: 0, stream: name.as_str().into() }).await.unwrap();
    let cause = reader.next().await.unwrap().unwrap_err();
    assert!(cause.kind() == ErrorKind::Cancelled && cause.is_transient(), "{cause}");
    assert!(reader.next().await.is_none());
    event!(events, stream::Event::MetadataUpdate(_) => ());
}

#[tokio::test]
async fn dropped_subscriptions_free_their_ids() {
    let (connection, mut events) = stream::Connection::connect(&stream_options()).await.unwrap();
    let name = new_stream(&connection, "").await;
    connection.publish(0, |frames| frames.push(1, "x")).await.unwrap().unwrap();
    confirmed(&mut events, 1).await;
    let request = command::Subscribe::new(0, &name, OffsetSpec::First, 1);
    for _ in 0..150 {
        abandon(connection.subscribe(request)).await;
        drop(connection.subscribe(request).await.unwrap());
    }
    connection.close().await.unwrap();
    event!(events, stream::Event::Closed(_) => ());
}

#[tokio::test]
async fn a_cancel_that_is_dropped_with_its_consumer_leaves_nothing_unacknowledged() {
    let (_connection, channel, _) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    for _ in 0..50 {
        put(&channel, &queue, "x").await;
    }
    for _ in 0..100 {
        let consumer = channel.consume(from(&queue)).await.unwrap();
        abandon(consumer.cancel()).await;
    }
    await_ready(&channel, &queue, 50).await;
}

#[tokio::test]
async fn runs_lend_every_delivery_once_and_what_is_left_of_one_is_requeued() {
    let (_connection, channel, _) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    for index in 0..200u8 {
        put(&channel, &queue, [index]).await;
    }
    let (mut consumer, mut seen) = (channel.consume(from(&queue)).await.unwrap(), Vec::new());
    while seen.len() < 150 {
        let wanted = 7.min(150 - seen.len());
        for delivery in consumer.next_run().await.unwrap().unwrap().take(wanted) {
            seen.push(delivery.body()[0]);
            channel.try_send(delivery.ack()).unwrap();
        }
    }
    assert_eq!(seen, Vec::from_iter(0..150));
    assert_eq!(consumer.next().await.unwrap().unwrap().body()[0], 150);
    drop(consumer);
    await_ready(&channel, &queue, 49).await;
}
