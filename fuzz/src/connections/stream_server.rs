//! A Stream server: nothing reaches the application from a client that it has not let in, and
//! nothing that only brokers send.

use std::hash::{DefaultHasher, Hash};
use std::time::Duration;

use harewire_codec::Secret;
use harewire_codec::stream::{ChunkBuf, ChunkHeader, CloseReason, ConnectionError, Frame, Frames};
use harewire_codec::stream::{ListBuf, ResponseCode, ServerConnection, ServerEvent, ServerOptions};
use harewire_codec::stream::{Side, UnknownCommand, command};

use super::admission::{ACCEPT, Admission, CHALLENGE};
use super::{FRAME_SIZE, LOGIN_FRAME_SIZE, Mode, Subject, limits};

/// Reads `data` as the [module above](super) describes.
pub fn check(data: &[u8]) {
    super::check::<Server>(data);
}

struct Server {
    connection: ServerConnection,
    admission: Admission,
    has_sent_close: bool,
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
            has_sent_close: false,
        }
    }

    fn login() -> Vec<u8> {
        let mut wire = Vec::new();
        (0..5).for_each(|kind| Self::compose(kind, 0, 200, &mut wire));
        wire
    }

    fn compose(kind: u8, id: u8, number: u8, wire: &mut Vec<u8>) {
        let versions =
            command::CommandVersions { key: number.into(), min_version: 1, max_version: 2 };
        let versions = ListBuf::<command::CommandVersions>::from_items([versions]).unwrap();
        let (response, body) = ([0, number, 0, b'p'], [0; 255]);
        let frame: Frame<'_> = match kind {
            0 => command::PeerProperties::default().into(),
            1 => command::SaslHandshake::default().into(),
            2 => {
                let mechanism = ["PLAIN", "PLAIN", "AMQPLAIN", "OTHER"][usize::from(id)].into();
                let data = Secret::new(&response).into();
                command::SaslAuthenticate { correlation_id: 0, mechanism, data }.into()
            }
            3 => command::Tune { frame_max: number.into(), heartbeat: 60 }.into(),
            4 => command::Open::default().into(),
            5 => command::Close::default().into(),
            6 => command::CloseResponse::default().into(),
            7 => Frame::HEARTBEAT,
            8 => command::ExchangeCommandVersions { correlation_id: 0, commands: versions.view() }
                .into(),
            9 => command::ConsumerUpdateResponse::default().into(),
            10 => command::MetadataUpdate::default().into(),
            11 => {
                UnknownCommand { key: number.into(), version: id.into(), body: &body[..6] }.into()
            }
            12 | 13 => {
                command::Delete { correlation_id: 0, stream: body[..number.into()].into() }.into()
            }
            14 => command::Publish::empty(id).into(),
            // The rest of a login, from any point, is how a client would try to skip a step.
            _ => return (number % 5..5).for_each(|kind| Self::compose(kind, 0, 200, wire)),
        };
        frame.encode(wire).unwrap();
    }

    fn call(&mut self, kind: u8, id: u8, number: u8) {
        let server = &mut self.connection;
        let reason = CloseReason::new(ResponseCode(number.into()), "é".repeat(number.into()));
        let chunk = ChunkBuf::new(ChunkHeader::new(0, 0));
        let outcome = match kind {
            ACCEPT..CHALLENGE => {
                return self.admission.handle_accept(server.accept(self.admission.now).is_ok());
            }
            CHALLENGE..8 => return self.admission.handle_challenge(server.challenge(b"?").is_ok()),
            8 => return self.admission.handle_close(server.close(&reason).is_ok()),
            9 => return self.admission.handle_accept_close(server.accept_close().is_ok()),
            10 => server.refuse(command::Delete::default(), ResponseCode::NO_OFFSET).map(|()| None),
            11 | 12 => server.send(command::ConsumerUpdate::default()),
            _ => server.send(command::Deliver::new(id, chunk.view()).with_committed_chunk_id(0)),
        };
        assert_eq!(outcome.is_ok(), self.admission.can_send());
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
            ServerEvent::Publish { frame, .. } | ServerEvent::Request { frame, .. } => {
                frame.as_bytes().hash(log);
                let kept = frame.detach();
                assert!(self.admission.is_serving(), "{event:?}");
                assert_ne!(kept.view().sender(), Some(Side::Server));
                let frame_max = self.connection.requested().frame_max;
                kept.view().encode_within(&mut Vec::new(), frame_max).unwrap();
                let refused = self.connection.refuse(kept.view(), ResponseCode::ACCESS_REFUSED);
                assert!(refused.is_ok() || !kept.view().expects_reply());
            }
            other => crate::show(&other),
        }
        if let Some(kind) = self.admission.answer() {
            self.call(kind, 0, 0);
        }
        Ok(true)
    }

    fn most_kept(&self) -> Option<usize> {
        self.admission.most_kept(LOGIN_FRAME_SIZE + 4, FRAME_SIZE)
    }

    fn accept_waiting(&mut self) -> bool {
        self.admission.has_question().then(|| self.call(ACCEPT, 0, 0)).is_some()
    }

    fn check_output(&mut self, wire: &[u8]) {
        let mut frames = Frames::new(wire, Side::Server);
        for name in frames.by_ref().map(|frame| frame.unwrap().name()) {
            assert!(!self.has_sent_close || matches!(name, "heartbeat" | "close-response"));
            self.has_sent_close |= name == "close";
        }
        assert!(frames.remaining().is_empty());
    }

    fn check_end(&self) {
        assert!(self.admission.has_ended());
    }

    fn connection(&mut self) -> &mut ServerConnection {
        &mut self.connection
    }
}
