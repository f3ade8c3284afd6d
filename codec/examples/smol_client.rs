//! An AMQP 0-9-1 client on the codec and smol: the job of `blocking_client`, on another runtime.
//!
//! `cargo run --example smol_client HOST:PORT`. If you have no broker, run `harewire mock`.

#[path = "shared/job.rs"]
mod job;

use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::io::Read;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use harewire_codec::amqp::{ClientConnection, ClientOptions};
use smol::future::{FutureExt, pending};
use smol::{Async, Timer};

use self::job::{Job, Result};

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or("give a broker's HOST:PORT")?;
    println!("published and consumed {} messages", run(&address, 60, Duration::ZERO)?);
    Ok(())
}

/// Connects with a heartbeat of so many seconds, is `idle` for a while, and then does the job.
fn run(address: &str, heartbeat: u16, idle: Duration) -> Result<u32> {
    let mut options = ClientOptions::default();
    options.handshake.heartbeat = Some(heartbeat);
    smol::block_on(drive(address, options, Job::starting_at(idle)))
}

async fn drive(address: &str, options: ClientOptions, mut job: Job) -> Result<u32> {
    let socket: Arc<Async<TcpStream>> = smol::net::TcpStream::connect(address).await?.into();
    // Reading and writing this never blocks, so the loop waits in one place, for whatever is first.
    let mut stream = socket.get_ref();
    stream.set_nodelay(true)?;
    let (clock, mut block, mut input) = (Instant::now(), vec![0; 64 * 1024], Vec::new());
    let mut connection = ClientConnection::new(options, clock.elapsed())?;
    loop {
        // A socket that has failed shows in the read, behind the broker's last words.
        let written = connection.output().write_to(&mut stream);
        let is_full = written.is_err_and(|error| error.kind() == WouldBlock);
        let room = async { if is_full { socket.writable().await } else { pending().await } };
        let timer = job.deadline(&connection).map_or_else(Timer::never, |at| Timer::at(clock + at));
        let deadline = async {
            timer.await;
            Ok(())
        };
        socket.readable().or(room).or(deadline).await?;

        // What has arrived is read also when the deadline came first, or the broker seems silent.
        match stream.read(&mut block) {
            Ok(len @ 1..) => input.extend_from_slice(&block[..len]),
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {}
            Ok(0) | Err(_) => connection.handle_eof(),
        }
        if let Some(outcome) = job.step(&mut connection, &mut input, clock.elapsed()).transpose() {
            // Also after an error there can be last words, such as the answer to a close.
            connection.output().write_to(&mut stream).ok();
            return outcome;
        }
    }
}
