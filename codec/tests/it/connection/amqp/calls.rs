//! Channel numbers, tokens, confirm numbers and the broker's news.

use harewire_codec::SendError;
use harewire_codec::amqp::{ClientEvent, Method, Properties, ServerEvent, UnknownMethod};
use harewire_codec::amqp::{basic, channel, confirm, connection, queue};

use super::{client, declare, join, join_with_channels, method, opened, server};
use crate::connection::NOTHING;

#[test]
fn nothing_is_sent_before_the_login_is_done() {
    let mut client = client(|_| ());
    assert_eq!(client.open_channel(), Err(SendError::NotOpen));
    assert_eq!(client.update_secret("new"), Err(SendError::NotOpen));
    assert_eq!(client.close(&Default::default()), Err(SendError::NotOpen));
    assert_eq!(client.sent(), ["0 protocol-header"]);
}

#[test]
fn channel_numbers_are_taken_in_turn_until_they_run_out() {
    let (mut client, mut server) =
        join_with_channels(client(|o| o.handshake.channel_max = 3), server(|_| ()));
    client.close_channel(1, &Default::default()).unwrap();
    assert_eq!(server.hear(&mut client), ["1 closed 200"]);
    assert_eq!(client.hear(&mut server), ["1 reply channel.close-ok", "1 closed"]);

    assert_eq!([(); 2].map(|()| client.open_channel().unwrap().0), [3, 1]);
    assert_eq!(client.open_channel().unwrap_err().to_string(), "all 3 channels are open");
    assert_eq!(server.hear(&mut client), ["3 opened", "1 opened"]);
}

#[test]
fn with_no_maximum_every_number_can_be_opened() {
    let (mut client, mut server) = join(client(|_| ()), server(|o| o.channel_max = 0));
    assert!((1..=u16::MAX).all(|number| client.open_channel().unwrap().0 == number));
    assert!(matches!(client.open_channel(), Err(SendError::Exhausted { count: 65_535, .. })));
    assert_eq!(server.hear(&mut client).last().unwrap(), "65535 opened");
    assert_eq!(client.hang_up()[65_534], "65535 unanswered");
}

#[test]
fn a_reply_carries_the_token_of_the_oldest_request_of_its_kind_on_its_channel() {
    let (mut client, mut server) = opened();
    let chosen_at_run_time = Method::from(basic::Qos::default());
    let tokens = [
        client.call(1, declare("a")).unwrap(),
        client.call(1, chosen_at_run_time).unwrap(),
        client.call(2, declare("b")).unwrap(),
        client.send(1, declare("c")).unwrap().unwrap(),
        client.call(1, basic::Get::default()).unwrap(),
        client.call(1, basic::Get::default()).unwrap(),
        client.update_secret("new").unwrap(),
    ];
    assert_eq!(server.hear(&mut client).last().unwrap(), "0 request connection.update-secret");
    server.send(0, connection::UpdateSecretOk {}).unwrap();
    server.send(2, queue::DeclareOk::default()).unwrap();
    server.send(1, basic::QosOk {}).unwrap();
    server.send_message(1, basic::GetOk::default(), Properties::EMPTY, "x").unwrap();
    server.send(1, queue::DeclareOk::default()).unwrap();
    server.send(1, basic::GetEmpty::default()).unwrap();
    server.send(1, queue::DeclareOk::default()).unwrap();

    let mut answered = Vec::new();
    let note = |_: &mut _, event: ClientEvent<'_>| match event {
        ClientEvent::Reply { token, channel, reply, frame, .. } => {
            assert_eq!(frame.as_bytes(), method(channel, reply));
            assert_eq!(frame.detach().as_bytes(), frame.as_bytes());
            answered.push(token);
        }
        ClientEvent::Fetched { token, .. } => answered.push(token),
        other => panic!("{other:?}"),
    };
    client.handle(&server.written(), note).unwrap();
    assert_eq!(answered, [6, 2, 1, 4, 0, 5, 3].map(|index| tokens[index]));
    assert_eq!(client.hang_up(), ["error: Dropped"]);
}

fn consume<'a>(queue: &'a str, tag: &'a str) -> basic::Consume<'a> {
    basic::Consume { queue: queue.into(), consumer_tag: tag.into(), ..Default::default() }
}

fn cancel(tag: &str) -> basic::Cancel<'_> {
    basic::Cancel { consumer_tag: tag.into(), nowait: false }
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_answers_every_request_that_is_under_way() {
    let mut live = super::rabbitmq(client(|_| ()));
    let queue = harewire_testbed::unique_name("replies");
    live.end.call(1, queue::Declare { exclusive: true, ..declare(&queue) }).unwrap();
    live.until("1 reply queue.declare-ok");
    for requests in [
        [consume(&queue, "a").into(), consume(&queue, "").into(), basic::Qos::default().into()],
        [cancel("a").into(), cancel("unknown").into(), Method::from(consume(&queue, "b"))],
    ] {
        requests.into_iter().for_each(|request| _ = live.end.call(1, request).unwrap());
        let mut seen = Vec::new();
        while seen.len() < requests.len() {
            seen.extend(live.next().into_iter().filter(|event| event != "1 consumer ended"));
        }
        assert!(seen.iter().all(|event| event.starts_with("1 reply")), "{seen:?}");
    }
    assert_eq!(live.end.hang_up(), ["error: Dropped"]);
}

