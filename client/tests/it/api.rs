//! Promises about types, which no signature shows.

use harewire_client::codec::amqp::{Properties, basic, confirm, connection};
use harewire_client::codec::message::Message;
use harewire_client::codec::stream::command;
use harewire_client::{Error, ErrorKind, amqp, stream};

fn send(_: impl Future + Send) {}

fn shared<T: Send + Sync + Unpin + 'static>() {}

#[expect(dead_code, reason = "it only has to compile")]
fn amqp_can_cross_threads(
    link: amqp::Connection,
    channel: amqp::Channel,
    mut events: amqp::Events,
) {
    shared::<(amqp::Connection, amqp::Channel, amqp::Events, amqp::Event, amqp::Options, Error)>();
    let options = amqp::Options::default();
    send(amqp::Connection::connect(&options));
    send(amqp::Connection::connect_over(tokio::io::empty(), &options));
    send(async { link.call(connection::Close::default()).await.map(|ok| ok.view()) });
    send(async { (link.open_channel().await, link.send(connection::Close::default()).await) });
    send(async { (link.update_secret("").await, link.flush().await) });
    send(async { (link.close().await, link.closed().await, events.next().await) });
    send(async { channel.call(confirm::Select::default()).await });
    send(async { (channel.send(basic::Ack::default()).await, channel.close().await) });
    send(async { channel.publish(basic::Publish::default(), Properties::EMPTY, b"").await });
}

#[expect(dead_code, reason = "it only has to compile")]
fn streams_can_cross_threads(link: stream::Connection, mut events: stream::Events) {
    shared::<(stream::Connection, stream::Events, stream::Event, stream::Options)>();
    let options = stream::Options::default();
    send(stream::Connection::connect(&options));
    send(stream::Connection::connect_over(tokio::io::empty(), &options));
    send(async { link.call(command::Metadata::default()).await });
    send(async { link.send(command::Credit::default()).await });
    send(async { link.publish(0, |frames| frames.push(1, "")).await });
    send(async { (link.update_secret("").await, link.flush().await) });
    send(async { (link.close().await, link.closed().await, events.next().await) });
}

#[test]
fn one_unreadable_message_is_not_a_broken_connection() {
    let error = Error::from(Message::from_bytes(b"plain text").data().unwrap_err());
    assert_eq!(error.kind(), ErrorKind::Unreadable);
}
