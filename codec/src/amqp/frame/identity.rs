//! The ids and names of methods.

use crate::EncodeError;
use crate::side::Side;
use crate::wire::Record;
use crate::wire::write::Writer;

/// A method's place in the protocol. It seals the public traits.
pub(crate) trait Identity {
    /// The class id in the high half and the method id in the low one, as on the wire.
    const ID: u32;
    const NAME: &'static str;
    /// `None` if both sides send it.
    const SENDER: Option<Side> = None;
    const REPLY_ID: Option<u32> = None;

    fn is_answered(&self) -> bool {
        false
    }
}

/// A method that a header and a body follow: `basic.publish`, `basic.return`, `basic.deliver` or
/// `basic.get-ok`, or a [`Method`](crate::amqp::Method) that is one of those. This trait is sealed.
#[expect(private_bounds, reason = "the supertrait seals it")]
pub trait ContentMethod: Announce {}

/// The operations behind [`ContentMethod`].
pub(crate) trait Announce {
    fn label(&self) -> &'static str;
    fn wire_id(&self) -> u32;
    /// The size of the arguments. If this succeeds, so does `write_arguments`.
    fn size_arguments(&self) -> Result<usize, EncodeError>;
    fn write_arguments(&self, out: &mut Writer<'_>);
}

impl<'a, M: Identity + Record<'a>> Announce for M {
    #[inline]
    fn label(&self) -> &'static str {
        Self::NAME
    }

    #[inline]
    fn wire_id(&self) -> u32 {
        Self::ID
    }

    #[inline]
    fn size_arguments(&self) -> Result<usize, EncodeError> {
        self.size_fields()
    }

    #[inline(always)]
    fn write_arguments(&self, out: &mut Writer<'_>) {
        self.write_fields(out);
    }
}
