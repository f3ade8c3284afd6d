//! Open connections, each logged in with its other side in memory, and contenders that use one.

use std::error::Error;
use std::mem;
use std::time::Duration;

use bytes::Buf;
use harewire_codec::{Connection, SendBuffer, amqp, stream};

use crate::values::{self, Message};
use crate::{Buffer, Checksum, Contender, HAREWIRE, Row};

/// The time of every call. No row lasts until a heartbeat.
pub(super) const NOW: Duration = Duration::ZERO;

pub(super) type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Both sides of a connection with channels 1 and 2, of which the client has put the first in
/// confirm mode.
pub(super) fn amqp() -> (amqp::ClientConnection, amqp::ServerConnection) {
    open_amqp().expect("the two sides agree")
}

/// Both sides of a connection whose client has subscribed with a credit of one, so that it sends
/// credit for every chunk.
pub(super) fn stream() -> (stream::ClientConnection, stream::ServerConnection) {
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

fn open_stream() -> Result<(stream::ClientConnection, stream::ServerConnection)> {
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
                client.call(command::Subscribe::new(id, values::QUEUE, OffsetSpec::First, 1))?;
            }
        }
    }
    Ok((client, server))
}

fn written(output: &mut SendBuffer) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    output.write_to(&mut bytes)?;
    Ok(bytes)
}

/// Passes each event of the row's bytes to `handle`, which may answer it.
pub(super) fn receiver<C: Connection + 'static>(
    row: Row,
    mut connection: C,
    mut handle: impl FnMut(&mut C, C::Event<'_>, &mut Checksum) -> Result<()> + 'static,
) -> Contender {
    Contender::responder(row, HAREWIRE, move |mut input, out: &mut Written| {
        let mut sum = Checksum::default();
        out.swap(&mut connection);
        while let Some(event) = connection.handle_input(&mut input, NOW).expect("valid frames") {
            handle(&mut connection, event, &mut sum).expect("valid frames");
        }
        out.swap(&mut connection);
        sum
    })
}

/// Has `send` send each of the row's messages.
pub(super) fn sender<C: Connection + 'static>(
    row: Row,
    mut connection: C,
    mut send: impl FnMut(&mut C, &Message) -> Result<()> + 'static,
) -> Contender {
    Contender::encoder(row, HAREWIRE, move |messages, out: &mut Written| {
        out.swap(&mut connection);
        for message in messages {
            send(&mut connection, message).expect("short fields");
        }
        out.swap(&mut connection);
    })
}

/// A connection's output, taken out as a driver does to write it.
#[derive(Default)]
pub(super) struct Written(SendBuffer);

impl Written {
    pub(super) fn swap(&mut self, connection: &mut impl Connection) {
        mem::swap(connection.output(), &mut self.0);
    }
}

impl AsRef<[u8]> for Written {
    fn as_ref(&self) -> &[u8] {
        self.0.chunk()
    }
}

impl Buffer for Written {
    fn clear(&mut self) {
        discard(&mut self.0);
    }
}

/// Empties `output` as a whole write does.
pub(super) fn discard(output: &mut SendBuffer) {
    output.advance(output.len());
}
