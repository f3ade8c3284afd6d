//! Seeds, declarations, states and tokens.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use harewire_mock::Version;
use harewire_queues::codec::amqp::{ReplyCode, Table, basic, exchange, queue};
use harewire_queues::{Error, ErrorKind, Message, Outcome, Session, State, Token};
use harewire_testbed::{Direction, Relay, unique_name};

use crate::support::*;

on_every_broker!(
    the_next_seed_takes_over_and_the_states_are_reported,
    a_consumer_follows_its_server_named_queue_through_many_cuts,
    a_part_that_cannot_be_restored_does_not_hold_up_the_rest,
    a_conflict_ends_the_session_and_its_consumers,
    a_return_makes_the_session_declare_again,
    a_refused_request_is_not_remembered,
    tokens_are_renewed_on_open_connections,
);

async fn the_next_seed_takes_over_and_the_states_are_reported(site: Site) {
    let (first, states) = (Relay::to(site.relay.addr()), Arc::new(Mutex::new(Vec::new())));
    let seen = states.clone();
    let session = Session::builder()
        .seed(first.amqp_uri().parse().unwrap())
        .seed(site.relay.amqp_uri().parse().unwrap())
        .on_state(move |state| seen.lock().unwrap().push(state.clone()));
    let session = session.connect().await.unwrap();
    first.cut();
    until(|| states.lock().unwrap().len() == 3).await;
    session.close().await;
    assert_eq!(session.closed().await.kind(), ErrorKind::ClosedLocally);
    let states = states.lock().unwrap();
    let [
        State::Active { node: one, .. },
        State::Recovering { .. },
        State::Active { node: two, .. },
        State::Ended { .. },
    ] = &states[..]
    else {
        panic!("{states:?}");
    };
    assert_eq!([one, two], [&first.addr().to_string(), &site.relay.addr().to_string()]);
}

async fn a_consumer_follows_its_server_named_queue_through_many_cuts(site: Site) {
    let (session, name) = (site.session().await, unique_name("queues"));
    let (exchange, kind) = (name.as_str().into(), "fanout".into());
    session
        .call(exchange::Declare { exchange, kind, auto_delete: true, ..Default::default() })
        .await
        .unwrap();
    let declared =
        session.call(queue::Declare { exclusive: true, ..Default::default() }).await.unwrap();
    let first = declared.view().queue.to_string();
    session.bind(&first, &name, "").await.unwrap();
    let (mut consumer, publisher) =
        (consume(&session, &first).await, session.publisher().open().await.unwrap());
    for round in 1..=4 {
        site.relay.cut();
        until(|| {
            consumer.try_next().is_none() && consumer.counters().recoveries == u64::from(round)
        })
        .await;
        publisher.send(Message::new(&name, "", &round.to_string())).await.unwrap();
        publisher.flush().await.unwrap();
        assert_eq!(take(&mut consumer, 1).await, [round]);
    }
    assert_ne!(consumer.queues(), [first]);
}

async fn a_part_that_cannot_be_restored_does_not_hold_up_the_rest(site: Site) {
    let (session, outsider, theirs) =
        (site.session().await, site.outsider().await, unique_name("theirs"));
    let queue = new_queue(&session, "classic").await;
    outsider.declare_exchange(&theirs, "fanout").await.unwrap();
    session.bind(&queue, &theirs, "").await.unwrap();
    let (mut consumer, publisher) =
        (consume(&session, &queue).await, session.publisher().open().await.unwrap());
    outsider
        .call(exchange::Delete { exchange: theirs.as_str().into(), ..Default::default() })
        .await
        .unwrap();
    site.relay.cut();
    publisher.send(Message::new("", &queue, "1")).await.unwrap();
    assert_eq!(take(&mut consumer, 1).await, [1]);
    assert!(matches!(session.state(), State::Recovering { .. }));

    outsider.declare_exchange(&theirs, "fanout").await.unwrap();
    until(|| matches!(session.state(), State::Active { .. })).await;
    publisher.send(Message::new(&theirs, "", "2")).await.unwrap();
    publisher.close().await.unwrap();
}

async fn a_conflict_ends_the_session_and_its_consumers(site: Site) {
    let (session, outsider) = (site.session().await, site.outsider().await);
    let (changed, other) =
        (new_queue(&session, "classic").await, new_queue(&session, "classic").await);
    let mut consumer = consume(&session, &other).await;
    delete(&outsider, &changed).await;
    outsider.declare_queue(&changed, of_type("quorum").view()).await.unwrap();
    site.relay.cut();
    assert_eq!(session.closed().await.reply_code(), Some(ReplyCode::PRECONDITION_FAILED));
    let last = consumer.next().await.unwrap().unwrap_err();
    assert!(last.to_string().contains(&changed) && consumer.next().await.is_none(), "{last}");
}

