//! A blocking socket with a read buffer, for the floors and the peer that costs nothing.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::os::fd::AsFd;

use harewire_client::rustls::StreamOwned;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::job::{Job, Result};
use crate::tls;

/// The most that one read takes, so that what was read is still in the cache.
const READ_SIZE: usize = 256 << 10;

pub(crate) struct Wire {
    pub(crate) socket: Box<dyn Stream>,
    /// The same socket, below any TLS.
    pub(crate) tcp: TcpStream,
    buffer: Vec<u8>,
    unread: Range<usize>,
}

impl Wire {
    pub(crate) fn new(tcp: TcpStream, job: &Job, is_server: bool) -> Result<Self> {
        tcp.set_nodelay(true)?;
        let plain = |capacity| -> io::Result<_> {
            Ok(Buffered(BufReader::with_capacity(
                capacity,
                Tcp { socket: tcp.try_clone()?, polls: job.polls },
            )))
        };
        let socket: Box<dyn Stream> = match (job.row.has_tls(), is_server) {
            (false, _) => Box::new(plain(0)?),
            (true, false) => Box::new(StreamOwned::new(tls::client()?, plain(READ_SIZE)?)),
            (true, true) => Box::new(StreamOwned::new(tls::server()?, plain(READ_SIZE)?)),
        };
        // It holds several of the largest messages, and only the part that is used is ever touched.
        Ok(Self { socket, tcp, buffer: vec![0; 8 << 20], unread: 0..0 })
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
        self.tcp.set_nonblocking(true)?;
        let result = self.read();
        self.tcp.set_nonblocking(false)?;
        result.or_else(|error| (error.kind() == ErrorKind::WouldBlock).then_some(()).ok_or(error))
    }
}

pub(crate) trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

/// A reader that blocks in `read` is woken more often than one that polls first, and makes fewer
/// system calls. Either can be the cheaper.
struct Tcp {
    socket: TcpStream,
    polls: bool,
}

impl Read for Tcp {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.polls {
            poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)?;
        }
        self.socket.read(buffer)
    }
}

/// Keeps rustls from reading the socket 4 KiB at a time.
struct Buffered(BufReader<Tcp>);

impl Read for Buffered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Buffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().socket.write(bytes)
    }

    fn write_vectored(&mut self, slices: &[io::IoSlice<'_>]) -> io::Result<usize> {
        self.0.get_mut().socket.write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
