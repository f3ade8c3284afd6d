//! The single-owner connection of `harewire-client`.

use harewire_client::codec::amqp::{ClientConnection, ClientEvent, basic, confirm};
use harewire_client::{Batch, amqp};

use super::harewire::consume;
use crate::contender::{Contender, LINK};
use crate::job::{AMQP_WINDOW, Job, PREFETCH, Result, Tally};
use crate::prepared::heading;
use crate::row::Row;

pub(super) const BLOCKING: Contender = Contender {
    name: LINK,
    takes: |row| matches!(row, Row::F1 | Row::C1 | Row::C2),
    run: |job| Box::pin(async move { run_blocking(&job) }),
};

pub(super) const TOKIO: Contender = Contender {
    name: "harewire-link-tokio",
    takes: |row| row == Row::F1,
    run: |job| Box::pin(run_on_tokio(job)),
};

fn run_blocking(job: &Job) -> Result {
    let mut link = amqp::blocking::Link::connect(&job.amqp_uri().parse()?)?;
    let (channel, _) = link.connection().open_channel()?;
    if job.row == Row::C1 {
        publish(job, channel, &mut link)?;
        return Ok(link.close()?);
    }
    if job.row == Row::C2 {
        link.connection()
            .call(channel, basic::Qos { prefetch_count: PREFETCH, ..Default::default() })?;
    }
    link.connection().consume(channel, consume(job))?;
    let mut tally = job.tally();
    while !tally.is_complete() {
        receive(job, link.exchange()?, &mut tally)?;
    }
    Ok(link.close()?)
}

async fn run_on_tokio(job: Job) -> Result {
    let (mut link, mut tally) = (amqp::Link::connect(&job.amqp_uri().parse()?).await?, job.tally());
    let (channel, _) = link.connection().open_channel()?;
    link.connection().consume(channel, consume(&job))?;
    while !tally.is_complete() {
        receive(&job, link.exchange().await?, &mut tally)?;
    }
    Ok(link.close().await?)
}

fn receive(job: &Job, mut batch: Batch<'_, ClientConnection>, tally: &mut Tally) -> Result {
    while let Some(event) = batch.next_event()? {
        let ClientEvent::Delivery(delivery) = event else { continue };
        if job.row == Row::F1 {
            tally.glance(delivery.method().routing_key, [&*delivery.body()])?;
            continue;
        }
        tally.receive(&delivery.body())?;
        if tally.is_ack_due() {
            batch
                .connection()
                .send(delivery.channel(), basic::Ack { multiple: true, ..delivery.ack() })?;
        }
    }
    Ok(())
}

fn publish(job: &Job, channel: u16, link: &mut amqp::blocking::Link) -> Result {
    link.connection().call(channel, confirm::Select::default())?;
    let ((method, properties), mut confirmed) = (heading(job, 0), 0);
    for burst in job.bursts(AMQP_WINDOW) {
        let (sent, most) = (burst.end, if burst.end == job.messages { 0 } else { AMQP_WINDOW / 2 });
        for index in burst {
            link.connection().publish(channel, method, properties, job.body(index))?;
        }
        while sent - confirmed > most {
            let mut batch = link.exchange()?;
            while let Some(event) = batch.next_event()? {
                match event {
                    ClientEvent::Confirm(confirm) if confirm.is_ok() => {
                        confirmed += confirm.numbers().count() as u64
                    }
                    ClientEvent::Reply { .. } => {}
                    other => return Err(format!("expected a confirm, not {other:?}").into()),
                }
            }
        }
    }
    Ok(())
}
