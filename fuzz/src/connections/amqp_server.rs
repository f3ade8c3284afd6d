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
use super::{FRAME_SIZE, LOGIN_FRAME_SIZE, Mode, Subject, delegate, limits};

/// Fewer than the steps can name, so that one too many can be opened.
const CHANNELS: u16 = 2;

/// Reads `data` as the [module above](super) describes.
pub fn check(data: &[u8]) {
    // The table of channels is indexed by number. It grows to 1 MiB, and is copied as it does.
    crate::set_cap(crate::ALLOCATOR.limit().saturating_add(3 << 20));
    super::check::<Server>(data);
}

struct Server {
    connection: ServerConnection,
    admission: Admission,
    /// The open channels, and in confirm mode the number of the last publish.
    channels: BTreeMap<u16, Option<u64>>,
    has_sent_close: bool,
}

impl Subject for Server {
    type Error = ConnectionError;

    fn new(mode: Mode) -> Self {
        let mut options = ServerOptions::default();
        (options.limits, options.login_frame_size) = (limits(), LOGIN_FRAME_SIZE);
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
        let is_open = self.admission.is_serving() && self.channels.contains_key(&channel);
        let outcome = match kind {
            ACCEPT..CHALLENGE => {
                return self.admission.handle_accept(server.accept(self.admission.now).is_ok());
            }
            CHALLENGE => return self.admission.handle_challenge(server.challenge(b"?").is_ok()),
            5 => return self.admission.handle_close(server.close(&reason).is_ok()),
            6..10 => {
                server.close_channel(channel, &reason).map(|()| _ = self.channels.remove(&channel))
            }
            10..13 => server.send(channel, basic::Ack::default()),
            _ => server.send_message(channel, basic::Deliver::default(), Properties::EMPTY, "x"),
        };
        assert_eq!(outcome.is_ok(), is_open);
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
            ServerEvent::Closed => self.admission.handle_end(),
            _ => assert!(self.admission.is_serving(), "{event:?}"),
        }
        if let Some(kind) = self.admission.answer() {
            self.call(kind, 0, 0);
        }
        match event {
            ServerEvent::ChannelOpened { channel, .. } => {
                assert!(channel != 0 && self.channels.insert(channel, None).is_none());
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
                match (self.channels.get_mut(&channel), method) {
                    (Some(last), Method::ConfirmSelect(_)) => _ = last.get_or_insert(0),
                    (Some(_), _) | (None, Method::ConnectionUpdateSecret(_)) => {}
                    (None, _) => panic!("{method:?} on channel {channel}"),
                }
            }
            ServerEvent::Publish { message, number, .. } => {
                (check_message(&message), message.method()).hash(log);
                let last = self.channels.get_mut(&message.channel()).expect("an open channel");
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

    delegate!();
}
