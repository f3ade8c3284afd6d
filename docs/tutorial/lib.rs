use std::io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use harewire_codec::{Connection, ReceiveBuffer, Uri};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The time limit of a write, and the shortest limit of a read.
const SHORT_WAIT: Duration = Duration::from_millis(10);

/// Runs `connection` over a new socket until it has closed, and passes each event to `handle`.
pub fn drive<C: Connection>(
    uri: &Uri,
    mut connection: C,
    mut handle: impl FnMut(&mut C, C::Event<'_>) -> Result<()>,
) -> Result<()> {
    if uri.tls.is_some() {
        return Err("this client has no TLS".into());
    }
    let mut socket = TcpStream::connect((uri.host.as_str(), uri.port))?;
    socket.set_nodelay(true)?;
    socket.set_write_timeout(Some(SHORT_WAIT))?;
    let (clock, mut buffer) = (Instant::now(), ReceiveBuffer::new());
    loop {
        // 1. Handle the input. An unfinished frame stays in the buffer.
        let is_closed = buffer.lend(|input| -> Result<bool> {
            while let Some(event) = connection.handle_input(input, clock.elapsed())? {
                if C::is_last(&event) {
                    return Ok(true);
                }
                handle(&mut connection, event)?;
            }
            Ok(false)
        });

        // 2. Write, even after an error. A failed socket is noticed by the next read.
        connection.output().write_to(&mut socket).ok();
        if is_closed? {
            return Ok(());
        }

        // 3. Read until the connection's next deadline, or only briefly if output is left.
        let deadline = connection.poll_timeout();
        socket.set_read_timeout(match connection.output().is_empty() {
            true => deadline.map(|at| at.saturating_sub(clock.elapsed()).max(SHORT_WAIT)),
            false => Some(SHORT_WAIT),
        })?;
        let wanted = connection.input_wanted(buffer.unread());
        match buffer.read_from(&mut socket, wanted).map_err(|error| error.kind()) {
            Ok(1..) | Err(WouldBlock | TimedOut | Interrupted) => {}
            Ok(0) | Err(_) => connection.handle_eof(),
        }
    }
}

pub mod order;
