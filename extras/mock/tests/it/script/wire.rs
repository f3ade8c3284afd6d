//! A blocking socket with a deadline on every read.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use bytes::BytesMut;

pub(crate) const TIMEOUT: &str = "TIMED OUT";
pub(super) const DROPPED: &str = "connection dropped";

/// How often a read that waits sends the heartbeat.
const PULSE: Duration = Duration::from_millis(200);

/// How long anything may take. Only a test that fails reaches it, so it can be shortened for work
/// on a scenario by setting `HAREWIRE_PATIENCE` to some seconds.
pub(super) fn patience() -> Duration {
    Duration::from_secs(std::env::var("HAREWIRE_PATIENCE").map_or(90, |s| s.parse().unwrap()))
}

pub(super) struct Wire {
    socket: TcpStream,
    input: BytesMut,
    pub(super) output: Vec<u8>,
    /// Sent while waiting, so that a slow broker cannot make the client seem silent.
    pub(super) heartbeat: Vec<u8>,
}

impl Wire {
    pub(super) fn connect(addr: SocketAddr) -> Self {
        let socket = TcpStream::connect(addr).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PULSE)).unwrap();
        Self { socket, input: BytesMut::new(), output: Vec::new(), heartbeat: Vec::new() }
    }

    /// A failure is left for the next read to find, after whatever the broker said last.
    pub(super) fn flush(&mut self) {
        let _ = self.socket.write_all(&std::mem::take(&mut self.output));
    }

    /// Sends the output, and reads until `decode` returns something.
    pub(super) fn read<T>(
        &mut self,
        mut decode: impl FnMut(&mut BytesMut) -> Option<T>,
    ) -> Result<T, String> {
        self.flush();
        let (mut buffer, deadline) = ([0; 16 * 1024], Instant::now() + patience());
        loop {
            if let Some(item) = decode(&mut self.input) {
                return Ok(item);
            }
            if Instant::now() > deadline {
                return Err(TIMEOUT.into());
            }
            match self.socket.read(&mut buffer).map_err(|error| error.kind()) {
                Ok(len @ 1..) => self.input.extend_from_slice(&buffer[..len]),
                Err(ErrorKind::Interrupted) => {}
                Err(ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                    self.output.extend(&self.heartbeat);
                    self.flush();
                }
                _ => return Err(DROPPED.into()),
            }
        }
    }
}
