//! Tests a retry delay of one hour without waiting: a job sits in a queue with a TTL, and is
//! dead-lettered back to the queue that workers read.
//!
//! `cargo run --example expiry`. The client here is a few lines on the codec, over an in-memory
//! connection. Any client library can take its place, with `Broker::amqp_uri`.

use std::time::{Duration, SystemTime};

use harewire_codec::ReceiveBuffer;
use harewire_codec::amqp::{ClientConnection, ClientEvent, Properties, TableBuf, basic, queue};
use harewire_mock::Broker;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let broker =
        Broker::builder().in_memory().deny_deprecated().manual_clock(SystemTime::now()).start()?;
    retry_later(broker.connect_amqp(), b"resize 42").await?;
    let jobs = || broker.queue("jobs").map(|queue| queue.ready).ok_or("no queue was declared");

    broker.advance(Duration::from_secs(3599));
    assert!(jobs()?.is_empty());

    broker.advance(Duration::from_secs(1));
    let job = jobs()?.pop().ok_or("the job did not come back")?;
    assert_eq!(job.body, "resize 42");
    println!("after an hour, {:?} is back with {:?}", job.body, job.properties);
    Ok(())
}

/// The code under test.
async fn retry_later(mut socket: DuplexStream, job: &[u8]) -> Result<()> {
    let (mut buffer, now) = (ReceiveBuffer::new(), Duration::ZERO);
    let mut connection = ClientConnection::new(Default::default(), now)?;
    let mut is_closed = false;
    while !is_closed {
        socket.write_all_buf(connection.output()).await?;
        match socket.read(buffer.room(0)).await? {
            0 => connection.handle_eof(),
            len => buffer.commit(len),
        }
        buffer.lend(|input| -> Result<()> {
            while let Some(event) = connection.handle_input(input, now)? {
                match event {
                    ClientEvent::Opened => park(&mut connection, job)?,
                    ClientEvent::Closed => is_closed = true,
                    _ => {}
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn park(connection: &mut ClientConnection, job: &[u8]) -> Result<()> {
    let delay = TableBuf::new()
        .with("x-message-ttl", 3_600_000)?
        .with("x-dead-letter-exchange", "")?
        .with("x-dead-letter-routing-key", "jobs")?;
    let (channel, _) = connection.open_channel()?;
    for (name, arguments) in [("jobs", Default::default()), ("waiting", delay.view())] {
        let declare =
            queue::Declare { queue: name.into(), durable: true, arguments, ..Default::default() };
        connection.call(channel, declare)?;
    }
    let method = basic::Publish { routing_key: "waiting".into(), ..Default::default() };
    connection.publish(channel, method, Properties::EMPTY, job)?;
    // The answer to the close shows that the broker has read all before it.
    connection.close(&Default::default())?;
    Ok(())
}

#[test]
fn the_job_comes_back_after_an_hour() {
    main().unwrap();
}
