//! A server refuses any request by its code.

use harewire_codec::stream::command;
use harewire_codec::stream::{Frame, OffsetSpec, PublishBuilder, ResponseCode, Side, StringsBuf};

use super::{frame, opened, rabbitmq};
use crate::connection::NOTHING;
use crate::support::stream_frames;

const CODE: ResponseCode = ResponseCode::STREAM_DOES_NOT_EXIST;

#[test]
fn each_request_gets_its_own_response_with_the_code() {
    let (_, mut server) = opened();
    let requests: [Frame<'_>; 14] = [
        command::DeclarePublisher::default().into(),
        command::QueryPublisherSequence::default().into(),
        command::DeletePublisher::default().into(),
        command::Subscribe::default().into(),
        command::QueryOffset::default().into(),
        command::Unsubscribe::default().into(),
        command::ResolveOffsetSpec::default().into(),
        command::Create::default().into(),
        command::Delete::default().into(),
        command::StreamStats::default().into(),
        command::Route::default().into(),
        command::Partitions::default().into(),
        command::CreateSuperStream::default().into(),
        command::DeleteSuperStream::default().into(),
    ];
    for request in requests {
        server.refuse(request.with_correlation_id(7), CODE).unwrap();
        let wire = server.written();
        let [response] = stream_frames(&wire, Side::Server)[..] else { panic!("{request:?}") };
        assert!(response.answers(request.key()));
        assert_eq!((response.correlation_id(), response.response_code()), (Some(7), Some(CODE)));
    }
}

#[test]
fn commands_with_no_response_are_refused_in_their_own_way() {
    let (mut client, mut server) = opened();
    let mut wire = Vec::new();
    let mut publish = PublishBuilder::new(&mut wire, 3, 0);
    (1..=5).for_each(|id| publish.push(id, "x").unwrap());
    drop(publish);
    server.refuse(stream_frames(&wire, Side::Client)[0], CODE).unwrap();
    server.refuse(command::Credit { subscription_id: 4, credit: 1 }, CODE).unwrap();
    server.refuse(command::StoreOffset::default(), CODE).unwrap();
    let (wire, mut ids) = (server.written(), Vec::new());
    assert_eq!(client.feed(&wire), ["refused 5", "no credit 2"]);
    client
        .handle(&wire, |_, event| ids.push((event.publisher_id(), event.subscription_id())))
        .unwrap();
    assert_eq!(ids, [(Some(3), None), (None, Some(4))]);
}

#[test]
fn only_a_clients_request_can_be_refused_and_only_with_a_failure() {
    let (_, mut server) = opened();
    server.refuse(command::Delete::default(), ResponseCode::OK).unwrap_err();
    server.refuse(command::DeleteResponse::default(), CODE).unwrap_err();
    server.refuse(command::ConsumerUpdate::default(), CODE).unwrap_err();
    server.refuse(command::Close::default(), CODE).unwrap_err();
    assert_eq!(server.sent(), NOTHING);
}

#[test]
#[ignore = "needs a broker"]
fn refusals_are_rabbitmqs_byte_for_byte() {
    let (mut live, (_, mut server)) = (rabbitmq(), opened());
    let (stream, reference) = ("no-such-stream".into(), "name".into());
    let streams = StringsBuf::from_items(["no-such-stream"]).unwrap();
    let requests: [Frame<'_>; 8] = [
        command::DeclarePublisher { stream, ..Default::default() }.into(),
        command::QueryPublisherSequence { stream, reference, ..Default::default() }.into(),
        command::Subscribe::new(0, stream, OffsetSpec::First, 1).into(),
        command::QueryOffset { stream, reference, ..Default::default() }.into(),
        command::Delete { stream, ..Default::default() }.into(),
        command::Metadata { streams: streams.view(), ..Default::default() }.into(),
        command::Partitions { super_stream: stream, ..Default::default() }.into(),
        command::Route { super_stream: stream, ..Default::default() }.into(),
    ];
    for request in requests {
        let request = request.with_correlation_id(live.end.call(request).unwrap());
        let mut answer = None;
        while answer.is_none() {
            let bytes = live.exchange();
            let handled = live.end.handle(&bytes, |_, event| {
                if let harewire_codec::stream::ClientEvent::Response {
                    correlation_id,
                    response,
                    ..
                } = event
                {
                    assert_eq!(Some(correlation_id), request.correlation_id());
                    // Old brokers answer two requests under the request's own key.
                    let mut wire = frame(response);
                    wire[4] |= 0x80;
                    answer = Some(wire);
                }
            });
            handled.unwrap();
        }
        server.refuse(request, CODE).unwrap();
        assert_eq!(Some(server.written()), answer, "{request:?}");
    }
}
