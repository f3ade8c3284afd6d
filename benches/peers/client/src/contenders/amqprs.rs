//! `amqprs`.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use amqprs::callbacks::ChannelCallback;
use amqprs::channel::{
    BasicAckArguments, BasicConsumeArguments, BasicPublishArguments, BasicQosArguments, Channel,
    ConfirmSelectArguments,
};
use amqprs::connection::{Connection, OpenConnectionArguments};
use amqprs::error::Error;
use amqprs::{Ack, BasicProperties, Cancel, CloseChannel, FieldTable, FieldValue, Nack, Return};
use tokio::sync::Semaphore;

use crate::contender::Contender;
use crate::job::{AMQP_WINDOW, HOST, Job, PREFETCH, Result, TARGET};
use crate::job::{CONSUMER_TAG, EXCHANGE, spawn_all};
use crate::round_trips::RoundTrips;
use crate::row::Row;
use crate::varied::{ATTEMPT, TEXT_HEADERS};

pub(super) const CONTENDER: Contender =
    Contender { name: "amqprs", takes: Row::is_plain_amqp, run: |job| Box::pin(run(job)) };

async fn run(job: Job) -> Result {
    let (connection, channel) = open(&job).await?;
    let mut channels = Vec::new();
    match job.row {
        Row::C1 => publish(&job, &channel).await?,
        Row::C2 => consume(&job, &channel).await?,
        Row::F2 | Row::F4 => flood(&job, &channel).await?,
        Row::F6 => call(&job, &channel).await?,
        Row::F8 | Row::F10 => {
            let mut tasks = Vec::new();
            for _ in 0..job.row.tasks() {
                tasks.push(publish_rounds(job, connection.open_channel(None).await?));
            }
            channels = spawn_all(tasks).await?;
        }
        _ => {
            let mut tasks = Vec::new();
            for _ in 0..job.row.tasks() {
                tasks.push(drain(job, connection.open_channel(None).await?));
            }
            channels = spawn_all(tasks).await?;
        }
    }
    for channel in channels {
        channel.close().await?;
    }
    close(connection, channel).await
}

pub(crate) async fn open(job: &Job) -> Result<(Connection, Channel)> {
    let arguments = OpenConnectionArguments::new(HOST, job.port, "guest", "guest");
    let connection = Connection::open(&arguments).await?;
    let channel = connection.open_channel(None).await?;
    Ok((connection, channel))
}

pub(crate) async fn close(connection: Connection, channel: Channel) -> Result {
    channel.close().await?;
    Ok(connection.close().await?)
}

async fn publish(job: &Job, channel: &Channel) -> Result {
    let room = Arc::new(Semaphore::new(AMQP_WINDOW as usize));
    let confirms = Confirms { room: room.clone(), through: 0, ahead: BTreeSet::new() };
    channel.register_callback(confirms).await?;
    channel.confirm_select(ConfirmSelectArguments::default()).await?;
    for burst in job.bursts(AMQP_WINDOW) {
        room.acquire_many((burst.end - burst.start) as u32).await?.forget();
        for index in burst {
            let arguments = BasicPublishArguments::new("", TARGET);
            channel
                .basic_publish(BasicProperties::default(), job.body(index).into(), arguments)
                .await?;
        }
    }
    room.acquire_many(AMQP_WINDOW as u32).await?.forget();
    Ok(())
}

async fn consume(job: &Job, channel: &Channel) -> Result {
    channel.basic_qos(BasicQosArguments::new(0, PREFETCH, false)).await?;
    let (_, mut messages) =
        channel.basic_consume_rx(BasicConsumeArguments::new(TARGET, "")).await?;
    let mut tally = job.tally();
    while !tally.is_complete() {
        let message = messages.recv().await.ok_or("the consumer ended early")?;
        tally.receive(message.content.as_deref().unwrap_or_default())?;
        if tally.is_ack_due() {
            let tag = message.deliver.ok_or("a message without a delivery")?.delivery_tag();
            channel.basic_ack(BasicAckArguments::new(tag, true)).await?;
        }
    }
    Ok(())
}

