//! `lapin`.

use std::ops::Range;

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use lapin::options::{BasicAckOptions, BasicConsumeOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, PublisherConfirm};

use crate::contender::Contender;
use crate::job::{AMQP_WINDOW, Job, PREFETCH, Result, TARGET};
use crate::job::{CONSUMER_TAG, EXCHANGE, spawn_all};
use crate::round_trips::RoundTrips;
use crate::row::Row;
use crate::varied::{ATTEMPT, TEXT_HEADERS};

pub(super) const CONTENDER: Contender =
    Contender { name: "lapin", takes: Row::is_plain_amqp, run: |job| Box::pin(run(job)) };

async fn run(job: Job) -> Result {
    let connection = Connection::connect(&job.amqp_uri(), Default::default()).await?;
    let channel = connection.create_channel().await?;
    let mut channels = Vec::new();
    match job.row {
        Row::C1 => publish(&job, &channel).await?,
        Row::C2 => consume(&job, &channel).await?,
        Row::F2 | Row::F4 => flood(&job, &channel).await?,
        Row::F6 => call(&job, &channel).await?,
        Row::F8 | Row::F10 => {
            let mut tasks = Vec::new();
            for _ in 0..job.row.tasks() {
                tasks.push(publish_rounds(job, connection.create_channel().await?));
            }
            channels = spawn_all(tasks).await?;
        }
        _ => {
            let mut tasks = Vec::new();
            for _ in 0..job.row.tasks() {
                tasks.push(drain(job, connection.create_channel().await?));
            }
            channels = spawn_all(tasks).await?;
        }
    }
    for channel in channels {
        channel.close(200, "".into()).await?;
    }
    Ok(connection.close(200, "".into()).await?)
}

async fn publish(job: &Job, channel: &Channel) -> Result {
    channel.confirm_select(Default::default()).await?;
    let publish = |index| {
        let (options, properties) = Default::default();
        channel.basic_publish("".into(), TARGET.into(), options, job.body(index), properties)
    };
    let mut earlier = Vec::new();
    for burst in job.bursts(AMQP_WINDOW) {
        // Each publish resolves when it has been written, so awaiting them in turn would cost a
        // system call apiece.
        let latest = try_join_all(burst.map(publish)).await?;
        confirmed(std::mem::replace(&mut earlier, latest)).await?;
    }
    confirmed(earlier).await
}

/// Waits for the last first, so as to be woken once.
async fn confirmed(confirms: Vec<PublisherConfirm>) -> Result {
    for confirm in confirms.into_iter().rev() {
        if !confirm.await?.is_ack() {
            return Err("the broker refused a message".into());
        }
    }
    Ok(())
}

async fn consume(job: &Job, channel: &Channel) -> Result {
    channel.basic_qos(PREFETCH, Default::default()).await?;
    let (options, arguments) = Default::default();
    let mut consumer = channel.basic_consume(TARGET.into(), "".into(), options, arguments).await?;
    let mut tally = job.tally();
    while !tally.is_complete() {
        let delivery = consumer.next().await.ok_or("the consumer ended early")??;
        tally.receive(&delivery.data)?;
        if tally.is_ack_due() {
            channel.basic_ack(delivery.delivery_tag, BasicAckOptions { multiple: true }).await?;
        }
    }
    Ok(())
}

async fn send(job: &Job, channel: &Channel, indexes: Range<u64>) -> Result<Vec<PublisherConfirm>> {
    let mut headers = FieldTable::default();
    headers.insert(ATTEMPT.0.into(), AMQPValue::LongInt(ATTEMPT.1));
    for (name, text) in TEXT_HEADERS {
        headers.insert(name.into(), AMQPValue::LongString(text.into()));
    }
    let publish = |index| {
        let properties = BasicProperties::default().with_delivery_mode(2);
        let properties = if job.has_headers(index) {
            properties.with_headers(headers.clone())
        } else {
            properties
        };
        let (exchange, key) = (EXCHANGE.into(), job.key(index).into());
        channel.basic_publish(exchange, key, Default::default(), job.body(index), properties)
    };
    Ok(try_join_all(indexes.map(publish)).await?)
}

async fn flood(job: &Job, channel: &Channel) -> Result {
    for round in job.rounds(job.row.block()) {
        send(job, channel, round).await?;
    }
    Ok(())
}

async fn publish_rounds(job: Job, channel: Channel) -> Result<Channel> {
    channel.confirm_select(Default::default()).await?;
    for round in job.rounds(job.round()) {
        confirmed(send(&job, &channel, round).await?).await?;
    }
    Ok(channel)
}

async fn drain(job: Job, channel: Channel) -> Result<Channel> {
    let options = BasicConsumeOptions { no_ack: job.row != Row::F9, ..Default::default() };
    let consume =
        channel.basic_consume(TARGET.into(), CONSUMER_TAG.into(), options, Default::default());
    let (mut consumer, mut tally, mut acks) = (consume.await?, job.tally(), Vec::new());
    while !tally.is_complete() {
        let delivery = consumer.next().await.ok_or("the consumer ended early")??;
        tally.glance(delivery.routing_key.as_str(), [&delivery.data[..]])?;
        if job.row == Row::F9 {
            // Each ack resolves when it has been written, so they are awaited together.
            acks.push(async move { delivery.ack(Default::default()).await });
            if tally.is_ack_due() {
                try_join_all(acks.drain(..)).await?;
            }
        }
    }
    channel.basic_cancel(CONSUMER_TAG.into(), Default::default()).await?;
    Ok(channel)
}

async fn call(job: &Job, channel: &Channel) -> Result {
    let mut round_trips = RoundTrips::new(job);
    while round_trips.is_call_due() {
        channel.basic_qos(PREFETCH, Default::default()).await?;
    }
    Ok(())
}
