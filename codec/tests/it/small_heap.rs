//! A client with low limits runs in 32 KiB of heap, whatever the broker delivers.

#[path = "../bare/client.rs"]
mod client;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use harewire_codec::amqp::{ClientConnection, ClientEvent, Frame, PropertiesBuf, PropertyFields};
use harewire_codec::amqp::{TableBuf, basic, queue};
use harewire_mock::Broker;

use crate::support::allocator::peak;

const HEAP: usize = 32 * 1024;

/// The sizes of a header value and of the body. They lie on both sides of each of the limits.
const MESSAGES: [(usize, usize); 11] = [
    (0, 0),
    (0, 100),
    (0, 4096),
    (3900, 4096),
    (7900, 100),
    (0, 4097),
    (7900, 4096),
    (0, 8184),
    (0, 8185),
    (7900, 100_000),
    (0, 4 << 20),
];

#[test]
fn a_small_client_needs_less_than_32_kib_of_heap() {
    for (read_size, interrupts) in [(usize::MAX, false), (536, false), (usize::MAX, true)] {
        let broker = Broker::start().unwrap();
        fill(TcpStream::connect(broker.amqp_addr()).unwrap());
        let socket = TcpStream::connect(broker.amqp_addr()).unwrap();
        let mut link =
            Link { socket, read_size, frame: interrupts.then(|| Vec::with_capacity(HEAP)) };

        let used = peak(|| client::run(&mut link).unwrap());
        println!("{used} bytes of heap");
        assert!((9 * 1024..=HEAP).contains(&used), "{used} bytes");
        let sizes = broker.queue("sizes").unwrap().ready;
        let sizes = sizes.iter().map(|size| u64::from_be_bytes(size.body[..].try_into().unwrap()));
        assert!(sizes.eq(MESSAGES.map(|(_, body)| body as u64)));
        assert_eq!(broker.queue("commands").unwrap().ready, []);
    }
}

/// Declares the client's queues, and publishes the messages.
fn fill(mut socket: TcpStream) {
    let mut connection = ClientConnection::new(Default::default(), Duration::ZERO).unwrap();
    let mut buffer = harewire_codec::ReceiveBuffer::new();
    let mut wait_for = |connection: &mut ClientConnection, wanted: fn(ClientEvent<'_>) -> bool| loop {
        match buffer
            .lend(|input| connection.handle_input(input, Duration::ZERO).unwrap().map(wanted))
        {
            Some(true) => return,
            Some(false) => {}
            None => {
                connection.output().write_to(&mut socket).unwrap();
                assert_ne!(buffer.read_from(&mut socket, 0).unwrap(), 0);
            }
        }
    };
    wait_for(&mut connection, |event| matches!(event, ClientEvent::Opened));
    let (channel, _) = connection.open_channel().unwrap();
    for queue in ["commands".into(), "sizes".into()] {
        connection.call(channel, queue::Declare { queue, ..Default::default() }).unwrap();
    }
    let publish = basic::Publish { routing_key: "commands".into(), ..Default::default() };
    let messages = MESSAGES.map(|(header, body)| (header, vec![7; body]));
    for (header, body) in messages.into_iter().chain([(0, b"stop".into())]) {
        let headers = TableBuf::new().with("padding", &*"x".repeat(header)).unwrap();
        let fields = PropertyFields { headers: Some(headers.view()), ..Default::default() };
        let properties = PropertiesBuf::new(&fields).unwrap();
        connection.publish(channel, publish, properties.view(), &body).unwrap();
    }
    connection.close(&Default::default()).unwrap();
    wait_for(&mut connection, |event| matches!(event, ClientEvent::Closed));
}

struct Link {
    socket: TcpStream,
    read_size: usize,
    /// If present, a heartbeat follows each frame, which makes the connection copy every message.
    frame: Option<Vec<u8>>,
}

impl client::Device for Link {
    fn read(&mut self, buffer: &mut [u8], _: Option<Duration>) -> Option<usize> {
        let len = buffer.len().min(self.read_size);
        let Some(frame) = &mut self.frame else {
            return self.socket.read(&mut buffer[..len]).ok().filter(|&len| len > 0);
        };
        if frame.is_empty() {
            frame.resize(7, 0);
            self.socket.read_exact(frame).ok()?;
            frame.resize(8 + u32::from_be_bytes(*frame.last_chunk()?) as usize, 0);
            self.socket.read_exact(&mut frame[7..]).ok()?;
            Frame::HEARTBEAT.encode(frame).unwrap();
        }
        let len = (&frame[..]).read(buffer).unwrap();
        frame.drain(..len);
        Some(len)
    }

    fn write(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}
