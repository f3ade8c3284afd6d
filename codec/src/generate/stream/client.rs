//! The client of a generated conversation.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{format, vec, vec::Vec};
use core::time::Duration;

use bstr::{BStr, BString};
use bytes::BytesMut;

use super::entries;
use super::fields::offset_spec;
use super::frames::{State, own};
use crate::Limits;
use crate::generate::choices::{Choices, VALID};
use crate::generate::conversation::{PlayError, Role};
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
    /// The request that has not been answered. There is one at a time.
    awaited: Option<OwnedFrame>,
    streams: BTreeSet<BString>,
    /// The stream of each publisher and subscription.
    publishers: BTreeMap<u8, BString>,
    subscriptions: BTreeMap<u8, BString>,
    publishing_id: u64,
}

impl Role<OwnedFrame> for Client {
    fn handle_input(&mut self, input: &mut BytesMut, state: &mut State) -> Result<(), PlayError> {
        while let Some(frame) = OwnedFrame::decode(input, Side::Server, &Limits::DEFAULT)? {
            match (frame.view(), state.phase) {
                (_, Phase::Ended) => {}
                (Frame::Close(close), _) => {
                    state.send(close.respond());
                    state.phase = Phase::Ended;
                }
                (_, Phase::Opening) => self.log_in(frame.as_bytes(), state),
                (frame, _) => self.handle(frame, state),
            }
        }
        Ok(())
    }

    fn act(&mut self, state: &mut State) -> bool {
        match state.phase {
            Phase::Opening if self.login.is_none() => self.log_in(&[], state),
            Phase::Open if self.awaited.is_some() => return false,
            Phase::Open if state.has_moves() => {
                for frame in self.make_move(&mut state.next_move()) {
                    self.send(frame.view(), state);
                }
            }
            Phase::Open => self.send(command::Close::default().into(), state),
            _ => return false,
        }
        true
    }
}

impl Client {
    /// Sends a frame if the server supports it, and awaits its response if it has one.
    fn send(&mut self, frame: Frame<'_>, state: &mut State) {
        if !self.negotiated.supports(&frame) {
            return;
        }
        if frame.expects_reply() {
            self.correlation_id += 1;
            self.awaited = Some(own(frame));
        }
        state.send(frame.with_correlation_id(self.correlation_id));
    }

    /// Starts the login, or continues it with the frame in `input`.
    fn log_in(&mut self, mut input: &[u8], state: &mut State) {
        let mut choices = state.login();
        let options = HandshakeOptions {
            credentials: state.credentials.clone(),
            virtual_host: state.virtual_host.clone(),
            frame_max: choices.pick(&[0, 8192]),
            heartbeat: choices.pick(&[None, Some(0)]),
            exact: choices.one_in(4),
            ..Default::default()
        };
        let start = || ClientConnection::new(options.into(), Duration::ZERO).expect(VALID);
        let connection = self.login.get_or_insert_with(start);
        match connection.handle_input(&mut input, Duration::ZERO) {
            Ok(None) => {}
            Ok(Some(_)) => {
                (state.phase, self.negotiated) = (Phase::Open, connection.negotiated().clone())
            }
            Err(_) => state.phase = Phase::Ended,
        }
        for frame in entries::frames(connection.output().tail()) {
            match frame.view() {
                // Many clients answer a Tune with another.
                Frame::TuneResponse(command::TuneResponse { frame_max, heartbeat })
                    if choices.flag() =>
                {
                    state.send(command::Tune { frame_max, heartbeat });
                }
                _ => state.push(frame),
            }
        }
    }

    fn handle(&mut self, frame: Frame<'_>, state: &mut State) {
        let is_answer = frame.is_response() && frame.correlation_id() == Some(self.correlation_id);
        if let Some(request) = self.awaited.take_if(|_| is_answer) {
            match (request.view(), frame.response_code().unwrap_or_default()) {
                (Frame::Create(m), ResponseCode::OK | ResponseCode::STREAM_ALREADY_EXISTS) => {
                    self.streams.insert(m.stream.into());
                }
                (Frame::DeclarePublisher(m), ResponseCode::OK) => {
                    self.publishers.insert(m.publisher_id, m.stream.into());
                }
                (Frame::Subscribe(m), ResponseCode::OK) => {
                    self.subscriptions.insert(m.subscription_id(), m.stream().into());
                }
                _ => {}
            }
        }
        match frame {
            Frame::CloseResponse(_) => state.phase = Phase::Ended,
            Frame::ConsumerUpdate(update) => state.send(update.respond(OffsetSpec::First)),
            Frame::MetadataUpdate(update) => self.forget(update.stream),
            _ => {}
        }
    }

    /// A broker removes the publishers and subscriptions of a stream that it has lost.
    fn forget(&mut self, stream: &BStr) {
        self.publishers.retain(|_, name| *name != stream);
        self.subscriptions.retain(|_, name| *name != stream);
    }