async fn send(job: &Job, channel: &Channel, index: u64) -> Result {
    static HEADERS: LazyLock<FieldTable> = LazyLock::new(|| {
        let (mut headers, name) = (FieldTable::new(), |name: &str| name.try_into().expect("short"));
        headers.insert(name(ATTEMPT.0), FieldValue::I(ATTEMPT.1));
        TEXT_HEADERS.iter().for_each(|&(key, text)| _ = headers.insert(name(key), text.into()));
        headers
    });
    let mut properties = BasicProperties::default().with_delivery_mode(2).finish();
    if job.has_headers(index) {
        properties.with_headers(HEADERS.clone());
    }
    let arguments = BasicPublishArguments::new(EXCHANGE, job.key(index));
    Ok(channel.basic_publish(properties, job.body(index).into(), arguments).await?)
}

async fn flood(job: &Job, channel: &Channel) -> Result {
    for index in 0..job.messages {
        send(job, channel, index).await?;
    }
    Ok(())
}

async fn publish_rounds(job: Job, channel: Channel) -> Result<Channel> {
    let room = Arc::new(Semaphore::new(0));
    let confirms = Confirms { room: room.clone(), through: 0, ahead: BTreeSet::new() };
    channel.register_callback(confirms).await?;
    channel.confirm_select(ConfirmSelectArguments::default()).await?;
    for round in job.rounds(job.round()) {
        for index in round.clone() {
            send(&job, &channel, index).await?;
        }
        room.acquire_many((round.end - round.start) as u32).await?.forget();
    }
    Ok(channel)
}

async fn drain(job: Job, channel: Channel) -> Result<Channel> {
    let arguments =
        BasicConsumeArguments::new(TARGET, CONSUMER_TAG).manual_ack(job.row == Row::F9).finish();
    let ((_, mut messages), mut tally) = (channel.basic_consume_rx(arguments).await?, job.tally());
    while !tally.is_complete() {
        let message = messages.recv().await.ok_or("the consumer ended early")?;
        let deliver = message.deliver.ok_or("a message without a delivery")?;
        tally.glance(deliver.routing_key(), message.content.as_deref())?;
        if job.row == Row::F9 {
            channel.basic_ack(BasicAckArguments::new(deliver.delivery_tag(), false)).await?;
        }
    }
    Ok(channel)
}

async fn call(job: &Job, channel: &Channel) -> Result {
    let mut round_trips = RoundTrips::new(job);
    while round_trips.is_call_due() {
        channel.basic_qos(BasicQosArguments::new(0, PREFETCH, false)).await?;
    }
    Ok(())
}

/// Gives room back as confirms come in, and closes it on any refusal.
struct Confirms {
    room: Arc<Semaphore>,
    /// Everything up to this tag is confirmed.
    through: u64,
    /// Later tags that were confirmed out of turn.
    ahead: BTreeSet<u64>,
}

#[async_trait::async_trait]
impl ChannelCallback for Confirms {
    async fn publish_ack(&mut self, _: &Channel, ack: Ack) {
        let before = self.through;
        if ack.mutiple() || ack.delivery_tag() == before + 1 {
            self.through = before.max(ack.delivery_tag());
        } else {
            self.ahead.insert(ack.delivery_tag());
        }
        while let Some(&tag) = self.ahead.first().filter(|&&tag| tag <= self.through + 1) {
            self.through = self.through.max(tag);
            self.ahead.remove(&tag);
        }
        self.room.add_permits((self.through - before) as usize);
    }

    async fn publish_nack(&mut self, _: &Channel, _: Nack) {
        self.room.close();
    }

    async fn publish_return(&mut self, _: &Channel, _: Return, _: BasicProperties, _: Vec<u8>) {
        self.room.close();
    }

    async fn close(&mut self, _: &Channel, _: CloseChannel) -> std::result::Result<(), Error> {
        self.room.close();
        Ok(())
    }

    async fn cancel(&mut self, _: &Channel, _: Cancel) -> std::result::Result<(), Error> {
        Ok(())
    }

    async fn flow(&mut self, _: &Channel, active: bool) -> std::result::Result<bool, Error> {
        Ok(active)
    }
}
