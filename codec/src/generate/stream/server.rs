//! The server of a generated conversation.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use bstr::BString;
use bytes::BytesMut;

use super::{Stage, entries};
use crate::Limits;
use crate::generate::{Choices, PlayError, Role, VALID};
use crate::side::Side;
use crate::stream::OwnedFrame;
use crate::stream::command::{self, Broker, CommandVersions, PublishFailure, Stat, StreamMetadata};
use crate::stream::{Frame, ListBuf, MapBuf, OffsetSpec, ResponseCode, StringsBuf};

/// A client under test may dial the node that it is told of, and this name never resolves.
const HOST: &str = "broker.invalid";

#[derive(Default)]
pub(super) struct Server {
    phase: Phase,
    heartbeat: u32,
    delivers_version_2: bool,
    correlation_id: u32,
    publishers: BTreeMap<u8, Publisher>,
    subscriptions: BTreeMap<u8, Subscription>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Login,
    Open,
    Ended,
}

struct Publisher {
    stream: BString,
    unconfirmed: Vec<u64>,
}

struct Subscription {
    stream: BString,
    credit: i32,
    next_offset: u64,
    /// The correlation id of the consumer update that must be answered before any delivery.
    awaited: Option<u32>,
}

impl Role<OwnedFrame> for Server {
    fn listen(&mut self, input: &mut BytesMut, stage: &mut Stage) -> Result<(), PlayError> {
        while let Some(frame) = OwnedFrame::decode(input, Side::Client, &Limits::DEFAULT)? {
            let frame = frame.view();
            match (frame, self.phase) {
                // Closes may cross, so one is answered even after its own.
                (Frame::Close(command::Close { correlation_id, .. }), _) => {
                    stage.say(command::CloseResponse { correlation_id, ..Default::default() });
                    self.phase = Phase::Ended;
                }
                (_, Phase::Login) => self.admit(frame, stage),
                (Frame::ExchangeCommandVersions(request), Phase::Open) => {
                    self.list_versions(request, stage)
                }
                (_, Phase::Open) if frame.expects_reply() => {
                    self.answer(frame, &mut Choices::tame(&stage.next_move()), stage);
                }
                (_, Phase::Open) => self.hear(frame, stage),
                (_, Phase::Ended) => {}
            }
        }
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) -> bool {
        // Confirms are owed, so they go on after the choices have run out.
        let owed =
            self.publishers.iter().filter(|(_, publisher)| !publisher.unconfirmed.is_empty());
        let may_deliver =
            |to: &Subscription| stage.has_moves() && to.credit > 0 && to.awaited.is_none();
        let ready = self.subscriptions.iter().filter(|(_, to)| may_deliver(to));
        let work: Vec<_> =
            owed.map(|(id, _)| (*id, false)).chain(ready.map(|(id, _)| (*id, true))).collect();
        if self.phase != Phase::Open || work.is_empty() {
            return false;
        }
        let bytes = stage.next_move();
        let choices = &mut Choices::tame(&bytes);
        match choices.pick(&work) {
            (id, false) => self.confirm(id, choices, stage),
            (id, true) if choices.one_in(32) => {
                self.lose(self.subscriptions[&id].stream.clone(), stage)
            }
            (id, true) => self.deliver(id, choices, stage),
        }
        true
    }
}

