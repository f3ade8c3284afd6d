//! `amqp-client`. It loses the deliveries that come directly behind `consume-ok`, so it cannot run C2.

use amqp_client::{
    BasicProperties, Channel, Confirmation, Connection, ConsumeOpts, PublishConfirm, ShortStr,
    Table,
};
use bytes::Bytes;

use crate::contender::Contender;
use crate::job::{AMQP_WINDOW, CONSUMER_TAG, EXCHANGE, Job, PREFETCH, Result, TARGET, spawn_all};
use crate::round_trips::RoundTrips;
use crate::row::Row;
use crate::varied::{ATTEMPT, TEXT_HEADERS};

pub(super) const CONTENDER: Contender = Contender {
    name: "amqp-client",
    takes: |row| row.is_plain_amqp() && row != Row::C2,
    run: |job| Box::pin(run(job)),
};

async fn run(job: Job) -> Result {
    let (connection, mut tasks) = (Connection::connect(&job.amqp_uri()).await?, Vec::new());
    for _ in 0..job.row.tasks() {
        tasks.push(work(job, connection.open_channel().await?));
    }
    // A channel that is closed and then dropped can send its close twice.
    std::mem::forget(spawn_all(tasks).await?);
    Ok(connection.close().await?)
}

async fn work(job: Job, channel: Channel) -> Result<Channel> {
    match job.row {
        Row::F2 | Row::F4 => {
            for index in 0..job.messages {
                channel
                    .basic_publish(EXCHANGE, job.key(index), body(&job, index), persistent())
                    .await?;
            }
        }
        Row::F6 => {
            let mut round_trips = RoundTrips::new(&job);
            while round_trips.is_call_due() {
                channel.basic_qos(PREFETCH, false).await?;
            }
        }
        Row::F8 | Row::F10 => publish_rounds(&job, &channel).await?,
        Row::C1 => publish(&job, &channel).await?,
        _ => consume(&job, &channel).await?,
    }
    Ok(channel)
}

fn body(job: &Job, index: u64) -> Bytes {
    Bytes::from_static(job.body(index))
}

fn persistent() -> BasicProperties {
    BasicProperties { delivery_mode: Some(2), ..BasicProperties::new() }
}

async fn publish_rounds(job: &Job, channel: &Channel) -> Result {
    channel.confirm_select().await?;
    let mut headers =
        Table::from(TEXT_HEADERS.map(|(name, text)| (ShortStr::from_static(name), text.into())));
    headers.insert(ShortStr::from_static(ATTEMPT.0), ATTEMPT.1.into());
    let mut confirms = Vec::new();
    for round in job.rounds(job.round()) {
        for index in round {
            let headers = job.has_headers(index).then(|| headers.clone());
            let properties = BasicProperties { headers, ..persistent() };
            let publish = channel.basic_publish_confirmed(
                EXCHANGE,
                job.key(index),
                body(job, index),
                properties,
                false,
            );
            confirms.push(publish.await?);
        }
        confirmed(&mut confirms).await?;
    }
    Ok(())
}

async fn publish(job: &Job, channel: &Channel) -> Result {
    channel.confirm_select().await?;
    let (mut earlier, mut latest) = (Vec::new(), Vec::new());
    for burst in job.bursts(AMQP_WINDOW) {
        for index in burst {
            let publish = channel.basic_publish_confirmed(
                "",
                TARGET,
                body(job, index),
                BasicProperties::new(),
                false,
            );
            latest.push(publish.await?);
        }
        confirmed(&mut earlier).await?;
        std::mem::swap(&mut earlier, &mut latest);
    }
    confirmed(&mut earlier).await
}

/// Waits for the last first, so as to be woken once.
async fn confirmed(confirms: &mut Vec<PublishConfirm>) -> Result {
    while let Some(confirm) = confirms.pop() {
        if !matches!(confirm.await?, Confirmation::Acked) {
            return Err("the broker refused a message".into());
        }
    }
    Ok(())
}

async fn consume(job: &Job, channel: &Channel) -> Result {
    let no_ack = job.row != Row::F9;
    let options = ConsumeOpts { no_ack, ..Default::default() };
    let (mut consumer, mut tally) =
        (channel.basic_consume(TARGET, CONSUMER_TAG, options).await?, job.tally());
    while !tally.is_complete() {
        let delivery = consumer.next().await.ok_or("the consumer ended early")?;
        tally.glance(delivery.routing_key.as_bytes(), [&delivery.body[..]])?;
        if !no_ack {
            delivery.ack()?;
        }
    }
    Ok(())
}
