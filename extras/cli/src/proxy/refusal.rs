//! Telling a client, in its own protocol, that the broker cannot be reached.
//!
//! Its login is let through and its virtual host refused. A refusal any earlier would read as a
//! wrong password, after which many clients do not try again.

use std::time::Duration;

use anyhow::ensure;
use harewire_codec::amqp::{self, ReplyCode};
use harewire_codec::stream::{self, ResponseCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::socket::Socket;

/// How long a client has for its login and for reading the refusal. It is RabbitMQ's time.
const PATIENCE: Duration = Duration::from_secs(10);
/// The time as the connections see it. It stands still, since [`PATIENCE`] is the only deadline.
const NOW: Duration = Duration::ZERO;
/// Whichever a client wants, as none is checked.
const MECHANISMS: [&str; 4] = ["PLAIN", "AMQPLAIN", "EXTERNAL", "ANONYMOUS"];
/// Room for a login with a long token.
const LOGIN_FRAME_SIZE: usize = 128 * 1024;

/// `input` is what the client has said so far.
pub(super) async fn refuse(client: Socket, input: Vec<u8>, cause: &str) {
    let text = format!("harewire proxy: {cause}");
    // The user has been told the cause, and a client that fails to listen adds nothing to it.
    tokio::time::timeout(PATIENCE, converse(client, input, &text)).await.ok();
}

async fn converse(mut client: Socket, mut input: Vec<u8>, text: &str) -> anyhow::Result<()> {
    if input.is_empty() {
        ensure!(client.read_buf(&mut input).await? > 0);
    }
    // A Stream frame starts with its size. All else is best told which protocol to speak.
    let mut server = if input[0] == 0 { Server::stream() } else { Server::amqp() };
    loop {
        let (mut rest, mut output) = (&input[..], Vec::new());
        let is_over = server.answer(&mut rest, text).unwrap_or(true);
        input.drain(..input.len() - rest.len());
        server.write_output(&mut output)?;
        client.write_all(&output).await?;
        if is_over {
            break;
        }
        ensure!(client.read_buf(&mut input).await? > 0);
    }
    // Closing a socket that has unread bytes resets it, which could overtake the refusal.
    client.shutdown().await?;
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await?;
    Ok(())
}

enum Server {
    Amqp(Box<amqp::ServerConnection>),
    Stream(Box<stream::ServerConnection>),
}

impl Server {
    fn amqp() -> Self {
        let mut options = amqp::ServerOptions::default();
        options.mechanisms = MECHANISMS.map(Into::into).into();
        options.login_frame_size = LOGIN_FRAME_SIZE;
        // With no maxima on offer, any tuning that the real broker would take is taken.
        (options.channel_max, options.frame_max) = (0, 0);
        Self::Amqp(amqp::ServerConnection::new(options, NOW).into())
    }

    fn stream() -> Self {
        let mut options = stream::ServerOptions::default();
        options.mechanisms = MECHANISMS.map(Into::into).into();
        options.login_frame_size = LOGIN_FRAME_SIZE;
        Self::Stream(stream::ServerConnection::new(options, NOW).into())
    }

    /// Whether the connection is over.
    fn answer(&mut self, input: &mut &[u8], text: &str) -> anyhow::Result<bool> {
        match self {
            Self::Amqp(server) => loop {
                match server.handle_input(input, NOW)? {
                    Some(amqp::ServerEvent::Login(_)) => server.accept(NOW)?,
                    Some(amqp::ServerEvent::Open { .. }) => {
                        server
                            .close(&amqp::CloseReason::new(ReplyCode::CONNECTION_FORCED, text))?;
                    }
                    event => return Ok(event.is_some()),
                }
            },
            Self::Stream(server) => loop {
                match server.handle_input(input, NOW)? {
                    Some(stream::ServerEvent::Login(_)) => server.accept(NOW)?,
                    Some(stream::ServerEvent::Open { .. }) => {
                        server
                            .close(&stream::CloseReason::new(ResponseCode::INTERNAL_ERROR, text))?;
                    }
                    event => return Ok(event.is_some()),
                }
            },
        }
    }

    fn write_output(&mut self, out: &mut Vec<u8>) -> std::io::Result<()> {
        match self {
            Self::Amqp(server) => server.output().write_to(out),
            Self::Stream(server) => server.output().write_to(out),
        }
    }
}
