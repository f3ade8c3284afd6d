//! Stream publishers, and subscriptions with manual credit.

use harewire_client::ErrorKind;
use harewire_client::codec::stream::{Frame, OffsetSpec, command};
use harewire_client::stream::{Connection, Event, Options};

use crate::script;
use crate::support::*;

fn on(stream: &str) -> command::DeclarePublisher<'_> {
    command::DeclarePublisher { stream: stream.into(), ..Default::default() }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_publisher_gets_its_own_confirms_and_ends_with_its_reason() {
    let (connection, _) = Connection::connect(&stream_options()).await.unwrap();
    let name = new_stream(&connection, "").await;
    let mut tasks = tokio::task::JoinSet::new();
    for first in [100, 200, 300] {
        let (publisher, mut events) = connection.publisher(on(&name)).await.unwrap();
        tasks.spawn(async move {
            for id in first..first + 50 {
                publisher.publish(|frames| frames.push(id, "x")).await.unwrap().unwrap();
            }
            assert_eq!(confirmed(&mut events, 50).await, Vec::from_iter(first..first + 50));
            (publisher, events)
        });
    }
    let mut publishers = tasks.join_all().await;
    publishers[0].0.close().await.unwrap();
    let (other, _) = Connection::connect(&stream_options()).await.unwrap();
    other.call(command::Delete { correlation_id: 0, stream: name.as_str().into() }).await.unwrap();

    let kinds = [ErrorKind::ClosedLocally, ErrorKind::Cancelled, ErrorKind::Cancelled];
    for ((publisher, events), kind) in publishers.iter_mut().zip(kinds) {
        assert_eq!(event!(*events, Event::Closed(cause) => cause).kind(), kind);
        assert!(events.next().await.is_none());
        assert_eq!(publisher.publish(|_| ()).await.unwrap_err().kind(), kind);
    }
    connection.close().await.unwrap();
}

#[tokio::test]
async fn publisher_ids_run_out_and_come_back() {
    let (connection, _) = Connection::connect(&stream_options()).await.unwrap();
    let (name, mut held) = (new_stream(&connection, "").await, Vec::new());
    connection.publisher(on("no-such-stream")).await.unwrap_err();
    abandon(connection.publisher(on(&name))).await;
    connection.call(command::Metadata::default()).await.unwrap();
    for _ in 0..255 {
        held.push(connection.publisher(on(&name)).await.unwrap());
    }
    assert_eq!(connection.publisher(on(&name)).await.unwrap_err().kind(), ErrorKind::Full);
    let (publisher, _) = held.swap_remove(7);
    publisher.close().await.unwrap();
    assert_eq!(connection.publisher(on(&name)).await.unwrap().0.id(), publisher.id());
}

#[tokio::test]
async fn manual_credit_lets_through_what_is_granted_and_no_more() {
    let (connection, mut events) = Connection::connect(&stream_options()).await.unwrap();
    let name = new_stream(&connection, "").await;
    for id in 1..=6 {
        connection.publish(0, |frames| frames.push(id, "x")).await.unwrap().unwrap();
        confirmed(&mut events, 1).await;
    }
    let request = command::Subscribe::new(0, &name, OffsetSpec::First, 1);
    let mut subscription = connection.subscribe(request).await.unwrap();
    let credit = subscription.manual_credit();
    credit.grant(2);
    for _ in 0..3 {
        assert!(matches!(subscription.next().await, Some(Ok(Event::Delivery(_)))));
    }
    assert!(subscription.try_next().is_none());
    subscription.cancel().await.unwrap();
    assert_eq!(subscription.next().await.unwrap().unwrap_err().kind(), ErrorKind::ClosedLocally);

    // The broker would answer credit for an unknown subscription.
    credit.grant(u16::MAX);
    connection.close().await.unwrap();
    event!(events, Event::Closed(_) => ());
}

#[tokio::test(start_paused = true)]
async fn a_dropped_subscription_answers_the_updates_that_its_owner_has_not() {
    let mut options = Options::default();
    options.handshake.heartbeat = Some(0);
    let (mut peer, connection, _events) = script::stream_of("4.2.5", &options).await;
    let script = async {
        let correlation_id = peer.expect_stream("subscribe").await;
        peer.command(command::SubscribeResponse { correlation_id, ..Default::default() }).await;
    };
    let request = command::Subscribe::new(0, "s", OffsetSpec::First, 1);
    let mut subscription = tokio::join!(connection.subscribe(request), script).0.unwrap();
    let update = |correlation_id| command::ConsumerUpdate {
        correlation_id,
        subscription_id: 0,
        active: true,
    };
    for id in 1..=3 {
        peer.command(update(id)).await;
    }
    for _ in 0..2 {
        subscription.next().await.unwrap().unwrap();
    }
    connection.try_send(update(1).respond(OffsetSpec::First)).unwrap();
    drop(subscription);
    peer.command(update(4)).await;

    let mut answered = Vec::new();
    while answered.len() < 4 {
        if let Frame::ConsumerUpdateResponse(response) = peer.stream_frame().await.unwrap().view() {
            answered.push(response.correlation_id);
        }
    }
    assert_eq!(answered, [1, 2, 3, 4]);
}
