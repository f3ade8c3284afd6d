//! The state of an open connection and its channels, and what is sent on them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use harewire_codec::Limits;
use harewire_codec::amqp::{
    Assembled, Assembler, Frame, Method, Negotiated, ReplyCode, basic, channel,
};
use tokio::sync::oneshot;

use super::Event;
use crate::error::Result;
use crate::link::closed_here;
use crate::{Error, ErrorKind};

pub(super) type Link = crate::link::Link<Event>;

/// Why a channel ended. A handle checks it before it uses its id, which may be another's by then.
pub(super) type Ending = Arc<OnceLock<Error>>;

pub(super) struct Session {
    /// Channel 0 is the connection's own.
    pub(super) channels: BTreeMap<u16, ChannelState>,
    channel_max: u16,
    last_channel: u16,
    frame_max: u32,
    pub(super) limits: Limits,
    pub(super) assembler: Assembler,
    pub(super) blocked: Option<String>,
    /// What to close with if the broker breaks the protocol.
    pub(super) fault_code: ReplyCode,
}

#[derive(Default)]
pub(super) struct ChannelState {
    pub(super) ending: Ending,
    /// Replies have no ids and the broker may reorder them, so there is one request at a time.
    pub(super) outstanding: Option<Outstanding>,
    /// Set once our close has been written. It overtakes the outstanding request.
    pub(super) closing: Option<Closing>,
    /// The number of the last publish, in confirm mode.
    published: Option<u64>,
    /// Whether a consumer was started whose messages the broker forgets as it sends them.
    pub(super) has_no_ack: bool,
}

pub(super) struct Outstanding {
    pub(super) class_id: u16,
    pub(super) method_id: u16,
    pub(super) caller: Option<Caller>,
}

#[derive(Default)]
pub(super) struct Closing {
    pub(super) caller: Option<Caller>,
    /// The broker's reason, if its close crossed ours.
    pub(super) crossed: Option<Error>,
}

pub(super) type Caller = oneshot::Sender<Assembled>;

impl Session {
    pub(super) fn new(negotiated: &Negotiated, limits: Limits, ending: Ending) -> Self {
        Self {
            channels: [(0, ChannelState { ending, ..ChannelState::default() })].into(),
            channel_max: if negotiated.channel_max == 0 {
                u16::MAX
            } else {
                negotiated.channel_max
            },
            last_channel: 0,
            frame_max: negotiated.frame_max,
            limits,
            assembler: Assembler::new().with_limits(&limits),
            blocked: None,
            fault_code: ReplyCode::FRAME_ERROR,
        }
    }

    /// Takes the free id that has been unused for longest, and sends `channel.open` on it.
    pub(super) fn open_channel(
        &mut self,
        link: &mut Link,
        caller: &mut Option<Caller>,
    ) -> Result<Option<(u16, Ending)>> {
        link.check_open()?;
        if !link.has_room() {
            return Ok(None);
        }
        let (max, last) = (self.channel_max, self.last_channel);
        let mut ids = (last..max).chain(0..last).map(|id| id + 1);
        let id = ids.find(|id| !self.channels.contains_key(id));
        let id = id.ok_or_else(|| {
            Error::new(ErrorKind::Full, format_args!("all {max} channels are open"))
        })?;
        self.last_channel = id;
        let ending = self.channels.entry(id).or_default().ending.clone();
        self.send(link, id, &ending, channel::Open::default().into(), caller)?;
        Ok(Some((id, ending)))
    }

    /// Appends `method`, unless it has to wait. A request takes `caller` along.
    pub(super) fn send(
        &mut self,
        link: &mut Link,
        id: u16,
        ending: &Ending,
        method: Method<'_>,
        caller: &mut Option<Caller>,
    ) -> Result<Option<()>> {
        let misuse =
            |why| Err(Error::new(ErrorKind::InvalidInput, format_args!("{} {why}", method.name())));
        if method.has_content() {
            return misuse("has content: use publish");
        }
        if (method.class_id() == 10) != (id == 0) && !matches!(method, Method::Unknown(_)) {
            return misuse(if id == 0 {
                "belongs on a channel"
            } else {
                "belongs on the connection"
            });
        }
        if caller.is_some() && !method.expects_reply() {
            return misuse("gets no reply with nowait: use send");
        }
        let frame_max = self.frame_max;
        let state = self.open(link, id, ending)?;
        let is_close = is_close(&method);
        // These are what lets the broker free memory, so they must not queue behind publishes.
        let is_urgent = is_close
            || matches!(
                method,
                Method::BasicAck(_) | Method::BasicNack(_) | Method::BasicReject(_)
            );
        if !is_urgent && (!link.has_room() || method.expects_reply() && state.outstanding.is_some())
        {
            return Ok(None);
        }

        Frame::method(id, method).encode_within(link.out(), frame_max)?;
        tracing::trace!(channel = id, method = method.name(), "sent");
        if is_close {
            state.closing = Some(Closing { caller: caller.take(), crossed: None });
        } else if method.expects_reply() {
            let (class_id, method_id) = (method.class_id(), method.method_id());
            state.outstanding = Some(Outstanding { class_id, method_id, caller: caller.take() });
        }
        match method {
            Method::ConfirmSelect(_) => state.published = state.published.or(Some(0)),
            Method::BasicConsume(consume) => state.has_no_ack |= consume.no_ack,
            Method::ConnectionClose(_) => link.begin_close(),
            _ => {}
        }
        Ok(Some(()))
    }

    /// Appends a whole message, unless it has to wait, and gives its number in confirm mode.
    #[inline]
    pub(super) fn publish(
        &mut self,
        link: &mut Link,
        ending: &Ending,
        content: &harewire_codec::amqp::Content<'_, basic::Publish<'_>>,
    ) -> Result<Option<Option<u64>>> {
        let frame_max = self.frame_max;
        let state = self.open(link, content.channel, ending)?;
        if !link.has_room() {
            return Ok(None);
        }
        content.encode(link.out(), frame_max)?;
        state.published = state.published.map(|last| last + 1);
        Ok(Some(state.published))
    }

    /// Whether the channel awaits no reply, which is also so once it has ended.
    pub(super) fn is_idle(&self, id: u16, ending: &Ending) -> bool {
        ending.get().is_some()
            || self.channels.get(&id).is_none_or(|state| state.outstanding.is_none())
    }

    /// Sends `channel.close`, unless the channel is closing or has ended.
    pub(super) fn close_channel(&mut self, link: &mut Link, id: u16, ending: &Ending) {
        self.send(link, id, ending, channel::Close::default().into(), &mut None).ok();
    }

    #[inline]
    fn open(&mut self, link: &Link, id: u16, ending: &Ending) -> Result<&mut ChannelState> {
        if let Some(cause) = ending.get() {
            return Err(cause.clone());
        }
        link.check_open()?;
        self.channels
            .get_mut(&id)
            .filter(|state| state.closing.is_none())
            .ok_or_else(|| closed_here("channel"))
    }
}

pub(super) fn is_close(method: &Method<'_>) -> bool {
    matches!(method, Method::ChannelClose(_) | Method::ConnectionClose(_))
}
