//! What the `Serialize` implementations share. `spec/corpus/README.md` describes their output.

use core::fmt;

use bstr::BStr;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::Secret;

/// A field of a record, which adds itself to the record's map or stays out of it.
pub(crate) trait Field {
    fn add<M: SerializeMap>(&self, key: &'static str, map: &mut M) -> Result<(), M::Error>;
}

/// A field that is simply its `Serialize` form.
pub(crate) trait Direct: Serialize {}

impl Direct for bool {}
impl Direct for u8 {}
impl Direct for u16 {}
impl Direct for i16 {}
impl Direct for u32 {}
impl Direct for u64 {}
impl Direct for i64 {}

impl<T: Direct> Field for T {
    fn add<M: SerializeMap>(&self, key: &'static str, map: &mut M) -> Result<(), M::Error> {
        map.serialize_entry(key, self)
    }
}

impl Field for &BStr {
    fn add<M: SerializeMap>(&self, key: &'static str, map: &mut M) -> Result<(), M::Error> {
        map.serialize_entry(key, &Text(self))
    }
}

impl Field for Secret<'_> {
    fn add<M: SerializeMap>(&self, key: &'static str, map: &mut M) -> Result<(), M::Error> {
        map.serialize_entry(key, &Text(self.expose()))
    }
}

/// Bytes with no meaning, which are left out when there are none.
impl Field for &[u8] {
    fn add<M: SerializeMap>(&self, key: &'static str, map: &mut M) -> Result<(), M::Error> {
        if self.is_empty() { Ok(()) } else { map.serialize_entry(key, &Hex(self)) }
    }
}

/// A field that is missing from the wire is missing from the map.
impl<T: Field> Field for Option<T> {
    fn add<M: SerializeMap>(&self, key: &'static str, map: &mut M) -> Result<(), M::Error> {
        self.as_ref().map_or(Ok(()), |value| value.add(key, map))
    }
}

/// Serializes `{"key": value, ..}`.
macro_rules! object {
    ($serializer:expr, { $($key:literal: $value:expr),* $(,)? }) => {{
        let mut map = $serializer.serialize_map(None)?;
        $(serde::ser::SerializeMap::serialize_entry(&mut map, $key, &$value)?;)*
        serde::ser::SerializeMap::end(map)
    }};
}

pub(crate) use object;

/// A string if the bytes are UTF-8, and `{"hex": ..}` if not.
pub(crate) struct Text<'a>(pub(crate) &'a [u8]);

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match core::str::from_utf8(self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => Opaque(self.0).serialize(serializer),
        }
    }
}

/// Always `{"hex": ..}`.
pub(crate) struct Opaque<'a>(pub(crate) &'a [u8]);

impl Serialize for Opaque<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        object!(serializer, { "hex": Hex(self.0) })
    }
}

/// A number if it is finite, and its bits otherwise.
pub(crate) struct Float<'a>(pub(crate) f64, pub(crate) &'a [u8]);

impl Serialize for Float<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() {
            serializer.serialize_f64(self.0)
        } else {
            Opaque(self.1).serialize(serializer)
        }
    }
}

/// A string of lower-case hex digits.
pub(crate) struct Hex<'a>(pub(crate) &'a [u8]);

impl fmt::Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DIGITS: &[u8; 16] = b"0123456789abcdef";
        let mut block = [0; 512];
        for bytes in self.0.chunks(block.len() / 2) {
            for (byte, pair) in bytes.iter().zip(block.chunks_exact_mut(2)) {
                pair[0] = DIGITS[usize::from(byte >> 4)];
                pair[1] = DIGITS[usize::from(byte & 15)];
            }
            f.write_str(core::str::from_utf8(&block[..bytes.len() * 2]).map_err(|_| fmt::Error)?)?;
        }
        Ok(())
    }
}

impl Serialize for Hex<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A UUID in its usual form, with hyphens.
pub(crate) struct Uuid(pub(crate) [u8; 16]);

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e] = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| Hex(&self.0[group]));
        write!(f, "{a}-{b}-{c}-{d}-{e}")
    }
}

/// Serializes the items of a lazy view as a sequence, and fails where reading them does.
pub(crate) fn sequence<S: Serializer, T, U: Serialize>(
    serializer: S,
    items: impl Iterator<Item = Result<T, crate::DecodeError>>,
    wrap: impl Fn(T) -> U,
) -> Result<S::Ok, S::Error> {
    use serde::ser::{Error, SerializeSeq};
    let mut sequence = serializer.serialize_seq(None)?;
    for item in super::read::apart(items) {
        sequence.serialize_element(&wrap(item.map_err(S::Error::custom)?))?;
    }
    sequence.end()
}

/// [`sequence`] as a value, for a field of an object.
pub(crate) struct Sequence<I, F>(pub(crate) I, pub(crate) F);

impl<T, U: Serialize, I, F: Fn(T) -> U> Serialize for Sequence<I, F>
where
    I: Iterator<Item = Result<T, crate::DecodeError>> + Clone,
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        sequence(serializer, self.0.clone(), &self.1)
    }
}
