//! The roles that a method can have.

use super::Method;
use crate::wire::Record;

/// A method's place in the protocol. It seals the public traits.
pub trait Identity {
    /// The class id in the high half and the method id in the low one, as on the wire.
    #[doc(hidden)]
    const ID: u32;
    #[doc(hidden)]
    const NAME: &'static str;
    #[doc(hidden)]
    const IS_REQUEST: bool;
}

/// A method that the peer answers, unless its `nowait` is set. This trait is sealed.
pub trait Request: Identity {
    /// The answer.
    type Reply: Reply;
}

/// Names a method apart from the bytes that it borrows, as in `queue::DeclareOk<'static>`, so that
/// an owner of bytes can promise to lend it. This trait is sealed.
pub trait Reply: Identity + 'static {
    /// The method when it borrows for `'a`.
    type View<'a>: Copy + core::fmt::Debug;

    /// Gives the arguments of `method` if it is this one.
    fn select(method: Method<'_>) -> Option<Self::View<'_>>;
}

/// A method that a header and a body follow: `basic.publish`, `basic.return`, `basic.deliver` or
/// `basic.get-ok`. This trait is sealed.
pub trait ContentMethod<'a>: Identity + Record<'a> {}
