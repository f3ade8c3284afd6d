//! `lapin`.

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use lapin::options::BasicAckOptions;
use lapin::{Channel, Connection, PublisherConfirm};

use crate::contender::Contender;
use crate::job::{AMQP_WINDOW, Job, PREFETCH, Protocol, Result, TARGET, body};

pub(super) const CONTENDER: Contender =
    Contender { name: "lapin", protocols: &[Protocol::Amqp], run: |job| Box::pin(run(job)) };

async fn run(job: Job) -> Result {
    let connection = Connection::connect(&job.amqp_uri(), Default::default()).await?;
    let channel = connection.create_channel().await?;
    if job.row.publishes() {
        publish(&job, &channel).await?;
    } else {
        consume(&job, &channel).await?;
    }
    Ok(connection.close(200, "".into()).await?)
}

async fn publish(job: &Job, channel: &Channel) -> Result {
    channel.confirm_select(Default::default()).await?;
    let publish = |index| {
        let (options, properties) = Default::default();
        channel.basic_publish("".into(), TARGET.into(), options, body(index), properties)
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
