//! A blocking socket with a read buffer, for the floors and the peer that costs nothing.

use std::io::{self, ErrorKind, Read};
use std::net::TcpStream;
use std::ops::Range;

/// The most that one read takes, so that what was read is still in the cache.
const READ_SIZE: usize = 256 << 10;

pub(crate) struct Wire {
    pub(crate) socket: TcpStream,
    buffer: Vec<u8>,
    unread: Range<usize>,
}

impl Wire {
    pub(crate) fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        // It holds several of the largest messages, and only the part that is used is ever touched.
        Ok(Self { socket, buffer: vec![0; 8 << 20], unread: 0..0 })
    }

    pub(crate) fn unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// Drops all but the last `len` unread bytes.
    pub(crate) fn keep(&mut self, len: usize) {
        self.unread.start = self.unread.end - len;
    }

    /// Waits for more bytes. The end of the socket is an error.
    pub(crate) fn read(&mut self) -> io::Result<()> {
        if self.unread.len() < 4096 || self.buffer.len() - self.unread.end < READ_SIZE {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        match self.socket.read(&mut self.buffer[self.unread.end..][..READ_SIZE])? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            len => self.unread.end += len,
        }
        Ok(())
    }

    /// Takes what has arrived, without waiting.
    pub(crate) fn read_ready(&mut self) -> io::Result<()> {
        self.socket.set_nonblocking(true)?;
        let result = self.read();
        self.socket.set_nonblocking(false)?;
        result.or_else(|error| (error.kind() == ErrorKind::WouldBlock).then_some(()).ok_or(error))
    }
}
