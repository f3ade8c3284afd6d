//! Blocking I/O from one socket to another, or to itself. It knows no protocol.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Gives `step` what is read and writes its output, until it has a result or the socket ends.
/// It also gets the time since this call. `unread` keeps what it has not used.
pub(crate) fn pump<T>(
    mut from: &TcpStream,
    mut to: &TcpStream,
    unread: &mut Vec<u8>,
    patience: Option<Duration>,
    mut step: impl FnMut(&mut &[u8], &mut Vec<u8>, Duration) -> Result<Option<T>>,
) -> Result<Option<T>> {
    from.set_read_timeout(patience).and(to.set_nodelay(true))?;
    let (clock, mut block) = (Instant::now(), [0; 64 * 1024]);
    loop {
        let (mut input, mut output) = (&unread[..], Vec::new());
        let outcome = step(&mut input, &mut output, clock.elapsed());
        unread.drain(..unread.len() - input.len());
        // Last words are written before an error ends the connection.
        let written = to.write_all(&output);
        if let Some(result) = outcome? {
            return Ok(written.map(|()| Some(result))?);
        }
        match written.and_then(|()| from.read(&mut block))? {
            0 => return Ok(None),
            len => unread.extend_from_slice(&block[..len]),
        }
    }
}
