//! Connections over the Stream protocol.

mod calls;
mod closes;
mod generated;
mod handshake;
mod ids;
mod login;
mod proxy;
mod refusals;
mod replay;
mod starts;
mod violations;

use std::time::Duration;

use harewire_codec::stream::{ChunkBuf, ChunkHeader, CloseReason, Frame, ResponseCode, command};
use harewire_codec::stream::{ClientConnection, ClientOptions, ServerConnection, ServerOptions};

use super::end::End;
use super::live::Live;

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
    for _ in 0..4 {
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
    // Command versions may be exchanged first.
    let seen = [client.hear(&mut server), server.hear(&mut client), client.hear(&mut server)];
    assert_eq!(seen.concat(), ["opened"]);
    (client, server)
}

/// Both ends with their defaults.
pub(super) fn opened() -> (Client, Server) {
    join(client(|_| ()), server(|_| ()))
}

/// Logs in to RabbitMQ.
fn rabbitmq() -> Live<ClientConnection> {
    let mut live = Live::connect(client(|_| ()), harewire_testbed::shared().stream_addr());
    live.until("opened");
    live
}

fn frame<'a>(command: impl Into<Frame<'a>>) -> Vec<u8> {
    let mut wire = Vec::new();
    command.into().encode(&mut wire).unwrap();
    wire
}

pub(super) fn heartbeat() -> Vec<u8> {
    frame(Frame::HEARTBEAT)
}

/// A response that has only its code, to the request with this key.
fn response(key: u16, correlation_id: u32, code: u16) -> Vec<u8> {
    let body = [&correlation_id.to_be_bytes()[..], &code.to_be_bytes()].concat();
    crate::support::wire::stream(key | 0x8000, 1, &body)
}

/// Sends a chunk of one record, in version 2 if the client reads that.
pub(super) fn deliver(server: &mut ServerConnection, subscription_id: u8, record: &[u8]) {
    let mut chunk = ChunkBuf::new(ChunkHeader::new(0, 0));
    chunk.push(record).unwrap();
    let deliver = command::Deliver::new(subscription_id, chunk.view());
    server.send(deliver.with_committed_chunk_id(0)).unwrap();
}

fn reason(code: u16) -> CloseReason {
    CloseReason::new(ResponseCode(code), "because")
}
