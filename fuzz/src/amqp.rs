//! AMQP 0-9-1 frames.

use harewire_codec::amqp::{Frame, Frames, Method, Table};
use harewire_codec::{DecodeErrorKind, Limits};

use crate::{limits, serializes, tables};

crate::framing::framing_checks!();

/// Reads `data` as frames, and again as one frame with its size and end marker repaired.
pub fn check(data: &[u8]) {
    decode_all(data, check_frame);
    if let [kind, a, b, _, _, _, _, payload @ .., _] = data {
        let size = (payload.len() as u32).to_be_bytes();
        let repaired = [&[*kind, *a, *b], &size[..], payload, &[0xce]].concat();
        if repaired != data {
            decode_all(&repaired, check_frame);
        }
    }
}

fn check_frame(frame: Frame<'_>, wire: &[u8]) {
    let encoded = encode(frame);
    if let Frame::Method { method, .. } = frame {
        // The spare bits beside a method's flags are all that may be lost.
        assert_eq!(encoded.len(), wire.len());
        assert!(encoded.iter().zip(wire).all(|(ours, theirs)| ours & !theirs == 0));
        let (class, id) = (method.class_id(), method.method_id());
        assert_eq!(wire[7..11], (u32::from(class) << 16 | u32::from(id)).to_be_bytes());
        assert!(!(method.expects_reply() && method.answers(class, id.wrapping_sub(1))));
    } else {
        assert_eq!(encoded, wire);
    }

    let (mut out, len) = (Vec::new(), wire.len() as u32);
    assert!(frame.encode_within(&mut out, len - 1).is_err() && out.is_empty());
    assert!(frame.encode_within(&mut out, len).is_ok() && out == encoded);

    assert_eq!(frame.validate(&limits()).map_err(|error| error.kind()), walk(frame));
    assert_eq!(serializes(&frame), frame.validate(&Limits::default()).is_ok());
}

fn walk(frame: Frame<'_>) -> Result<(), DecodeErrorKind> {
    match frame {
        Frame::Method { method, .. } => tables::walk(table_of(method).into(), 0),
        Frame::Header { header, .. } => tables::walk_properties(header.properties),
        _ => Ok(()),
    }
}

fn table_of(method: Method<'_>) -> Table<'_> {
    match method {
        Method::ConnectionStart(start) => start.server_properties,
        Method::ConnectionStartOk(start_ok) => start_ok.client_properties,
        Method::ExchangeDeclare(declare) => declare.arguments,
        Method::ExchangeBind(bind) => bind.arguments,
        Method::ExchangeUnbind(unbind) => unbind.arguments,
        Method::QueueDeclare(declare) => declare.arguments,
        Method::QueueBind(bind) => bind.arguments,
        Method::QueueUnbind(unbind) => unbind.arguments,
        Method::BasicConsume(consume) => consume.arguments,
        _ => Table::EMPTY,
    }
}
