//! `harewire-client`.

use std::time::Duration;

use harewire_client::codec::amqp::{ConfirmTracker, basic, confirm};
use harewire_client::codec::message::{Data, Message};
use harewire_client::codec::stream::{
    self as stream_codec, CreditWindow, OffsetSpec, Scratch, command,
};
use harewire_client::{amqp, stream};

use crate::contender::{Contender, HAREWIRE};
use crate::job::{AMQP_WINDOW, HOST, Job, PREFETCH, Result, STREAM_WINDOW, TARGET};
use crate::job::{CONSUMER_TAG, LARGE, spawn_all};
use crate::prepared::heading;
use crate::round_trips::RoundTrips;
use crate::row::{Protocol, Row};

/// Every option at its default.
pub(super) const CONTENDER: Contender =
    Contender { name: HAREWIRE, takes: |_| true, run: |job| Box::pin(run(job, Duration::ZERO)) };

/// Borrows whole runs of deliveries.
pub(super) const RUNS: Contender = Contender {
    name: "harewire-runs",
    takes: |row| matches!(row, Row::F1 | Row::F9),
    run: |job| Box::pin(drain_runs(job)),
};

/// With `read_interval`, which adds up to that much latency.
pub(super) const PACED: Contender = Contender {
    name: "harewire-paced",
    takes: |row| matches!(row, Row::C1 | Row::C2),
    run: |job| Box::pin(run(job, Duration::from_millis(4))),
};

/// A chunk of these messages can be nearly 1 MiB, so a few keep the socket busy.
const CREDIT: u16 = 4;

async fn run(job: Job, read_interval: Duration) -> Result {
    match job.row.protocol() {
        Protocol::Amqp => run_amqp(job, read_interval).await,
        Protocol::Stream => run_stream(job, read_interval).await,
    }
}

async fn run_amqp(job: Job, read_interval: Duration) -> Result {
    let mut options: amqp::Options = job.amqp_uri().parse()?;
    options.read_interval = read_interval;
    if job.row == Row::F12 {
        for _ in 0..job.messages {
            amqp::Connection::connect(&options).await?.0.close().await?;
        }
        return Ok(());
    }
    let (connection, mut events) = amqp::Connection::connect(&options).await?;
    let channel = connection.open_channel().await?;
    match job.row {
        Row::C1 => publish_amqp(&job, &channel, &mut events).await?,
        Row::C2 => consume_amqp(&job, &channel, &mut events).await?,
        Row::F2 | Row::F4 => flood(&job, &channel).await?,
        Row::F6 => call(&job, &channel).await?,
        Row::F8 | Row::F10 => {
            // Sharing one channel is the harder case, and the peers each have one for a task.
            channel.call(confirm::Select::default()).await?;
            let tasks = (0..job.row.tasks()).map(|_| publish_rounds(job, channel.clone()));
            spawn_all(tasks.collect()).await?;
        }
        _ => {
            let mut tasks = Vec::new();
            for _ in 0..job.row.tasks() {
                tasks.push(drain(job, connection.open_channel().await?));
            }
            spawn_all(tasks).await?;
        }
    }
    Ok(connection.close().await?)
}

async fn flood(job: &Job, channel: &amqp::Channel) -> Result {
    let (method, properties) = heading(job, 0);
    for index in 0..job.messages {
        match job.row {
            Row::F4 => channel.publish(method, properties, &*LARGE).await?,
            _ => channel.publish(method, properties, job.body(index)).await?,
        };
    }
    Ok(())
}

async fn publish_rounds(job: Job, channel: amqp::Channel) -> Result {
    let mut confirms = Vec::new();
    for round in job.rounds(job.round()) {
        for index in round {
            let (method, properties) = heading(&job, index);
            confirms.push(channel.publish_confirmed(method, properties, job.body(index)).await?);
        }
        while let Some(confirm) = confirms.pop() {
            confirm.await?;
        }
    }
    Ok(())
}

async fn drain(job: Job, channel: amqp::Channel) -> Result {
    let (mut consumer, mut tally) = (channel.consume(consume(&job)).await?, job.tally());
    while !tally.is_complete() {
        let delivery = consumer.next().await.ok_or("the consumer ended early")??;
        match job.row {
            Row::F3 => tally.glance(delivery.view().routing_key, delivery.pieces())?,
            _ => tally.glance(delivery.view().routing_key, [&**delivery.body()])?,
        }
        if job.row == Row::F9 {
            channel.ack(&delivery).await?;
        }
    }
    Ok(())
}

async fn drain_runs(job: Job) -> Result {
    let (connection, _) = amqp::Connection::connect(&job.amqp_uri().parse()?).await?;
    let channel = connection.open_channel().await?;
    let (mut consumer, mut tally) = (channel.consume(consume(&job)).await?, job.tally());
    while !tally.is_complete() {
        for delivery in consumer.next_run().await.ok_or("the consumer ended early")?? {
            tally.glance(delivery.method().routing_key, [&*delivery.body()])?;
            if job.row == Row::F9 {
                channel.try_send(delivery.ack())?;
            }
        }
    }
    Ok(connection.close().await?)
}

