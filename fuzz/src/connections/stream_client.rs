//! A Stream client: it logs in in the protocol's order and agrees to no more than was offered, each
//! request has one outcome, a reserved id is not in use, and it sends no more credit than chunks
//! were finished.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash};
use std::time::Duration;

use harewire_codec::Credentials;
use harewire_codec::stream::{ChunkBuf, ChunkHeader, ClientConnection, ClientEvent, ClientOptions};
use harewire_codec::stream::{ConnectionError, Frame, Frames, MapBuf, OffsetSpec, ResponseCode};
use harewire_codec::stream::{ListBuf, Side, StringsBuf, UnknownCommand, command};

use super::{FRAME_SIZE, Mode, Subject, limits};

const LOGIN: [&str; 5] =
    ["peer-properties", "sasl-handshake", "sasl-authenticate", "tune-response", "open"];

/// Reads `data` as the [module above](super) describes.
pub fn check(data: &[u8]) {
    super::check::<Client>(data);
}

struct Client {
    connection: ClientConnection,
    /// The requests that have no outcome yet.
    requests: BTreeMap<u32, Frame<'static>>,
    /// The ids that the broker has agreed to, under the key that declares them.
    declared: BTreeSet<(u16, u8)>,
    /// The chunks that were finished, less the credit that was sent.
    finished: i64,
    /// The frames that it has sent, up to the length of a login.
    login: Vec<&'static str>,
    /// The frame maximum of the broker's first Tune.
    offer: Option<u32>,
    is_closed: bool,
}

/// The id that `request` declares or deletes, under the key that declares it.
fn id_in(request: &Frame<'_>) -> Option<(u16, u8)> {
    Some(match request {
        Frame::DeclarePublisher(declare) => (command::DeclarePublisher::KEY, declare.publisher_id),
        Frame::DeletePublisher(delete) => (command::DeclarePublisher::KEY, delete.publisher_id),
        Frame::Subscribe(subscribe) => (command::Subscribe::KEY, subscribe.subscription_id()),
        Frame::Unsubscribe(request) => (command::Subscribe::KEY, request.subscription_id),
        _ => return None,
    })
}

impl Client {
    fn request(&mut self, request: impl Into<Frame<'static>>) -> Option<u32> {
        let request = request.into();
        let correlation_id = self.connection.call(request).ok()?;
        assert_eq!(self.requests.insert(correlation_id, request), None);
        Some(correlation_id)
    }

    /// A reserved id must not be in use.
    fn check_offer(&self, key: u16, offered: u8) {
        assert!(!self.declared.contains(&(key, offered)));
        assert!(self.requests.values().all(|request| id_in(request) != Some((key, offered))));
    }
}

impl Subject for Client {
    type Connection = ClientConnection;

    fn new(mode: Mode) -> Self {
        let mut options = ClientOptions::default();
        options.limits = limits();
        let credentials = match mode.read_size() % 4 {
            _ if mode.is_logged_in() => Credentials::plain("user", "secret"),
            0 => Credentials::amqplain("user", "secret"),
            1 => Credentials::external(),
            2 => Credentials::custom("RABBIT-CR-DEMO", "secret"),
            _ => Credentials::plain("user", "secret"),
        };
        options.handshake.credentials =
            credentials.with_responder(|c| (c != b"no").then(|| c.into()));
        options.handshake.frame_max = 1024 * (mode.read_size() as u32 / 16);
        Self {
            connection: ClientConnection::new(options, Duration::ZERO).unwrap(),
            requests: BTreeMap::new(),
            declared: BTreeSet::new(),
            finished: 0,
            login: Vec::new(),
            offer: None,
            is_closed: false,
        }
    }

    fn login() -> Vec<u8> {
        let version = MapBuf::from_items([("version", "4.2.0")]).unwrap();
        let mechanisms = StringsBuf::from_items(["PLAIN"]).unwrap();
        let key = command::CreateSuperStream::KEY;
        let renewal = command::CommandVersions { key, min_version: 1, max_version: 1 };
        let commands = ListBuf::<command::CommandVersions>::from_items([renewal]).unwrap();
        let (properties, mechanisms, commands) =
            (version.view(), mechanisms.view(), commands.view());
        let frames: [(u32, Frame<'_>); 6] = [
            (1, command::PeerPropertiesResponse { properties, ..Default::default() }.into()),
            (2, command::SaslHandshakeResponse { mechanisms, ..Default::default() }.into()),
            (3, command::SaslAuthenticateResponse::default().into()),
            (0, command::Tune { frame_max: 200, heartbeat: 60 }.into()),
            (4, command::OpenResponse::default().into()),
            (5, command::ExchangeCommandVersionsResponse { commands, ..Default::default() }.into()),
        ];
        let mut wire = Vec::new();
        for (id, frame) in frames {
            frame.with_correlation_id(id).encode(&mut wire).unwrap();
        }
        wire
    }

    fn compose(kind: u8, id: u8, number: u8, wire: &mut Vec<u8>) {
        let code = [1, 1, ResponseCode::SASL_CHALLENGE.0 as u8, 17][usize::from(id)];
        let body = [0, 0, 0, number % 16, 0, code];
        let response =
            |key: u16| UnknownCommand { key: key | 0x8000, version: 1, body: &body }.into();
        let chunk = ChunkBuf::new(ChunkHeader::new(0, 0));
        let frame: Frame<'_> = match kind {
            0 | 1 => response(command::Subscribe::KEY),
            2 => response(command::Unsubscribe::KEY),
            3 => response(command::DeclarePublisher::KEY),
            4 => response(command::DeletePublisher::KEY),
            5 => response(command::Delete::KEY),
            6 => response(command::Close::KEY),
            7 => response(command::SaslAuthenticate::KEY),
            8 if id == 0 => command::Close::default().into(),
            // Any frame of a login, so that each can come at any point.
            8 => {
                let login = Self::login();
                let frame = Frames::new(&login, Side::Server).nth(usize::from(number % 6));
                return frame.unwrap().unwrap().encode(wire).unwrap();
            }
            9 => command::PublishConfirm::default().into(),
            10 => command::MetadataUpdate::default().into(),
            11 => command::ConsumerUpdate::default().into(),
            12 => Frame::HEARTBEAT,
            _ => command::Deliver::new(id, chunk.view()).into(),
        };
        frame.encode(wire).unwrap();
    }

