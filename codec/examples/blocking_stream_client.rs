//! A blocking Stream client on the codec and `std::net` alone, with heartbeats and no second
//! thread. It creates a stream, publishes 10,000 messages, consumes them and deletes the stream.
//!
//! `cargo run --example blocking_stream_client HOST:PORT`. If you have no broker, run `harewire mock`.

#[path = "shared/socket.rs"]
mod socket;

use std::time::{Duration, SystemTime};

use harewire_codec::message::{Data, Message};
use harewire_codec::stream::{ClientConnection, ClientEvent, ClientOptions, ConfirmTracker, Frame};
use harewire_codec::stream::{OffsetSpec, ResponseCode, Scratch, command};

use self::socket::Socket;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const MESSAGES: u64 = 10_000;
/// The most entries that await a confirm. Nothing else bounds the connection's output.
const WINDOW: usize = 1000;

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or("give a broker's HOST:PORT")?;
    println!("published and consumed {} messages", run(&address, 60, Duration::ZERO)?);
    Ok(())
}

/// Connects with a heartbeat of so many seconds, is `idle` for a while, and then does the job.
fn run(address: &str, heartbeat: u32, idle: Duration) -> Result<u64> {
    let mut options = ClientOptions::default();
    options.handshake.heartbeat = Some(heartbeat);
    let mut socket = Socket::connect(address)?;
    let mut connection = ClientConnection::new(options, socket.now())?;
    let stream = format!("example-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_nanos());
    let mut job = Job { start: Some(idle), stream, ..Job::default() };
    loop {
        let deadline = job.start.into_iter().chain(connection.poll_timeout()).min();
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

#[derive(Default)]
struct Job {
    /// Nothing is published before this time, if there is one.
    start: Option<Duration>,
    stream: String,
    /// The publisher and the subscription, while they exist.
    ids: Option<(u8, u8)>,
    published: u64,
    unconfirmed: ConfirmTracker,
    received: u64,
    scratch: Scratch,
}

impl Job {
    /// Handles all of `buffer` that it can, and publishes more. Once the connection is closed, it
    /// gives the number of messages that came back.
    fn step(
        &mut self,
        connection: &mut ClientConnection,
        buffer: &mut Vec<u8>,
        now: Duration,
    ) -> Result<Option<u64>> {
        let mut input = &buffer[..];
        while let Some(event) = connection.handle_input(&mut input, now)? {
            match event {
                ClientEvent::Closed => return Ok(Some(self.received)),
                event => self.handle(connection, event)?,
            }
        }
        buffer.drain(..buffer.len() - input.len());

        self.start = self.start.filter(|&start| now < start);
        if self.start.is_none() {
            self.publish(connection)?;
        }
        Ok(None)
    }

    fn handle(&mut self, connection: &mut ClientConnection, event: ClientEvent<'_>) -> Result<()> {
        let stream = self.stream.as_str().into();
        match event {
            ClientEvent::Opened => {
                connection.call(command::Create { stream, ..Default::default() })?;
            }
            ClientEvent::Response { response, .. } => match (response, response.response_code()) {
                (_, Some(code)) if code != ResponseCode::OK => {
                    return Err(format!("the broker sent {} with {code}", response.name()).into());
                }
                (Frame::CreateResponse(_), _) => {
                    let (publisher_id, id) =
                        (connection.reserve_publisher_id()?, connection.reserve_subscription_id()?);
                    let declare = command::DeclarePublisher::default();
                    connection.call(command::DeclarePublisher {
                        publisher_id,
                        stream,
                        ..declare
                    })?;
                    connection.call(command::Subscribe::new(id, stream, OffsetSpec::First, 10))?;
                    self.ids = Some((publisher_id, id));
                }
                (Frame::DeleteResponse(_), _) => _ = connection.close(&Default::default())?,
                _ => {}
            },
            ClientEvent::Confirm { confirm, .. } => {
                for id in confirm.publishing_ids {
                    self.unconfirmed.handle_confirm(id);
                }
            }
            ClientEvent::Delivery { deliver, .. } => {
                let mut records = deliver.chunk().records(&mut self.scratch)?;
                while let Some(record) = records.next_record()? {
                    if *Message::from_bytes(record.data).payload() != self.received.to_be_bytes() {
                        return Err(format!("message {} is missing", self.received).into());
                    }
                    self.received += 1;
                }
                connection.finish_chunk(deliver.subscription_id());
            }
            ClientEvent::PublishError { .. } => return Err("the broker refused a message".into()),
            ClientEvent::MetadataUpdate { .. } => return Err("the stream is unavailable".into()),
            _ => {}
        }
        Ok(())
    }

    fn publish(&mut self, connection: &mut ClientConnection) -> Result<()> {
        let Some((publisher_id, subscription_id)) = self.ids else { return Ok(()) };
        connection.publish(publisher_id, |entries| -> Result<()> {
            while self.published < MESSAGES && self.unconfirmed.len() < WINDOW {
                let id = self.published + 1;
                entries.push(id, Data(&self.published.to_be_bytes()))?;
                self.unconfirmed.handle_publish(id, ())?;
                self.published = id;
            }
            Ok(())
        })??;
        if self.received == MESSAGES && self.unconfirmed.is_empty() {
            let stream = self.stream.as_str().into();
            connection.call(command::DeletePublisher { publisher_id, ..Default::default() })?;
            connection.call(command::Unsubscribe { subscription_id, ..Default::default() })?;
            connection.call(command::Delete { stream, ..Default::default() })?;
            self.ids = None;
        }
        Ok(())
    }
}

#[test]
#[ignore = "needs a broker"]
fn outlasts_three_idle_heartbeat_intervals_and_gets_every_message_back() {
    let address = harewire_testbed::shared().stream_addr().to_string();
    assert_eq!(run(&address, 1, Duration::from_secs(4)).unwrap(), 10_000);
}

#[test]
fn runs_with_no_broker() {
    let mock = harewire_mock::Broker::builder().deny_deprecated().start().unwrap();
    assert_eq!(run(&mock.stream_addr().to_string(), 60, Duration::ZERO).unwrap(), 10_000);
}