    fn make_move(&mut self, choices: &mut Choices<'_>) -> Vec<OwnedFrame> {
        let kind = choices.below(16);
        let known = choices.pick_from(self.streams.iter()).cloned();
        match (kind, known.as_ref().map(BStr::new)) {
            (15, _) | (_, None) => vec![create(choices.name())],
            (0..6, Some(stream)) => self.publish(stream, choices),
            (6..12, Some(stream)) => vec![self.consume(stream, choices)],
            (_, Some(stream)) => vec![self.manage(stream, choices)],
        }
    }

    fn publish(&mut self, stream: &BStr, choices: &mut Choices<'_>) -> Vec<OwnedFrame> {
        let (kind, publisher_id, correlation_id) = (choices.below(8), choices.pick(&IDS), 0);
        let request = match (kind, choices.pick_from(self.publishers.keys().copied())) {
            (0..5, Some(publisher_id)) => {
                let is_filtered = self.negotiated.supports_filtering() && choices.one_in(3);
                let frame_max = self.negotiated.frame_max;
                return entries::publishes(choices, publisher_id, is_filtered, frame_max, |_| {
                    self.publishing_id += 1;
                    self.publishing_id
                });
            }
            (5, Some(_)) => {
                let reference = choices.name().into();
                own(command::QueryPublisherSequence { correlation_id, reference, stream })
            }
            _ if self.publishers.remove(&publisher_id).is_some() => {
                own(command::DeletePublisher { correlation_id, publisher_id })
            }
            _ => {
                let reference = if choices.flag() { choices.name() } else { "" }.into();
                own(command::DeclarePublisher { correlation_id, publisher_id, reference, stream })
            }
        };
        vec![request]
    }

    fn consume(&mut self, stream: &BStr, choices: &mut Choices<'_>) -> OwnedFrame {
        let (kind, subscription_id, correlation_id) = (choices.below(8), choices.pick(&IDS), 0);
        let (credit, reference) = (1 + choices.below(8) as i16, choices.name().into());
        match (kind, choices.pick_from(self.subscriptions.keys().copied())) {
            (0..3, Some(subscription_id)) => own(command::Credit { subscription_id, credit }),
            (3, Some(_)) => {
                own(command::StoreOffset { reference, stream, offset: choices.number(8) >> 1 })
            }
            (4, Some(_)) => own(command::QueryOffset { correlation_id, reference, stream }),
            _ if self.subscriptions.remove(&subscription_id).is_some() => {
                own(command::Unsubscribe { correlation_id, subscription_id })
            }
            _ => {
                let pairs: &[_] = match choices.below(4) {
                    2 => &[("single-active-consumer", "true"), ("name", "group")],
                    3 => &[("filter.0", "a"), ("match-unfiltered", "true")],
                    _ => &[],
                };
                let properties = MapBuf::from_items(pairs.iter().copied()).expect(VALID);
                let (offset, credit) = (offset_spec(choices), credit as u16);
                let subscribe = command::Subscribe::new(subscription_id, stream, offset, credit);
                own(subscribe.with_properties(properties.view()))
            }
        }
    }

    fn manage(&mut self, stream: &BStr, choices: &mut Choices<'_>) -> OwnedFrame {
        let (kind, correlation_id, name) = (choices.below(9), 0, format!("super-{stream}"));
        let (super_stream, other) = (name.as_str().into(), choices.name().into());
        match kind {
            1 if self.negotiated.heartbeat != 0 => own(Frame::HEARTBEAT),
            2 => own(command::Route { correlation_id, routing_key: "0".into(), super_stream }),
            3 => own(command::Partitions { correlation_id, super_stream }),
            4 => own(command::StreamStats { correlation_id, stream }),
            5 => {
                let names = [0, 1].map(|index| format!("{name}-{index}"));
                let names = StringsBuf::from_items([&*names[0], &*names[1]]).expect(VALID);
                let keys = StringsBuf::from_items(["0", "1"]).expect(VALID);
                let (partitions, binding_keys) = (names.view(), keys.view());
                let create = command::CreateSuperStream { super_stream, ..Default::default() };
                own(command::CreateSuperStream { partitions, binding_keys, ..create })
            }
            6 => own(command::DeleteSuperStream { correlation_id, super_stream }),
            7 => {
                let offset = offset_spec(choices);
                own(command::ResolveOffsetSpec { stream, offset, ..Default::default() })
            }
            8 => {
                self.streams.remove(stream);
                self.forget(stream);
                own(command::Delete { correlation_id, stream })
            }
            _ => {
                let streams = StringsBuf::from_items([stream, other]).expect(VALID);
                own(command::Metadata { correlation_id, streams: streams.view() })
            }
        }
    }
}

fn create(name: &str) -> OwnedFrame {
    let pairs = [("max-age", "7D"), ("max-length-bytes", "100000000")];
    let arguments = MapBuf::from_items(pairs.into_iter().filter(|_| name == "b")).expect(VALID);
    own(command::Create { correlation_id: 0, stream: name.into(), arguments: arguments.view() })
}
