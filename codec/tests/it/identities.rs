//! Who sends each frame, its numbers, and keeping it.

use harewire_codec::amqp::{self, Method, Side, basic, connection, exchange};
use harewire_codec::stream::{self, command};
use harewire_codec::{EncodeErrorKind, Limits};

#[test]
fn the_numbers_are_those_on_the_wire() {
    assert_eq!((basic::CLASS_ID, basic::Publish::METHOD_ID), (60, 40));
    assert_eq!((exchange::CLASS_ID, exchange::UnbindOk::METHOD_ID), (40, 51));
    assert!(matches!(Method::from(connection::CloseOk {}).class_id(), connection::CLASS_ID));
    assert_eq!([command::Publish::KEY, command::Deliver::KEY], [2, 8]);
    assert_eq!([command::Route::KEY, command::RouteResponse::KEY], [0x18, 0x8018]);
}

#[test]
fn a_frame_above_the_default_limit_can_be_kept() {
    let payload = vec![7; Limits::default().amqp_frame_size];
    let frame = amqp::Frame::Body { channel: 1, payload: &payload };
    assert_eq!(amqp::OwnedFrame::try_from(frame).unwrap().view(), frame);
}

#[test]
fn an_old_response_is_kept_as_a_response() {
    let layout = command::ResponseLayout::RequestKey;
    let frame = stream::Frame::from(command::RouteResponse { layout, ..Default::default() });
    assert_eq!(frame.sender(), Some(Side::Server));
    assert_eq!(stream::OwnedFrame::try_from(frame).unwrap().view(), frame);
}

#[test]
fn a_frame_that_could_not_be_viewed_again_is_not_kept() {
    let method = amqp::UnknownMethod { class_id: 60, method_id: 80, arguments: b"?" };
    let error = amqp::OwnedFrame::try_from(amqp::Frame::method(1, method)).unwrap_err();
    assert_eq!(error.kind(), EncodeErrorKind::Unreadable);

    let command = stream::UnknownCommand { key: command::Credit::KEY, version: 1, body: b"?" };
    let error = stream::OwnedFrame::try_from(stream::Frame::from(command)).unwrap_err();
    assert_eq!(error.kind(), EncodeErrorKind::Unreadable);
}

#[test]
fn credentials_are_equal_if_they_log_in_alike() {
    use harewire_codec::Credentials;

    let answering = Credentials::external().with_responder(|_| None);
    let distinct = [
        Credentials::plain("guest", "guest"),
        Credentials::plain("guest", "other"),
        Credentials::plain("other", "guest"),
        Credentials::amqplain("guest", "guest"),
        Credentials::external(),
        Credentials::external().or(Credentials::default()),
        Credentials::external().with_responder(|_| None),
        answering.clone(),
    ];
    let mut set = std::collections::HashSet::from(distinct);
    assert_eq!(set.len(), 8);
    set.extend([Credentials::default(), Credentials::custom("PLAIN", "\0guest\0guest"), answering]);
    assert_eq!(set.len(), 8);
}
