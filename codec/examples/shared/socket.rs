//! A blocking driver for any of the codec's connections.

use std::io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use harewire_codec::{Connection, ReceiveBuffer};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// How long a write may block before reading gets its turn.
const WRITE_TURN: Duration = Duration::from_millis(50);
/// A time limit of zero is an error, and what has arrived must be read even when we are late.
const GLANCE: Duration = Duration::from_millis(1);

pub(crate) struct Socket {
    pub(crate) stream: TcpStream,
    pub(crate) input: ReceiveBuffer,
    /// The connection's times count from this.
    start: Instant,
}

impl Socket {
    pub(crate) fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(WRITE_TURN))?;
        Ok(Self { stream, input: ReceiveBuffer::new(), start: Instant::now() })
    }

    /// Drives `connection` and passes its events to `handle`, until that returns a value. Returns
    /// `None` once the connection has closed, or the time `until` has come.
    pub(crate) fn drive<C: Connection, T>(
        &mut self,
        connection: &mut C,
        until: Option<Duration>,
        mut handle: impl FnMut(&mut C, C::Event<'_>, Duration) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        loop {
            let now = self.start.elapsed();
            let outcome = self.input.lend(|input| -> Result<_> {
                while let Some(event) = connection.handle_input(input, now)? {
                    if C::is_last(&event) {
                        return Ok(Some(None));
                    } else if let Some(value) = handle(connection, event, now)? {
                        return Ok(Some(Some(value)));
                    }
                }
                Ok(until.is_some_and(|until| now >= until).then_some(None))
            });
            // There can be output after an error too, such as the answer to a close. A socket that
            // has failed shows in the next read, behind the peer's last frames.
            connection.output().write_to(&mut self.stream).ok();
            if let Some(outcome) = outcome? {
                return Ok(outcome);
            }
            self.read(connection, until)?;
        }
    }

    fn read(&mut self, connection: &mut impl Connection, until: Option<Duration>) -> Result<()> {
        let deadline = until.into_iter().chain(connection.poll_timeout()).min();
        self.stream.set_read_timeout(match connection.output().is_empty() {
            true => deadline.map(|at| at.saturating_sub(self.start.elapsed()).max(GLANCE)),
            false => Some(GLANCE),
        })?;
        let wanted = connection.input_wanted(self.input.unread());
        match self.input.read_from(&mut self.stream, wanted).map_err(|error| error.kind()) {
            Ok(1..) | Err(WouldBlock | TimedOut | Interrupted) => {}
            Ok(0) | Err(_) => connection.handle_eof(),
        }
        Ok(())
    }
}

#[test]
fn reads_while_the_peer_does_not() {
    use harewire_codec::stream::{ClientConnection, ClientOptions};
    use std::io::Write;

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (mut socket, (mut peer, _)) = (Socket::new(stream).unwrap(), listener.accept().unwrap());

    // This greeting is more than the socket's buffers hold.
    let (mut options, value) = (ClientOptions::default(), "v".repeat(32_000));
    (0..1000).for_each(|_| options.handshake.client_properties.push(("k", &*value)).unwrap());
    let mut connection = ClientConnection::new(options, Duration::ZERO).unwrap();
    peer.write_all(b"HTTP/1.1 400").unwrap();
    let error = socket.drive(&mut connection, None, |_, _, _| Ok(Some(()))).unwrap_err();
    assert!(error.to_string().contains("limit"), "{error}");
    assert!(!connection.output().is_empty());
}
