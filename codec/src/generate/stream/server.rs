//! The server of a generated conversation.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use bstr::BString;
use bytes::BytesMut;

use super::entries;
use super::frames::State;
use crate::Limits;
use crate::generate::choices::{Choices, VALID};
use crate::generate::conversation::{PlayError, Role};
use crate::lifecycle::Phase;
use crate::stream::command::{self, Broker, CommandVersions, PublishFailure, Stat, StreamMetadata};
use crate::stream::{
    Frame, ListBuf, MapBuf, OffsetSpec, OwnedFrame, ResponseCode, Side, StringsBuf,
};

/// A client under test may dial the node that it is told of, and this name never resolves.
const HOST: &str = "broker.invalid";
const ADDRESS: [(&str, &str); 2] = [("advertised_host", HOST), ("advertised_port", "5552")];
const MECHANISMS: [&str; 4] = ["PLAIN", "AMQPLAIN", "EXTERNAL", "ANONYMOUS"];

#[derive(Default)]
pub(super) struct Server {
    heartbeat: u32,
    delivers_version_2: bool,
    correlation_id: u32,
    publishers: BTreeMap<u8, Publisher>,
    subscriptions: BTreeMap<u8, Subscription>,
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
    fn handle_input(&mut self, input: &mut BytesMut, state: &mut State) -> Result<(), PlayError> {
        while let Some(frame) = OwnedFrame::decode(input, Side::Client, &Limits::DEFAULT)? {
            let frame = frame.view();
            match (frame, state.phase) {
                // Closes may cross, so one is answered even after its own.
                (Frame::Close(_), _) => {
                    agree(frame, state);
                    state.phase = Phase::Ended;
                }
                (_, Phase::Opening) => self.log_in(frame, state),
                (Frame::ExchangeCommandVersions(request), Phase::Open) => {
                    let mut versions = request.commands.iter();
                    self.delivers_version_2 =
                        versions.any(|c| c.key == command::Deliver::KEY && c.max_version >= 2);
                    agree(frame, state);
                }
                (_, Phase::Open) if frame.expects_reply() => {
                    self.answer(frame, &mut state.next_move(), state);
                }
                (_, Phase::Open) => self.handle(frame, state),
                _ => {}
            }
        }
        Ok(())
    }

    fn act(&mut self, state: &mut State) -> bool {
        // Confirms are owed, so they go on after the choices have run out.
        let owed =
            self.publishers.iter().filter(|(_, publisher)| !publisher.unconfirmed.is_empty());
        let may_deliver =
            |to: &Subscription| state.has_moves() && to.credit > 0 && to.awaited.is_none();
        let ready = self.subscriptions.iter().filter(|(_, to)| may_deliver(to));
        let work: Vec<_> =
            owed.map(|(id, _)| (*id, false)).chain(ready.map(|(id, _)| (*id, true))).collect();
        if state.phase != Phase::Open || work.is_empty() {
            return false;
        }
        let choices = &mut state.next_move();
        match choices.pick(&work) {
            (id, false) => self.confirm(id, choices, state),
            (id, true) if choices.one_in(32) => {
                self.lose_stream(self.subscriptions[&id].stream.clone(), state)
            }
            (id, true) => self.deliver(id, choices, state),
        }
        true
    }
}

impl Server {
    fn log_in(&mut self, frame: Frame<'_>, state: &mut State) {
        match frame {
            Frame::PeerProperties(_) | Frame::SaslHandshake(_) => agree(frame, state),
            Frame::SaslAuthenticate(_) => {
                agree(frame, state);
                let mut choices = state.login();
                let frame_max = choices.pick(&[1 << 20, 8192, 0]);
                state.send(command::Tune { frame_max, heartbeat: choices.pick(&[60, 0]) });
            }
            Frame::Tune(command::Tune { heartbeat, .. })
            | Frame::TuneResponse(command::TuneResponse { heartbeat, .. }) => {
                self.heartbeat = heartbeat
            }
            Frame::Open(_) => {
                agree(frame, state);
                state.phase = Phase::Open;
            }
            _ => {}
        }
    }

