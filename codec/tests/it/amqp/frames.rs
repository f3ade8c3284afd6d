//! Single frames that the corpus lacks, and owning them.

use bytes::BytesMut;
use harewire_codec::amqp::{Frame, FrameBatch, Frames, Method, OwnedFrame};
use harewire_codec::amqp::{ReplyCode, Request, UnknownMethod, View, basic, channel, queue};
use harewire_codec::{DecodeErrorKind, Limits};
use serde_json::{json, to_value};

use crate::support::{amqp_frames, hex, owned_frames, rebuild, wire};

#[test]
fn flow_can_pause() {
    let bytes = hex("01 0001 00000005 0014 0014 00 ce");
    assert_eq!(amqp_frames(&bytes), [Frame::method(1, channel::Flow { active: false })]);
    assert_eq!(rebuild::amqp_frame(amqp_frames(&bytes)[0]), bytes);
}

#[test]
fn spare_bits_are_ignored() {
    let bytes = wire::amqp(1, 1, &hex("003c 0050 0000000000000007 fe"));
    let ack = basic::Ack { delivery_tag: 7, multiple: false };
    assert_eq!(amqp_frames(&bytes), [Frame::method(1, ack)]);
}

#[test]
fn an_unknown_method_can_be_forwarded() {
    let bytes = wire::amqp(1, 3, &hex("0063 000b cafe"));
    let method =
        Method::from(UnknownMethod { class_id: 99, method_id: 11, arguments: b"\xca\xfe" });
    let frame = Frame::method(3, method);
    assert_eq!(amqp_frames(&bytes), [frame]);
    assert_eq!(rebuild::amqp_frame(frame), bytes);
    assert_eq!(frame.validate(&Limits::default()), Ok(()));
    assert!(!method.expects_reply() && !method.answers(99, 10) && !method.has_content());
    let fields = json!({"class_id": 99, "method_id": 11, "arguments_hex": "cafe"});
    assert_eq!(
        to_value(frame).unwrap(),
        json!({"channel": 3, "name": "unknown", "fields": fields})
    );
}

#[test]
fn a_reply_code_without_a_name_survives() {
    assert_eq!(ReplyCode::default().to_string(), "200 (success)");
    assert_eq!(ReplyCode(404).to_string(), "404 (not-found)");
    assert_eq!(ReplyCode(999).to_string(), "999 (unknown)");
}

#[test]
fn a_request_selects_its_own_reply() {
    fn reply<R: Request>(_: R, method: Method<'_>) -> Option<<R::Reply as View>::View<'_>> {
        R::Reply::select(method)
    }
    let declared = queue::DeclareOk { queue: "q".into(), ..Default::default() };
    let (ok, empty) = (basic::GetOk::default(), basic::GetEmpty::default());
    assert_eq!(reply(queue::Declare::default(), declared.into()), Some(declared));
    assert_eq!(reply(queue::Declare::default(), ok.into()), None);
    assert_eq!(reply(basic::Get::default(), ok.into()), Some(basic::GetReply::Ok(ok)));
    assert_eq!(reply(basic::Get::default(), empty.into()), Some(basic::GetReply::Empty(empty)));
    assert_eq!(reply(basic::Get::default(), declared.into()), None);
}

#[test]
fn thousands_of_frames_in_one_read_are_one_batch() {
    let mut buffer = BytesMut::from(&wire::deliver(1).repeat(5000)[..]);
    buffer.extend_from_slice(&[1, 0]);
    let batch = FrameBatch::decode(&mut buffer, &Limits::default()).unwrap().unwrap();
    assert_eq!(batch.iter().filter(|frame| frame.unwrap().name() == "basic.deliver").count(), 5000);
    assert_eq!(buffer, [1, 0][..]);
}

#[test]
fn the_frames_before_a_broken_one_come_first() {
    let bytes = [wire::deliver(1), vec![9], wire::deliver(1)].concat();
    let mut frames = Frames::new(&bytes);
    assert!(frames.next().unwrap().is_ok());
    assert_eq!(frames.next().unwrap().unwrap_err().offset(), 24);
    assert_eq!((frames.next(), frames.consumed(), frames.remaining()), (None, 24, &bytes[24..]));

    let (mut buffer, limits) = (BytesMut::from(&bytes[..]), Limits::default());
    assert_eq!(FrameBatch::decode(&mut buffer, &limits).unwrap().unwrap().iter().count(), 1);
    let error = FrameBatch::decode(&mut buffer, &limits).unwrap_err();
    assert_eq!((error.kind(), error.offset()), (DecodeErrorKind::Unexpected(9), 0));
}

#[test]
fn a_body_is_shared_without_a_copy_or_detached_from_the_buffer() {
    let bytes = wire::amqp(3, 1, b"hello");
    let owned = owned_frames(&bytes).remove(0);
    let Frame::Body { payload, .. } = owned.view() else { unreachable!() };
    assert_eq!(owned.share(payload).as_ptr_range(), payload.as_ptr_range());
    assert_eq!(owned.share(b"elsewhere"), "elsewhere");

    let detached: OwnedFrame = owned.detach();
    assert_eq!(detached, owned);
    assert!(detached.as_bytes().is_unique());

    let batch = FrameBatch::decode(&mut bytes[..].into(), &Limits::default()).unwrap().unwrap();
    let Some(Ok(Frame::Body { payload, .. })) = batch.iter().next() else { unreachable!() };
    assert_eq!(batch.share(payload).as_ptr_range(), payload.as_ptr_range());
}
