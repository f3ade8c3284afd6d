//! `bunny-rs`.

use std::mem;

use bunny_rs::{Channel, Connection, ConsumeOptions, PublishConfirm, PublishOptions};

use crate::contender::Contender;
use crate::job::{AMQP_WINDOW, Job, PREFETCH, Protocol, Result, TARGET, body};

pub(super) const CONTENDER: Contender =
    Contender { name: "bunny-rs", protocols: &[Protocol::Amqp], run: |job| Box::pin(run(job)) };

async fn run(job: Job) -> Result {
    let connection = Connection::from_uri(&job.amqp_uri()).await?;
    let mut channel = connection.open_channel().await?;
    if job.row.publishes() {
        publish(&job, &mut channel).await?;
    } else {
        consume(&job, &mut channel).await?;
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
            let confirm = channel.basic_publish("", TARGET, &options, body(index)).await?;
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
