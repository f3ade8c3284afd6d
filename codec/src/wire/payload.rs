//! What can be the content of a stream record.

use alloc::{borrow::Cow, string::String, vec::Vec};

use bstr::{BStr, BString};
use bytes::{Bytes, BytesMut};

use crate::{EncodeError, Output};

/// The content of one stream record. This trait is sealed.
///
/// Bytes and strings in their usual types, and a [`Message`](crate::message::Message), are written
/// as they are. For a record that other protocols and clients can read,
/// wrap a body in [`Data`](crate::message::Data) or use a
/// [`MessageBuilder`](crate::message::MessageBuilder); both encode straight into the frame.
/// [`Publishable`](crate::message::Publishable) is the subset that leaves bare bytes out.
///
/// ```
/// use harewire_codec::{Payload, message::Data};
///
/// let mut record = Vec::new();
/// Data(b"hi").encode_payload(&mut record)?;
/// assert_eq!((Data(b"hi").payload_len()?, &record[..]), (7, &b"\x00\x53\x75\xa0\x02hi"[..]));
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
#[expect(private_bounds, reason = "the supertrait seals it")]
pub trait Payload: Append {
    /// The number of bytes that encoding appends, or the error that it returns.
    #[inline]
    fn payload_len(&self) -> Result<usize, EncodeError> {
        self.measure()
    }

    /// Appends the record's bytes to `out`.
    #[inline]
    fn encode_payload(&self, out: &mut impl Output) -> Result<(), EncodeError> {
        self.append_to(out, self.measure()?);
        Ok(())
    }
}

impl<T: Append + ?Sized> Payload for T {}

/// The operations behind [`Payload`].
pub(crate) trait Append {
    fn measure(&self) -> Result<usize, EncodeError>;
    /// Appends the `len` bytes that `measure` announced.
    fn append_to(&self, out: &mut impl Output, len: usize);
}

/// Implements [`Append`] for types that are written as their bytes, or as those of the named field.
macro_rules! verbatim {
    ($([$($generics:tt)*] $ty:ty $(as $field:tt)?),*) => {$(
        impl<$($generics)*> $crate::wire::payload::Append for $ty {
            #[inline]
            fn measure(&self) -> Result<usize, $crate::EncodeError> {
                Ok(self $(.$field)?.len())
            }

            #[inline]
            fn append_to(&self, out: &mut impl $crate::Output, _: usize) {
                out.add(self $(.$field)?.as_ref());
            }
        }
    )*};
}

pub(crate) use verbatim;

verbatim!([] [u8], [const N: usize] [u8; N], [] str, [] String, [] Vec<u8>, [] Cow<'_, [u8]>);
verbatim!([] Bytes, [] BytesMut, [] BStr, [] BString);

impl<T: Append + ?Sized> Append for &T {
    #[inline]
    fn measure(&self) -> Result<usize, EncodeError> {
        T::measure(self)
    }

    #[inline]
    fn append_to(&self, out: &mut impl Output, len: usize) {
        T::append_to(self, out, len);
    }
}
