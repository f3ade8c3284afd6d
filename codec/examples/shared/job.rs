//! What the AMQP 0-9-1 examples do on their connection, however it is driven: publish numbered
//! messages to a queue of their own, with confirms, and consume them.

use harewire_codec::amqp::{ClientConnection, ClientEvent, ConfirmTracker, Method, Properties};
use harewire_codec::amqp::{basic, confirm, queue};

use crate::Result;

const MESSAGES: u32 = 10_000;
/// The most publishes that await a confirm. Nothing else bounds the connection's output.
const WINDOW: usize = 500;

#[derive(Default)]
pub(crate) struct Job {
    /// The channel and the queue, once they exist.
    route: Option<(u16, String)>,
    published: u32,
    unconfirmed: ConfirmTracker,
    pub(crate) received: u32,
}

impl Job {
    /// Starts on an open connection.
    pub(crate) fn start(connection: &mut ClientConnection) -> Result<Self> {
        let (channel, _) = connection.open_channel()?;
        connection.call(channel, confirm::Select::default())?;
        connection.call(channel, basic::Qos { prefetch_count: 500, ..Default::default() })?;
        connection.call(channel, queue::Declare { exclusive: true, ..Default::default() })?;
        Ok(Self::default())
    }

    pub(crate) fn handle(
        &mut self,
        connection: &mut ClientConnection,
        event: ClientEvent<'_>,
    ) -> Result<()> {
        match event {
            ClientEvent::Reply { channel, reply: Method::QueueDeclareOk(ok), .. } => {
                connection
                    .call(channel, basic::Consume { queue: ok.queue, ..Default::default() })?;
                self.route = Some((channel, ok.queue.to_string()));
            }
            ClientEvent::Confirm(confirm) if confirm.is_ok() => {
                self.unconfirmed.handle_confirm(confirm.delivery_tag, confirm.multiple);
            }
            ClientEvent::Delivery(delivery) => {
                if *delivery.body() != self.received.to_be_bytes() {
                    return Err(format!("message {} is missing", self.received).into());
                }
                self.received += 1;
                connection.send(delivery.channel(), delivery.ack())?;
            }
            ClientEvent::Confirm(_) => return Err("the broker refused a message".into()),
            ClientEvent::Oversized { .. } => return Err("a message is too large".into()),
            ClientEvent::Cancelled { .. } => return Err("the queue was deleted".into()),
            ClientEvent::ChannelClosed { reason: Some(reason), .. } => {
                return Err(format!("the broker closed the channel with {reason}").into());
            }
            ClientEvent::Blocked { reason, .. } => eprintln!("waiting for the broker: {reason}"),
            _ => {}
        }
        if connection.is_open() { self.publish(connection) } else { Ok(()) }
    }

    fn publish(&mut self, connection: &mut ClientConnection) -> Result<()> {
        let Some((channel, queue)) = &self.route else { return Ok(()) };
        let method = basic::Publish { routing_key: queue.as_str().into(), ..Default::default() };
        while self.published < MESSAGES && self.unconfirmed.len() < WINDOW {
            let body = self.published.to_be_bytes();
            let number = connection.publish(*channel, method, Properties::EMPTY, &body)?;
            self.unconfirmed.handle_publish(number.ok_or("confirms are off")?, ())?;
            self.published += 1;
        }
        if self.received == MESSAGES && self.unconfirmed.is_empty() {
            connection.close(&Default::default())?;
        }
        Ok(())
    }
}

/// These test the `run` of the example that this module is part of.
#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::time::Duration;

    use harewire_codec::amqp::{Frame, ReplyCode, connection};

    #[test]
    #[ignore = "needs a broker"]
    fn outlasts_three_idle_heartbeat_intervals_and_gets_every_message_back() {
        let address = harewire_testbed::shared().amqp_addr().to_string();
        assert_eq!(crate::run(&address, 1, Duration::from_secs(4)).unwrap(), 10_000);
    }

    #[test]
    fn runs_with_no_broker() {
        let mock = harewire_mock::Broker::builder().deny_deprecated().start().unwrap();
        assert_eq!(crate::run(&mock.amqp_addr().to_string(), 60, Duration::ZERO).unwrap(), 10_000);
    }

    #[test]
    fn answers_the_close_that_ends_it() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let broker = std::thread::spawn(move || {
            let (mut socket, mut wire) = (listener.accept().unwrap().0, Vec::new());
            let close = connection::Close { reply_code: ReplyCode(320), ..Default::default() };
            Frame::method(0, close).encode(&mut wire).unwrap();
            socket.write_all(&wire).unwrap();
            socket.read_to_end(&mut wire).unwrap();
            wire
        });
        assert!(crate::run(&address, 60, Duration::ZERO).unwrap_err().to_string().contains("320"));
        let mut close_ok = Vec::new();
        Frame::method(0, connection::CloseOk {}).encode(&mut close_ok).unwrap();
        assert!(broker.join().unwrap().ends_with(&close_ok));
    }
}
