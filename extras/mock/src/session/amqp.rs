//! One AMQP 0-9-1 connection: its handshake, its frames and its end.

use std::time::{Duration, Instant};

use bytes::BytesMut;
use harewire_codec::Limits;
use harewire_codec::amqp::{
    Assembled, Assembler, Frame, Method, OwnedFrame, ProtocolHeader, ReplyCode, TableBuf, Value,
    channel, connection,
};

use crate::clients::Channel;
use crate::fault::{Blame, Fault};
use crate::ids::{ChannelId, ConnectionId};
use crate::link::Phase;
use crate::login::{MECHANISMS, Refusal, SERVER_PROPERTIES};
use crate::state::State;

const OFFER: connection::Tune =
    connection::Tune { channel_max: 2047, frame_max: 131_072, heartbeat: 60 };
const FRAME_MIN: u32 = 8192;

const CAPABILITIES: [&str; 9] = [
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "consumer_priorities",
    "direct_reply_to",
    "exchange_exchange_bindings",
    "per_consumer_qos",
    "publisher_confirms",
];

const PUBLISH: Blame = (60, 40);

/// What the client has to send next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expect {
    ProtocolHeader,
    StartOk,
    TuneOk,
    Open,
    Anything,
}

pub(crate) struct Session {
    id: ConnectionId,
    expect: Expect,
    limits: Limits,
    assembler: Assembler,
    channel_max: u16,
    hears_of_blocking: bool,
    /// The publish that met an alarm.
    held: Option<OwnedFrame>,
}

