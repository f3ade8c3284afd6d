//! A peer that costs nothing: it logs a client in, and then sends prepared bytes as fast as they
//! are taken, or counts and discards what it gets. This shows a client's own ceiling.
//!
//! It runs on threads of the parent process, so none of its work is counted.

mod amqp;
mod stream;

use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use crate::job::{HOST, Job, Result};
use crate::row::{Protocol, Row};
use crate::wire::Wire;

/// The time of every call, since the peer neither sends heartbeats nor gives up on a client.
const NOW: Duration = Duration::ZERO;

/// Serves the job that `client` is given, and checks that the client sent all that it should.
pub(crate) fn serve<T>(
    row: Row,
    messages: u64,
    client: impl FnOnce(&Job) -> Result<T>,
) -> Result<T> {
    let listener = TcpListener::bind((HOST, 0))?;
    let job = Job::new(row, messages, listener.local_addr()?.port());
    let (is_over, received) = (AtomicBool::new(false), AtomicU64::new(0));
    let converse = |socket| {
        let serve = if row.protocol() == Protocol::Amqp { amqp::serve } else { stream::serve };
        let outcome = Wire::new(socket, &job, true).and_then(|wire| serve(&job, wire));
        match outcome {
            Ok(count) => _ = received.fetch_add(count, Ordering::Relaxed),
            Err(error) => eprintln!("compare: the peer of {row} gave up: {error}"),
        }
    };
    let outcome = thread::scope(|scope| {
        // Stream clients make one connection to find the stream and another to read it.
        scope.spawn(|| {
            for socket in listener.incoming().map_while(|socket| socket.ok()) {
                if is_over.load(Ordering::SeqCst) {
                    break;
                }
                scope.spawn(|| converse(socket));
            }
        });
        let outcome = client(&job);
        is_over.store(true, Ordering::SeqCst);
        TcpStream::connect((HOST, job.port))?;
        outcome
    })?;
    let expected = if row.publishes() || matches!(row, Row::F6 | Row::F9 | Row::F12) {
        job.messages
    } else {
        0
    };
    match received.into_inner() {
        received if received == expected => Ok(outcome),
        received => Err(format!("{row}: the peer got {received} of {expected} messages").into()),
    }
}
