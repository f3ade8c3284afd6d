//! The client of a generated conversation.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;

use bytes::BytesMut;

use super::fields::offset_spec;
use super::{Stage, entries};
use crate::generate::{Choices, PlayError, Role, VALID};
use crate::side::Side;
use crate::stream::OwnedFrame;
use crate::stream::command::{self, CommandVersions};
use crate::stream::{Frame, ListBuf, MapBuf, OffsetSpec, ResponseCode, StringsBuf};
use crate::{Limits, Secret};

/// Few ids, so that each is used again.
const IDS: [u8; 4] = [0, 1, 2, 255];

#[derive(Default)]
pub(super) struct Client {
    phase: Phase,
    frame_max: u32,
    heartbeat: u32,
    correlation_id: u32,
    /// What the request that has not been answered makes. There is one at a time.
    awaited: Option<Effect>,
    /// The highest version of each command that the server has listed.
    versions: BTreeMap<u16, u16>,
    lists_versions: bool,
    streams: BTreeSet<&'static str>,
    publishers: BTreeMap<u8, &'static str>,
    subscriptions: BTreeMap<u8, &'static str>,
    publishing_id: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Silent,
    Login,
    Open,
    Ended,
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
            match (frame.view(), self.phase) {
                (_, Phase::Silent | Phase::Ended) => {}
                (Frame::Close(command::Close { correlation_id, .. }), _) => {
                    stage.say(command::CloseResponse { correlation_id, ..Default::default() });
                    self.phase = Phase::Ended;
                }
                (frame, Phase::Login) => self.log_in(frame, stage),
                (frame, Phase::Open) => self.hear(frame, stage),
            }
        }
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) -> bool {
        match self.phase {
            Phase::Silent => {
                let properties = MapBuf::from_items([("product", "harewire")]).expect(VALID);
                let properties = properties.view();
                self.request(command::PeerProperties { correlation_id: 0, properties }, stage);
                self.phase = Phase::Login;
            }
            Phase::Open if self.awaited.is_some() => return false,
            Phase::Open if stage.has_moves() => {
                self.make_move(&mut Choices::tame(&stage.next_move()), stage)
            }
            Phase::Open => self.request(command::Close::default(), stage),
            Phase::Login | Phase::Ended => return false,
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

    fn log_in(&mut self, frame: Frame<'_>, stage: &mut Stage) {
        let (credentials, login) = (stage.credentials.clone(), stage.login());
        let mut choices = Choices::tame(&login);
        let authenticate = |response| command::SaslAuthenticate {
            correlation_id: 0,
            mechanism: credentials.mechanism().into(),
            data: Secret::new(response).into(),
        };
        match (frame, frame.response_code().unwrap_or_default()) {
            (Frame::SaslAuthenticateResponse(response), ResponseCode::SASL_CHALLENGE) => {
                let answer = credentials.respond(response.challenge.unwrap_or_default().data);
                self.request(authenticate(&answer.unwrap_or_default()), stage);
            }
            (_, code) if code != ResponseCode::OK => self.phase = Phase::Ended,
            (Frame::PeerPropertiesResponse(response), _) => {
                // Asking a broker before 3.11 for its versions costs the connection.
                let version = response.properties.get("version").unwrap_or_default();
                self.lists_versions =
                    !["3.9.", "3.10."].iter().any(|old| version.starts_with(old.as_bytes()));
                self.request(command::SaslHandshake::default(), stage);
            }
            (Frame::SaslHandshakeResponse(_), _) => {
                self.request(authenticate(credentials.response().expose()), stage);
            }
            (Frame::Tune(offer), _) => {
                self.frame_max =
                    choices.pick(&[offer.frame_max, crate::login::agree(8192, offer.frame_max)]);
                self.heartbeat = choices.pick(&[offer.heartbeat, 0]);
                let Self { frame_max, heartbeat, .. } = *self;
                match choices.flag() {
                    false => stage.say(command::TuneResponse { frame_max, heartbeat }),
                    true => stage.say(command::Tune { frame_max, heartbeat }),
                }
                let virtual_host = stage.virtual_host.clone();
                let virtual_host = virtual_host.as_str().into();
                self.request(command::Open { correlation_id: 0, virtual_host }, stage);
            }
            (Frame::OpenResponse(_), _) => {
                (self.phase, self.awaited) = (Phase::Open, None);
                if self.lists_versions && login[3] < 192 {
                    let deliver = CommandVersions {
                        key: command::Deliver::KEY,
                        min_version: 1,
                        max_version: 2,
                    };
                    let commands = ListBuf::<CommandVersions>::from_items([deliver]).expect(VALID);
                    let commands = commands.view();
                    self.request(
                        command::ExchangeCommandVersions { correlation_id: 0, commands },
                        stage,
                    );
                }
            }
            _ => {}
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
            Frame::CloseResponse(_) => self.phase = Phase::Ended,
            Frame::ExchangeCommandVersionsResponse(response) => {
                self.versions = response.commands.iter().map(|c| (c.key, c.max_version)).collect();
            }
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
                let is_filtered =
                    self.versions.get(&command::Publish::KEY) >= Some(&2) && choices.one_in(3);
                let next_id = |_: &mut Choices<'_>| {
                    self.publishing_id += 1;
                    self.publishing_id
                };
                for frame in
                    entries::publishes(choices, publisher_id, is_filtered, self.frame_max, next_id)
                {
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
            1 if self.heartbeat != 0 => return stage.say(Frame::HEARTBEAT),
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
        // Every broker has the commands up to Partitions, and a later one must have been listed.
        if request.key() <= command::Partitions::KEY || self.versions.contains_key(&request.key()) {
            self.request(request, stage);
        }
    }
}
