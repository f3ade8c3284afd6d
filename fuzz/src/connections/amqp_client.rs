//! An AMQP 0-9-1 client: each token has one outcome, and no channel number is lost or shared.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash};
use std::time::Duration;

use harewire_codec::SendError;
use harewire_codec::amqp::{ClientConnection, ClientEvent, ClientOptions, ConnectionError, Frame};
use harewire_codec::amqp::{Method, Properties, Token, basic, channel, confirm, connection};

use super::amqp_peer::{self, check_message};
use super::{FRAME_SIZE, Mode, Subject, limits};

const CHANNELS: u16 = 3;

/// Reads `data` as the [module above](super) describes.
pub fn check(data: &[u8]) {
    super::check::<Client>(data);
}

struct Client {
    connection: ClientConnection,
    /// The channel and the method of each request that has no outcome yet.
    requests: BTreeMap<Token, (u16, Method<'static>)>,
    /// The channels that have not ended, and in confirm mode the number of the last publish.
    channels: BTreeMap<u16, Option<u64>>,
    /// How many closes have timed out. Their numbers may still be in use.
    timeouts: usize,
    is_closed: bool,
    has_sent_close: bool,
}

impl Client {
    fn request(&mut self, channel: u16, method: impl Into<Method<'static>>) -> bool {
        let method = method.into();
        let token = self.connection.call(channel, method);
        token.map(|token| assert_eq!(self.requests.insert(token, (channel, method)), None)).is_ok()
    }

    fn open_channel(&mut self) {
        let max = self.connection.negotiated().channel_max;
        match self.connection.open_channel() {
            Ok((channel, token)) => {
                assert!(channel <= max && self.channels.insert(channel, None).is_none());
                self.requests.insert(token, (channel, channel::Open::default().into()));
            }
            Err(SendError::Exhausted { .. }) => {
                assert!(self.channels.len() + self.timeouts >= usize::from(max));
            }
            Err(_) => assert!(!self.connection.is_open()),
        }
    }

    fn settle(&mut self, token: Token, channel: u16, reply: Option<Method<'_>>) {
        let (sent_on, request) = self.requests.remove(&token).expect("a second outcome");
        assert_eq!(channel, sent_on);
        assert!(reply.is_none_or(|reply| reply.answers(request.class_id(), request.method_id())));
    }
}

impl Subject for Client {
    type Connection = ClientConnection;

    fn new(_: Mode) -> Self {
        let mut options = ClientOptions::default();
        (options.limits, options.handshake.channel_max) = (limits(), CHANNELS);
        Self {
            connection: ClientConnection::new(options, Duration::ZERO).unwrap(),
            requests: BTreeMap::new(),
            channels: BTreeMap::new(),
            timeouts: 0,
            is_closed: false,
            has_sent_close: false,
        }
    }

    fn login() -> Vec<u8> {
        let mut wire = Vec::new();
        (0..3).for_each(|number| Self::compose(15, 0, number, &mut wire));
        wire
    }

    fn compose(kind: u8, id: u8, number: u8, wire: &mut Vec<u8>) {
        let method: Method<'_> = match (kind, number % 4) {
            (0..10, choice) => {
                let start = match choice {
                    0 => basic::GetOk::default().into(),
                    1 => basic::Return::default().into(),
                    _ => basic::Deliver::default().into(),
                };
                return amqp_peer::compose(kind, id.into(), number, start, wire);
            }
            (10, _) => channel::OpenOk::default().into(),
            (11, _) => basic::GetEmpty::default().into(),
            (12, _) => confirm::SelectOk {}.into(),
            (13, _) => basic::ConsumeOk::default().into(),
            (14, 0) => connection::Blocked::default().into(),
            (14, 1) => connection::Unblocked {}.into(),
            (14, _) => connection::UpdateSecretOk {}.into(),
            (_, 0) => connection::Start { mechanisms: "PLAIN".into(), ..Default::default() }.into(),
            (_, 1) => connection::Tune { channel_max: 0, frame_max: 4096, heartbeat: 60 }.into(),
            _ => connection::OpenOk::default().into(),
        };
        Frame::method(id.into(), method).encode(wire).unwrap();
    }

