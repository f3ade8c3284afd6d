//! Correlation ids, publishes, credit and the broker's news.

use std::time::Duration;

use bytes::Bytes;
use harewire_codec::SendError;
use harewire_codec::stream::command::{self, PublishFailure};
use harewire_codec::stream::{ClientEvent, Frame, ListBuf, OffsetSpec, UnknownCommand};

use super::{Client, Server, client, deliver, frame, join, opened, response, server};
use crate::connection::NOTHING;
use crate::support::allocator::allocated;

const DELETE: u16 = command::Delete::KEY;

/// Both ends, with subscription 0 made under this credit.
fn subscribed(credit: u16) -> (Client, Server) {
    let (mut client, mut server) = opened();
    let id = client.call(command::Subscribe::new(0, "s", OffsetSpec::First, credit)).unwrap();
    assert_eq!(server.hear(&mut client), ["request subscribe"]);
    server.send(command::SubscribeResponse { correlation_id: id, ..Default::default() }).unwrap();
    assert_eq!(client.hear(&mut server), ["subscribe-response 1"]);
    (client, server)
}

#[test]
fn responses_are_matched_by_their_ids_in_any_order_and_only_once() {
    let (mut client, _) = opened();
    let delete = command::Delete { correlation_id: 77, stream: "s".into() };
    let ids = [client.call(delete), client.call(Frame::from(delete)), client.call(delete)];
    assert_eq!(ids, [Ok(1), Ok(2), Ok(3)]);
    let wire = [response(DELETE, 3, 2), response(DELETE, 1, 1), response(DELETE, 3, 1)].concat();
    assert_eq!(client.feed(&wire), ["delete-response 2", "delete-response 1"]);
    assert_eq!(client.hang_up(), ["unanswered 2", "error: Dropped"]);
}

#[test]
fn a_forgotten_request_has_no_outcome() {
    let (mut client, _) = opened();
    for _ in 0..2 {
        let id = client.call(command::Delete::default()).unwrap();
        client.forget(id);
    }
    let id = client.close(&Default::default()).unwrap();
    client.forget(id);
    let wire = [response(DELETE, 1, 1), response(command::Close::KEY, id, 1)].concat();
    assert_eq!(client.feed(&wire), ["closed"]);
}

#[test]
fn what_would_cost_the_connection_is_refused_and_leaves_no_trace() {
    assert_eq!(client(|_| ()).call(command::Delete::default()), Err(SendError::NotOpen));
    let (mut client, _) = join(client(|o| o.handshake.frame_max = 1000), server(|_| ()));
    let (long, huge) = ("r".repeat(256), "s".repeat(1000));
    let (reference, stream) = (long.as_str().into(), huge.as_str().into());
    for (outcome, expected) in [
        (client.call(command::Credit::default()).err(), "credit gets no response"),
        (client.send(command::Credit { subscription_id: 0, credit: -1 }).err(), "credit must not"),
        (
            client.send(command::StoreOffset { reference, ..Default::default() }).err(),
            "store-offset has a reference of over 255 bytes",
        ),
        (
            client.call(command::DeclarePublisher { stream, ..Default::default() }).err(),
            "cannot write declare-publisher",
        ),
        (
            client.call(command::ResolveOffsetSpec::default()).err(),
            "this broker's version does not",
        ),
    ] {
        let text = outcome.expect(expected).to_string();
        assert!(text.starts_with(expected), "{text}");
    }
    assert_eq!(client.sent(), NOTHING);
    assert_eq!(client.reserve_publisher_id(), Ok(0));
    assert_eq!(client.hang_up(), ["error: Dropped"], "no request is left over");
}

#[test]
fn entries_are_split_by_encoded_size_and_one_that_can_never_fit_fails_alone() {
    let (mut client, mut server) = join(client(|o| o.handshake.frame_max = 1000), server(|_| ()));
    // A frame takes 9 bytes and an entry 12 more than its message.
    let sizes = [483, 484, 980, 484, 484, 979];
    let fitted =
        client.publish(0, |entries| sizes.map(|n| entries.push(1, &vec![0; n][..]).is_ok()));
    assert_eq!(fitted, Ok([true, true, false, true, true, true]));
    assert_eq!(server.hear(&mut client), ["publish 2", "publish 1", "publish 1", "publish 1"]);
}

