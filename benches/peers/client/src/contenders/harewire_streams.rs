//! `harewire-streams`, which also keeps each message for a resend and each position for a resume.

use harewire_streams::codec::message::{Data, Message};
use harewire_streams::{Environment, Start};

use crate::contender::Contender;
use crate::job::{HOST, Job, Result, STREAM_WINDOW, TARGET};
use crate::row::Protocol;

pub(super) const CONTENDER: Contender = Contender {
    name: "harewire-streams",
    takes: |row| row.protocol() == Protocol::Stream,
    run: |job| Box::pin(run(job, false)),
};

/// The same producer, with a consumer that takes whole chunks instead of owned records.
pub(super) const CHUNKS: Contender =
    Contender { name: "harewire-streams-chunks", run: |job| Box::pin(run(job, true)), ..CONTENDER };

async fn run(job: Job, by_chunk: bool) -> Result {
    let environment =
        Environment::connect(&format!("rabbitmq-stream://{HOST}:{}", job.port)).await?;
    if job.row.publishes() {
        publish(&job, &environment).await?;
    } else {
        consume(&job, &environment, by_chunk).await?;
    }
    environment.close().await;
    Ok(())
}

async fn publish(job: &Job, environment: &Environment) -> Result {
    let producer =
        environment.producer().max_unconfirmed(STREAM_WINDOW as usize).open(TARGET).await?;
    let mut messages = Vec::new();
    for burst in job.bursts(STREAM_WINDOW) {
        messages.clear();
        messages.extend(burst.map(|index| Data(job.body(index))));
        producer.send_batch(&messages).await?;
    }
    Ok(producer.close().await?)
}

async fn consume(job: &Job, environment: &Environment, by_chunk: bool) -> Result {
    let mut consumer = environment.consumer().stream(TARGET, Start::First).open().await?;
    let mut tally = job.tally();
    while by_chunk && !tally.is_complete() {
        for record in consumer.next_chunk().await.ok_or("the consumer ended early")??.records() {
            tally.receive(Message::from_bytes(record.data).data()?.unwrap_or_default())?;
        }
    }
    while !tally.is_complete() {
        let record = consumer.next().await.ok_or("the consumer ended early")??;
        tally.receive(record.message().data()?.unwrap_or_default())?;
    }
    Ok(consumer.close().await?)
}
