//! Choices that every kind of value is built from.

use arbitrary::{Result, Unstructured};

/// A few items.
pub(super) fn several<'a, T>(
    u: &mut Unstructured<'a>,
    mut item: impl FnMut(&mut Unstructured<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    (0..u.int_in_range(0..=6)?).map(|_| item(u)).collect()
}

/// Some bytes, often about as many as a one-byte length can count.
pub(super) fn bytes<'a>(u: &mut Unstructured<'a>) -> Result<&'a [u8]> {
    let len = match u.arbitrary::<u8>()? {
        short @ ..224 => usize::from(short % 40),
        long => usize::from(long) + 10,
    };
    u.bytes(len.min(u.len()))
}