async fn a_return_makes_the_session_declare_again(site: Site) {
    let session = site.session().await;
    let (queue, publisher) =
        (new_queue(&session, "classic").await, session.publisher().open().await.unwrap());
    delete(&site.outsider().await, &queue).await;
    let send = async || publisher.send(Message::new("", &queue, "")).await.unwrap().outcome().await;
    assert!(matches!(send().await, Outcome::Returned(_)));
    while send().await != Outcome::Confirmed {}
}

async fn a_refused_request_is_not_remembered(site: Site) {
    let session = site.session().await;
    let queue = new_queue(&session, "classic").await;
    let conflict = session.declare_queue(&queue, of_type("quorum").view()).await.unwrap_err();
    assert_eq!(
        (conflict.kind(), conflict.reply_code()),
        (ErrorKind::Refused, Some(ReplyCode::PRECONDITION_FAILED))
    );
    assert_eq!(
        session.call(basic::Qos::default()).await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert_eq!(
        session.bind("", "amq.direct", "").await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    site.relay.cut();
    until(|| site.relay.connections() > 1).await;
    await_ready(&session, &queue, 0).await;
}

async fn tokens_are_renewed_on_open_connections(site: Site) {
    site.relay.record();
    let seed = format!("amqp://guest:unused@{}", site.relay.addr()).parse().unwrap();
    let provider = || async { Ok(Token::new("guest", Duration::from_secs(1))) };
    let session = Session::builder().seed(seed).token_provider(provider).connect().await.unwrap();
    let publisher = session.publisher().open().await.unwrap();
    // The class and method of `connection.update-secret`, and the secret.
    let is_renewed =
        |sent: &Vec<u8>| sent.windows(13).any(|bytes| bytes == b"\0\x0a\0\x46\0\0\0\x05guest");
    until(|| site.relay.recorded(Direction::ToServer).iter().all(is_renewed)).await;
    publisher.send(Message::new("", "nowhere", "").mandatory(false)).await.unwrap();
    publisher.close().await.unwrap();
    assert_eq!(site.relay.connections(), 2);
}

#[tokio::test]
async fn a_wrong_login_or_a_failing_provider_fails_the_first_connect() {
    let broker = mock(Version::V4_2);
    let seed = format!("amqp://guest:hunter2@{}", broker.amqp_addr()).parse().unwrap();
    let builder = Session::builder().seed(seed);
    let refused = builder.clone().connect().await.unwrap_err();
    assert!(!format!("{builder:?} {refused:?}").contains("hunter2"));
    let failing = builder.token_provider(|| async { Err("no token today".into()) });
    assert!(failing.connect().await.unwrap_err().to_string().contains("no token today"));
}

#[tokio::test]
async fn everything_is_restored_after_a_restart_except_what_was_deleted() {
    for version in [Version::V4_2, Version::V4_3] {
        let (broker, calls) = (mock(version), Arc::new(AtomicU32::new(0)));
        let counted = calls.clone();
        let session =
            Session::builder().seed(broker.amqp_uri().parse().unwrap()).declare_with(move |_| {
                let is_second = counted.fetch_add(1, Relaxed) == 1;
                async move {
                    if is_second {
                        Err(Error::new(ErrorKind::Unavailable, "later"))
                    } else {
                        Ok(())
                    }
                }
            });
        let session = session.connect().await.unwrap();
        let mine = queue::Declare { queue: "mine".into(), exclusive: true, ..Default::default() };
        session.call(mine).await.unwrap();
        session.bind("mine", "amq.topic", "#").await.unwrap();
        session.declare_queue("deleted", Table::EMPTY).await.unwrap();
        delete(&session, "deleted").await;
        let (queue, durable) = ("passing".into(), true);
        session
            .call(queue::Declare { queue, durable, auto_delete: true, ..Default::default() })
            .await
            .unwrap();
        consume(&session, "passing").await.close().await.unwrap();
        let (mut consumer, publisher) =
            (consume(&session, "mine").await, session.publisher().open().await.unwrap());

        broker.restart();
        publisher.send(Message::new("amq.topic", "a.b", "1")).await.unwrap();
        in_time(publisher.close()).await.unwrap();
        assert_eq!(take(&mut consumer, 1).await, [1]);
        assert_eq!(broker.queue_names(), ["mine"]);
        assert!(calls.load(Relaxed) >= 3);
    }
}
