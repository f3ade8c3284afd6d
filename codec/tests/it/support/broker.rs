//! A blocking connection to a real broker, made of the codec alone.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use bytes::BytesMut;
use harewire_codec::Limits;
use harewire_codec::amqp::{
    ClientConnection, Content, Frame, HandshakeOptions, Method, OwnedFrame,
};
use harewire_codec::amqp::{Properties, channel};
use harewire_codec::stream;

/// A socket and what has been read from it.
struct Socket {
    stream: TcpStream,
    input: BytesMut,
}

impl Socket {
    fn connect(addr: SocketAddr) -> Self {
        let stream = TcpStream::connect(addr).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { stream, input: BytesMut::new() }
    }

    /// Sends what `out` holds, and empties it.
    fn send(&mut self, out: &mut Vec<u8>) {
        self.stream.write_all(out).unwrap();
        out.clear();
    }

    fn receive<T>(&mut self, decode: impl Fn(&mut BytesMut) -> Option<T>) -> T {
        loop {
            if let Some(frame) = decode(&mut self.input) {
                return frame;
            }
            let mut block = [0; 4096];
            let len = self.stream.read(&mut block).unwrap();
            assert_ne!(len, 0, "the broker closed the socket");
            self.input.extend_from_slice(&block[..len]);
        }
    }

    fn amqp_frame(&mut self) -> OwnedFrame {
        self.receive(|input| OwnedFrame::decode(input, &Limits::default()).unwrap())
    }

    fn stream_frame(&mut self) -> stream::OwnedFrame {
        let (from, limits) = (stream::Side::Server, Limits::default());
        self.receive(|input| stream::OwnedFrame::decode(input, from, &limits).unwrap())
    }
}

/// An open AMQP 0-9-1 connection.
pub(crate) struct AmqpPeer {
    socket: Socket,
    /// The frames that came while a call waited for its reply.
    pub(crate) unasked: VecDeque<OwnedFrame>,
}

impl AmqpPeer {
    pub(crate) fn connect(addr: SocketAddr, virtual_host: &str) -> Self {
        let (mut socket, mut out) = (Socket::connect(addr), Vec::new());
        let mut options = HandshakeOptions::default();
        (options.virtual_host, options.heartbeat) = (virtual_host.into(), Some(0));
        let mut login = ClientConnection::new(options.into(), Duration::ZERO).unwrap();
        while !login.is_open() {
            login.output().write_to(&mut out).unwrap();
            socket.send(&mut out);
            login.handle_input(&mut &socket.amqp_frame().as_bytes()[..], Duration::ZERO).unwrap();
        }
        Self { socket, unasked: VecDeque::new() }
    }

    /// Connects to the node that all tests share, and opens channel 1.
    pub(crate) fn shared() -> Self {
        let mut peer = Self::connect(harewire_testbed::shared().amqp_addr(), "/");
        peer.expect(1, channel::Open::default());
        peer
    }

    pub(crate) fn send<'a>(&mut self, channel: u16, method: impl Into<Method<'a>>) {
        let mut out = Vec::new();
        Frame::method(channel, method).encode(&mut out).unwrap();
        self.socket.send(&mut out);
    }

    pub(crate) fn publish(&mut self, queue: &str, properties: Properties<'_>) {
        let method = harewire_codec::amqp::basic::Publish {
            routing_key: queue.into(),
            ..Default::default()
        };
        let mut out = Vec::new();
        Content { channel: 1, method, properties, body: b"" }.encode(&mut out, 0).unwrap();
        self.socket.send(&mut out);
    }

    pub(crate) fn receive(&mut self) -> OwnedFrame {
        self.unasked.pop_front().unwrap_or_else(|| self.socket.amqp_frame())
    }

    /// Returns the reply, or as the error the close that came in its place.
    pub(crate) fn call<'a>(
        &mut self,
        channel: u16,
        request: impl Into<Method<'a>>,
    ) -> Result<OwnedFrame, OwnedFrame> {
        let request = request.into();
        self.send(channel, request);
        loop {
            let frame = self.socket.amqp_frame();
            match frame.view() {
                Frame::Method { channel: on, method }
                    if on == channel && method.answers(request.class_id(), request.method_id()) =>
                {
                    return Ok(frame);
                }
                Frame::Method {
                    method: Method::ChannelClose(_) | Method::ConnectionClose(_),
                    ..
                } => return Err(frame),
                _ => self.unasked.push_back(frame),
            }
        }
    }

    #[track_caller]
    pub(crate) fn expect<'a>(
        &mut self,
        channel: u16,
        request: impl Into<Method<'a>>,
    ) -> OwnedFrame {
        self.call(channel, request).unwrap()
    }
}

/// The method in `frame`.
#[track_caller]
pub(crate) fn method_of(frame: &OwnedFrame) -> Method<'_> {
    let Frame::Method { method, .. } = frame.view() else { panic!("{frame:?} is no method") };
    method
}

/// An open Stream connection to the node that all tests share.
pub(crate) struct StreamPeer(Socket);

impl StreamPeer {
    pub(crate) fn shared() -> Self {
        let mut socket = Socket::connect(harewire_testbed::shared().stream_addr());
        let (mut out, now) = (Vec::new(), Default::default());
        let mut client = stream::ClientConnection::new(Default::default(), now).unwrap();
        while !client.is_open() {
            client.output().write_to(&mut out).unwrap();
            socket.send(&mut out);
            client.handle_input(&mut &socket.stream_frame().as_bytes()[..], now).unwrap();
        }
        Self(socket)
    }

    pub(crate) fn send_bytes(&mut self, mut wire: Vec<u8>) {
        self.0.send(&mut wire);
    }

    /// Sends a request, which must succeed.
    #[track_caller]
    pub(crate) fn expect<'a>(&mut self, request: impl Into<stream::Frame<'a>>) {
        let mut out = Vec::new();
        request.into().encode(&mut out).unwrap();
        self.0.send(&mut out);
        assert_eq!(self.receive().view().response_code(), Some(stream::ResponseCode::OK));
    }

    pub(crate) fn receive(&mut self) -> stream::OwnedFrame {
        self.0.stream_frame()
    }
}
