//! Generated conversations: with each other, with the codec's connections and with a real broker.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use arbitrary::Unstructured;
use harewire_codec::amqp::{self, Method, Properties, Side, basic, confirm, queue};
use harewire_codec::generate::{Conversation, PlayError, Player};
use harewire_codec::message::{Data, Message};
use harewire_codec::stream::{self, OffsetSpec, Scratch, command};
use harewire_codec::{Credentials, Limits};

use super::reached;

const NOW: Duration = Duration::ZERO;

#[track_caller]
fn assert_reached(reached: &BTreeSet<&str>, wanted: &str) {
    let missing: Vec<_> =
        wanted.split_whitespace().filter(|name| !reached.contains(name)).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn amqp_conversations_go_from_login_to_close() {
    let names = reached(200, |conversation: Conversation<amqp::OwnedFrame>| {
        let name = |(from, frame): &(Side, amqp::OwnedFrame)| {
            match frame.view() {
                amqp::Frame::Method { method, .. } => {
                    assert!(method.sender().is_none_or(|sender| sender == *from), "{frame:?}");
                }
                amqp::Frame::Header { header, .. } => {
                    let headers = header.properties.headers().unwrap().unwrap_or_default();
                    assert_eq!(headers.check_for_stream(), Ok(()));
                }
                _ => {}
            }
            frame.view().name()
        };
        let names: Vec<_> = conversation.frames().iter().map(name).collect();
        assert_eq!((names[0], names[6]), ("protocol-header", "connection.open-ok"));
        assert!(names.contains(&"connection.close-ok"), "{conversation:#?}");
        names
    });
    assert_reached(
        &names,
        "heartbeat content-body connection.blocked channel.close channel.flow-ok \
        exchange.declare-ok exchange.delete-ok exchange.bind-ok exchange.unbind-ok queue.declare-ok \
        queue.bind-ok queue.unbind-ok queue.purge-ok queue.delete-ok basic.qos-ok basic.consume-ok \
        basic.cancel-ok basic.publish basic.return basic.deliver basic.get-ok basic.get-empty basic.ack \
        basic.nack basic.reject basic.recover-ok confirm.select-ok tx.commit-ok tx.rollback-ok",
    );
}

#[test]
fn stream_conversations_go_from_login_to_close() {
    let names = reached(200, |conversation: Conversation<stream::OwnedFrame>| {
        let name = |(from, frame): &(Side, stream::OwnedFrame)| {
            assert_eq!(frame.validate(&Limits::default()), Ok(()));
            assert!(frame.view().sender().is_none_or(|sender| sender == *from), "{frame:?}");
            frame.view().name()
        };
        let names: Vec<_> = conversation.frames().iter().map(name).collect();
        assert_eq!((names[0], names[9]), ("peer-properties", "open-response"));
        assert!(names.contains(&"close-response"), "{conversation:#?}");
        names
    });
    assert_reached(
        &names,
        "heartbeat exchange-command-versions-response create-response delete-response \
        metadata-response metadata-update declare-publisher-response publish publish-confirm publish-error \
        query-publisher-sequence-response delete-publisher-response subscribe-response deliver credit \
        store-offset query-offset-response unsubscribe-response consumer-update-response route-response \
        partitions-response stream-stats-response create-super-stream-response \
        delete-super-stream-response resolve-offset-spec-response",
    );
}

/// The name of an event's variant.
fn variant(event: &impl Debug) -> String {
    format!("{event:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

#[test]
fn an_amqp_client_finds_no_fault_in_the_server() {
    use amqp::ClientEvent as Event;
    let events = reached(200, |conversation: Conversation<amqp::OwnedFrame>| {
        let mut client = amqp::ClientConnection::new(Default::default(), NOW).unwrap();
        let (mut server, mut input, mut events) =
            (conversation.play(Side::Server), Vec::new(), Vec::new());
        loop {
            let mut output = Vec::new();
            client.output().write_to(&mut output).unwrap();
            server.handle_input(&output).unwrap();
            let Some(frame) = server.poll_frame() else { break };
            input.extend_from_slice(frame.as_bytes());
            let mut rest = &input[..];
            loop {
                let event = match client.handle_input(&mut rest, NOW) {
                    Ok(Some(event)) => event,
                    Ok(None) => break,
                    Err(_) if frame.view().name() == "connection.close" => return events,
                    Err(error) => panic!("{error} at {frame:?}"),
                };
                events.push(variant(&event));
                match event {
                    Event::Opened => {
                        let (channel, _) = client.open_channel().unwrap();
                        client.call(channel, confirm::Select::default()).unwrap();
                        client.call(channel, queue::Declare::default()).unwrap();
                        client.call(channel, basic::Consume::default()).unwrap();
                    }
                    Event::Delivery(delivery) if events.len() < 12 => {
                        let (channel, publish) = (
                            delivery.channel(),
                            basic::Publish { mandatory: true, ..Default::default() },
                        );
                        client.send(channel, delivery.ack()).unwrap();
                        client.publish(channel, publish, Properties::EMPTY, "done").unwrap();
                    }
                    _ => {}
                }
            }
            input.drain(..input.len() - rest.len());
        }
        assert_eq!(events[0], "Opened");
        events
    });
    let events = events.iter().map(String::as_str).collect();
    assert_reached(&events, "Reply Delivery Confirm Returned Cancelled Blocked ChannelClosed");
}

#[test]
fn a_stream_client_finds_no_fault_in_the_server() {
    use stream::ClientEvent as Event;
    let events = reached(200, |conversation: Conversation<stream::OwnedFrame>| {
        let mut client = stream::ClientConnection::new(Default::default(), NOW).unwrap();
        let (mut server, mut events, mut next_offset) =
            (conversation.play(Side::Server), Vec::new(), 0);
        loop {
            let mut output = Vec::new();
            client.output().write_to(&mut output).unwrap();
            server.handle_input(&output).unwrap();
            let Some(frame) = server.poll_frame() else { break };
            let event = match client.handle_input(&mut &frame.as_bytes()[..], NOW) {
                Ok(Some(event)) => event,
                Ok(None) => continue,
                Err(_) if frame.view().name() == "close" => break,
                Err(error) => panic!("{error} at {frame:?}"),
            };
            events.push(variant(&event));
            match event {
                Event::Opened => {
                    client
                        .call(command::DeclarePublisher {
                            stream: "out".into(),
                            ..Default::default()
                        })
                        .unwrap();
                    client.call(command::Subscribe::new(0, "in", OffsetSpec::First, 2)).unwrap();
                }
                Event::Delivery { deliver, .. } => {
                    let mut scratch = Scratch::new();
                    let mut records = deliver.chunk().records(&mut scratch).unwrap();
                    while let Some(record) = records.next_record().unwrap() {
                        assert!(
                            record.offset >= next_offset
                                && Message::from_bytes(record.data).data().unwrap().is_some()
                        );
                        next_offset = record.offset + 1;
                    }
                    client.finish_chunk(0);
                    // The server may have refused the publisher.
                    client.publish(0, |frames| frames.push(next_offset, Data(b"done"))).ok();
                }
                _ => {}
            }
        }
        assert_eq!(events[0], "Opened");
        events
    });
    let events = events.iter().map(String::as_str).collect();
    assert_reached(&events, "Response Delivery Confirm PublishError MetadataUpdate");
}

#[test]
fn a_player_stops_at_what_nobody_could_read() {
    let conversation: Conversation<amqp::OwnedFrame> = Unstructured::new(&[]).arbitrary().unwrap();
    let mut server = conversation.play(Side::Server);
    assert!(matches!(server.handle_input(b"GET / HTTP/1.1"), Err(PlayError::Decode(_))));
    assert!(server.handle_input(b"AMQP\0\0\x09\x01").is_err() && server.poll_frame().is_none());

    let body = crate::support::wire::amqp(3, 1, b"unannounced");
    assert!(matches!(
        conversation.play(Side::Server).handle_input(&body),
        Err(PlayError::Assembly(_))
    ));
}

#[test]
fn a_player_falls_silent_before_a_peer_that_never_tires() {
    let conversation: Conversation<stream::OwnedFrame> =
        Unstructured::new(&[]).arbitrary().unwrap();
    let (mut server, mut request) = (conversation.play(Side::Server), Vec::new());
    stream::Frame::from(command::SaslHandshake::default()).encode(&mut request).unwrap();
    let ask = || server.handle_input(&request).map(|()| server.poll_frame()).unwrap();
    assert_eq!(std::iter::from_fn(ask).count(), 20_000);
}

/// Plays a client until the broker hangs up or `last` has come, and returns all that the broker sent.
fn play_over_tcp<F>(
    mut client: Player<F>,
    addr: SocketAddr,
    wire: fn(&F) -> &[u8],
    last: impl Fn(&[u8]) -> bool,
) -> Vec<u8> {
    let (mut socket, mut heard, mut block) =
        (TcpStream::connect(addr).unwrap(), Vec::new(), [0; 4096]);
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket.set_nodelay(true).unwrap();
    while !last(&heard) {
        while let Some(frame) = client.poll_frame() {
            socket.write_all(wire(&frame)).unwrap();
        }
        match socket.read(&mut block).unwrap() {
            0 => break,
            len => {
                heard.extend_from_slice(&block[..len]);
                client.handle_input(&block[..len]).unwrap();
            }
        }
    }
    heard
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_follows_generated_clients_to_their_close() {
    let (node, host) = (harewire_testbed::shared(), harewire_testbed::unique_name("generated"));
    node.ctl(&["add_vhost", &host]);
    node.ctl(&["set_permissions", "--vhost", &host, "guest", ".*", ".*", ".*"]);

    let names = reached(40, |conversation: Conversation<amqp::OwnedFrame>| {
        let client = conversation.play(Side::Client).with_login(Credentials::default(), &host);
        let is_closed = |heard: &[u8]| heard.ends_with(&[0, 10, 0, 51, 0xce]);
        let heard = play_over_tcp(client, node.amqp_addr(), |frame| frame.as_bytes(), is_closed);
        let frames = crate::support::amqp_frames(&heard);
        assert!(is_closed(&heard), "{:?}", frames.last());
        for frame in &frames {
            // A queue may well be missing or differ, but a delivery must be settled only once.
            if let amqp::Frame::Method { method: Method::ChannelClose(close), .. } = frame {
                assert!(!close.reply_text.to_string().contains("delivery tag"), "{close:?}");
            }
        }
        frames.iter().map(amqp::Frame::name).collect::<Vec<_>>()
    });
    assert_reached(&names, "queue.bind-ok basic.deliver basic.get-ok basic.ack tx.commit-ok");

    let names = reached(12, |conversation: Conversation<stream::OwnedFrame>| {
        let client = conversation.play(Side::Client).with_login(Credentials::default(), &host);
        let names = |heard: &[u8]| -> Vec<_> {
            stream::Frames::new(heard, Side::Server).map(|frame| frame.unwrap().name()).collect()
        };
        let is_closed = |heard: &[u8]| names(heard).contains(&"close-response");
        let heard = play_over_tcp(client, node.stream_addr(), |frame| frame.as_bytes(), is_closed);
        assert!(is_closed(&heard), "{:?}", names(&heard));
        names(&heard)
    });
    assert_reached(&names, "publish-confirm deliver consumer-update");
    node.ctl(&["delete_vhost", &host]);
}
