//! The roles that a command can have.

use super::{Frame, ResponseCode};

/// A command's place in the protocol. It seals the public traits.
pub trait Identity {
    #[doc(hidden)]
    const KEY: u16;
    #[doc(hidden)]
    const NAME: &'static str;

    #[doc(hidden)]
    #[inline]
    fn wire_key(&self) -> u16 {
        Self::KEY
    }

    #[doc(hidden)]
    #[inline]
    fn wire_version(&self) -> u16 {
        1
    }

    #[doc(hidden)]
    #[inline]
    fn correlation(&self) -> Option<u32> {
        None
    }

    #[doc(hidden)]
    #[inline]
    fn set_correlation(&mut self, _: u32) {}

    #[doc(hidden)]
    #[inline]
    fn outcome(&self) -> Option<ResponseCode> {
        None
    }
}

/// A command that the peer answers under the same correlation id. This trait is sealed.
pub trait Request: Identity {
    /// The answer.
    type Reply: Reply;

    /// The same request under another correlation id.
    #[must_use]
    fn with_correlation_id(mut self, correlation_id: u32) -> Self
    where
        Self: Sized,
    {
        self.set_correlation(correlation_id);
        self
    }
}

/// Names a command apart from the bytes that it borrows, as in `command::OpenResponse<'static>`,
/// so that an owner of bytes can promise to lend it. This trait is sealed.
pub trait Reply: Identity + 'static {
    /// The command when it borrows for `'a`.
    type View<'a>: Copy + core::fmt::Debug;

    /// Gives the fields of `frame` if it is this command.
    fn select(frame: Frame<'_>) -> Option<Self::View<'_>>;
}
