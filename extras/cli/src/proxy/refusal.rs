//! Telling a client, in its own protocol, that the broker cannot be reached.
//!
//! The proxy accepts the login and refuses the virtual host. An earlier refusal would look like a
//! wrong password, after which many clients do not retry.

use std::time::Duration;

use anyhow::ensure;
use harewire_codec::amqp::{self, ReplyCode};
use harewire_codec::stream::{self, ResponseCode};
use harewire_codec::{Connection, ReceiveBuffer, SendError};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::socket::Socket;

/// How long a client has to log in and read the refusal. It equals RabbitMQ's handshake timeout.
const TIMEOUT: Duration = Duration::from_secs(10);
/// The time as the connections see it. It stands still, since [`TIMEOUT`] is the only deadline.
const NOW: Duration = Duration::ZERO;
/// The proxy checks no credentials, so it offers every mechanism.
const MECHANISMS: [&str; 4] = ["PLAIN", "AMQPLAIN", "EXTERNAL", "ANONYMOUS"];
/// Room for a login with a long token.
const LOGIN_FRAME_SIZE: usize = 128 * 1024;

/// `input` is what the client has sent so far.
pub(super) async fn refuse(client: Socket, input: Vec<u8>, cause: &str) {
    let text = format!("harewire proxy: {cause}");
    // The cause has been printed already, so an error in telling the client is ignored.
    tokio::time::timeout(TIMEOUT, handshake(client, input, &text)).await.ok();
}

async fn handshake(mut client: Socket, greeting: Vec<u8>, text: &str) -> anyhow::Result<()> {
    let mut input = ReceiveBuffer::new();
    input.extend_from_slice(&greeting);
    if greeting.is_empty() {
        read(&mut client, &mut input).await?;
    }
    // A Stream frame starts with its size. Anything else goes to the AMQP server, which answers a
    // wrong protocol header with its own.
    if input.unread()[0] == 0 {
        let mut options = stream::ServerOptions::default();
        options.mechanisms = MECHANISMS.map(Into::into).into();
        options.login_frame_size = LOGIN_FRAME_SIZE;
        let reason = stream::CloseReason::new(ResponseCode::INTERNAL_ERROR, text);
        let server = stream::ServerConnection::new(options, NOW);
        drive(client, input, server, |server, event| match event {
            stream::ServerEvent::Login(_) => server.accept(NOW),
            _ => server.close(&reason),
        })
        .await
    } else {
        let mut options = amqp::ServerOptions::default();
        options.mechanisms = MECHANISMS.map(Into::into).into();
        options.login_frame_size = LOGIN_FRAME_SIZE;
        // Offer no maxima, so that any tuning that the real broker would accept is accepted.
        (options.channel_max, options.frame_max) = (0, 0);
        let reason = amqp::CloseReason::new(ReplyCode::CONNECTION_FORCED, text);
        let server = amqp::ServerConnection::new(options, NOW);
        drive(client, input, server, |server, event| match event {
            amqp::ServerEvent::Login(_) => server.accept(NOW),
            _ => server.close(&reason),
        })
        .await
    }
}

/// Drives `server` until it ends, or `answer` fails because it has ended.
async fn drive<C: Connection>(
    mut client: Socket,
    mut input: ReceiveBuffer,
    mut server: C,
    mut answer: impl FnMut(&mut C, C::Event<'_>) -> Result<(), SendError>,
) -> anyhow::Result<()> {
    loop {
        let outcome = input.lend(|input| {
            while let Some(event) = server.handle_input(input, NOW)? {
                answer(&mut server, event)?;
            }
            anyhow::Ok(())
        });
        client.write_all_buf(server.output()).await?;
        if outcome.is_err() {
            break;
        }
        read(&mut client, &mut input).await?;
    }
    // Closing a socket that has unread bytes resets it, which could overtake the refusal.
    client.shutdown().await?;
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await?;
    Ok(())
}

async fn read(client: &mut Socket, input: &mut ReceiveBuffer) -> anyhow::Result<()> {
    let len = client.read(input.room(0)).await?;
    ensure!(len > 0);
    input.commit(len);
    Ok(())
}
