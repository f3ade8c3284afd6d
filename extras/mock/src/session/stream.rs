//! One Stream connection: its handshake, where each command goes, and its end.

use std::time::{Duration, Instant};

use bytes::BytesMut;
use harewire_codec::Limits;
use harewire_codec::stream::command::{self, CommandVersions};
use harewire_codec::stream::{Frame, ListBuf, MapBuf, OwnedFrame, ResponseCode, Side, StringsBuf};

use crate::ids::{ConnectionId, Endpoint};
use crate::link::Phase;
use crate::login::{MECHANISMS, Refusal, SERVER_PROPERTIES};
use crate::state::State;
use crate::stream::End;

const OFFER: command::Tune = command::Tune { frame_max: 1 << 20, heartbeat: 60 };

/// The largest frame before the login. Tokens make the largest real ones, at a few KiB.
const OPENING_FRAME_MAX: usize = 64 * 1024;

const PUBLISH: u16 = 0x02;
const DELIVER: u16 = 0x08;
const LAST_KEY: u16 = 0x1e;

/// The keys that RabbitMQ lists as taken from clients.
const KEYS: [u16; 19] = [1, 2, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 22, 23, 24, 25, 28, 29, 30];

/// What the client has to send next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expect {
    PeerProperties,
    SaslHandshake,
    SaslAuthenticate,
    Tune,
    Open,
    Anything,
}

pub(crate) struct Session {
    id: ConnectionId,
    expect: Expect,
    limits: Limits,
    mechanism: Vec<u8>,
    /// The publish that met an alarm.
    held: Option<OwnedFrame>,
}

impl Session {
    pub(crate) fn new(id: ConnectionId) -> Self {
        let mut limits = Limits::default();
        limits.stream_frame_size = OPENING_FRAME_MAX;
        Self { id, expect: Expect::PeerProperties, limits, mechanism: Vec::new(), held: None }
    }

    pub(crate) fn handle_input(
        &mut self,
        state: &mut State,
        input: &mut BytesMut,
        until: Instant,
    ) -> bool {
        while state.link(self.id).takes_input() {
            let frame = match self.held.take() {
                Some(frame) => Ok(Some(frame)),
                None => OwnedFrame::decode(input, Side::Client, &self.limits),
            };
            match frame {
                Ok(None) => break,
                Ok(Some(frame)) => {
                    let blocked = state.publishers_blocked
                        && state.link(self.id).phase() == Phase::Open
                        && matches!(frame.view(), Frame::Publish(_));
                    state.link(self.id).blocked = blocked;
                    if blocked {
                        self.held = Some(frame);
                        break;
                    }
                    if let Err(end) = self.handle_frame(state, frame.view()) {
                        self.end(state, end);
                    }
                }
                Err(error) => {
                    // There is no telling where the next frame starts, so no answer is awaited.
                    self.end(state, error.into());
                    state.link(self.id).enter(Phase::Ending);
                }
            }
            state.settle();
            if Instant::now() >= until {
                return true;
            }
        }
        false
    }

    fn end(&self, state: &mut State, end: End) {
        let link = state.link(self.id);
        match end {
            End::Close(code, reason) if link.phase() == Phase::Open => {
                let reason = reason.as_str().into();
                link.send_command(command::Close {
                    correlation_id: 1,
                    response_code: code,
                    reason,
                });
                state.disconnect(self.id, Phase::Closing);
            }
            _ => state.disconnect(self.id, Phase::Ending),
        }
    }

    fn handle_frame(&mut self, state: &mut State, frame: Frame<'_>) -> Result<(), End> {
        match (state.link(self.id).phase(), frame) {
            (_, Frame::Heartbeat(_)) => Ok(()),
            (Phase::Opening, _) => self.handle_opening(state, frame),
            (Phase::Open, _) => self.handle_command(state, frame),
            (_, Frame::CloseResponse(_)) => Err(End::Silently),
            _ => Ok(()),
        }
    }

