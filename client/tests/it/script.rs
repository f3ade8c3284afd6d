//! A broker that the test plays frame by frame, in memory and under a paused clock.

use bytes::BytesMut;
use harewire_client::codec::Limits;
use harewire_client::codec::amqp::{self as a, basic, channel, connection};
use harewire_client::codec::stream::{self as s, command};
use harewire_client::{amqp, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

pub(crate) const HEARTBEAT: u16 = 10;

thread_local! {
    /// How much the pipes that this thread makes can hold.
    pub(crate) static PIPE_SIZE: std::cell::Cell<usize> = const { std::cell::Cell::new(4096) };
}

pub(crate) struct Peer {
    pipe: DuplexStream,
    pub(crate) input: BytesMut,
}

impl Peer {
    pub(crate) fn new() -> (Self, DuplexStream) {
        let (pipe, client) = tokio::io::duplex(PIPE_SIZE.get());
        (Self { pipe, input: BytesMut::new() }, client)
    }

    pub(crate) async fn write(&mut self, bytes: &[u8]) {
        self.pipe.write_all(bytes).await.unwrap();
    }

    /// The next frame, or `None` if the client has closed its end at a frame boundary.
    async fn read<T>(&mut self, decode: impl Fn(&mut BytesMut) -> Option<T>) -> Option<T> {
        loop {
            if let Some(frame) = decode(&mut self.input) {
                return Some(frame);
            }
            if self.pipe.read_buf(&mut self.input).await.unwrap() == 0 {
                assert!(self.input.is_empty(), "the client left part of a frame");
                return None;
            }
        }
    }

    pub(crate) async fn amqp_frame(&mut self) -> Option<a::OwnedFrame> {
        self.read(|input| a::OwnedFrame::decode(input, &Limits::default()).unwrap()).await
    }

    /// Reads past heartbeats to a frame, which must have this channel and name.
    pub(crate) async fn expect_amqp(&mut self, channel: u16, name: &str) -> a::OwnedFrame {
        loop {
            let frame = self.amqp_frame().await.expect("another frame");
            if frame.view() != a::Frame::HEARTBEAT {
                assert_eq!((frame.view().channel(), frame.view().name()), (channel, name));
                return frame;
            }
        }
    }

    pub(crate) async fn method<'a>(&mut self, channel: u16, method: impl Into<a::Method<'a>>) {
        self.write(&encoded(|out| a::Frame::method(channel, method).encode(out).unwrap())).await;
    }

    pub(crate) async fn content(
        &mut self,
        channel: u16,
        method: impl a::ContentMethod,
        body: &[u8],
    ) {
        let content = a::Content { channel, method, properties: a::Properties::EMPTY, body };
        self.write(&encoded(|out| content.encode(out, 0).unwrap())).await;
    }

    pub(crate) async fn open_channel(
        &mut self,
        connection: &amqp::Connection,
        id: u16,
    ) -> amqp::Channel {
        let script = async {
            self.expect_amqp(id, "channel.open").await;
            self.method(id, channel::OpenOk::default()).await;
        };
        tokio::join!(connection.open_channel(), script).0.unwrap()
    }

    pub(crate) async fn consume(
        &mut self,
        channel: &amqp::Channel,
        tag: &str,
        no_ack: bool,
    ) -> amqp::Consumer {
        let consumer_tag = tag.into();
        let script = async {
            self.expect_amqp(channel.id(), "basic.consume").await;
            self.method(channel.id(), basic::ConsumeOk { consumer_tag }).await;
        };
        let request = basic::Consume { consumer_tag, no_ack, ..Default::default() };
        tokio::join!(channel.consume(request), script).0.unwrap()
    }

    pub(crate) async fn stream_frame(&mut self) -> Option<s::OwnedFrame> {
        self.read(|input| {
            s::OwnedFrame::decode(input, s::Side::Client, &Limits::default()).unwrap()
        })
        .await
    }

    /// Reads a frame, which must have this name, and gives its correlation id or 0.
    pub(crate) async fn expect_stream(&mut self, name: &str) -> u32 {
        let frame = self.stream_frame().await.expect("another frame");
        assert_eq!(frame.view().name(), name);
        frame.view().correlation_id().unwrap_or(0)
    }

    pub(crate) async fn command<'a>(&mut self, frame: impl Into<s::Frame<'a>>) {
        self.write(&encoded(|out| frame.into().encode(out).unwrap())).await;
    }
}

