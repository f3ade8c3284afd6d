//! A message that owns its bytes.

use alloc::vec::Vec;
use core::fmt;

use super::Message;
use crate::wire::payload::verbatim;

/// An owned [`Message`]. As a [`Payload`](crate::Payload) it is written as it is.
///
/// ```
/// use harewire_codec::message::{Message, MessageBuf, MessageBuilder};
///
/// let record = MessageBuilder::new().data(b"hi").to_vec()?;
/// let kept = MessageBuf::from(Message::from_bytes(&record));
/// drop(record);
/// assert_eq!(kept.view().payload(), &b"hi"[..]);
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MessageBuf(pub(crate) Vec<u8>);

impl MessageBuf {
    /// Lends the message for reading.
    #[inline]
    pub fn view(&self) -> Message<'_> {
        Message::from_bytes(&self.0)
    }
}

impl From<Message<'_>> for MessageBuf {
    fn from(message: Message<'_>) -> Self {
        Self(message.as_bytes().into())
    }
}

verbatim!([] MessageBuf as 0);

impl fmt::Debug for MessageBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