    fn handle_opening(&mut self, state: &mut State, frame: Frame<'_>) -> Result<(), End> {
        let correlation_id = frame.correlation_id().unwrap_or(0);
        let response_code = ResponseCode::OK;
        self.expect = match (self.expect, frame) {
            (Expect::PeerProperties, Frame::PeerProperties(peer)) => {
                let (link, ours) = (state.link(self.id), MapBuf::from_items(SERVER_PROPERTIES)?);
                link.name = peer.properties.get("connection_name").map(ToString::to_string);
                let properties = ours.view();
                link.send_command(command::PeerPropertiesResponse {
                    correlation_id,
                    response_code,
                    properties,
                });
                Expect::SaslHandshake
            }
            (Expect::SaslHandshake, Frame::SaslHandshake(_)) => {
                self.offer_mechanisms(state, correlation_id)?;
                Expect::SaslAuthenticate
            }
            (Expect::SaslAuthenticate, Frame::SaslAuthenticate(request)) => {
                self.authenticate(state, request)?;
                state.link(self.id).send_command(OFFER);
                Expect::Tune
            }
            (
                Expect::Tune,
                Frame::Tune(command::Tune { heartbeat, .. })
                | Frame::TuneResponse(command::TuneResponse { heartbeat, .. }),
            ) => {
                // Like RabbitMQ 4.2.5, do not hold the client to the frame maximum.
                self.limits = Limits::default();
                state.link(self.id).heartbeat = Duration::from_secs(heartbeat.into());
                Expect::Open
            }
            (Expect::Open, Frame::Open(open)) => {
                self.open(state, open)?;
                Expect::Anything
            }
            _ => return Err(End::Silently),
        };
        Ok(())
    }

    fn offer_mechanisms(&self, state: &mut State, correlation_id: u32) -> Result<(), End> {
        let mechanisms = StringsBuf::from_items(MECHANISMS)?;
        state.link(self.id).send_command(command::SaslHandshakeResponse {
            correlation_id,
            response_code: ResponseCode::OK,
            mechanisms: mechanisms.view(),
        });
        Ok(())
    }

    /// Checks the login, or its renewal on an open connection.
    fn authenticate(
        &mut self,
        state: &mut State,
        request: command::SaslAuthenticate<'_>,
    ) -> Result<(), End> {
        let response = request.data.0.unwrap_or_default().expose();
        let response_code = match state.options.login.check(request.mechanism, response) {
            _ if self.expect == Expect::Anything && request.mechanism != self.mechanism => {
                ResponseCode::SASL_CANNOT_CHANGE_MECHANISM
            }
            Ok(()) => ResponseCode::OK,
            Err(Refusal::Mechanism) => ResponseCode::SASL_MECHANISM_NOT_SUPPORTED,
            Err(Refusal::Malformed) => ResponseCode::SASL_ERROR,
            Err(Refusal::Credentials) => ResponseCode::AUTHENTICATION_FAILURE,
        };
        self.mechanism = request.mechanism.to_vec();
        state.link(self.id).send_command(command::SaslAuthenticateResponse {
            correlation_id: request.correlation_id,
            response_code,
            challenge: None,
        });
        if response_code == ResponseCode::OK { Ok(()) } else { Err(End::Silently) }
    }

    fn open(&self, state: &mut State, open: command::Open<'_>) -> Result<(), End> {
        let mut response =
            command::OpenResponse { correlation_id: open.correlation_id, ..Default::default() };
        if open.virtual_host != state.options.login.virtual_host {
            response.response_code = ResponseCode::VIRTUAL_HOST_ACCESS_FAILURE;
            state.link(self.id).send_command(response);
            return Err(End::Silently);
        }
        let properties = MapBuf::new()
            .with(("advertised_host", &state.advertised_host(self.id)))?
            .with(("advertised_port", &state.stream_port.to_string()))?;
        response.properties = Some(properties.view());
        let link = state.link(self.id);
        link.send_command(response);
        link.enter(Phase::Open);
        Ok(())
    }

