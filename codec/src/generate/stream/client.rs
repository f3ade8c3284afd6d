//! The client of a generated conversation.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use core::time::Duration;

use bytes::BytesMut;

use super::fields::offset_spec;
use super::{Stage, entries};
use crate::Limits;
use crate::generate::{Choices, PlayError, Role, VALID};
use crate::lifecycle::Phase;
use crate::stream::{ClientConnection, Frame, HandshakeOptions, MapBuf, Negotiated, OffsetSpec};
use crate::stream::{OwnedFrame, ResponseCode, Side, StringsBuf, command};

/// Few ids, so that each is used again.
const IDS: [u8; 4] = [0, 1, 2, 255];

#[derive(Default)]
pub(super) struct Client {
    /// The codec's own client, which is used only to log in.
    login: Option<ClientConnection>,
    negotiated: Negotiated,
    correlation_id: u32,
    /// What the request that has not been answered makes. There is one at a time.
    awaited: Option<Effect>,
    streams: BTreeSet<&'static str>,
    publishers: BTreeMap<u8, &'static str>,
    subscriptions: BTreeMap<u8, &'static str>,
    publishing_id: u64,
}

#[derive(Clone, Copy)]
enum Effect {
    None,
    Stream(&'static str),
    Publisher(u8, &'static str),
    Subscription(u8, &'static str),
}

impl Role<OwnedFrame> for Client {
    fn listen(&mut self, input: &mut BytesMut, stage: &mut Stage) -> Result<(), PlayError> {
        while let Some(frame) = OwnedFrame::decode(input, Side::Server, &Limits::DEFAULT)? {
            match (frame.view(), stage.phase) {
                (_, Phase::Ended) => {}
                (Frame::Close(command::Close { correlation_id, .. }), _) => {
                    stage.say(command::CloseResponse { correlation_id, ..Default::default() });
                    stage.phase = Phase::Ended;
                }
                (_, Phase::Opening) => self.log_in(frame.as_bytes(), stage),
                (frame, _) => self.hear(frame, stage),
            }
        }
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) -> bool {
        match stage.phase {
            Phase::Opening if self.login.is_none() => self.log_in(&[], stage),
            Phase::Open if self.awaited.is_some() => return false,
            Phase::Open if stage.has_moves() => {
                self.make_move(&mut Choices::tame(&stage.next_move()), stage)
            }
            Phase::Open => self.request(command::Close::default(), stage),
            _ => return false,
        }
        true
    }
}

impl Client {
    fn request<'a>(&mut self, request: impl Into<Frame<'a>>, stage: &mut Stage) {
        self.correlation_id += 1;
        self.awaited = Some(Effect::None);
        stage.say(request.into().with_correlation_id(self.correlation_id));
    }

    /// Starts the login, or continues it with the frame in `heard`.
    fn log_in(&mut self, mut heard: &[u8], stage: &mut Stage) {
        let login = stage.login();
        let mut choices = Choices::tame(&login);
        let options = HandshakeOptions {
            credentials: stage.credentials.clone(),
            virtual_host: stage.virtual_host.clone(),
            frame_max: choices.pick(&[0, 8192]),
            heartbeat: choices.pick(&[None, Some(0)]),
            exact: choices.one_in(4),
            ..Default::default()
        };
        let start = || ClientConnection::new(options.into(), Duration::ZERO).expect(VALID);
        let connection = self.login.get_or_insert_with(start);
        match connection.handle_input(&mut heard, Duration::ZERO) {
            Ok(None) => {}
            Ok(Some(_)) => {
                (stage.phase, self.negotiated) = (Phase::Open, connection.negotiated().clone())
            }
            Err(_) => stage.phase = Phase::Ended,
        }
        for frame in entries::frames(connection.output().tail()) {
            match frame.view() {
                // Many clients answer a Tune with another.
                Frame::TuneResponse(command::TuneResponse { frame_max, heartbeat })
                    if choices.flag() =>
                {
                    stage.say(command::Tune { frame_max, heartbeat });
                }
                _ => stage.push(frame),
            }
        }
    }

    fn hear(&mut self, frame: Frame<'_>, stage: &mut Stage) {
        if frame.is_response() && frame.correlation_id() == Some(self.correlation_id) {
            match (self.awaited.take(), frame.response_code().unwrap_or_default()) {
                (
                    Some(Effect::Stream(name)),
                    ResponseCode::OK | ResponseCode::STREAM_ALREADY_EXISTS,
                ) => {
                    self.streams.insert(name);
                }
                (Some(Effect::Publisher(id, name)), ResponseCode::OK) => {
                    self.publishers.insert(id, name);
                }
                (Some(Effect::Subscription(id, name)), ResponseCode::OK) => {
                    self.subscriptions.insert(id, name);
                }
                _ => {}
            }
        }
        match frame {
            Frame::CloseResponse(_) => stage.phase = Phase::Ended,
            Frame::ConsumerUpdate(update) => stage.say(update.respond(OffsetSpec::First)),
            Frame::MetadataUpdate(update) => self.forget(update.stream),
            _ => {}
        }
    }

    /// A broker removes the publishers and subscriptions of a stream that it has lost.
    fn forget(&mut self, stream: &[u8]) {
        self.publishers.retain(|_, name| name.as_bytes() != stream);
        self.subscriptions.retain(|_, name| name.as_bytes() != stream);
    }

    fn make_move(&mut self, choices: &mut Choices<'_>, stage: &mut Stage) {
        let kind = choices.below(16);
        let Some(&name) = choices.pick_from(self.streams.iter()).filter(|_| kind != 15) else {
            let name = choices.name();
            let pairs = [("max-age", "7D"), ("max-length-bytes", "100000000")];
            let arguments =
                MapBuf::from_items(pairs.into_iter().filter(|_| name == "b")).expect(VALID);
            let (stream, arguments) = (name.into(), arguments.view());
            self.request(command::Create { correlation_id: 0, stream, arguments }, stage);
            self.awaited = Some(Effect::Stream(name));
            return;
        };
        match kind {
            0..6 => self.publish(name, choices, stage),
            6..12 => self.consume(name, choices, stage),
            _ => self.manage(name, choices, stage),
        }
    }

    fn publish(&mut self, name: &'static str, choices: &mut Choices<'_>, stage: &mut Stage) {
        let (kind, publisher_id) = (choices.below(8), choices.pick(&IDS));
        let (correlation_id, stream) = (0, name.into());
        match (kind, choices.pick_from(self.publishers.keys().copied())) {
            (0..5, Some(publisher_id)) => {
                let is_filtered = self.negotiated.supports_filtering() && choices.one_in(3);
                let next_id = |_: &mut Choices<'_>| {
                    self.publishing_id += 1;
                    self.publishing_id
                };
                for frame in entries::publishes(
                    choices,
                    publisher_id,
                    is_filtered,
                    self.negotiated.frame_max,
                    next_id,
                ) {
                    stage.push(frame);
                }
            }
            (5, Some(_)) => {
                let reference = choices.name().into();
                self.request(
                    command::QueryPublisherSequence { correlation_id, reference, stream },
                    stage,
                );
            }
            _ if self.publishers.remove(&publisher_id).is_some() => {
                self.request(command::DeletePublisher { correlation_id, publisher_id }, stage);
            }
            _ => {
                let reference = if choices.flag() { choices.name() } else { "" }.into();
                self.request(
                    command::DeclarePublisher { correlation_id, publisher_id, reference, stream },
                    stage,
                );
                self.awaited = Some(Effect::Publisher(publisher_id, name));
            }
        }
    }

    fn consume(&mut self, name: &'static str, choices: &mut Choices<'_>, stage: &mut Stage) {
        let (kind, subscription_id, credit) =
            (choices.below(8), choices.pick(&IDS), 1 + choices.below(8));
        let (correlation_id, stream, reference) = (0, name.into(), choices.name().into());
        match (kind, choices.pick_from(self.subscriptions.keys().copied())) {
            (0..3, Some(subscription_id)) => {
                stage.say(command::Credit { subscription_id, credit: credit as i16 })
            }
            (3, Some(_)) => stage.say(command::StoreOffset {
                reference,
                stream,
                offset: choices.number(8) >> 1,
            }),
            (4, Some(_)) => {
                self.request(command::QueryOffset { correlation_id, reference, stream }, stage)
            }
            _ if self.subscriptions.remove(&subscription_id).is_some() => {
                self.request(command::Unsubscribe { correlation_id, subscription_id }, stage);
            }
            _ => {
                let pairs: &[_] = match choices.below(4) {
                    2 => &[("single-active-consumer", "true"), ("name", "group")],
                    3 => &[("filter.0", "a"), ("match-unfiltered", "true")],
                    _ => &[],
                };
                let properties = MapBuf::from_items(pairs.iter().copied()).expect(VALID);
                let subscribe = command::Subscribe::new(
                    subscription_id,
                    name,
                    offset_spec(choices),
                    credit as u16,
                );
                self.request(subscribe.with_properties(properties.view()), stage);
                self.awaited = Some(Effect::Subscription(subscription_id, name));
            }
        }
    }

    fn manage(&mut self, name: &'static str, choices: &mut Choices<'_>, stage: &mut Stage) {
        let (kind, correlation_id, stream) = (choices.below(9), 0, name.into());
        let whole = format!("super-{name}");
        let partitions = [0, 1].map(|index| format!("{whole}-{index}"));
        let strings = |items: &[&str]| StringsBuf::from_items(items.iter().copied()).expect(VALID);
        let (partitions, keys) = (strings(&[&partitions[0], &partitions[1]]), strings(&["0", "1"]));
        let (super_stream, streams) = (whole.as_str().into(), strings(&[name, choices.name()]));
        let request: Frame<'_> = match kind {
            1 if self.negotiated.heartbeat != 0 => return stage.say(Frame::HEARTBEAT),
            2 => command::Route { correlation_id, routing_key: "0".into(), super_stream }.into(),
            3 => command::Partitions { correlation_id, super_stream }.into(),
            4 => command::StreamStats { correlation_id, stream }.into(),
            5 => {
                let (partitions, binding_keys, arguments) =
                    (partitions.view(), keys.view(), Default::default());
                command::CreateSuperStream {
                    correlation_id,
                    super_stream,
                    partitions,
                    binding_keys,
                    arguments,
                }
                .into()
            }
            6 => command::DeleteSuperStream { correlation_id, super_stream }.into(),
            7 => command::ResolveOffsetSpec {
                correlation_id,
                stream,
                offset: offset_spec(choices),
                properties: None,
            }
            .into(),
            8 => {
                self.streams.remove(name);
                self.forget(name.as_bytes());
                command::Delete { correlation_id, stream }.into()
            }
            _ => command::Metadata { correlation_id, streams: streams.view() }.into(),
        };
        if self.negotiated.supports(&request) {
            self.request(request, stage);
        }
    }
}
