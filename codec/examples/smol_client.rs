//! An AMQP 0-9-1 client on the codec and smol: the job of `blocking_client`, on another runtime.
//!
//! `cargo run --example smol_client HOST:PORT`. If you have no broker, run `harewire mock`.

#[path = "shared/job.rs"]
mod job;
#[path = "shared/polled.rs"]
mod polled;

use std::net::TcpStream;
use std::time::Duration;

use harewire_codec::amqp::{ClientConnection, ClientOptions};
use smol::future::{FutureExt, poll_fn};

use self::job::Job;
use self::polled::{Peer, Result};

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or("give a broker's HOST:PORT")?;
    println!("published and consumed {} messages", run(&address, 60, Duration::ZERO)?);
    Ok(())
}

/// Connects with a heartbeat of so many seconds, is `idle` for a while, and then does the job.
fn run(address: &str, heartbeat: u16, idle: Duration) -> Result<u32> {
    let mut options = ClientOptions::default();
    options.handshake.heartbeat = Some(heartbeat);
    let socket = TcpStream::connect(address)?;
    let mut broker = Peer::new(socket, ClientConnection::new(options, Duration::ZERO)?)?;
    let (mut rest, mut job) = (smol::Timer::after(idle).boxed(), None);
    smol::block_on(poll_fn(|cx| {
        if job.is_none() && broker.connection.is_open() && rest.poll(cx).is_ready() {
            job = Some(Job::start(&mut broker.connection)?);
        }
        broker.poll(cx, true, |connection, event, _| match &mut job {
            Some(job) => job.handle(connection, event),
            None => Ok(()),
        })
    }))?;
    Ok(job.map_or(0, |job| job.received))
}