    fn call(&mut self, kind: u8, id: u8, number: u8) {
        match kind {
            0..3 => {
                let subscribe = command::Subscribe::new(id, "s", OffsetSpec::First, number.into());
                if self.request(subscribe).is_some() {
                    let offered = self.connection.reserve_subscription_id().unwrap();
                    self.check_offer(command::Subscribe::KEY, offered);
                    self.connection.release_subscription_id(offered);
                }
            }
            3 | 4 => {
                let declare = command::DeclarePublisher { publisher_id: id, ..Default::default() };
                if self.request(declare).is_some() {
                    let offered = self.connection.reserve_publisher_id().unwrap();
                    self.check_offer(command::DeclarePublisher::KEY, offered);
                    self.connection.release_publisher_id(offered);
                }
            }
            5 => _ = self.request(command::Unsubscribe { subscription_id: id, correlation_id: 0 }),
            6 => _ = self.request(command::DeletePublisher { publisher_id: id, correlation_id: 0 }),
            7 => _ = self.request(command::Close::default()),
            8 => _ = self.request(command::Delete::default()),
            9 => {
                if let Some(correlation_id) = self.request(command::Delete::default()) {
                    self.connection.forget(correlation_id);
                    self.requests.remove(&correlation_id);
                }
            }
            10 => {
                if let Ok(correlation_id) = self.connection.update_secret("new") {
                    self.requests
                        .insert(correlation_id, command::SaslAuthenticate::default().into());
                }
            }
            11 => {
                let message = &[0; 255][..number.into()];
                _ = self
                    .connection
                    .publish(id, |entries| (0..3).map(|n| entries.push(n, message)).last());
            }
            _ => {
                self.connection.finish_chunk(id);
                self.finished += 1;
            }
        }
    }

    fn next(
        &mut self,
        input: &mut &[u8],
        now: Duration,
        log: &mut DefaultHasher,
    ) -> Result<bool, ConnectionError> {
        let before = *input;
        let event = self.connection.handle_input(input, now);
        for frame in Frames::new(&before[..before.len() - input.len()], Side::Server).flatten() {
            if let Frame::Tune(tune) = frame {
                self.offer.get_or_insert(tune.frame_max);
            }
        }
        assert!(event.is_ok() || self.requests.is_empty(), "outcomes come before the error");
        let Some(event) = event? else { return Ok(false) };
        assert!(!self.is_closed);
        std::mem::discriminant(&event).hash(log);
        match event {
            ClientEvent::Response { correlation_id, response, frame, .. } => {
                frame.as_bytes().hash(log);
                let request = self.requests.remove(&correlation_id).expect("a second outcome");
                assert!(response.answers(request.key()));
                match id_in(&request) {
                    Some(id) if id.0 != request.key() => _ = self.declared.remove(&id),
                    Some(id) if response.response_code() == Some(ResponseCode::OK) => {
                        self.declared.insert(id);
                    }
                    _ => {}
                }
            }
            ClientEvent::Unanswered { correlation_id, .. } => {
                self.requests.remove(&correlation_id).expect("a second outcome");
            }
            ClientEvent::Delivery { deliver, frame, .. } => {
                frame.as_bytes().hash(log);
                assert_eq!(frame.detach().view(), deliver.into());
            }
            ClientEvent::Opened => {
                let (agreed, offer) = (self.connection.negotiated(), self.offer.expect("a Tune"));
                assert!(offer == 0 || (1..=offer).contains(&agreed.frame_max));
                assert!(agreed.commands.is_some() || !agreed.supports_filtering());
            }
            ClientEvent::Closed => self.is_closed = true,
            other => crate::show(&other),
        }
        Ok(true)
    }

    fn most_kept(&self) -> Option<usize> {
        (!self.is_closed).then_some(FRAME_SIZE)
    }

    fn check_output(&mut self, wire: &[u8]) {
        let (mut frames, frame_max) =
            (Frames::new(wire, Side::Client), self.connection.negotiated().frame_max);
        for frame in frames.by_ref().map(Result::unwrap) {
            let name = frame.name();
            let is_answer =
                name == "close-response" || name == LOGIN[2] && self.login.last() == Some(&name);
            if self.login.len() < LOGIN.len() && !is_answer {
                self.login.push(name);
                assert!(LOGIN.starts_with(&self.login), "sent {:?}", self.login);
            }
            match frame {
                Frame::Credit(credit) => self.finished -= i64::from(credit.credit),
                Frame::Publish(_) if frame_max != 0 => {
                    frame.encode_within(&mut Vec::new(), frame_max).unwrap()
                }
                _ => {}
            }
        }
        assert!(frames.remaining().is_empty() && self.finished >= 0);
    }

    fn check_end(&self) {
        assert_eq!(self.requests, BTreeMap::new());
    }

    fn connection(&mut self) -> &mut ClientConnection {
        &mut self.connection
    }
}
