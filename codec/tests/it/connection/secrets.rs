//! No password, token or body shows in the `Debug` of a connection or of its events.

use std::fmt::Debug;

use harewire_codec::Credentials;
use harewire_codec::amqp::{Properties, PropertyFields, TableBuf, basic};

use super::end::{Connection, End};
use super::{amqp, stream};

const SECRET: &str = "hunter2";

#[track_caller]
fn assert_hidden(value: &impl Debug) {
    // As text, as the list that a `Vec<u8>` prints, and as hex.
    let text = format!("{value:?}");
    for form in [SECRET, "104, 117, 110, 116", "68756e74"] {
        assert!(!text.contains(form), "{text}");
    }
}

/// Passes `from`'s output to `to` in two reads, looks at both at every step, and counts the events.
fn pass<A: Connection + Debug, B: Connection + Debug>(from: &mut End<A>, to: &mut End<B>) -> usize
where
    for<'a> B::Event<'a>: Debug,
{
    assert_hidden(&**from);
    let (wire, mut events) = (from.written(), 0);
    for read in wire.chunks(wire.len().max(2) - 1) {
        let look = |_: &mut B, event: B::Event<'_>| {
            assert_hidden(&event);
            events += 1;
        };
        to.handle(read, look).unwrap();
        assert_hidden(&**to);
    }
    events
}

fn credentials() -> [Credentials; 3] {
    let fallback = Credentials::external().or(Credentials::plain("app", SECRET));
    [Credentials::plain("app", SECRET), Credentials::amqplain("app", SECRET), fallback]
}

#[test]
fn over_amqp() {
    for credentials in credentials() {
        let mut client = amqp::client(|o| o.handshake.credentials = credentials);
        let mut server = amqp::server(|_| ());
        while !client.is_open() {
            if pass(&mut client, &mut server) > 0 {
                server.accept(Default::default()).unwrap();
            }
            pass(&mut server, &mut client);
        }
        assert_hidden(server.requested());

        client.open_channel().unwrap();
        client.update_secret(SECRET).unwrap();
        client.publish(1, basic::Publish::default(), Properties::EMPTY, SECRET).unwrap();
        assert_eq!(pass(&mut client, &mut server), 3);
        server.send_message(1, basic::Deliver::default(), Properties::EMPTY, SECRET).unwrap();
        assert_eq!(pass(&mut server, &mut client), 2);

        // Neither headers that were sent nor a message that is being held show.
        let headers = TableBuf::new().with("token", SECRET).unwrap();
        let fields = PropertyFields { headers: Some(headers.view()), ..Default::default() };
        client.publish(1, basic::Publish::default(), fields, "").unwrap();
        let mut start =
            amqp::message(1, basic::Deliver::default(), &SECRET.repeat(999).into_bytes());
        start.truncate(3);
        client.feed(&[start.concat(), amqp::heartbeat(0)].concat());
        assert_hidden(&*client);
    }
}

#[test]
fn over_the_stream_protocol() {
    for credentials in credentials() {
        let mut client = stream::client(|o| o.handshake.credentials = credentials);
        let mut server = stream::server(|_| ());
        while !client.is_open() {
            if pass(&mut client, &mut server) > 0 {
                server.accept(Default::default()).unwrap();
            }
            pass(&mut server, &mut client);
        }
        assert_hidden(server.requested());

        client.publish(0, |entries| entries.push(1, SECRET.as_bytes())).unwrap().unwrap();
        client.update_secret(SECRET).unwrap();
        assert_eq!(pass(&mut client, &mut server), 2);
        server.accept(Default::default()).unwrap();
        stream::deliver(&mut server, 0, SECRET.as_bytes());
        assert_eq!(pass(&mut server, &mut client), 2);
    }
}
