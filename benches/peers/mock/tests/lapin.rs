//! `lapin` against the mock.

use std::time::Duration;

use futures_util::StreamExt;
use harewire_mock::Broker;
use lapin::message::Delivery;
use lapin::options::{
    BasicNackOptions, BasicPublishOptions, BasicRejectOptions, QueueDeclareOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Confirmation, Connection, Consumer, ExchangeKind};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

async fn connect(broker: &Broker) -> Result<(Connection, Channel)> {
    let connection = Connection::connect(&broker.amqp_uri(), Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    Ok((connection, channel))
}

fn table<const N: usize>(entries: [(&str, AMQPValue); N]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.into(), value);
    }
    table
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

async fn declare(channel: &Channel, queue: &str, arguments: FieldTable) -> Result {
    let options = QueueDeclareOptions { durable: true, ..Default::default() };
    channel.queue_declare(queue.into(), options, arguments).await?;
    Ok(())
}

async fn publish(channel: &Channel, exchange: &str, key: &str, body: &str) -> Result<Confirmation> {
    let options = BasicPublishOptions { mandatory: true, ..Default::default() };
    let (exchange, key, body) = (exchange.into(), key.into(), body.as_bytes());
    Ok(channel.basic_publish(exchange, key, options, body, Default::default()).await?.await?)
}

async fn consume(channel: &Channel, queue: &str, arguments: FieldTable) -> Result<Consumer> {
    channel.basic_qos(10, Default::default()).await?;
    Ok(channel.basic_consume(queue.into(), "".into(), Default::default(), arguments).await?)
}

async fn next(consumer: &mut Consumer) -> Result<Delivery> {
    let next = tokio::time::timeout(Duration::from_secs(60), consumer.next()).await?;
    Ok(next.ok_or("the consumer ended")??)
}

fn header(delivery: &Delivery, name: &str) -> Option<AMQPValue> {
    delivery.properties.headers().as_ref()?.inner().get(name).cloned()
}

#[tokio::test]
async fn routes_confirms_returns_and_redelivers() -> Result {
    let broker = Broker::builder().deny_deprecated().start()?;
    let (connection, channel) = connect(&broker).await?;
    let (options, arguments) = Default::default();
    channel.exchange_declare("events".into(), ExchangeKind::Topic, options, arguments).await?;
    declare(&channel, "orders", table([])).await?;
    let (options, arguments) = Default::default();
    channel
        .queue_bind("orders".into(), "events".into(), "order.#".into(), options, arguments)
        .await?;

    assert!(publish(&channel, "events", "order.paid", "42").await?.is_ack());
    let returned = publish(&channel, "events", "other", "lost").await?.take_message();
    assert_eq!(returned.map(|message| message.reply_code), Some(312));
    broker.nack_next_publish();
    assert!(publish(&channel, "events", "order.paid", "43").await?.is_nack());

    let mut consumer = consume(&channel, "orders", table([])).await?;
    let first = next(&mut consumer).await?;
    assert_eq!((&first.data[..], first.redelivered), (&b"42"[..], false));
    first.nack(BasicNackOptions { requeue: true, ..Default::default() }).await?;
    let again = next(&mut consumer).await?;
    assert_eq!((&again.data[..], again.redelivered), (&b"42"[..], true));
    again.ack(Default::default()).await?;

    connection.close(200, "".into()).await?;
    assert!(broker.queue("orders").ok_or("no queue")?.ready.is_empty());
    Ok(())
}

#[tokio::test]
async fn retries_after_an_hour_without_waiting_for_it() -> Result {
    let broker = Broker::builder().deny_deprecated().start()?;
    let (_connection, channel) = connect(&broker).await?;
    let [exchange, key] = ["x-dead-letter-exchange", "x-dead-letter-routing-key"];
    declare(&channel, "work", table([(exchange, text("")), (key, text("wait"))])).await?;
    let ttl = ("x-message-ttl", AMQPValue::LongInt(3_600_000));
    declare(&channel, "wait", table([(exchange, text("")), (key, text("work")), ttl])).await?;
    publish(&channel, "", "work", "job").await?;

    let mut consumer = consume(&channel, "work", table([])).await?;
    next(&mut consumer).await?.reject(BasicRejectOptions { requeue: false }).await?;
    while broker.queue("wait").ok_or("no queue")?.ready.is_empty() {
        tokio::task::yield_now().await;
    }
    broker.advance(Duration::from_secs(3600));
    assert_eq!(header(&next(&mut consumer).await?, "x-last-death-reason"), Some(text("expired")));
    Ok(())
}

#[tokio::test]
async fn reads_a_stream_from_an_offset() -> Result {
    let broker = Broker::builder().deny_deprecated().start()?;
    let (_connection, channel) = connect(&broker).await?;
    declare(&channel, "log", table([("x-queue-type", text("stream"))])).await?;
    for body in ["a", "b", "c"] {
        publish(&channel, "", "log", body).await?;
    }
    let start = table([("x-stream-offset", AMQPValue::LongLongInt(1))]);
    let mut consumer = consume(&channel, "log", start).await?;
    for (offset, body) in [(1, b"b"), (2, b"c")] {
        let delivery = next(&mut consumer).await?;
        assert_eq!(delivery.data, body);
        assert_eq!(header(&delivery, "x-stream-offset"), Some(AMQPValue::LongLongInt(offset)));
    }
    Ok(())
}

#[tokio::test]
async fn notices_a_dropped_connection() -> Result {
    let broker = Broker::builder().deny_deprecated().start()?;
    let (_connection, channel) = connect(&broker).await?;
    declare(&channel, "jobs", table([])).await?;
    let mut consumer = consume(&channel, "jobs", table([])).await?;
    broker.drop_connections();
    let end = tokio::time::timeout(Duration::from_secs(60), consumer.next()).await?;
    assert!(matches!(end, Some(Err(_)) | None));
    Ok(())
}