    fn call(&mut self, kind: u8, id: u8, number: u8) {
        let channel = u16::from(id);
        match kind {
            0..4 => self.open_channel(),
            4 => {
                if self.request(channel, channel::Open::default()) {
                    assert_eq!(self.channels.insert(channel, None), None);
                }
            }
            5 => {
                if self.request(channel, confirm::Select::default()) {
                    self.channels.get_mut(&channel).unwrap().get_or_insert(0);
                }
            }
            6 | 7 => _ = self.request(channel, basic::Get::default()),
            8 => {
                self.request(
                    channel,
                    basic::Consume { no_ack: number.is_multiple_of(2), ..Default::default() },
                );
            }
            9 | 10 => _ = self.request(channel, channel::Close::default()),
            11 => _ = self.request(channel, connection::Close::default()),
            12 => _ = self.request(channel, connection::UpdateSecret::default()),
            _ => {
                let (method, body) = (basic::Publish::default(), &[0; 255][..number.into()]);
                if let Ok(number) =
                    self.connection.publish(channel, method, Properties::EMPTY, body)
                {
                    let last = self.channels.get_mut(&channel).unwrap();
                    *last = last.map(|last| last + 1);
                    assert_eq!(number, *last);
                }
            }
        }
    }

    fn next(
        &mut self,
        input: &mut &[u8],
        now: Duration,
        log: &mut DefaultHasher,
    ) -> Result<bool, ConnectionError> {
        let event = self.connection.handle_input(input, now);
        assert!(event.is_ok() || self.requests.is_empty(), "outcomes come before the error");
        let Some(event) = event? else { return Ok(false) };
        assert!(!self.is_closed);
        std::mem::discriminant(&event).hash(log);
        match event {
            ClientEvent::Delivery(delivery) => {
                (check_message(&delivery), delivery.method()).hash(log);
                assert!(self.channels.contains_key(&delivery.channel()) || self.timeouts > 0);
            }
            ClientEvent::Returned(message) => (check_message(&message), message.method()).hash(log),
            ClientEvent::Fetched { token, message, .. } => {
                (token, check_message(&message)).hash(log);
                self.settle(token, message.channel(), Some(message.method().into()));
            }
            ClientEvent::Reply { token, channel, reply, frame, .. } => {
                token.hash(log);
                assert_eq!(frame.detach().view(), Frame::method(channel, reply));
                self.settle(token, channel, Some(reply));
            }
            ClientEvent::Oversized { message, token: Some(token), .. } => {
                self.settle(token, message.channel(), Some(message.method()));
            }
            ClientEvent::Unanswered { token, channel, .. } => self.settle(token, channel, None),
            ClientEvent::ChannelClosed { channel, timed_out, .. } => {
                self.timeouts += usize::from(timed_out);
                assert!(self.channels.remove(&channel).is_some());
                assert!(self.requests.values().all(|(sent_on, _)| *sent_on != channel));
            }
            ClientEvent::Closed => self.is_closed = true,
            other => crate::show(&other),
        }
        Ok(true)
    }

    fn most_kept(&self) -> Option<usize> {
        (!self.is_closed).then_some(limits().assembly_size + FRAME_SIZE)
    }

    fn check_output(&mut self, wire: &[u8]) {
        for frame in amqp_peer::frames(wire) {
            let name = frame.name();
            assert!(!self.has_sent_close || matches!(name, "heartbeat" | "connection.close-ok"));
            self.has_sent_close |= name == "connection.close";
        }
    }

    fn check_end(&self) {
        assert_eq!(self.requests, BTreeMap::new());
    }

    fn connection(&mut self) -> &mut ClientConnection {
        &mut self.connection
    }
}
