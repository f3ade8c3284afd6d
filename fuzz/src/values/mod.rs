//! Everything that is built from values, read back.
//!
//! Each container is compared with its values as it is built. Containers compare by their bytes,
//! so that checks a tree to the bottom.

mod amqp;
mod message;
mod stream;

use arbitrary::{Result, Unstructured};

/// Takes `data` as the choices that make up a publish, a message or some Stream frames.
pub fn check(data: &[u8]) {
    let Some((mode, choices)) = data.split_first() else { return };
    let build = [amqp::content, message::message, stream::entries, stream::commands];
    // An error means that the choices ran out.
    let _ = build[usize::from(*mode) % build.len()](&mut Unstructured::new(choices));
}

/// A few items.
fn several<'a, T>(
    u: &mut Unstructured<'a>,
    mut item: impl FnMut(&mut Unstructured<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    (0..u.int_in_range(0..=6)?).map(|_| item(u)).collect()
}

/// Some bytes, often about as many as a one-byte length can count.
fn bytes<'a>(u: &mut Unstructured<'a>) -> Result<&'a [u8]> {
    let len = match u.arbitrary::<u8>()? {
        short @ ..224 => usize::from(short % 40),
        long => usize::from(long) + 10,
    };
    u.bytes(len.min(u.len()))
}
