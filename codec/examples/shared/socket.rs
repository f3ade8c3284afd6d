//! A blocking socket for a connection of either protocol.

use std::io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
use std::io::{self, Read};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use harewire_codec::SendBuffer;

/// How long a write may block before reading gets its turn.
const WRITE_TURN: Duration = Duration::from_millis(50);
/// A time limit of zero is an error, and what has arrived must be read even when we are late.
const GLANCE: Duration = Duration::from_millis(1);

pub(crate) struct Socket {
    stream: TcpStream,
    start: Instant,
    block: Vec<u8>,
    /// What has been read and not yet used.
    pub(crate) input: Vec<u8>,
}

impl Socket {
    pub(crate) fn connect(address: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(WRITE_TURN))?;
        Ok(Self { stream, start: Instant::now(), block: vec![0; 64 * 1024], input: Vec::new() })
    }

    pub(crate) fn now(&self) -> Duration {
        self.start.elapsed()
    }

    /// Writes what the broker takes, and leaves the rest in `output`.
    pub(crate) fn write(&mut self, output: &mut SendBuffer) {
        // A socket that has failed shows in the next read, behind the broker's last words.
        output.write_to(&mut self.stream).ok();
    }

    /// Writes, and then waits for more input until `deadline` at most. Gives false once the socket
    /// has ended or failed.
    pub(crate) fn exchange(&mut self, output: &mut SendBuffer, deadline: Option<Duration>) -> bool {
        self.write(output);
        let wait = match output.is_empty() {
            true => deadline.map(|deadline| deadline.saturating_sub(self.now()).max(GLANCE)),
            false => Some(GLANCE),
        };
        match self.stream.set_read_timeout(wait).and_then(|()| self.stream.read(&mut self.block)) {
            Ok(len) => {
                self.input.extend_from_slice(&self.block[..len]);
                len > 0
            }
            Err(error) => matches!(error.kind(), WouldBlock | TimedOut | Interrupted),
        }
    }
}

#[test]
fn reads_when_it_is_late_and_when_the_peer_does_not() {
    use harewire_codec::stream::{ClientConnection, ClientOptions};
    use std::io::Write;

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut socket = Socket::connect(&listener.local_addr().unwrap().to_string()).unwrap();
    let (mut peer, _) = listener.accept().unwrap();
    assert!(socket.exchange(&mut SendBuffer::new(), Some(Duration::ZERO)));

    // This greeting is more than the socket's buffers hold.
    let (mut options, value) = (ClientOptions::default(), "v".repeat(32_000));
    (0..1000).for_each(|_| options.handshake.client_properties.push(("k", &*value)).unwrap());
    let mut connection = ClientConnection::new(options, Duration::ZERO).unwrap();
    assert!(socket.exchange(connection.output(), None));
    peer.write_all(b"!").unwrap();
    while socket.input.is_empty() {
        assert!(socket.exchange(connection.output(), None));
    }
    assert!(!connection.output().is_empty());
}
