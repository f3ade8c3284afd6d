//! What the broker sends.

use std::{fmt, marker::PhantomData};

use bytes::Bytes;
use harewire_codec::stream::{OwnedFrame, View, command};

use crate::shared::inbox::Item;
use crate::{Error, ErrorKind};

/// Something that the broker sent other than the response to a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A chunk for a subscription. It has used one credit, which the caller must return
    /// unless a [`Subscription`](super::Subscription) does.
    Delivery(Received<command::Deliver<'static>>),
    /// Entries were stored, or discarded as duplicates.
    Confirm(Received<command::PublishConfirm<'static>>),
    /// Entries were refused.
    PublishError(Received<command::PublishError<'static>>),
    /// A stream moved, failed or was deleted. The broker has dropped this connection's publishers
    /// and subscriptions on it, and entries in flight get neither confirm nor error.
    MetadataUpdate(Received<command::MetadataUpdate<'static>>),
    /// A subscription in a group became active or inactive. Answer by sending what
    /// [`respond`](command::ConsumerUpdate::respond) returns.
    ConsumerUpdate(command::ConsumerUpdate),
    /// Credit was sent for a subscription that is gone or inactive, which is usually harmless.
    CreditResponse(command::CreditResponse),
    /// Any other frame, such as the response to a request that was passed to
    /// [`send`](super::Connection::send). A later version may give a frame that is unknown today a
    /// variant of its own.
    Frame(OwnedFrame),
    /// The connection, subscription or publisher ended. This is the last event.
    Closed(Error),
}

impl Item for Event {
    type Event = Self;
    const IS_INHERITED: bool = false;

    fn take_event(item: &mut Option<Self>) -> Option<Self> {
        item.take()
    }

    fn last(cause: Error) -> Self {
        Self::Closed(cause)
    }

    fn size(&self) -> usize {
        match self {
            Self::Delivery(Received { frame, .. })
            | Self::Confirm(Received { frame, .. })
            | Self::PublishError(Received { frame, .. })
            | Self::MetadataUpdate(Received { frame, .. })
            | Self::Frame(frame) => frame.as_bytes().len(),
            _ => 0,
        }
    }

    fn detach(&mut self) {
        if let Self::Delivery(Received { frame, .. }) = self {
            *frame = frame.detach();
        }
    }
}

/// A frame that is known to be the command `C`. It owns its bytes and lends the command.
///
/// A chunk can share the buffer that it was read into, and keeps all of that alive. To keep a small
/// one for long, [`detach`](Self::detach) it.
///
/// To test a handler with no connection, make one from the codec's frame:
///
/// ```
/// use harewire_client::codec::message::Data;
/// use harewire_client::codec::stream::{ChunkBuf, ChunkHeader, Frame, OwnedFrame, command};
/// use harewire_client::stream::Event;
///
/// let mut chunk = ChunkBuf::new(ChunkHeader::new(40, 0));
/// chunk.push(Data(b"order"))?;
/// let frame = OwnedFrame::try_from(Frame::from(command::Deliver::new(0, chunk.view())))?;
/// let event = Event::Delivery(frame.try_into()?);
/// assert!(matches!(event, Event::Delivery(d) if d.view().chunk() == chunk.view()));
/// # Ok::<(), harewire_client::Error>(())
/// ```
#[derive(Clone)]
pub struct Received<C> {
    frame: OwnedFrame,
    command: PhantomData<fn() -> C>,
}

impl<C> Received<C> {
    pub(super) fn new(frame: OwnedFrame) -> Self {
        Self { frame, command: PhantomData }
    }

    /// The command's fields.
    #[inline]
    pub fn view(&self) -> C::View<'_>
    where
        C: View,
    {
        C::select(self.frame.view()).expect("a frame is matched before it is given a type")
    }

    /// The whole frame.
    #[inline]
    pub fn frame(&self) -> &OwnedFrame {
        &self.frame
    }

    /// Turns a slice that came from [`view`](Self::view), such as a record, into `Bytes` without
    /// copying it. Any other slice, such as a decompressed record, is copied.
    #[inline]
    pub fn share(&self, part: &[u8]) -> Bytes {
        self.frame.share(part)
    }

    /// A copy that does not keep the read buffer alive.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self::new(self.frame.detach())
    }
}

/// Fails if the frame is another command.
impl<C: View> TryFrom<OwnedFrame> for Received<C> {
    type Error = Error;

    fn try_from(frame: OwnedFrame) -> Result<Self, Error> {
        if C::select(frame.view()).is_none() {
            let message = format!("{} is another command than was asked for", frame.view().name());
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Self::new(frame))
    }
}

impl<C> fmt::Debug for Received<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.frame.fmt(f)
    }
}
