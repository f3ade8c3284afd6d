//! Connections over AMQP 0-9-1.

mod calls;
mod closes;
mod confirms;
mod consumers;
mod deferred;
mod generated;
mod login;
mod messages;
mod model;
mod output;
mod proxy;
mod replay;
mod violations;

use std::time::Duration;

use harewire_codec::amqp::{ClientConnection, ClientOptions, ServerConnection, ServerOptions};
use harewire_codec::amqp::{CloseReason, Frame, Method, ReplyCode, queue};

use super::end::End;
use super::live::Live;
use crate::support::wire;

pub(super) type Client = End<ClientConnection>;
pub(super) type Server = End<ServerConnection>;

pub(super) fn client(change: impl FnOnce(&mut ClientOptions)) -> Client {
    let mut options = ClientOptions::default();
    change(&mut options);
    End::new(ClientConnection::new(options, Duration::ZERO).unwrap())
}

pub(super) fn server(change: impl FnOnce(&mut ServerOptions)) -> Server {
    let mut options = ServerOptions::default();
    change(&mut options);
    End::new(ServerConnection::new(options, Duration::ZERO))
}

/// Drives both until the server has a question or an error, and returns that.
#[track_caller]
fn ask(client: &mut Client, server: &mut Server) -> Vec<String> {
    for _ in 0..3 {
        assert_eq!(client.hear(server), super::NOTHING);
        let seen = server.hear(client);
        if !seen.is_empty() {
            return seen;
        }
    }
    panic!("the login is stuck");
}

/// Logs in.
#[track_caller]
pub(super) fn join(mut client: Client, mut server: Server) -> (Client, Server) {
    for _ in 0..2 {
        ask(&mut client, &mut server);
        server.accept(Duration::ZERO).unwrap();
    }
    assert_eq!(client.hear(&mut server), ["opened"]);
    (client, server)
}

/// Logs in, and opens channels 1 and 2.
#[track_caller]
fn join_with_channels(client: Client, server: Server) -> (Client, Server) {
    let (mut client, mut server) = join(client, server);
    client.open_channel().unwrap();
    client.open_channel().unwrap();
    assert_eq!(server.hear(&mut client), ["1 opened", "2 opened"]);
    assert_eq!(client.hear(&mut server), ["1 reply channel.open-ok", "2 reply channel.open-ok"]);
    (client, server)
}

/// Both ends with their defaults, and with channels 1 and 2 open.
pub(super) fn opened() -> (Client, Server) {
    join_with_channels(client(|_| ()), server(|_| ()))
}

/// Logs in to RabbitMQ, and opens channel 1.
fn rabbitmq(client: Client) -> Live<ClientConnection> {
    let mut live = Live::connect(client, harewire_testbed::shared().amqp_addr());
    live.until("opened");
    live.end.open_channel().unwrap();
    live.until("1 reply channel.open-ok");
    live
}

fn method<'a>(channel: u16, method: impl Into<Method<'a>>) -> Vec<u8> {
    let mut wire = Vec::new();
    Frame::method(channel, method).encode(&mut wire).unwrap();
    wire
}

pub(super) fn heartbeat(channel: u16) -> Vec<u8> {
    wire::amqp(8, channel, &[])
}

/// The frames of a message, with its body in pieces of 1000 bytes.
pub(super) fn message<'a>(channel: u16, start: impl Into<Method<'a>>, body: &[u8]) -> Vec<Vec<u8>> {
    let pieces = body.chunks(1000).map(|piece| wire::amqp(3, channel, piece));
    let start = [method(channel, start), wire::header(channel, body.len() as u64)];
    start.into_iter().chain(pieces).collect()
}

fn declare(queue: &str) -> queue::Declare<'_> {
    queue::Declare { queue: queue.into(), ..Default::default() }
}

fn reason(code: u16) -> CloseReason {
    CloseReason::new(ReplyCode(code), "because")
}
