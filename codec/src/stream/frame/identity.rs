//! The keys and names of commands.

use super::code::ResponseCode;

/// What identifies a command, and the fields that tie a response to its request. It also seals the
/// public traits.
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
    fn correlation_id_mut(&mut self) -> Option<&mut u32> {
        None
    }

    /// Only the response to a request has one.
    #[inline]
    fn response_code_mut(&mut self) -> Option<&mut ResponseCode> {
        None
    }
}
