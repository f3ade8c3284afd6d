//! What a connection holds follows what is open now, whatever it has carried.

use harewire_codec::amqp::{Frame, Method, channel};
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

/// The most that an idle connection may hold.
const IDLE: isize = 32_000;
