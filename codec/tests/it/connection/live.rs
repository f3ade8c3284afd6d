//! A client's end with a socket to a real broker.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use super::end::{Connection, End};

pub(super) struct Live<C> {
    pub(super) end: End<C>,
    socket: TcpStream,
}

impl<C: Connection> Live<C> {
    pub(super) fn connect(end: End<C>, addr: SocketAddr) -> Self {
        let socket = TcpStream::connect(addr).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { end, socket }
    }

    /// Writes `bytes` behind the output. A broker that has hung up shows in the next read.
    pub(super) fn write(&mut self, bytes: &[u8]) {
        self.socket.write_all(&[&self.end.written(), bytes].concat()).ok();
    }

    /// Writes the output, and returns the bytes of one read for the test to handle.
    pub(super) fn exchange(&mut self) -> Vec<u8> {
        self.write(&[]);
        let mut block = [0; 4096];
        let len = self.socket.read(&mut block).unwrap();
        assert_ne!(len, 0, "the broker hung up");
        block[..len].to_vec()
    }

    /// Drives the connection until it has something to say.
    pub(super) fn next(&mut self) -> Vec<String> {
        loop {
            self.write(&[]);
            let mut block = [0; 4096];
            let seen = match self.socket.read(&mut block) {
                Ok(0) => self.end.hang_up(),
                Ok(len) => self.end.feed(&block[..len]),
                Err(error) if error.kind() == ErrorKind::ConnectionReset => self.end.hang_up(),
                Err(error) => panic!("the broker did not answer: {error}"),
            };
            if !seen.is_empty() {
                return seen;
            }
        }
    }

    /// Drives the connection until an event starts with `last`, and returns all until then.
    #[track_caller]
    pub(super) fn until(&mut self, last: &str) -> Vec<String> {
        let mut seen = Vec::new();
        while !seen.iter().any(|event: &String| event.starts_with(last)) {
            assert!(!seen.iter().any(|event| event.starts_with("error")), "no {last}: {seen:?}");
            seen.extend(self.next());
        }
        seen
    }
}
