//! The keys and names of commands.

use super::code::ResponseCode;

/// A command's place in the protocol. It seals the public traits.
pub(crate) trait Identity {
    const KEY: u16;
    const NAME: &'static str;

    #[inline]
    fn wire_key(&self) -> u16 {
        Self::KEY
    }

    #[inline]
    fn wire_version(&self) -> u16 {
        1
    }

    #[inline]
    fn correlation(&self) -> Option<u32> {
        None
    }

    #[inline]
    fn set_correlation(&mut self, _: u32) {}

    #[inline]
    fn outcome(&self) -> Option<ResponseCode> {
        None
    }

    #[inline]
    fn set_outcome(&mut self, _: ResponseCode) {}
}
