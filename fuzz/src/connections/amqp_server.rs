//! An AMQP 0-9-1 server: nothing reaches the application from a client that it has not let in, or
//! on a channel that it does not know as open.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash};
use std::time::Duration;

use harewire_codec::Secret;
use harewire_codec::amqp::{CloseReason, ConnectionError, Frame, Method, Properties, ReplyCode};
use harewire_codec::amqp::{ProtocolHeader, ServerConnection, ServerEvent, ServerOptions};
use harewire_codec::amqp::{basic, channel, confirm, connection, queue};

use super::admission::{ACCEPT, Admission, CHALLENGE};
use super::amqp_peer::{self, check_message};
use super::{FRAME_SIZE, LOGIN_FRAME_SIZE, Mode, Subject, limits};

/// Fewer than the steps can name, so that one too many can be opened.
const CHANNELS: u16 = 2;

/// Reads `data` as the [module above](super) describes.
pub fn check(data: &[u8]) {
    super::check::<Server>(data);
}

struct Server {
    connection: ServerConnection,
    admission: Admission,
    channels: BTreeMap<u16, Channel>,
    has_sent_close: bool,
}

/// A channel that has not ended for the application.
#[derive(Default)]
struct Channel {
    is_accepted: bool,
    is_close_requested: bool,
    /// In confirm mode, the number of the last publish.
    last: Option<u64>,
}

impl Subject for Server {
    type Connection = ServerConnection;

    fn new(mode: Mode) -> Self {
        let mut options = ServerOptions::default();
        (options.limits, options.login_frame_size) = (limits(), LOGIN_FRAME_SIZE);
        options.defer_replies = mode.defers_replies();
        Self {
            connection: ServerConnection::new(options, Duration::ZERO),
            admission: Admission::new(mode),
            channels: BTreeMap::new(),
            has_sent_close: false,
        }
    }

    fn login() -> Vec<u8> {
        let mut wire = Vec::new();
        (0..4).for_each(|number| Self::compose(15, 0, number, &mut wire));
        wire
    }

