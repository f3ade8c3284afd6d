//! Giving a message to the connection.

use harewire_codec::amqp::{Body, IntoProperties, Properties, basic};

use super::raw_channel::RawChannel;
use super::session::Session;
use super::status::fingerprint;
use crate::deadline::Deadline;
use crate::error::{Result, unsent};
use crate::shared::{Leave, would_wait};
use crate::state::State;
use crate::{Error, ErrorKind};

impl RawChannel {
    #[inline]
    pub(super) fn try_publish<'a>(
        &self,
        method: &basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: Body<'a>,
    ) -> Result<Option<u64>> {
        let mut scratch = Vec::new();
        let properties = properties.into_properties(&mut scratch)?;
        let publish = Publish {
            channel: self,
            method,
            properties,
            body,
            is_awaited: false,
            returnable: None,
        };
        let sent = self.connection.send_now(|state| publish.attempt(state))?;
        sent.ok_or_else(|| would_wait("basic.publish"))
    }

    /// Gives the message's number in confirm mode. If it `is_awaited`, the channel's status keeps
    /// the outcome.
    #[inline]
    #[expect(clippy::manual_async_fn, reason = "an async fn would copy its arguments once more")]
    pub(super) fn publish<'a>(
        &self,
        method: &basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: Body<'a>,
        is_awaited: bool,
    ) -> impl Future<Output = Result<Option<u64>>> {
        async move {
            let mut scratch = Vec::new();
            let properties = properties.into_properties(&mut scratch)?;
            let returnable = (is_awaited && method.mandatory).then(|| {
                fingerprint(
                    method.exchange,
                    method.routing_key,
                    properties,
                    &body.pieces().collect::<Vec<_>>().concat(),
                )
            });
            let publish =
                Publish { channel: self, method, properties, body, is_awaited, returnable };
            match self.connection.try_admit(|state| publish.attempt(state))? {
                Some(number) => Ok(number),
                None => Box::pin(publish.wait()).await,
            }
        }
    }
}

struct Publish<'a> {
    channel: &'a RawChannel,
    method: &'a basic::Publish<'a>,
    properties: Properties<'a>,
    body: Body<'a>,
    is_awaited: bool,
    /// Its fingerprint, if a return has to find it.
    returnable: Option<u64>,
}

impl Publish<'_> {
    async fn wait(self) -> Result<Option<u64>> {
        let (connection, mut deadline) = (&self.channel.connection, Deadline::new("basic.publish"));
        connection.admit(&mut deadline, Leave::Gathered, |state| self.attempt(state)).await
    }

    /// Gives `None` if there is no room.
    fn attempt(&self, state: &mut State<Session>) -> Result<Option<Option<u64>>> {
        let Self { channel, method, properties, body, is_awaited, returnable } = *self;
        channel.check_open(state)?;
        // Outside confirm mode the broker confirms nothing, so the wait could only time out
        // (spec/amqp.md, "Confirms").
        if is_awaited && !state.protocol.connection.is_confirming(channel.id) {
            let message = "a confirm can only be awaited after confirm.select";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        if !state.has_room() {
            return Ok(None);
        }
        let session = &mut state.protocol;
        let number =
            session.connection.publish(channel.id, *method, properties, body).map_err(unsent)?;
        if let Some(number) = number
            && let Some(route) = session.route(channel.id)
        {
            if is_awaited {
                route.has_awaited = true;
                channel.status.await_confirm(number, returnable);
            } else {
                route.has_unawaited = true;
            }
        }
        Ok(Some(number))
    }
}
