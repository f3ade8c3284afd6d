//! Makes and removes each run's queue or stream, outside what is measured.

use amqprs::channel::{QueueDeclareArguments, QueueDeleteArguments};
use tokio::runtime::Runtime;

use crate::contenders::amqprs::{close, open};
use crate::contenders::stream_client::environment;
use crate::job::{Job, Result, TARGET};
use crate::row::Protocol;

pub(crate) fn port(protocol: Protocol) -> Result<u16> {
    let variable = match protocol {
        Protocol::Amqp => "HAREWIRE_AMQP_PORTS",
        Protocol::Stream => "HAREWIRE_STREAM_PORTS",
    };
    let ports = std::env::var(variable).unwrap_or_default();
    let port = ports.split([' ', ',']).next().and_then(|port| port.parse().ok());
    Ok(port.ok_or(format!("{variable} has no port; run scripts/compare --client"))?)
}

pub(crate) fn create(job: &Job) -> Result {
    Runtime::new()?.block_on(async {
        if job.row.protocol() == Protocol::Stream {
            return Ok(environment(job).await?.stream_creator().create(TARGET).await?);
        }
        let (connection, channel) = open(job).await?;
        channel.queue_declare(QueueDeclareArguments::durable_client_named(TARGET)).await?;
        close(connection, channel).await
    })
}

/// Fails if a queue still holds messages: too many were published, or too few acknowledged.
pub(crate) fn delete(job: &Job) -> Result {
    Runtime::new()?.block_on(async {
        if job.row.protocol() == Protocol::Stream {
            return Ok(environment(job).await?.delete_stream(TARGET).await?);
        }
        let (connection, channel) = open(job).await?;
        let left = channel.queue_delete(QueueDeleteArguments::new(TARGET)).await?;
        close(connection, channel).await?;
        match left {
            Some(left @ 1..) => Err(format!("{} left {left} messages behind", job.row).into()),
            _ => Ok(()),
        }
    })
}