impl Server {
    fn admit(&mut self, frame: Frame<'_>, stage: &mut Stage) {
        let (correlation_id, response_code) =
            (frame.correlation_id().unwrap_or(0), ResponseCode::OK);
        let map = |pairs: [(&str, &str); 2]| MapBuf::from_items(pairs).expect(VALID);
        match frame {
            Frame::PeerProperties(_) => {
                let properties = map([("product", "RabbitMQ"), ("version", "4.2.5")]);
                let properties = properties.view();
                stage.say(command::PeerPropertiesResponse {
                    correlation_id,
                    response_code,
                    properties,
                });
            }
            Frame::SaslHandshake(_) => {
                let mechanisms =
                    StringsBuf::from_items(["PLAIN", "AMQPLAIN", "EXTERNAL", "ANONYMOUS"]);
                let mechanisms = mechanisms.expect(VALID);
                let mechanisms = mechanisms.view();
                stage.say(command::SaslHandshakeResponse {
                    correlation_id,
                    response_code,
                    mechanisms,
                });
            }
            Frame::SaslAuthenticate(_) => {
                stage.say(command::SaslAuthenticateResponse {
                    correlation_id,
                    ..Default::default()
                });
                let login = stage.login();
                let mut choices = Choices::tame(&login);
                let frame_max = choices.pick(&[1 << 20, 8192, 0]);
                stage.say(command::Tune { frame_max, heartbeat: choices.pick(&[60, 0]) });
            }
            Frame::Tune(command::Tune { heartbeat, .. })
            | Frame::TuneResponse(command::TuneResponse { heartbeat, .. }) => {
                self.heartbeat = heartbeat
            }
            Frame::Open(_) => {
                let properties = map([("advertised_host", HOST), ("advertised_port", "5552")]);
                let properties = Some(properties.view());
                stage.say(command::OpenResponse { correlation_id, response_code, properties });
                self.phase = Phase::Open;
            }
            _ => {}
        }
    }

    fn list_versions(&mut self, request: command::ExchangeCommandVersions<'_>, stage: &mut Stage) {
        let is_deliver_2 =
            |c: CommandVersions| c.key == command::Deliver::KEY && c.max_version >= 2;
        self.delivers_version_2 = request.commands.iter().any(is_deliver_2);
        let commands = (1..=command::ResolveOffsetSpec::KEY).map(|key| {
            let max_version = if key == command::Publish::KEY { 2 } else { 1 };
            CommandVersions { key, min_version: 1, max_version }
        });
        let commands = ListBuf::<CommandVersions>::from_items(commands).expect(VALID);
        stage.say(command::ExchangeCommandVersionsResponse {
            correlation_id: request.correlation_id,
            response_code: ResponseCode::OK,
            commands: commands.view(),
        });
    }

    /// Takes what has no response of its own.
    fn hear(&mut self, frame: Frame<'_>, stage: &mut Stage) {
        match frame {
            Frame::Publish(publish) => {
                let ids = publish.entries().map_while(Result::ok).map(|entry| entry.publishing_id);
                match self.publishers.get_mut(&publish.publisher_id()) {
                    Some(publisher) => publisher.unconfirmed.extend(ids),
                    None => refuse(
                        publish.publisher_id(),
                        ids,
                        ResponseCode::PUBLISHER_DOES_NOT_EXIST,
                        stage,
                    ),
                }
            }
            Frame::Credit(command::Credit { subscription_id, credit }) => {
                match self.subscriptions.get_mut(&subscription_id) {
                    Some(to) => to.credit = to.credit.saturating_add(credit.into()),
                    None => {
                        let response_code = ResponseCode::SUBSCRIPTION_ID_DOES_NOT_EXIST;
                        stage.say(command::CreditResponse { response_code, subscription_id });
                    }
                }
            }
            Frame::ConsumerUpdateResponse(response) => {
                let mut all = self.subscriptions.values_mut();
                if let Some(to) = all.find(|to| to.awaited == Some(response.correlation_id)) {
                    to.awaited = None;
                    if response.offset != OffsetSpec::None {
                        to.next_offset = start_of(response.offset);
                    }
                }
            }
            _ => {}
        }
    }

    fn answer(&mut self, request: Frame<'_>, choices: &mut Choices<'_>, stage: &mut Stage) {
        let code = match choices.byte() {
            224..236 if self.heartbeat != 0 => {
                stage.say(Frame::HEARTBEAT);
                ResponseCode::OK
            }
            236..254 => {
                choices.pick(&[ResponseCode::STREAM_DOES_NOT_EXIST, ResponseCode::ACCESS_REFUSED])
            }
            254.. => {
                self.correlation_id += 1;
                let (response_code, reason) = (ResponseCode::INTERNAL_ERROR, "shutdown".into());
                stage.say(command::Close {
                    correlation_id: self.correlation_id,
                    response_code,
                    reason,
                });
                self.phase = Phase::Ended;
                return;
            }
            _ => ResponseCode::OK,
        };
        let code = self.apply(request, code);
        respond(request, code, choices, stage);
        match request {
            _ if code != ResponseCode::OK => {}
            Frame::Delete(delete) => self.lose(delete.stream.into(), stage),
            Frame::Subscribe(subscribe) => {
                let subscription_id = subscribe.subscription_id();
                if let Some(correlation_id) = self.subscriptions[&subscription_id].awaited {
                    stage.say(command::ConsumerUpdate {
                        correlation_id,
                        subscription_id,
                        active: true,
                    });
                }
            }
            _ => {}
        }
    }

