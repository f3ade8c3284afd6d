//! A blocking Stream client on the codec and `std::net` alone, with heartbeats and no second
//! thread. It creates a stream, publishes 10,000 messages, consumes them and deletes the stream.
//!
//! `cargo run --example blocking_stream_client HOST:PORT`. If you have no broker, run `harewire mock`.

#[path = "shared/socket.rs"]
mod socket;

use std::net::TcpStream;
use std::time::{Duration, SystemTime};

use harewire_codec::message::{Data, Message};
use harewire_codec::stream::{ClientConnection, ClientEvent, ClientOptions, ConfirmTracker, Frame};
use harewire_codec::stream::{OffsetSpec, ResponseCode, Scratch, command};

use self::socket::{Result, Socket};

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
    let mut socket = Socket::new(TcpStream::connect(address)?)?;
    let mut connection = ClientConnection::new(options, Duration::ZERO)?;
    // The first event is `Opened`.
    socket.drive(&mut connection, None, |_, _, _| Ok(Some(())))?;
    socket.drive(&mut connection, Some(idle), |_, _, _| Ok(None::<()>))?;

    let stream = format!("example-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_nanos());
    connection.call(command::Create { stream: stream.as_str().into(), ..Default::default() })?;
    let mut job = Job { stream, ..Job::default() };
    socket.drive(&mut connection, None, |connection, event, _| {
        job.handle(connection, event).map(|()| None::<()>)
    })?;
    Ok(job.received)
}

#[derive(Default)]
struct Job {
    stream: String,
    /// The publisher and the subscription, while they exist.
    ids: Option<(u8, u8)>,
    published: u64,
    unconfirmed: ConfirmTracker,
    received: u64,
    scratch: Scratch,
}

impl Job {
    fn handle(&mut self, connection: &mut ClientConnection, event: ClientEvent<'_>) -> Result<()> {
        let stream = self.stream.as_str().into();
        match event {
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
        self.publish(connection)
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
