//! What a connection holds follows what is open now, whatever it has carried.

use harewire_codec::amqp::{Frame, Method, Properties, basic, channel};
use harewire_codec::stream::{OffsetSpec, ResponseCode, ServerEvent, command};

use super::end::{Connection, End};
use super::{amqp, stream};
use crate::support::allocator::retained;

/// The heap that a connection holds, without the test's own read buffer.
fn held(mut end: End<impl Connection>) -> isize {
    end.kept = Vec::new();
    -retained(|| drop(end))
}

fn method<'a>(channel: u16, method: impl Into<Method<'a>>) -> Vec<u8> {
    let mut wire = Vec::new();
    Frame::method(channel, method).encode(&mut wire).unwrap();
    wire
}

#[test]
fn an_amqp_server_forgets_its_closed_channels() {
    let (_, mut server) = amqp::opened();
    for number in (3..5000).chain([u16::MAX]) {
        assert_eq!(server.feed(&method(number, channel::Open::default())).len(), 1);
        // Every other close crosses one of the server's, which the client never answers.
        if number % 2 == 0 {
            server.close_channel(number, &Default::default()).unwrap();
        }
        server.feed(&method(number, channel::Close::default()));
        server.written();
    }
    assert!(server.is_open());
    assert!(held(server) <= held(amqp::opened().1) + 100);
}

#[test]
fn an_amqp_client_forgets_its_closed_channels() {
    let (mut client, _) = amqp::opened();
    for _ in 0..2100 {
        let (number, _) = client.open_channel().unwrap();
        client.close_channel(number, &Default::default()).unwrap();
        let (opened, closed) = (channel::OpenOk::default(), channel::CloseOk {});
        assert_eq!(
            client.feed(&[method(number, opened), method(number, closed)].concat()).len(),
            3
        );
        client.written();
    }
    let (now, at_start) = (held(client), held(amqp::opened().0));
    assert!(now <= at_start + 2000, "{now} bytes, against {at_start}");
}

#[test]
fn the_highest_channel_number_costs_an_amqp_server_little() {
    let (_, mut server) = amqp::opened();
    assert_eq!(server.feed(&method(u16::MAX, channel::Open::default())), ["65535 opened"]);
    assert!(held(server) <= held(amqp::opened().1) + 10_000);
}

#[test]
fn stream_connections_forget_their_ended_subscriptions_and_answered_requests() {
    let (mut client, mut server) = stream::opened();
    for _ in 0..20 {
        let mut ids = Vec::new();
        while let Ok(id) = client.reserve_subscription_id() {
            client.call(command::Subscribe::new(id, "s", OffsetSpec::First, 1)).unwrap();
            ids.push(id);
        }
        for subscription_id in ids {
            client.call(command::Unsubscribe { subscription_id, correlation_id: 0 }).unwrap();
        }
        let handled = server.handle(&client.written(), |server, event| {
            let ServerEvent::Request { command, .. } = event else { panic!("{event:?}") };
            server.refuse(command, ResponseCode::ACCESS_REFUSED).unwrap();
        });
        handled.unwrap();
        assert_eq!(client.hear(&mut server).len(), 512);
    }
    assert!(held(client) < IDLE && held(server) < IDLE);
}

#[test]
fn servers_keep_nothing_of_one_large_delivery() {
    let body = vec![7; 2 << 20];
    let (mut client, mut server) = amqp::opened();
    server.send_message(1, basic::Deliver::default(), Properties::EMPTY, &body).unwrap();
    assert_eq!(client.hear(&mut server).len(), 1);
    assert!(held(server) <= held(amqp::opened().1) && held(client) < IDLE);

    let (mut client, mut server) = stream::opened();
    stream::deliver(&mut server, 0, &body);
    assert_eq!(client.hear(&mut server).len(), 1);
    assert!(held(server) <= held(stream::opened().1) && held(client) < IDLE);
}

#[test]
fn a_heartbeat_releases_what_a_run_of_large_deliveries_needed() {
    let (_, mut server) = amqp::opened();
    for _ in 0..5 {
        server
            .send_message(1, basic::Deliver::default(), Properties::EMPTY, &[7; 500_000])
            .unwrap();
        server.written();
    }
    server.wait(30);
    assert!(held(server) < IDLE);
}

#[test]
fn confirm_trackers_shrink_as_a_burst_is_settled() {
    let mut stream = harewire_codec::stream::ConfirmTracker::new();
    let mut amqp = harewire_codec::amqp::ConfirmTracker::new();
    let bytes = retained(|| {
        for id in 1..=100_000 {
            stream.handle_publish(id, id).and(amqp.handle_publish(id, id)).unwrap();
        }
        // The oldest stays unconfirmed in one tracker, and the newest in the other.
        assert!((2..=100_000).all(|id| stream.handle_confirm(id) == Some(id)));
        assert_eq!(amqp.handle_confirm(99_999, true).count(), 99_999);
    });
    assert!(bytes <= 2 * 8192, "{bytes}");
    assert!(stream.iter().eq([(1, &1)]) && amqp.iter().eq([(100_000, &100_000)]));
}

/// The most that an idle connection may hold.
const IDLE: isize = 32_000;