    fn handle_command(&mut self, state: &mut State, frame: Frame<'_>) -> Result<(), End> {
        let (id, correlation_id) = (self.id, frame.correlation_id().unwrap_or(0));
        let at = |number| Endpoint { connection: id, number };
        // Sends the response of that name with the outcome's code, and its value in `field`.
        macro_rules! respond {
            ($response:ident, $outcome:expr $(, $field:ident)?) => {{
                let outcome: Result<_, ResponseCode> = $outcome;
                state.link(id).send_command(command::$response {
                    correlation_id,
                    response_code: outcome.err().unwrap_or_default(),
                    $($field: outcome.unwrap_or_default(),)?
                })
            }};
        }
        match frame {
            Frame::SaslHandshake(_) => self.offer_mechanisms(state, correlation_id)?,
            Frame::SaslAuthenticate(request) => self.authenticate(state, request)?,
            Frame::ExchangeCommandVersions(request) => self.exchange_versions(state, request)?,
            Frame::Close(_) => {
                respond!(CloseResponse, Ok(()));
                return Err(End::Silently);
            }

            Frame::Create(m) => {
                respond!(CreateResponse, state.create_stream(m.stream, m.arguments)?)
            }
            Frame::Delete(m) => respond!(DeleteResponse, state.delete_stream(m.stream)),
            Frame::Metadata(m) => state.send_metadata(id, m)?,
            Frame::StreamStats(m) => state.send_stats(id, m)?,
            Frame::CreateSuperStream(m) => {
                respond!(CreateSuperStreamResponse, state.create_super_stream(m)?);
            }
            Frame::DeleteSuperStream(m) => {
                respond!(DeleteSuperStreamResponse, state.delete_super_stream(m.super_stream));
            }
            Frame::Partitions(m) => state.send_partitions(id, m)?,
            Frame::Route(m) => state.send_route(id, m)?,

            Frame::DeclarePublisher(m) => {
                respond!(DeclarePublisherResponse, state.declare_publisher(at(m.publisher_id), m));
            }
            Frame::DeletePublisher(m) => {
                respond!(DeletePublisherResponse, state.delete_publisher(at(m.publisher_id)));
            }
            Frame::Publish(m) => state.publish(at(m.publisher_id()), m)?,
            Frame::QueryPublisherSequence(m) => {
                respond!(QueryPublisherSequenceResponse, state.query_sequence(m), sequence);
            }

            Frame::Subscribe(m) => {
                let endpoint = at(m.subscription_id());
                let outcome = state.subscribe(endpoint, m)?;
                respond!(SubscribeResponse, outcome);
                if outcome.is_ok() {
                    state.join_group(endpoint, m.properties().unwrap_or_default());
                }
            }
            Frame::Unsubscribe(m) => {
                respond!(UnsubscribeResponse, state.unsubscribe(at(m.subscription_id)));
            }
            Frame::Credit(m) => state.add_credit(at(m.subscription_id), m.credit),
            Frame::ConsumerUpdateResponse(m) => state.handle_update_response(id, m),
            Frame::StoreOffset(m) => state.store_offset(m)?,
            Frame::QueryOffset(m) => respond!(QueryOffsetResponse, state.query_offset(m), offset),
            _ => return Err(End::unknown_frame()),
        }
        Ok(())
    }

    fn exchange_versions(
        &self,
        state: &mut State,
        request: command::ExchangeCommandVersions<'_>,
    ) -> Result<(), End> {
        if request.commands.iter().any(|theirs| !(1..=LAST_KEY).contains(&theirs.key)) {
            return Err(End::Silently);
        }
        let ours = ListBuf::<CommandVersions>::from_items(KEYS.map(|key| CommandVersions {
            key,
            min_version: 1,
            max_version: if key == PUBLISH { 2 } else { 1 },
        }))?;
        let link = state.link(self.id);
        link.deliver_v2 |= request.commands.iter().any(|c| c.key == DELIVER && c.max_version == 2);
        link.send_command(command::ExchangeCommandVersionsResponse {
            correlation_id: request.correlation_id,
            response_code: ResponseCode::OK,
            commands: ours.view(),
        });
        Ok(())
    }
}
