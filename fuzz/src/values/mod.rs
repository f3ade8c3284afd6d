//! Everything that is built from values, read back.
//!
//! Each container is compared with its values as it is built. Containers compare by their bytes,
//! so that checks a tree to the bottom.

mod amqp;
mod choices;
mod message;
mod stream;

use arbitrary::Unstructured;

/// Takes `data` as the choices that make up a publish, a message or some Stream frames.
pub fn check(data: &[u8]) {
    let Some((mode, choices)) = data.split_first() else { return };
    let build = [amqp::content, message::message, stream::entries, stream::commands];
    // An error means that the choices ran out.
    let _ = build[usize::from(*mode) % build.len()](&mut Unstructured::new(choices));
}
