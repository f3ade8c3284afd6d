//! What RabbitMQ 4.2 and 4.3 do differently, against the mock in each mode.

use std::time::{Duration, SystemTime};

use harewire_client::ErrorKind;
use harewire_client::amqp::{Channel, Connection};
use harewire_client::codec::amqp::{ReplyCode, TableBuf, queue};
use harewire_mock::{Broker, Version};

use crate::support::{await_ready, from, inspect, open, put, until};

/// Starts a broker with one message in the quorum queue `q`, which has this argument.
async fn start(version: Version, argument: &str, value: i32) -> (Broker, Connection, Channel) {
    let broker =
        Broker::builder().version(version).manual_clock(SystemTime::now()).start().unwrap();
    let (connection, channel, _) = open(&broker.amqp_uri().parse().unwrap()).await;
    let table =
        TableBuf::new().with("x-queue-type", "quorum").unwrap().with(argument, value).unwrap();
    let (queue, arguments) = ("q".into(), table.view());
    let declare = queue::Declare { queue, durable: true, arguments, ..Default::default() };
    channel.call(declare).await.unwrap();
    put(&channel, "q", "job").await;
    (broker, connection, channel)
}

#[tokio::test]
async fn a_consumer_timeout_ends_the_consumer_and_its_message_can_be_consumed_again() {
    for version in Version::ALL {
        let (broker, connection, mut channel) = start(version, "x-consumer-timeout", 1000).await;
        let mut request = from("q");
        request.consumer_tag = "worker".into();
        let mut consumer = channel.consume(request).await.unwrap();
        consumer.next().await.unwrap().unwrap();
        broker.advance(Duration::from_secs(1));

        let end = consumer.next().await.unwrap().unwrap_err();
        if version < Version::V4_3 {
            assert_eq!(end.reply_code(), Some(ReplyCode::PRECONDITION_FAILED), "{end}");
            channel = connection.open_channel().await.unwrap();
        } else {
            assert_eq!(end.kind(), ErrorKind::Cancelled, "{end}");
        }
        // 4.3 closes the connection here, unless the client has cancelled the old consumer.
        let mut consumer = channel.consume(request).await.unwrap();
        let again = consumer.next().await.unwrap().unwrap();
        assert!(again.view().redelivered && again.body() == "job");
        channel.ack(&again).await.unwrap();
        assert_eq!(channel.call(inspect("q")).await.unwrap().view().consumer_count, 1);
        connection.close().await.unwrap();
        assert_eq!(broker.queue("q").unwrap().ready, [], "{version}");
    }
}

#[tokio::test]
async fn dropping_a_consumer_counts_towards_the_delivery_limit_only_before_4_3() {
    for (version, left) in [(Version::V4_2, 0), (Version::V4_3, 1)] {
        let (broker, _connection, channel) = start(version, "x-delivery-limit", 0).await;
        let consumer = channel.consume(from("q")).await.unwrap();
        await_ready(&channel, "q", 0).await;
        drop(consumer);
        until(|| broker.queue("q").is_some_and(|q| (q.consumers, q.unacknowledged) == (0, 0)))
            .await;
        assert_eq!(broker.queue("q").unwrap().ready.len(), left, "{version}");
    }
}

#[tokio::test]
async fn a_restart_is_a_transient_error_and_the_unsettled_delivery_comes_again() {
    for version in Version::ALL {
        let (broker, _connection, channel) = start(version, "x-delivery-limit", 5).await;
        let mut consumer = channel.consume(from("q")).await.unwrap();
        consumer.next().await.unwrap().unwrap();
        broker.restart();
        let end = consumer.next().await.unwrap().unwrap_err();
        assert!(
            end.reply_code() == Some(ReplyCode::CONNECTION_FORCED) && end.is_transient(),
            "{end}"
        );

        let (_connection, channel, _) = open(&broker.amqp_uri().parse().unwrap()).await;
        let mut consumer = channel.consume(from("q")).await.unwrap();
        assert!(consumer.next().await.unwrap().unwrap().view().redelivered, "{version}");
    }
}