pub(crate) fn encoded(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

pub(crate) fn delivery(channel: u16, tag: &str, body: &[u8]) -> Vec<u8> {
    let method = basic::Deliver { consumer_tag: tag.into(), ..Default::default() };
    let content = a::Content { channel, method, properties: a::Properties::EMPTY, body };
    encoded(|out| content.encode(out, 131_072).unwrap())
}

/// An open connection with channel 1, on which at most three can be open.
pub(crate) async fn amqp(
    options: &amqp::Options,
) -> (Peer, amqp::Connection, amqp::Channel, amqp::Events) {
    let (mut peer, pipe) = Peer::new();
    let script = async {
        peer.expect_amqp(0, "protocol-header").await;
        peer.method(0, connection::Start { mechanisms: "PLAIN".into(), ..Default::default() })
            .await;
        peer.expect_amqp(0, "connection.start-ok").await;
        peer.method(0, connection::Tune { channel_max: 3, frame_max: 8192, heartbeat: HEARTBEAT })
            .await;
        peer.expect_amqp(0, "connection.tune-ok").await;
        peer.expect_amqp(0, "connection.open").await;
        peer.method(0, connection::OpenOk::default()).await;
    };
    let (connection, events) =
        tokio::join!(amqp::Connection::connect_over(pipe, options), script).0.unwrap();
    let channel = peer.open_channel(&connection, 1).await;
    (peer, connection, channel, events)
}

/// An open connection to a 3.10 broker that takes several heartbeat intervals to answer Open.
pub(crate) async fn stream(
    options: &stream::Options,
) -> (Peer, stream::Connection, stream::Events) {
    stream_of("3.10.8", options).await
}

pub(crate) async fn stream_of(
    version: &str,
    options: &stream::Options,
) -> (Peer, stream::Connection, stream::Events) {
    let (mut peer, pipe) = Peer::new();
    let script = async {
        let properties = s::MapBuf::new().with(("version", version)).unwrap();
        let mechanisms = s::StringsBuf::from_items(["PLAIN"]).unwrap();
        let (properties, mechanisms, response_code) =
            (properties.view(), mechanisms.view(), s::ResponseCode::OK);
        let correlation_id = peer.expect_stream("peer-properties").await;
        peer.command(command::PeerPropertiesResponse { correlation_id, response_code, properties })
            .await;
        let correlation_id = peer.expect_stream("sasl-handshake").await;
        peer.command(command::SaslHandshakeResponse { correlation_id, response_code, mechanisms })
            .await;
        let correlation_id = peer.expect_stream("sasl-authenticate").await;
        peer.command(command::SaslAuthenticateResponse { correlation_id, ..Default::default() })
            .await;
        peer.command(command::Tune { frame_max: 8192, heartbeat: HEARTBEAT.into() }).await;
        peer.expect_stream("tune-response").await;
        let correlation_id = peer.expect_stream("open").await;
        let early =
            tokio::time::timeout(std::time::Duration::from_secs(25), peer.stream_frame()).await;
        assert!(early.is_err(), "the client sent {early:?} before the connection was open");
        peer.command(command::OpenResponse { correlation_id, ..Default::default() }).await;
        if version != "3.10.8" {
            let correlation_id = peer.expect_stream("exchange-command-versions").await;
            peer.command(command::ExchangeCommandVersionsResponse {
                correlation_id,
                ..Default::default()
            })
            .await;
        }
    };
    let (connection, events) =
        tokio::join!(stream::Connection::connect_over(pipe, options), script).0.unwrap();
    (peer, connection, events)
}
