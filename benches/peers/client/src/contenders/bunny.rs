//! `bunny-rs`.

use std::mem;

use bunny_rs::{
    BasicProperties, Channel, Connection, ConsumeOptions, FieldTable, PublishConfirm,
    PublishOptions,
};

use crate::contender::Contender;
use crate::job::{AMQP_WINDOW, Job, PREFETCH, Result, TARGET};
use crate::job::{CONSUMER_TAG, EXCHANGE, spawn_all};
use crate::round_trips::RoundTrips;
use crate::row::{Protocol, Row};
use crate::varied::{ATTEMPT, TEXT_HEADERS};

pub(super) const CONTENDER: Contender = Contender {
    name: "bunny-rs",
    takes: |row| row.protocol() == Protocol::Amqp && row != Row::F12,
    run: |job| Box::pin(run(job)),
};

async fn run(job: Job) -> Result {
    let connection = Connection::from_uri(&job.amqp_uri()).await?;
    let mut channel = connection.open_channel().await?;
    let mut channels = Vec::new();
    match job.row {
        Row::C1 => publish(&job, &mut channel).await?,
        Row::C2 => consume(&job, &mut channel).await?,
        Row::F2 | Row::F4 => flood(&job, &mut channel).await?,
        Row::F6 => call(&job, &mut channel).await?,
        Row::F8 | Row::F10 => {
            let mut tasks = Vec::new();
            for _ in 0..job.row.tasks() {
                tasks.push(publish_rounds(job, connection.open_channel().await?));
            }
            channels = spawn_all(tasks).await?;
        }
        _ => {
            let mut tasks = Vec::new();
            for _ in 0..job.row.tasks() {
                tasks.push(drain(job, connection.open_channel().await?));
            }
            channels = spawn_all(tasks).await?;
        }
    }
    for mut channel in channels {
        channel.close().await?;
    }
    channel.close().await?;
    Ok(connection.close().await?)
}

async fn publish(job: &Job, channel: &mut Channel) -> Result {
    channel.confirm_select().await?;
    let options = PublishOptions::default();
    let (mut earlier, mut latest) = (Vec::new(), Vec::new());
    for burst in job.bursts(AMQP_WINDOW) {
        for index in burst {
            let confirm = channel.basic_publish("", TARGET, &options, job.body(index)).await?;
            latest.push(confirm.ok_or("confirms are off")?);
        }
        confirmed(&mut earlier).await?;
        mem::swap(&mut earlier, &mut latest);
    }
    confirmed(&mut earlier).await
}

/// Waits for the last first, so as to be woken once.
async fn confirmed(confirms: &mut Vec<PublishConfirm>) -> Result {
    while let Some(confirm) = confirms.pop() {
        confirm.wait().await?;
    }
    Ok(())
}

async fn consume(job: &Job, channel: &mut Channel) -> Result {
    channel.basic_qos(PREFETCH).await?;
    channel.basic_consume(TARGET, "compare", ConsumeOptions::default()).await?;
    let mut tally = job.tally();
    while !tally.is_complete() {
        let delivery = channel.recv_delivery().await?.ok_or("the consumer ended early")?;
        tally.receive(&delivery.body)?;
        if tally.is_ack_due() {
            channel.basic_ack(delivery.delivery_tag, true).await?;
        }
    }
    Ok(())
}

fn persistent() -> PublishOptions {
    PublishOptions { mandatory: false, properties: BasicProperties::default().persistent() }
}

async fn flood(job: &Job, channel: &mut Channel) -> Result {
    let options = persistent();
    for index in 0..job.messages {
        channel.basic_publish(EXCHANGE, job.key(index), &options, job.body(index)).await?;
    }
    Ok(())
}

async fn publish_rounds(job: Job, mut channel: Channel) -> Result<Channel> {
    channel.confirm_select().await?;
    let (mut options, mut headers, mut confirms) =
        ([persistent(), persistent()], FieldTable::new(), Vec::new());
    headers.insert(ATTEMPT.0, ATTEMPT.1);
    TEXT_HEADERS.iter().for_each(|&(name, text)| headers.insert(name, text));
    options[1].properties = BasicProperties::default().persistent().headers(headers);
    for round in job.rounds(job.round()) {
        for index in round {
            let confirm = channel
                .basic_publish(
                    EXCHANGE,
                    job.key(index),
                    &options[usize::from(job.has_headers(index))],
                    job.body(index),
                )
                .await?;
            confirms.push(confirm.ok_or("confirms are off")?);
        }
        confirmed(&mut confirms).await?;
    }
    Ok(channel)
}

async fn drain(job: Job, mut channel: Channel) -> Result<Channel> {
    channel
        .basic_consume(TARGET, CONSUMER_TAG, ConsumeOptions::default().no_ack(job.row != Row::F9))
        .await?;
    let mut tally = job.tally();
    while !tally.is_complete() {
        let delivery = channel.recv_delivery().await?.ok_or("the consumer ended early")?;
        tally.glance(&delivery.routing_key, [&delivery.body[..]])?;
        if job.row == Row::F9 {
            channel.basic_ack(delivery.delivery_tag, false).await?;
        }
    }
    Ok(channel)
}

async fn call(job: &Job, channel: &mut Channel) -> Result {
    let mut round_trips = RoundTrips::new(job);
    while round_trips.is_call_due() {
        channel.basic_qos(PREFETCH).await?;
    }
    Ok(())
}
