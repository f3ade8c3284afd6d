//! A blocking AMQP 0-9-1 client on the codec and `std::net` alone: it publishes a message and
//! fetches it back.
//!
//! `cargo run --example blocking_client [HOST:PORT]`. With no address it starts a mock broker.

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};

use bytes::BytesMut;
use harewire_codec::Limits;
use harewire_codec::amqp::{
    Assembled, Assembler, Content, Frame, Handshake, HandshakeOptions, Method,
};
use harewire_codec::amqp::{Lend, OwnedFrame, Properties, basic, channel, connection, queue};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let fetched = match std::env::args().nth(1) {
        Some(address) => run(address)?,
        None => run_against_a_mock()?,
    };
    println!("fetched {fetched:?}");
    Ok(())
}

fn run_against_a_mock() -> Result<String> {
    let mock = harewire_mock::Broker::start()?;
    run(mock.amqp_addr())
}

fn run(address: impl ToSocketAddrs) -> Result<String> {
    let mut client = Client::connect(address)?;
    client.call(1, channel::Open::default())?;
    let Assembled::Frame(declared) =
        client.call(1, queue::Declare { exclusive: true, ..Default::default() })?
    else {
        return Err("expected queue.declare-ok".into());
    };
    let queue = method(&declared)
        .and_then(queue::DeclareOk::select)
        .ok_or("expected queue.declare-ok")?
        .queue;

    let publish = basic::Publish { routing_key: queue, ..Default::default() };
    Content { channel: 1, method: publish, properties: Properties::EMPTY, body: b"hello" }
        .encode(&mut client.output, client.frame_max)?;
    let Assembled::Content(message) =
        client.call(1, basic::Get { queue, no_ack: true, ..Default::default() })?
    else {
        return Err("the queue is empty".into());
    };

    client.call(0, connection::Close::default())?;
    Ok(String::from_utf8_lossy(message.body()).into_owned())
}

struct Client {
    socket: TcpStream,
    input: BytesMut,
    output: Vec<u8>,
    assembler: Assembler,
    frame_max: u32,
}

impl Client {
    fn connect(address: impl ToSocketAddrs) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        let mut client = Self {
            socket,
            input: BytesMut::new(),
            output: Vec::new(),
            assembler: Assembler::new(),
            frame_max: 0,
        };
        // With no thread to send them, heartbeats must be off.
        let mut options = HandshakeOptions::default();
        options.heartbeat = Some(0);
        let mut handshake = Handshake::start(options, &mut client.output)?;
        loop {
            let frame = client.exchange()?;
            if let Some(negotiated) = handshake.handle_frame(&frame.view(), &mut client.output)? {
                return Ok(Self { frame_max: negotiated.frame_max, ..client });
            }
        }
    }

    /// Sends a request, and gives the next whole thing that the broker says.
    fn call<'a>(&mut self, channel: u16, request: impl Into<Method<'a>>) -> Result<Assembled> {
        Frame::method(channel, request).encode_within(&mut self.output, self.frame_max)?;
        loop {
            let frame = self.exchange()?;
            if let Some(close @ (Method::ChannelClose(_) | Method::ConnectionClose(_))) =
                method(&frame)
            {
                return Err(format!("the broker refused: {close:?}").into());
            }
            if let Some(reply) = self.assembler.handle_frame(frame)? {
                return Ok(reply);
            }
        }
    }

    /// Writes what is waiting, and reads one frame.
    fn exchange(&mut self) -> Result<OwnedFrame> {
        self.socket.write_all(&self.output)?;
        self.output.clear();
        loop {
            if let Some(frame) = OwnedFrame::decode(&mut self.input, &Limits::default())? {
                return Ok(frame);
            }
            let mut block = [0; 4096];
            match self.socket.read(&mut block)? {
                0 => return Err("the broker closed the socket".into()),
                len => self.input.extend_from_slice(&block[..len]),
            }
        }
    }
}

fn method(frame: &OwnedFrame) -> Option<Method<'_>> {
    if let Frame::Method { method, .. } = frame.view() { Some(method) } else { None }
}

#[test]
#[ignore = "needs a broker"]
fn fetches_what_it_published() {
    assert_eq!(run(harewire_testbed::shared().amqp_addr()).unwrap(), "hello");
}

#[test]
fn runs_with_no_broker() {
    assert_eq!(run_against_a_mock().unwrap(), "hello");
}
