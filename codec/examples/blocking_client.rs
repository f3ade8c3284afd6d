//! A blocking AMQP 0-9-1 client on the codec and `std::net` alone, with heartbeats and no second
//! thread. It publishes 10,000 messages and consumes them.
//!
//! `cargo run --example blocking_client HOST:PORT`. If you have no broker, run `harewire mock`.

#[path = "shared/job.rs"]
mod job;
#[path = "shared/socket.rs"]
mod socket;

use std::time::Duration;

use harewire_codec::amqp::{ClientConnection, ClientOptions};

use self::job::{Job, Result};
use self::socket::Socket;

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or("give a broker's HOST:PORT")?;
    println!("published and consumed {} messages", run(&address, 60, Duration::ZERO)?);
    Ok(())
}

/// Connects with a heartbeat of so many seconds, is `idle` for a while, and then does the job.
fn run(address: &str, heartbeat: u16, idle: Duration) -> Result<u32> {
    let mut options = ClientOptions::default();
    options.handshake.heartbeat = Some(heartbeat);
    let mut socket = Socket::connect(address)?;
    let mut connection = ClientConnection::new(options, socket.now())?;
    let mut job = Job::starting_at(idle);
    loop {
        let deadline = job.deadline(&connection);
        if !socket.exchange(connection.output(), deadline) {
            connection.handle_eof();
        }
        let now = socket.now();
        if let Some(outcome) = job.step(&mut connection, &mut socket.input, now).transpose() {
            // Also after an error there can be last words, such as the answer to a close.
            socket.write(connection.output());
            return outcome;
        }
    }
}