    fn compose(kind: u8, id: u8, number: u8, wire: &mut Vec<u8>) {
        let (response, name) = (Secret::new(b"\0a\0b"), [number]);
        let method: Method<'_> = match (kind, number % 5) {
            (0..10, _) => {
                let start = basic::Publish::default().into();
                return amqp_peer::compose(kind, id.into(), number, start, wire);
            }
            (10 | 11, _) => channel::Open::default().into(),
            (12, 4) => basic::Ack { delivery_tag: number.into(), multiple: id == 1 }.into(),
            (12, _) => confirm::Select::default().into(),
            (13, _) => queue::Declare { queue: name[..].into(), ..Default::default() }.into(),
            (14, 4) => connection::UpdateSecret::default().into(),
            // The rest of a login, from any point, is how a client would try to skip a step.
            (14, from) => return (from..4).for_each(|number| Self::compose(15, 0, number, wire)),
            (_, 0) => {
                return Frame::ProtocolHeader(ProtocolHeader::AMQP_0_9_1).encode(wire).unwrap();
            }
            (_, 1) => {
                connection::StartOk { mechanism: "PLAIN".into(), response, ..Default::default() }
                    .into()
            }
            (_, 2) => {
                connection::TuneOk { channel_max: CHANNELS, frame_max: 4096, heartbeat: 60 }.into()
            }
            (_, 3) => connection::Open::default().into(),
            _ => connection::SecureOk { response }.into(),
        };
        Frame::method(id.into(), method).encode(wire).unwrap();
    }

    fn call(&mut self, kind: u8, id: u8, number: u8) {
        let (channel, server) = (u16::from(id), &mut self.connection);
        let reason = CloseReason::new(ReplyCode::NOT_FOUND, "é".repeat(number.into()));
        let known = self.channels.get_mut(&channel).filter(|_| self.admission.can_send());
        let is_accepted = known.as_ref().is_some_and(|known| known.is_accepted);
        let outcome = match kind {
            ACCEPT..CHALLENGE => {
                return self.admission.handle_accept(server.accept(self.admission.now).is_ok());
            }
            CHALLENGE => return self.admission.handle_challenge(server.challenge(b"?").is_ok()),
            5 => return self.admission.handle_close(server.close(&reason).is_ok()),
            6 => return self.admission.handle_accept_close(server.accept_close().is_ok()),
            7 | 8 => {
                assert_eq!(server.close_channel(channel, &reason).is_ok(), known.is_some());
                self.channels.remove(&channel);
                return;
            }
            9 | 10 => {
                let is_due =
                    known.is_some_and(|known| !std::mem::replace(&mut known.is_accepted, true));
                return assert_eq!(server.accept_channel_open(channel).is_ok(), is_due);
            }
            11 => {
                let is_due = known.is_some_and(|known| known.is_close_requested);
                assert_eq!(server.accept_channel_close(channel).is_ok(), is_due);
                return self.channels.retain(|&number, _| !is_due || number != channel);
            }
            12 | 13 => server.send(channel, basic::Ack::default()),
            _ => server.send_message(channel, basic::Deliver::default(), Properties::EMPTY, "x"),
        };
        assert_eq!(outcome.is_ok(), is_accepted);
    }

    fn next(
        &mut self,
        input: &mut &[u8],
        now: Duration,
        log: &mut DefaultHasher,
    ) -> Result<bool, ConnectionError> {
        let event = self.connection.handle_input(input, now);
        self.admission.handle_input(now, event.is_err());
        let Some(event) = event? else { return Ok(false) };
        std::mem::discriminant(&event).hash(log);
        match event {
            ServerEvent::Login(_) => self.admission.handle_login(),
            ServerEvent::Open { .. } => self.admission.handle_open(),
            ServerEvent::Closing(_) => self.admission.handle_close(true),
            ServerEvent::CloseRequested(_) => self.admission.handle_close_requested(),
            ServerEvent::Closed => self.admission.handle_end(),
            _ => assert!(self.admission.is_serving(), "{event:?}"),
        }
        if let Some(kind) = self.admission.answer() {
            self.call(kind, 0, 0);
        }
        let known = event.channel().and_then(|channel| self.channels.get_mut(&channel));
        assert!(known.as_ref().is_none_or(|known| !known.is_close_requested), "{event:?}");
        match event {
            ServerEvent::ChannelCloseRequested { .. } => known.unwrap().is_close_requested = true,
            ServerEvent::ChannelOpened { channel, .. }
            | ServerEvent::ChannelOpenRequested { channel, .. } => {
                let is_accepted = matches!(event, ServerEvent::ChannelOpened { .. });
                let new = Channel { is_accepted, ..Channel::default() };
                assert!(channel != 0 && self.channels.insert(channel, new).is_none());
                assert!(
                    self.channels.len() <= usize::from(self.connection.requested().channel_max)
                );
            }
            ServerEvent::ChannelClosed { channel, .. } => {
                assert!(self.channels.remove(&channel).is_some());
            }
            ServerEvent::Request { channel, method, frame, .. } => {
                frame.as_bytes().hash(log);
                frame.detach().validate(&limits()).unwrap();
                match (known, method) {
                    (Some(known), Method::ConfirmSelect(_)) => _ = known.last.get_or_insert(0),
                    (Some(_), _) | (None, Method::ConnectionUpdateSecret(_)) => {}
                    (None, _) => panic!("{method:?} on channel {channel}"),
                }
            }
            ServerEvent::Publish { message, number, .. } => {
                (check_message(&message), message.method()).hash(log);
                let last = &mut known.expect("an open channel").last;
                *last = last.map(|last| last + 1);
                assert_eq!(number, *last);
            }
            other => crate::show(&other),
        }
        Ok(true)
    }

    fn most_kept(&self) -> Option<usize> {
        self.admission.most_kept(LOGIN_FRAME_SIZE + 8, limits().assembly_size + FRAME_SIZE)
    }

    fn accept_waiting(&mut self) -> bool {
        self.admission.has_question().then(|| self.call(ACCEPT, 0, 0)).is_some()
    }

    fn check_output(&mut self, wire: &[u8]) {
        for frame in amqp_peer::frames(wire) {
            let name = frame.name();
            assert!(!self.has_sent_close || matches!(name, "heartbeat" | "connection.close-ok"));
            self.has_sent_close |= name == "connection.close";
        }
    }

    fn check_end(&self) {
        assert!(self.admission.has_ended());
    }

    fn connection(&mut self) -> &mut ServerConnection {
        &mut self.connection
    }
}