    /// Handles a frame that is not a request.
    fn handle(&mut self, frame: Frame<'_>, state: &mut State) {
        match frame {
            Frame::Publish(publish) => {
                let id = publish.publisher_id();
                let ids = publish.entries().map_while(Result::ok).map(|entry| entry.publishing_id);
                match self.publishers.get_mut(&id) {
                    Some(publisher) => publisher.unconfirmed.extend(ids),
                    None => refuse(id, ids, ResponseCode::PUBLISHER_DOES_NOT_EXIST, state),
                }
            }
            Frame::Credit(command::Credit { subscription_id, credit }) => {
                match self.subscriptions.get_mut(&subscription_id) {
                    Some(to) => to.credit = to.credit.saturating_add(credit.into()),
                    None => {
                        let response_code = ResponseCode::SUBSCRIPTION_ID_DOES_NOT_EXIST;
                        state.send(command::CreditResponse { response_code, subscription_id });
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

    fn answer(&mut self, request: Frame<'_>, choices: &mut Choices<'_>, state: &mut State) {
        let code = match choices.byte() {
            224..236 if self.heartbeat != 0 => {
                state.send(Frame::HEARTBEAT);
                ResponseCode::OK
            }
            236..254 => {
                choices.pick(&[ResponseCode::STREAM_DOES_NOT_EXIST, ResponseCode::ACCESS_REFUSED])
            }
            254.. => {
                let (response_code, reason) = (ResponseCode::INTERNAL_ERROR, "shutdown".into());
                let correlation_id = self.correlation_id + 1;
                state.send(command::Close { correlation_id, response_code, reason });
                state.phase = Phase::Ended;
                return;
            }
            _ => ResponseCode::OK,
        };
        let code = self.apply(request, code);
        respond(request, code, choices.number(8) >> 1, state);
        match request {
            _ if code != ResponseCode::OK => {}
            Frame::Delete(delete) => self.lose_stream(delete.stream.into(), state),
            Frame::Subscribe(subscribe) => {
                let (subscription_id, active) = (subscribe.subscription_id(), true);
                if let Some(correlation_id) = self.subscriptions[&subscription_id].awaited {
                    state.send(command::ConsumerUpdate { correlation_id, subscription_id, active });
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

    fn lose_stream(&mut self, stream: BString, state: &mut State) {
        let before = self.publishers.len() + self.subscriptions.len();
        self.publishers.retain(|_, publisher| publisher.stream != stream);
        self.subscriptions.retain(|_, subscription| subscription.stream != stream);
        if self.publishers.len() + self.subscriptions.len() < before {
            state.send(command::MetadataUpdate { stream: stream.as_ref(), ..Default::default() });
        }
    }

    /// Settles some of a publisher's entries, in any order, as a broker may.
    fn confirm(&mut self, publisher_id: u8, choices: &mut Choices<'_>, state: &mut State) {
        let Some(publisher) = self.publishers.get_mut(&publisher_id) else { return };
        let ids = publisher.unconfirmed.split_off(choices.below(publisher.unconfirmed.len()));
        if choices.one_in(6) {
            return refuse(publisher_id, ids, ResponseCode::STREAM_NOT_AVAILABLE, state);
        }
        let ids = ListBuf::<u64>::from_items(ids).expect(VALID);
        state.send(command::PublishConfirm { publisher_id, publishing_ids: ids.view() });
    }

    fn deliver(&mut self, id: u8, choices: &mut Choices<'_>, state: &mut State) {
        let Some(to) = self.subscriptions.get_mut(&id) else { return };
        // A tracking chunk takes an offset and is not delivered, which leaves a gap.
        let first_offset = to.next_offset + u64::from(choices.one_in(8));
        let chunk = entries::chunk(choices, first_offset);
        to.next_offset = first_offset + u64::from(chunk.view().header().num_records());
        to.credit -= 1;
        let deliver = command::Deliver::new(id, chunk.view());
        let version_2 = deliver.with_committed_chunk_id(first_offset);
        state.send(if self.delivers_version_2 { version_2 } else { deliver });
    }
}

/// Delivery starts with a whole chunk, which may begin before the offset that was asked for.
fn start_of(offset: OffsetSpec) -> u64 {
    offset.first_offset().min(u64::MAX >> 1) & !1
}

fn refuse(
    publisher_id: u8,
    ids: impl IntoIterator<Item = u64>,
    response_code: ResponseCode,
    state: &mut State,
) {
    let errors =
        ids.into_iter().map(|publishing_id| PublishFailure { publishing_id, response_code });
    let errors = ListBuf::<PublishFailure>::from_items(errors).expect(VALID);
    state.send(command::PublishError { publisher_id, errors: errors.view() });
}

fn agree(request: Frame<'_>, state: &mut State) {
    respond(request, ResponseCode::OK, 0, state);
}

/// Sends the response to any request. One that reports an offset or a sequence reports `offset`.
fn respond(request: Frame<'_>, code: ResponseCode, offset: u64, state: &mut State) {
    if let Frame::Metadata(request) = request {
        return describe(request, code, state);
    }
    let Some(mut response) = request.empty_response(code) else { return };
    let (map, names, stats, commands);
    match &mut response {
        // A failed response keeps its fields, zero or empty.
        _ if code != ResponseCode::OK => {}
        Frame::PeerPropertiesResponse(response) => {
            map = MapBuf::from_items([("product", "RabbitMQ"), ("version", "4.2.5")]).expect(VALID);
            response.properties = map.view();
        }
        Frame::SaslHandshakeResponse(response) => {
            names = StringsBuf::from_items(MECHANISMS).expect(VALID);
            response.mechanisms = names.view();
        }
        Frame::OpenResponse(response) => {
            map = MapBuf::from_items(ADDRESS).expect(VALID);
            response.properties = Some(map.view());
        }
        Frame::ExchangeCommandVersionsResponse(response) => {
            let all = (1..=command::ResolveOffsetSpec::KEY).map(|key| {
                let max_version = if key == command::Publish::KEY { 2 } else { 1 };
                CommandVersions { key, min_version: 1, max_version }
            });
            commands = ListBuf::<CommandVersions>::from_items(all).expect(VALID);
            response.commands = commands.view();
        }
        Frame::QueryPublisherSequenceResponse(response) => response.sequence = offset,
        Frame::QueryOffsetResponse(response) => response.offset = offset,
        Frame::ResolveOffsetSpecResponse(response) => response.offset = offset,
        Frame::StreamStatsResponse(response) => {
            let all =
                [("first_chunk_id", 0), ("last_chunk_id", offset), ("committed_chunk_id", offset)];
            let all = all.map(|(key, value)| Stat { key: key.into(), value: value as i64 });
            stats = ListBuf::<Stat<'_>>::from_items(all).expect(VALID);
            response.stats = stats.view();
        }
        Frame::RouteResponse(command::RouteResponse { streams, .. })
        | Frame::PartitionsResponse(command::PartitionsResponse { streams, .. }) => {
            names = StringsBuf::from_items(["partition-0", "partition-1"]).expect(VALID);
            *streams = names.view();
        }
        _ => {}
    }
    state.send(response);
}

fn describe(request: command::Metadata<'_>, response_code: ResponseCode, state: &mut State) {
    let node = Broker { reference: 0, host: HOST.into(), port: 5552 };
    let brokers = ListBuf::<Broker<'_>>::from_items([node]).expect(VALID);
    let leader_reference =
        if response_code == ResponseCode::OK { 0 } else { StreamMetadata::NO_LEADER };
    let place = StreamMetadata { response_code, leader_reference, ..Default::default() };
    let places = request.streams.iter().map(|stream| StreamMetadata { stream, ..place });
    let places = ListBuf::<StreamMetadata<'_>>::from_items(places).expect(VALID);
    let (correlation_id, brokers, streams) =
        (request.correlation_id, brokers.view(), places.view());
    state.send(command::MetadataResponse { correlation_id, brokers, streams });
}
