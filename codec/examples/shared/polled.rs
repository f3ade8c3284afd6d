//! A driver on smol for any of the codec's connections. One task can poll many of them.

use std::net::TcpStream;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Buf;
use harewire_codec::{Connection, ReceiveBuffer};
use smol::io::{AsyncRead, AsyncWrite};
use smol::{Async, Timer};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(crate) struct Peer<C> {
    pub(crate) connection: C,
    socket: Async<TcpStream>,
    input: ReceiveBuffer,
    /// The connection's times count from this.
    start: Instant,
    timer: Timer,
}

impl<C: Connection> Peer<C> {
    pub(crate) fn new(socket: TcpStream, connection: C) -> Result<Self> {
        socket.set_nodelay(true)?;
        let (socket, input) = (Async::new(socket)?, ReceiveBuffer::new());
        Ok(Self { connection, socket, input, start: Instant::now(), timer: Timer::never() })
    }

    /// Reads once if `is_reading`, passes the events to `handle`, and writes. It is ready when the
    /// connection has ended. After any progress it wakes the task, which polls every peer again.
    pub(crate) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        is_reading: bool,
        mut handle: impl FnMut(&mut C, C::Event<'_>, Duration) -> Result<()>,
    ) -> Poll<Result<()>> {
        let Self { connection, socket, input, start, timer } = self;
        let now = start.elapsed();
        connection.set_reading(is_reading, now);
        let room = input.room(connection.input_wanted(input.unread()));
        if is_reading && let Poll::Ready(read) = Pin::new(&mut *socket).poll_read(cx, room) {
            match read {
                Ok(len @ 1..) => input.commit(len),
                _ => connection.handle_eof(),
            }
            cx.waker().wake_by_ref();
        }
        let outcome = input.lend(|input| {
            while let Some(event) = connection.handle_input(input, now)? {
                cx.waker().wake_by_ref();
                if C::is_last(&event) {
                    return Poll::Ready(Ok(()));
                }
                handle(connection, event, now)?;
            }
            Poll::Pending
        });
        // There can be output after an error too, such as the answer to a close. A socket that has
        // failed shows in the next read, behind the peer's last frames.
        let output = connection.output();
        while !output.is_empty()
            && let Poll::Ready(Ok(len @ 1..)) =
                Pin::new(&mut *socket).poll_write(cx, output.chunk())
        {
            output.advance(len);
            cx.waker().wake_by_ref();
        }
        *timer = connection.poll_timeout().map_or_else(Timer::never, |at| Timer::at(*start + at));
        if Pin::new(timer).poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        outcome
    }
}