    /// Adds or removes a publisher or a subscription, and returns the outcome in place of `code`.
    fn apply(&mut self, request: Frame<'_>, code: ResponseCode) -> ResponseCode {
        match request {
            Frame::DeletePublisher(m) => match self.publishers.remove(&m.publisher_id) {
                Some(_) => ResponseCode::OK,
                None => ResponseCode::PUBLISHER_DOES_NOT_EXIST,
            },
            Frame::Unsubscribe(m) => match self.subscriptions.remove(&m.subscription_id) {
                Some(_) => ResponseCode::OK,
                None => ResponseCode::SUBSCRIPTION_ID_DOES_NOT_EXIST,
            },
            Frame::DeclarePublisher(m) if self.publishers.contains_key(&m.publisher_id) => {
                ResponseCode::PRECONDITION_FAILED
            }
            Frame::Subscribe(m) if self.subscriptions.contains_key(&m.subscription_id()) => {
                ResponseCode::SUBSCRIPTION_ID_ALREADY_EXISTS
            }
            Frame::DeclarePublisher(m) if code == ResponseCode::OK => {
                let publisher = Publisher { stream: m.stream.into(), unconfirmed: Vec::new() };
                self.publishers.insert(m.publisher_id, publisher);
                code
            }
            Frame::Subscribe(m) if code == ResponseCode::OK => {
                let in_group = m.properties().unwrap_or_default().get("single-active-consumer");
                let in_group = in_group.is_some_and(|value| value == "true");
                self.correlation_id += u32::from(in_group);
                let subscription = Subscription {
                    stream: m.stream().into(),
                    credit: m.credit().into(),
                    next_offset: start_of(m.offset()),
                    awaited: in_group.then_some(self.correlation_id),
                };
                self.subscriptions.insert(m.subscription_id(), subscription);
                code
            }
            _ => code,
        }
    }

    fn lose(&mut self, stream: BString, stage: &mut Stage) {
        let before = self.publishers.len() + self.subscriptions.len();
        self.publishers.retain(|_, publisher| publisher.stream != stream);
        self.subscriptions.retain(|_, subscription| subscription.stream != stream);
        if self.publishers.len() + self.subscriptions.len() < before {
            stage.say(command::MetadataUpdate { stream: stream.as_ref(), ..Default::default() });
        }
    }

    /// Settles some of a publisher's entries, in any order, as a broker may.
    fn confirm(&mut self, publisher_id: u8, choices: &mut Choices<'_>, stage: &mut Stage) {
        let Some(publisher) = self.publishers.get_mut(&publisher_id) else { return };
        let ids = publisher.unconfirmed.split_off(choices.below(publisher.unconfirmed.len()));
        if choices.one_in(6) {
            return refuse(
                publisher_id,
                ids.into_iter(),
                ResponseCode::STREAM_NOT_AVAILABLE,
                stage,
            );
        }
        let ids = ListBuf::<u64>::from_items(ids).expect(VALID);
        stage.say(command::PublishConfirm { publisher_id, publishing_ids: ids.view() });
    }

    fn deliver(&mut self, id: u8, choices: &mut Choices<'_>, stage: &mut Stage) {
        let Some(to) = self.subscriptions.get_mut(&id) else { return };
        // A tracking chunk takes an offset and is not delivered, which leaves a gap.
        let first_offset = to.next_offset + u64::from(choices.one_in(8));
        let chunk = entries::chunk(choices, first_offset);
        to.next_offset = first_offset + u64::from(chunk.view().header().num_records());
        to.credit -= 1;
        let deliver = command::Deliver::new(id, chunk.view());
        stage.say(if self.delivers_version_2 {
            deliver.with_committed_chunk_id(first_offset)
        } else {
            deliver
        });
    }
}