#[test]
fn what_would_cost_the_connection_is_refused_and_leaves_no_trace() {
    let (mut client, mut server) = opened();
    let nowait = queue::Declare { nowait: true, ..declare("a") };
    for (outcome, expected) in [
        (client.call(1, nowait).err(), "queue.declare gets no reply"),
        (client.call(1, basic::Ack::default()).err(), "basic.ack gets no reply"),
        (client.send(1, basic::Publish::default()).err(), "basic.publish has content"),
        (client.call(0, declare("a")).err(), "queue.declare belongs on a channel"),
        (client.call(1, connection::Close::default()).err(), "connection.close belongs on the"),
        (client.call(3, declare("a")).err(), "channel 3 is not open"),
        (client.close_channel(0, &Default::default()).err(), "channel 0 is not open"),
        (client.call(1, channel::Open::default()).err(), "channel.open is for a number that is in"),
        (client.call(2048, channel::Open::default()).err(), "channel.open is for a number above"),
        (client.call(1, declare(&"é".repeat(128))).err(), "cannot write queue.declare queue"),
        (client.update_secret(vec![0; 131_072]).err(), "cannot write connection.update-secret"),
        (server.send(1, basic::Deliver::default()).err(), "basic.deliver has content"),
        (server.send(0, basic::Ack::default()).err(), "basic.ack belongs on another channel"),
        (server.send(3, basic::Ack::default()).err(), "channel 3 is not open"),
    ] {
        let text = outcome.expect(expected).to_string();
        assert!(text.starts_with(expected), "{text}");
    }
    assert!(client.output().is_empty() && server.output().is_empty());
    assert_eq!(client.send(1, nowait), Ok(None));
    assert_eq!(client.hang_up(), ["error: Dropped"], "no request is left over");
}

#[test]
fn both_sides_number_publishes_from_confirm_select_on() {
    let (mut client, mut server) = opened();
    let publish = |client: &mut super::Client, channel, key: &str| {
        let method = basic::Publish { routing_key: key.into(), ..Default::default() };
        client.publish(channel, method, Properties::EMPTY, "x")
    };
    assert_eq!(publish(&mut client, 1, ""), Ok(None));
    client.call(1, confirm::Select::default()).unwrap();
    assert_eq!(publish(&mut client, 1, ""), Ok(Some(1)));
    assert!(publish(&mut client, 1, &"k".repeat(256)).is_err());
    client.send(1, confirm::Select { nowait: true }).unwrap();
    assert_eq!(publish(&mut client, 2, ""), Ok(None));
    assert_eq!(publish(&mut client, 1, ""), Ok(Some(2)));

    let mut numbers = Vec::new();
    let note = |_: &mut _, event: ServerEvent<'_>| {
        if let ServerEvent::Publish { number, .. } = event {
            numbers.push(number);
        }
    };
    server.handle(&client.written(), note).unwrap();
    assert_eq!(numbers, [None, Some(1), None, Some(2)]);

    server.send(1, basic::Nack { delivery_tag: 2, ..Default::default() }).unwrap();
    server.send(1, basic::Ack { delivery_tag: 1, multiple: true }).unwrap();
    assert_eq!(client.hear(&mut server), ["1 nack 2", "1 ack 1"]);
}

#[test]
fn a_cancel_is_an_event_and_is_answered_if_it_asks_for_that() {
    let (mut client, mut server) = opened();
    assert!(server.client_can("consumer_cancel_notify"));
    for (nowait, answer) in [(true, ""), (false, "1 basic.cancel-ok")] {
        server.send(1, basic::Cancel { consumer_tag: "c".into(), nowait }).unwrap();
        assert_eq!(client.hear(&mut server), ["1 cancelled c"]);
        assert_eq!(client.sent().concat(), answer);
    }
}

#[test]
fn an_alarm_is_an_event_and_a_state() {
    let (mut client, mut server) = opened();
    server.send(0, connection::Blocked { reason: "low on memory".into() }).unwrap();
    assert_eq!(client.hear(&mut server), ["blocked low on memory"]);
    assert_eq!(client.blocked(), Some("low on memory"));
    server.send(0, connection::Unblocked {}).unwrap();
    assert_eq!(client.hear(&mut server), ["unblocked"]);
    assert_eq!(client.blocked(), None);
}

#[test]
fn any_other_method_reaches_the_application() {
    let (mut client, mut server) = opened();
    server.send(1, UnknownMethod { class_id: 99, method_id: 1, arguments: b"?" }).unwrap();
    server.send(1, basic::QosOk {}).unwrap();
    let expected = ["1 method unknown", "1 method basic.qos-ok"];
    assert_eq!(client.hear(&mut server), expected);
    assert_eq!(client.sent(), NOTHING);
}

#[test]
fn channel_flow_is_answered_and_stops_publishing_on_its_channel() {
    let (mut client, _) = opened();
    for active in [false, true] {
        assert_eq!(client.feed(&method(1, channel::Flow { active })), ["1 method channel.flow"]);
        assert_eq!(
            (client.sent().concat(), client.is_paused(1)),
            ("1 channel.flow-ok".into(), !active)
        );
        let mut publish =
            |channel| client.publish(channel, Default::default(), Properties::EMPTY, "x");
        assert_eq!(publish(1), if active { Ok(None) } else { Err(SendError::ChannelPaused(1)) });
        assert_eq!(publish(2), Ok(None));
        client.written();
    }
}