impl Session {
    pub(crate) fn new(id: ConnectionId) -> Self {
        Self {
            id,
            expect: Expect::ProtocolHeader,
            limits: limits(FRAME_MIN),
            assembler: Assembler::new(),
            channel_max: 0,
            hears_of_blocking: false,
            held: None,
        }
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
                None => OwnedFrame::decode(input, &self.limits),
            };
            match frame {
                Ok(None) => break,
                Ok(Some(frame)) if self.must_wait(state, &frame) => {
                    self.held = Some(frame);
                    break;
                }
                Ok(Some(frame)) => self.handle_frame(state, frame),
                Err(_) if self.expect == Expect::ProtocolHeader => self.refuse_protocol(state),
                Err(error) => {
                    // There is no telling where the next frame starts, so no answer is awaited.
                    state.close_connection(
                        self.id,
                        &Fault::new(ReplyCode::FRAME_ERROR, error),
                        (0, 0),
                    );
                    state.disconnect(self.id, Phase::Ending);
                }
            }
            state.settle();
            if Instant::now() >= until {
                return true;
            }
        }
        state.send_confirms(self.id);
        false
    }

    /// Whether an alarm holds the frame up. Tells the client when that changes.
    fn must_wait(&self, state: &mut State, frame: &OwnedFrame) -> bool {
        let blocked = state.publishers_blocked
            && state.link(self.id).phase() == Phase::Open
            && matches!(frame.view(), Frame::Method { method: Method::BasicPublish(_), .. });
        let link = state.link(self.id);
        if std::mem::replace(&mut link.blocked, blocked) != blocked && self.hears_of_blocking {
            match blocked {
                true => link.send_method(0, connection::Blocked { reason: "low on memory".into() }),
                false => link.send_method(0, connection::Unblocked {}),
            }
        }
        blocked
    }

    fn handle_frame(&mut self, state: &mut State, frame: OwnedFrame) {
        let view = frame.view();
        let id = ChannelId { connection: self.id, number: view.channel() };
        let mut blame = match view {
            Frame::Method { method, .. } => (method.class_id(), method.method_id()),
            _ => (0, 0),
        };
        let outcome = match view {
            _ if self.expect == Expect::ProtocolHeader => self.greet(state, view),
            Frame::Method { channel: 0, method: Method::ConnectionClose(_) } => {
                state.send_confirms(self.id);
                state.link(self.id).send_method(0, connection::CloseOk {});
                return state.disconnect(self.id, Phase::Ending);
            }
            _ if state.link(self.id).phase() == Phase::Closing => {
                if matches!(view, Frame::Method { method: Method::ConnectionCloseOk(_), .. }) {
                    state.link(self.id).enter(Phase::Ending);
                }
                return;
            }
            Frame::Heartbeat { channel: 0 } => return,
            Frame::Method { method: Method::Unknown(_), .. } => {
                return state.disconnect(self.id, Phase::Ending);
            }
            Frame::Method { channel: 0, method } => self.handle_connection(state, method),
            Frame::ProtocolHeader(_) => Err(Fault::new(ReplyCode::FRAME_ERROR, "a second header")),
            _ if id.number == 0 || self.expect != Expect::Anything => Err(unexpected(view)),
            Frame::Heartbeat { .. } => Err(unexpected(view)),
            _ => self.handle_channel(state, id, frame, &mut blame),
        };
        match outcome {
            Ok(()) => {}
            Err(fault) if fault.ends_connection() || id.number == 0 => {
                state.close_connection(self.id, &fault, blame);
            }
            Err(fault) => state.close_channel(id, &fault, blame),
        }
    }

    fn handle_channel(
        &mut self,
        state: &mut State,
        id: ChannelId,
        frame: OwnedFrame,
        blame: &mut Blame,
    ) -> Result<(), Fault> {
        let method = match frame.view() {
            Frame::Method { method, .. } => Some(method),
            _ => None,
        };
        match (state.channels.get(&id).map(|channel| channel.closing), method) {
            (None, Some(Method::ChannelOpen(_))) => return self.open_channel(state, id),
            (None, Some(Method::ChannelCloseOk(_))) => {}
            (None, _) => {
                return Err(Fault::new(ReplyCode::CHANNEL_ERROR, "expected 'channel.open'"));
            }
            (Some(true), Some(Method::ChannelCloseOk(_))) => drop(state.channels.remove(&id)),
            (Some(true), Some(Method::ChannelClose(_))) => state.send(id, channel::CloseOk {}),
            (Some(true), _) => {}
            (Some(false), _) => match self.assembler.handle_frame(frame) {
                Ok(None) => {}
                Ok(Some(Assembled::Frame(frame))) => {
                    if let Frame::Method { method, .. } = frame.view() {
                        state.handle_method(id, method)?;
                    }
                }
                Ok(Some(Assembled::Content(content))) => {
                    *blame = PUBLISH;
                    state.handle_content(id, &content)?;
                }
                Err(error) => return Err(Fault::new(error.reply_code(), error)),
            },
        }
        Ok(())
    }

    fn open_channel(&self, state: &mut State, id: ChannelId) -> Result<(), Fault> {
        if state.channels.range(ChannelId::all(self.id)).count() >= self.channel_max.into() {
            let text = format!("the negotiated channel_max of {} is reached", self.channel_max);
            return Err(Fault::new(ReplyCode::NOT_ALLOWED, text));
        }
        state.channels.insert(id, Channel::default());
        state.send(id, channel::OpenOk::default());
        Ok(())
    }

    fn greet(&mut self, state: &mut State, frame: Frame<'_>) -> Result<(), Fault> {
        const AMQP_0_9: ProtocolHeader =
            ProtocolHeader { protocol_id: 1, major: 1, minor: 0, revision: 9 };
        if !matches!(frame, Frame::ProtocolHeader(ProtocolHeader::AMQP_0_9_1 | AMQP_0_9)) {
            self.refuse_protocol(state);
            return Ok(());
        }
        let capabilities =
            CAPABILITIES.iter().try_fold(TableBuf::new(), |table, name| table.with(name, true))?;
        let mut properties = TableBuf::new().with("capabilities", &capabilities)?;
        SERVER_PROPERTIES.iter().try_for_each(|&(name, value)| properties.push(name, value))?;
        let mechanisms = MECHANISMS.join(" ");
        let start = connection::Start {
            version_major: 0,
            version_minor: 9,
            server_properties: properties.view(),
            mechanisms: mechanisms.as_str().into(),
            locales: "en_US".into(),
        };
        state.link(self.id).send_method(0, start);
        self.expect = Expect::StartOk;
        Ok(())
    }

    fn refuse_protocol(&self, state: &mut State) {
        let link = state.link(self.id);
        link.send_frame(Frame::ProtocolHeader(ProtocolHeader::AMQP_0_9_1));
        link.enter(Phase::Ending);
    }

    fn handle_connection(&mut self, state: &mut State, method: Method<'_>) -> Result<(), Fault> {
        match (self.expect, method) {
            (Expect::StartOk, Method::ConnectionStartOk(start)) => self.log_in(state, start)?,
            (Expect::TuneOk, Method::ConnectionTuneOk(tune)) => {
                let link = state.link(self.id);
                if !(1..=OFFER.channel_max).contains(&tune.channel_max)
                    || !(FRAME_MIN..=OFFER.frame_max).contains(&tune.frame_max)
                {
                    link.enter(Phase::Ending);
                }
                link.frame_max = tune.frame_max;
                link.heartbeat = Duration::from_secs(tune.heartbeat.into());
                (self.channel_max, self.limits) = (tune.channel_max, limits(tune.frame_max));
                self.expect = Expect::Open;
            }
            (Expect::Open, Method::ConnectionOpen(open)) => {
                if open.virtual_host != state.options.login.virtual_host {
                    let text = format!("vhost {} not found", open.virtual_host);
                    return Err(Fault::new(ReplyCode::NOT_ALLOWED, text));
                }
                let link = state.link(self.id);
                link.send_method(0, connection::OpenOk::default());
                link.enter(Phase::Open);
                self.expect = Expect::Anything;
            }
            // RabbitMQ's own user database has no secrets that expire, so it too only agrees.
            (Expect::Anything, Method::ConnectionUpdateSecret(_)) => {
                state.link(self.id).send_method(0, connection::UpdateSecretOk {});
            }
            _ => {
                let text = format!("unexpected {} on channel 0", method.name());
                return Err(Fault::new(ReplyCode::CHANNEL_ERROR, text));
            }
        }
        Ok(())
    }

    fn log_in(&mut self, state: &mut State, start: connection::StartOk<'_>) -> Result<(), Fault> {
        let property = |name| start.client_properties.get(name).ok().flatten();
        let capabilities = property("capabilities").and_then(|value| value.as_table());
        let can = |name| capabilities.unwrap_or_default().get(name) == Ok(Some(Value::Bool(true)));
        let verdict = state.options.login.check(start.mechanism, start.response.expose());
        let link = state.link(self.id);
        match verdict {
            Ok(()) => {
                link.name =
                    property("connection_name").and_then(|name| Some(name.as_str()?.into()));
                link.cancel_notify = can("consumer_cancel_notify");
                link.send_method(0, OFFER);
                self.hears_of_blocking = can("connection.blocked");
                self.expect = Expect::TuneOk;
            }
            Err(Refusal::Mechanism) => {
                return Err(Fault::unsupported(format!("the mechanism {}", start.mechanism)));
            }
            Err(Refusal::Credentials) if can("authentication_failure_close") => {
                let text = format!("login was refused using the mechanism {}", start.mechanism);
                state.close_connection(
                    self.id,
                    &Fault::new(ReplyCode::ACCESS_REFUSED, text),
                    (0, 0),
                );
            }
            Err(_) => link.enter(Phase::Ending),
        }
        Ok(())
    }
}

/// RabbitMQ holds the payload to the frame maximum, and so lets eight bytes too many through.
fn limits(frame_max: u32) -> Limits {
    let mut limits = Limits::default();
    limits.amqp_frame_size = (frame_max as usize).saturating_add(8);
    limits
}

fn unexpected(frame: Frame<'_>) -> Fault {
    let text = format!("unexpected {} on channel {}", frame.name(), frame.channel());
    Fault::new(ReplyCode::UNEXPECTED_FRAME, text)
}
