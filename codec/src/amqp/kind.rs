//! What tells one method from another.

use crate::wire::Record;

/// A method's place in the protocol. It seals the public traits.
pub trait Identity {
    /// The class id in the high half and the method id in the low one, as on the wire.
    #[doc(hidden)]
    const ID: u32;
    #[doc(hidden)]
    const NAME: &'static str;
    #[doc(hidden)]
    const REPLY_ID: Option<u32> = None;

    #[doc(hidden)]
    fn is_answered(&self) -> bool {
        false
    }
}

/// A method that a header and a body follow: `basic.publish`, `basic.return`, `basic.deliver` or
/// `basic.get-ok`. This trait is sealed.
pub trait ContentMethod<'a>: Identity + Record<'a> {}
