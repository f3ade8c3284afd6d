//! `harewire-queues`, which also gives each message an id, and keeps it for a resend.

use harewire_queues::codec::amqp::PropertyFields;
use harewire_queues::{Batch, Message, Session};

use crate::contender::{Contender, QUEUES};
use crate::job::{AMQP_WINDOW, Job, PREFETCH, Result, TARGET};
use crate::row::Row;

pub(super) const CONTENDER: Contender = Contender {
    name: QUEUES,
    takes: |row| matches!(row, Row::C1 | Row::C2),
    run: |job| Box::pin(run(job)),
};

async fn run(job: Job) -> Result {
    let session = Session::connect(&job.amqp_uri()).await?;
    if job.row.publishes() {
        publish(&job, &session).await?;
    } else {
        consume(&job, &session).await?;
    }
    session.close().await;
    Ok(())
}

async fn publish(job: &Job, session: &Session) -> Result {
    let publisher = session.publisher().max_unconfirmed(AMQP_WINDOW as usize).open().await?;
    // The other contenders' messages are not persistent, and the broker's pace affects the figure.
    let transient = PropertyFields { delivery_mode: Some(1), ..Default::default() };
    for index in 0..job.messages {
        publisher.send(Message::new("", TARGET, job.body(index)).properties(transient)).await?;
    }
    Ok(publisher.close().await?)
}

async fn consume(job: &Job, session: &Session) -> Result {
    let mut consumer = session.consumer().queue(TARGET).prefetch(PREFETCH).open().await?;
    let (mut tally, mut batch) = (job.tally(), Batch::new());
    while !tally.is_complete() {
        let delivery = consumer.next().await.ok_or("the consumer ended early")??;
        tally.receive(delivery.body())?;
        batch.push(delivery);
        if tally.is_ack_due() {
            batch.ack().await?;
        }
    }
    Ok(consumer.close().await?)
}
