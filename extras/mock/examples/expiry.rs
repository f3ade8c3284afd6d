//! Tests a retry delay of one hour without waiting: a job sits in a queue with a TTL, and is
//! dead-lettered back to the queue that workers read.
//!
//! `cargo run --example expiry`. The client here is a few lines on the codec, over an in-memory
//! connection. Any client library can take its place, with `Broker::amqp_uri`.

use std::time::{Duration, SystemTime};

use bytes::BytesMut;
use harewire_codec::Limits;
use harewire_codec::amqp::{
    Content, Frame, Handshake, HandshakeOptions, Method, OwnedFrame, Properties, TableBuf, basic,
    channel, connection, queue,
};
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
    let (mut input, mut output) = (BytesMut::new(), Vec::new());
    let mut handshake = Handshake::start(HandshakeOptions::default(), &mut output)?;
    let frame_max = loop {
        let frame = exchange(&mut socket, &mut output, &mut input).await?;
        if let Some(negotiated) = handshake.handle_frame(&frame.view(), &mut output)? {
            break negotiated.frame_max;
        }
    };

    let delay = TableBuf::new()
        .with("x-message-ttl", 3_600_000)?
        .with("x-dead-letter-exchange", "")?
        .with("x-dead-letter-routing-key", "jobs")?;
    Frame::method(1, channel::Open::default()).encode(&mut output)?;
    for (name, arguments) in [("jobs", Default::default()), ("waiting", delay.view())] {
        let declare =
            queue::Declare { queue: name.into(), durable: true, arguments, ..Default::default() };
        Frame::method(1, declare).encode(&mut output)?;
    }
    let method = basic::Publish { routing_key: "waiting".into(), ..Default::default() };
    Content { channel: 1, method, properties: Properties::EMPTY, body: job }
        .encode(&mut output, frame_max)?;

    // The answer to the close shows that the broker has read all before it.
    Frame::method(0, connection::Close::default()).encode(&mut output)?;
    loop {
        let frame = exchange(&mut socket, &mut output, &mut input).await?;
        if let Frame::Method { method: Method::ConnectionCloseOk(_), .. } = frame.view() {
            return Ok(());
        }
    }
}

/// Writes what is waiting, and reads one frame.
async fn exchange(
    socket: &mut DuplexStream,
    output: &mut Vec<u8>,
    input: &mut BytesMut,
) -> Result<OwnedFrame> {
    socket.write_all(&std::mem::take(output)).await?;
    loop {
        if let Some(frame) = OwnedFrame::decode(input, &Limits::default())? {
            return Ok(frame);
        }
        if socket.read_buf(input).await? == 0 {
            return Err("the broker closed the connection".into());
        }
    }
}

#[test]
fn the_job_comes_back_after_an_hour() {
    main().unwrap();
}