#[test]
fn the_brokers_news_are_events() {
    let (mut client, mut server) = opened();
    let ids = ListBuf::<u64>::from_items([3u64, 1]).unwrap();
    let failures = ListBuf::<PublishFailure>::from_items([PublishFailure::default()]).unwrap();
    server.send(command::PublishConfirm { publisher_id: 0, publishing_ids: ids.view() }).unwrap();
    server.send(command::PublishError { publisher_id: 0, errors: failures.view() }).unwrap();
    server.send(command::MetadataUpdate { stream: "s".into(), ..Default::default() }).unwrap();
    server.send(command::CreditResponse::default()).unwrap();
    server.send(UnknownCommand { key: 99, version: 1, body: b"?" }).unwrap();
    let expected = ["confirm [3, 1]", "refused 1", "update s", "no credit 1", "command unknown"];
    assert_eq!(client.hear(&mut server), expected);
}

#[test]
fn a_consumer_update_is_answered_under_the_servers_id_though_ours_is_the_same() {
    let (mut client, mut server) = opened();
    assert_eq!(client.call(command::Delete::default()), Ok(1));
    client.written();
    let update = command::ConsumerUpdate { active: true, ..Default::default() };
    assert_eq!(server.send(update), Ok(Some(1)));
    let answer = |client: &mut harewire_codec::stream::ClientConnection, event: ClientEvent<'_>| {
        let ClientEvent::ConsumerUpdate(update) = event else { panic!("{event:?}") };
        assert_eq!(client.send(update.respond(OffsetSpec::Last)), Ok(None));
    };
    client.handle(&server.written(), answer).unwrap();
    let wire = client.written();
    let expected =
        command::ConsumerUpdate { correlation_id: 1, ..update }.respond(OffsetSpec::Last);
    assert_eq!(wire, frame(expected));
    assert_eq!(server.feed(&wire), ["request consumer-update-response"]);
    assert_eq!(client.hang_up(), ["unanswered 1", "error: Dropped"]);
}

#[test]
fn credit_comes_back_as_chunks_are_finished() {
    let (mut client, mut server) = subscribed(4);
    (0..4).for_each(|_| deliver(&mut server, 0, b"x"));
    assert_eq!(client.hear(&mut server), ["delivery 0"; 4]);
    assert_eq!(client.sent(), NOTHING);
    // The broker resumes only above half of the initial credit, so three come back at once.
    (0..9).for_each(|_| client.finish_chunk(0));
    assert_eq!(client.sent(), ["credit 1"; 3]);
    deliver(&mut server, 0, b"x");
    client.hear(&mut server);
    assert_eq!(client.sent(), ["credit 1"]);

    // A subscription that is being ended gets none, and neither does one that never was.
    client.call(command::Unsubscribe::default()).unwrap();
    (0..3).for_each(|_| deliver(&mut server, 0, b"x"));
    assert_eq!(client.hear(&mut server), ["delivery 0"; 3]);
    [0, 0, 0, 1].into_iter().for_each(|id| client.finish_chunk(id));
    assert_eq!(client.sent(), ["unsubscribe"]);
}

#[test]
fn a_chunk_is_the_same_wherever_its_reads_are_split() {
    let (mut client, mut server) = subscribed(1);
    deliver(&mut server, 0, b"hello");
    let wire = server.written();
    for cut in 0..wire.len() {
        assert_eq!(client.feed(&wire[..cut]), NOTHING);
        assert_eq!(client.input_wanted(&client.kept), if cut < 4 { 4 } else { wire.len() });
        assert_eq!(client.feed(&wire[cut..]), ["delivery 0"]);
    }
}

#[test]
fn a_chunk_is_received_kept_and_paid_for_without_allocating() {
    let (mut client, mut server) = subscribed(1);
    deliver(&mut server, 0, b"hello");
    let wire = Bytes::from(server.written());
    let mut round = || {
        let event = client.handle_input(&mut &wire[..], Duration::ZERO);
        let Ok(Some(ClientEvent::Delivery { deliver, frame, .. })) = event else {
            panic!("{event:?}")
        };
        let kept = frame.keep(&wire);
        assert_eq!((kept.view(), kept.as_bytes().as_ptr()), (deliver.into(), wire.as_ptr()));
        client.finish_chunk(0);
        assert_eq!(client.output().len(), 11);
        client.output().write_to(&mut std::io::sink()).unwrap();
    };
    round();
    assert_eq!(allocated(round), 0);
}
