//! Generated values, built again from their parts and read back.
//!
//! Each container is compared with its values as it is built. Containers compare by their bytes,
//! so that checks a tree to the bottom.

mod amqp;
mod message;
mod stream;

use arbitrary::Unstructured;

/// Takes `data` as the choices that make up a frame, a message or a conversation.
pub fn check(data: &[u8]) {
    let Some((mode, choices)) = data.split_first() else { return };
    let checks = [
        amqp::frame,
        amqp::content,
        amqp::conversation,
        message::message,
        stream::frame,
        stream::entries,
        stream::conversation,
    ];
    let check = checks[usize::from(*mode) % checks.len()];
    check(&mut Unstructured::new(choices)).expect("any choices give a value");
}