pub(super) fn consume(job: &Job) -> basic::Consume<'static> {
    let (queue, consumer_tag, no_ack) =
        (TARGET.into(), CONSUMER_TAG.into(), !matches!(job.row, Row::F9 | Row::C2));
    basic::Consume { queue, consumer_tag, no_ack, ..Default::default() }
}

async fn call(job: &Job, channel: &amqp::Channel) -> Result {
    let mut round_trips = RoundTrips::new(job);
    while round_trips.is_call_due() {
        channel.call(basic::Qos { prefetch_count: PREFETCH, ..Default::default() }).await?;
    }
    Ok(())
}

async fn publish_amqp(job: &Job, channel: &amqp::Channel, events: &mut amqp::Events) -> Result {
    channel.call(confirm::Select::default()).await?;
    let (method, properties) = heading(job, 0);
    let mut unconfirmed = ConfirmTracker::new();
    for burst in job.bursts(AMQP_WINDOW) {
        let most = if burst.end == job.messages { 0 } else { AMQP_WINDOW as usize / 2 };
        for index in burst {
            let number = channel.publish(method, properties, job.body(index)).await?;
            unconfirmed.handle_publish(number.ok_or("not in confirm mode")?, ())?;
        }
        while unconfirmed.len() > most {
            match events.next().await {
                Some(amqp::Event::Confirm(confirm)) if confirm.ack => {
                    unconfirmed.handle_confirm(confirm.delivery_tag, confirm.multiple);
                }
                other => return Err(format!("expected a confirm, not {other:?}").into()),
            }
        }
    }
    Ok(())
}

async fn consume_amqp(job: &Job, channel: &amqp::Channel, events: &mut amqp::Events) -> Result {
    channel.call(basic::Qos { prefetch_count: PREFETCH, ..Default::default() }).await?;
    let (queue, consumer_tag) = (TARGET.into(), "compare".into());
    channel.call(basic::Consume { queue, consumer_tag, ..Default::default() }).await?;
    let mut tally = job.tally();
    while !tally.is_complete() {
        let Some(amqp::Event::Delivery(delivery)) = events.next().await else {
            return Err("the consumer ended early".into());
        };
        tally.receive(delivery.body())?;
        if tally.is_ack_due() {
            channel
                .send(basic::Ack { delivery_tag: delivery.view().delivery_tag, multiple: true })
                .await?;
        }
    }
    Ok(())
}

async fn run_stream(job: Job, read_interval: Duration) -> Result {
    let mut options: stream::Options = format!("rabbitmq-stream://{HOST}:{}", job.port).parse()?;
    options.read_interval = read_interval;
    let (connection, mut events) = stream::Connection::connect(&options).await?;
    if job.row.publishes() {
        publish_stream(&job, &connection, &mut events).await?;
    } else {
        consume_stream(&job, &connection, &mut events).await?;
    }
    Ok(connection.close().await?)
}

async fn publish_stream(
    job: &Job,
    connection: &stream::Connection,
    events: &mut stream::Events,
) -> Result {
    connection
        .call(command::DeclarePublisher { stream: TARGET.into(), ..Default::default() })
        .await?;
    let mut unconfirmed = stream_codec::ConfirmTracker::new();
    for mut burst in job.bursts(STREAM_WINDOW) {
        let most = if burst.end == job.messages { 0 } else { STREAM_WINDOW as usize / 2 };
        burst.clone().try_for_each(|index| unconfirmed.handle_publish(index, ()))?;
        connection
            .publish(0, |frames| {
                burst.try_for_each(|index| frames.push(index, Data(job.body(index))))
            })
            .await??;
        while unconfirmed.len() > most {
            match events.next().await {
                Some(stream::Event::Confirm(confirm)) => {
                    for id in confirm.view().publishing_ids {
                        unconfirmed.handle_confirm(id);
                    }
                }
                other => return Err(format!("expected a confirm, not {other:?}").into()),
            }
        }
    }
    Ok(())
}

async fn consume_stream(
    job: &Job,
    connection: &stream::Connection,
    events: &mut stream::Events,
) -> Result {
    let (mut window, mut scratch, mut tally) =
        (CreditWindow::new(CREDIT), Scratch::new(), job.tally());
    connection
        .call(command::Subscribe::new(0, TARGET, OffsetSpec::First, window.initial()))
        .await?;
    while !tally.is_complete() {
        let Some(stream::Event::Delivery(deliver)) = events.next().await else {
            return Err("the consumer ended early".into());
        };
        window.handle_delivered();
        let mut records = deliver.view().chunk().records(&mut scratch)?;
        while let Some(record) = records.next_record()? {
            tally.receive(Message::from_bytes(record.data).data()?.unwrap_or_default())?;
        }
        window.handle_finished();
        if let Some(credit) = window.poll_credit() {
            connection.send(command::Credit { subscription_id: 0, credit }).await?;
        }
    }
    Ok(())
}
