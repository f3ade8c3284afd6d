//! An AMQP 0-9-1 client on the codec and smol: the job of `blocking_client`, on another runtime.
//!
//! `cargo run --example smol_client HOST:PORT`. If you have no broker, run `harewire mock`.

#[path = "shared/job.rs"]
mod job;

use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use harewire_codec::ReceiveBuffer;
use harewire_codec::amqp::{ClientConnection, ClientEvent, ClientOptions};
use smol::future::{FutureExt, pending};
use smol::{Async, Timer};

use self::job::Job;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or("give a broker's HOST:PORT")?;
    println!("published and consumed {} messages", run(&address, 60, Duration::ZERO)?);
    Ok(())
}

/// Connects with a heartbeat of so many seconds, is `idle` for a while, and then does the job.
fn run(address: &str, heartbeat: u16, idle: Duration) -> Result<u32> {
    let mut options = ClientOptions::default();
    options.handshake.heartbeat = Some(heartbeat);
    smol::block_on(drive(address, options, idle))
}

async fn drive(address: &str, options: ClientOptions, idle: Duration) -> Result<u32> {
    let socket: Arc<Async<TcpStream>> = smol::net::TcpStream::connect(address).await?.into();
    // Reading and writing this never blocks, so the loop waits in one place, for whatever is first.
    let mut stream = socket.get_ref();
    stream.set_nodelay(true)?;
    let (clock, mut buffer, mut job) = (Instant::now(), ReceiveBuffer::new(), None::<Job>);
    let mut connection = ClientConnection::new(options, clock.elapsed())?;
    loop {
        // A socket that has failed shows in the read, behind the broker's last words.
        let written = connection.output().write_to(&mut stream);
        let is_full = written.is_err_and(|error| error.kind() == WouldBlock);
        let room = async { if is_full { socket.writable().await } else { pending().await } };
        let start = Some(idle).filter(|_| job.is_none() && connection.is_open());
        let due = start.into_iter().chain(connection.poll_timeout()).min();
        let deadline = async {
            due.map_or_else(Timer::never, |at| Timer::at(clock + at)).await;
            Ok(())
        };
        socket.readable().or(room).or(deadline).await?;

        // What has arrived is read also when the deadline came first, or the broker seems silent.
        let wanted = connection.input_wanted(buffer.unread());
        match buffer.read_from(&mut stream, wanted).map_err(|error| error.kind()) {
            Ok(1..) | Err(WouldBlock | Interrupted) => {}
            Ok(0) | Err(_) => connection.handle_eof(),
        }
        let now = clock.elapsed();
        let is_closed = buffer.lend(|input| -> Result<bool> {
            while let Some(event) = connection.handle_input(input, now)? {
                match (event, &mut job) {
                    (ClientEvent::Closed, _) => return Ok(true),
                    (event, Some(job)) => job.handle(&mut connection, event)?,
                    (_, None) => {}
                }
            }
            Ok(false)
        });
        if !matches!(is_closed, Ok(false)) {
            // There can be output after an error too, such as the answer to a close.
            connection.output().write_to(&mut stream).ok();
            return is_closed.map(|_| job.map_or(0, |job| job.received));
        }
        if job.is_none() && connection.is_open() && now >= idle {
            job = Some(Job::start(&mut connection)?);
        }
    }
}