/// Delivery starts with a whole chunk, which may begin before the offset that was asked for.
fn start_of(offset: OffsetSpec) -> u64 {
    offset.first_offset().min(u64::MAX >> 1) & !1
}

fn refuse(
    publisher_id: u8,
    ids: impl Iterator<Item = u64>,
    response_code: ResponseCode,
    stage: &mut Stage,
) {
    let errors = ids.map(|publishing_id| PublishFailure { publishing_id, response_code });
    let errors = ListBuf::<PublishFailure>::from_items(errors).expect(VALID);
    stage.say(command::PublishError { publisher_id, errors: errors.view() });
}

fn respond(
    request: Frame<'_>,
    response_code: ResponseCode,
    choices: &mut Choices<'_>,
    stage: &mut Stage,
) {
    let correlation_id = request.correlation_id().unwrap_or(0);
    // A failed response keeps its fields, zero or empty.
    let is_ok = response_code == ResponseCode::OK;
    let offset = if is_ok { choices.number(8) >> 1 } else { 0 };
    let names = ["partition-0", "partition-1"].into_iter().filter(|_| is_ok);
    let names = StringsBuf::from_items(names).expect(VALID);
    let keys =
        ["first_chunk_id", "last_chunk_id", "committed_chunk_id"].into_iter().filter(|_| is_ok);
    let stats = keys
        .zip([0, offset as i64, offset as i64])
        .map(|(key, value)| Stat { key: key.into(), value });
    let stats = ListBuf::<Stat<'_>>::from_items(stats).expect(VALID);
    let (streams, stats) = (names.view(), stats.view());

    /// The response of this name, with these fields beside its id and code.
    macro_rules! response {
        ($name:ident $($field:ident: $value:expr),*) => {
            stage.say(command::$name { correlation_id, response_code, $($field: $value),* })
        };
    }
    match request {
        Frame::Metadata(request) => describe(request, response_code, stage),
        Frame::Create(_) => response!(CreateResponse),
        Frame::Delete(_) => response!(DeleteResponse),
        Frame::DeclarePublisher(_) => response!(DeclarePublisherResponse),
        Frame::DeletePublisher(_) => response!(DeletePublisherResponse),
        Frame::Subscribe(_) => response!(SubscribeResponse),
        Frame::Unsubscribe(_) => response!(UnsubscribeResponse),
        Frame::CreateSuperStream(_) => response!(CreateSuperStreamResponse),
        Frame::DeleteSuperStream(_) => response!(DeleteSuperStreamResponse),
        Frame::SaslAuthenticate(_) => response!(SaslAuthenticateResponse challenge: None),
        Frame::QueryPublisherSequence(_) => {
            response!(QueryPublisherSequenceResponse sequence: offset)
        }
        Frame::QueryOffset(_) => response!(QueryOffsetResponse offset: offset),
        Frame::ResolveOffsetSpec(_) => {
            response!(ResolveOffsetSpecResponse offset_type: 4, offset: offset)
        }
        Frame::StreamStats(_) => response!(StreamStatsResponse stats: stats),
        Frame::Route(_) => response!(RouteResponse streams: streams, layout: Default::default()),
        Frame::Partitions(_) => {
            response!(PartitionsResponse streams: streams, layout: Default::default())
        }
        _ => {}
    }
}

fn describe(request: command::Metadata<'_>, response_code: ResponseCode, stage: &mut Stage) {
    let node = Broker { reference: 0, host: HOST.into(), port: 5552 };
    let brokers = ListBuf::<Broker<'_>>::from_items([node]).expect(VALID);
    let leader_reference =
        if response_code == ResponseCode::OK { 0 } else { StreamMetadata::NO_LEADER };
    let place = StreamMetadata { response_code, leader_reference, ..Default::default() };
    let places = request.streams.iter().map(|stream| StreamMetadata { stream, ..place });
    let places = ListBuf::<StreamMetadata<'_>>::from_items(places).expect(VALID);
    let (correlation_id, brokers, streams) =
        (request.correlation_id, brokers.view(), places.view());
    stage.say(command::MetadataResponse { correlation_id, brokers, streams });
}
