//! `harewire-client`.

use std::time::Duration;

use harewire_client::codec::amqp::{ConfirmTracker, Properties, basic, confirm};
use harewire_client::codec::message::{Data, Message};
use harewire_client::codec::stream::{
    self as stream_codec, CreditWindow, OffsetSpec, Scratch, command,
};
use harewire_client::{amqp, stream};

use crate::contender::Contender;
use crate::job::{AMQP_WINDOW, HOST, Job, PREFETCH, Protocol, Result, STREAM_WINDOW, TARGET, body};

/// Every option at its default.
pub(super) const CONTENDER: Contender = Contender {
    name: "harewire",
    protocols: &[Protocol::Amqp, Protocol::Stream],
    run: |job| Box::pin(run(job, Duration::ZERO)),
};

/// With `read_interval`, which adds up to that much latency.
pub(super) const PACED: Contender = Contender {
    name: "harewire-paced",
    run: |job| Box::pin(run(job, Duration::from_millis(4))),
    ..CONTENDER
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
    let (connection, mut events) = amqp::Connection::connect(&options).await?;
    let channel = connection.open_channel().await?;
    if job.row.publishes() {
        publish_amqp(&job, &channel, &mut events).await?;
    } else {
        consume_amqp(&job, &channel, &mut events).await?;
    }
    Ok(connection.close().await?)
}

async fn publish_amqp(job: &Job, channel: &amqp::Channel, events: &mut amqp::Events) -> Result {
    channel.call(confirm::Select::default()).await?;
    let method = basic::Publish { routing_key: TARGET.into(), ..Default::default() };
    let mut unconfirmed = ConfirmTracker::new();
    for burst in job.bursts(AMQP_WINDOW) {
        let most = if burst.end == job.messages { 0 } else { AMQP_WINDOW as usize / 2 };
        for index in burst {
            let number = channel.publish(method, Properties::EMPTY, body(index)).await?;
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
            .publish(0, |frames| burst.try_for_each(|index| frames.push(index, Data(body(index)))))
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
