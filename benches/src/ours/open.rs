//! Open connections, each logged in with its other side in memory.

use std::error::Error;
use std::time::Duration;

use harewire_codec::{amqp, stream};

use crate::values;

/// The time of every call. No row lasts until a heartbeat.
pub(super) const NOW: Duration = Duration::ZERO;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Both sides of a connection with channels 1 and 2, of which the client has put the first in
/// confirm mode.
pub(super) fn amqp() -> (amqp::ClientConnection, amqp::ServerConnection) {
    open_amqp().expect("the two sides agree")
}

/// A client that has subscribed with a credit of one, so that it gives credit for every chunk.
pub(super) fn stream() -> stream::ClientConnection {
    open_stream().expect("the two sides agree")
}

fn open_amqp() -> Result<(amqp::ClientConnection, amqp::ServerConnection)> {
    use amqp::{ClientEvent, ServerEvent, confirm};
    let mut client = amqp::ClientConnection::new(Default::default(), NOW)?;
    let mut server = amqp::ServerConnection::new(Default::default(), NOW);
    while !client.output().is_empty() {
        let mut input = &written(client.output())?[..];
        while let Some(event) = server.handle_input(&mut input, NOW)? {
            match event {
                ServerEvent::Login(_) | ServerEvent::Open { .. } => server.accept(NOW)?,
                ServerEvent::Request { channel, .. } => {
                    server.send(channel, confirm::SelectOk {})?;
                }
                _ => {}
            }
        }
        let mut input = &written(server.output())?[..];
        while let Some(event) = client.handle_input(&mut input, NOW)? {
            if let ClientEvent::Opened = event {
                client.open_channel()?;
                client.open_channel()?;
                client.call(values::CHANNEL, confirm::Select::default())?;
            }
        }
    }
    Ok((client, server))
}

fn open_stream() -> Result<stream::ClientConnection> {
    use stream::{ClientEvent, Frame, OffsetSpec, ServerEvent, command};
    let mut client = stream::ClientConnection::new(Default::default(), NOW)?;
    let mut server = stream::ServerConnection::new(Default::default(), NOW);
    while !client.output().is_empty() {
        let mut input = &written(client.output())?[..];
        while let Some(event) = server.handle_input(&mut input, NOW)? {
            match event {
                ServerEvent::Login(_) | ServerEvent::Open { .. } => server.accept(NOW)?,
                ServerEvent::Request { command: request @ Frame::Subscribe(_), .. } => {
                    let response = Frame::from(command::SubscribeResponse::default());
                    let id = request.correlation_id().unwrap_or_default();
                    server.send(response.with_correlation_id(id))?;
                }
                _ => {}
            }
        }
        let mut input = &written(server.output())?[..];
        while let Some(event) = client.handle_input(&mut input, NOW)? {
            if let ClientEvent::Opened = event {
                let id = values::SUBSCRIPTION_ID;
                client.call(command::Subscribe::new(id, "orders", OffsetSpec::First, 1))?;
            }
        }
    }
    Ok(client)
}

fn written(output: &mut harewire_codec::SendBuffer) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    output.write_to(&mut bytes)?;
    Ok(bytes)
}
