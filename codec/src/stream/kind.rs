//! What tells one command from another.

use super::ResponseCode;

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
