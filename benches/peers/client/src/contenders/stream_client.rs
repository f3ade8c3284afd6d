//! `rabbitmq-stream-client`. It has no way to check chunk CRCs, so its consumer does less work.

use std::future;
use std::sync::Arc;

use futures_util::StreamExt;
use rabbitmq_stream_client::Environment;
use rabbitmq_stream_client::types::{Message, OffsetSpecification};
use tokio::sync::Semaphore;

use crate::contender::Contender;
use crate::job::{HOST, Job, Result, STREAM_WINDOW, TARGET};
use crate::row::Protocol;

pub(super) const CONTENDER: Contender = Contender {
    name: "rabbitmq-stream-client",
    takes: |row| row.protocol() == Protocol::Stream,
    run: |job| if job.row.publishes() { Box::pin(publish(job)) } else { Box::pin(consume(job)) },
};

/// The most messages in one Publish frame.
const BATCH: usize = 1000;

pub(crate) async fn environment(job: &Job) -> Result<Environment> {
    Ok(Environment::builder().host(HOST).port(job.port).build().await?)
}

async fn publish(job: Job) -> Result {
    let producer = environment(&job).await?.producer().batch_size(BATCH).build(TARGET).await?;
    let room = Arc::new(Semaphore::new(STREAM_WINDOW as usize));
    for burst in job.bursts(STREAM_WINDOW) {
        room.acquire_many((burst.end - burst.start) as u32).await?.forget();
        let messages =
            burst.map(|index| Message::builder().body(job.body(index)).build()).collect();
        let room = room.clone();
        let sent = producer.batch_send(messages, move |status| {
            match status {
                Ok(status) if status.confirmed() => room.add_permits(1),
                _ => room.close(),
            }
            future::ready(())
        });
        sent.await?;
    }
    room.acquire_many(STREAM_WINDOW as u32).await?.forget();
    Ok(producer.close().await?)
}

async fn consume(job: Job) -> Result {
    let builder = environment(&job).await?.consumer().offset(OffsetSpecification::First);
    let mut consumer = builder.build(TARGET).await?;
    let mut tally = job.tally();
    while !tally.is_complete() {
        let delivery = consumer.next().await.ok_or("the consumer ended early")??;
        let body = delivery.message().data().unwrap_or_default();
        // It keeps chunks in order only by asking for one at a time, which F5's peer ignores.
        match job.row.needs_broker() {
            true => tally.receive(body)?,
            false => tally.receive_in_any_order(body)?,
        }
    }
    Ok(consumer.handle().close().await?)
}
