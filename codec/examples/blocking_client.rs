//! A blocking AMQP 0-9-1 client on the codec and `std::net` alone, with heartbeats and no second
//! thread. It publishes 10,000 messages and consumes them.
//!
//! `cargo run --example blocking_client HOST:PORT`. If you have no broker, run `harewire mock`.

#[path = "shared/job.rs"]
mod job;
#[path = "shared/socket.rs"]
mod socket;

use std::{net::TcpStream, time::Duration};

use harewire_codec::amqp::{ClientConnection, ClientOptions};

use self::job::Job;
use self::socket::{Result, Socket};

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or("give a broker's HOST:PORT")?;
    println!("published and consumed {} messages", run(&address, 60, Duration::ZERO)?);
    Ok(())
}

/// Connects with a heartbeat of so many seconds, is `idle` for a while, and then does the job.
fn run(address: &str, heartbeat: u16, idle: Duration) -> Result<u32> {
    let mut options = ClientOptions::default();
    options.handshake.heartbeat = Some(heartbeat);
    let mut socket = Socket::new(TcpStream::connect(address)?)?;
    let mut connection = ClientConnection::new(options, Duration::ZERO)?;
    // The first event is `Opened`.
    socket.drive(&mut connection, None, |_, _, _| Ok(Some(())))?;
    socket.drive(&mut connection, Some(idle), |_, _, _| Ok(None::<()>))?;

    let mut job = Job::start(&mut connection)?;
    socket.drive(&mut connection, None, |connection, event, _| {
        job.handle(connection, event).map(|()| None::<()>)
    })?;
    Ok(job.received)
}
