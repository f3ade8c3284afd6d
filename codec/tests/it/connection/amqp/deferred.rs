//! A server whose application answers the opens and closes.

use std::collections::BTreeMap;

use harewire_codec::SendError;
use harewire_codec::amqp::{ClientEvent, Properties, ServerEvent, basic, channel};
use proptest::collection::vec;
use proptest::prelude::*;

use super::{Client, Server, client, declare, join, message, method, opened, reason, server};
use crate::connection::NOTHING;
use crate::support::check;

fn deferring() -> (Client, Server) {
    join(client(|_| ()), server(|options| options.defer_replies = true))
}

fn with_channel() -> (Client, Server) {
    let (mut client, mut server) = deferring();
    client.open_channel().unwrap();
    assert_eq!(server.hear(&mut client), ["1 open requested"]);
    server.accept_channel_open(1).unwrap();
    assert_eq!(client.hear(&mut server), ["1 reply channel.open-ok"]);
    (client, server)
}

#[test]
fn an_open_waits_for_its_answer_while_input_goes_on() {
    let (mut client, mut server) = deferring();
    client.open_channel().unwrap();
    client.call(1, declare("q")).unwrap();
    client.open_channel().unwrap();
    assert_eq!(
        server.hear(&mut client),
        ["1 open requested", "1 request queue.declare", "2 open requested"]
    );
    assert_eq!(server.send(1, basic::Ack::default()), Err(SendError::ChannelNotOpen(1)));
    assert_eq!(server.sent(), NOTHING);

    server.close_channel(2, &reason(403)).unwrap();
    server.send(1, channel::OpenOk::default()).unwrap();
    server.accept_channel_open(1).unwrap_err();
    assert_eq!(
        client.hear(&mut server),
        ["2 unanswered", "2 closed 403", "1 reply channel.open-ok"]
    );
    assert_eq!(server.hear(&mut client), NOTHING);
}

#[test]
fn a_closing_channel_still_carries_answers_and_takes_nothing() {
    let (mut client, mut server) = with_channel();
    server.accept_channel_close(1).unwrap_err();
    client.close_channel(1, &reason(200)).unwrap();
    assert_eq!(server.hear(&mut client), ["1 close requested 200"]);
    let late =
        [message(1, basic::Publish::default(), b"x").concat(), method(1, basic::Ack::default())];
    assert_eq!(server.feed(&late.concat()), NOTHING);

    server.send(1, basic::Ack::default()).unwrap();
    server.send_message(1, basic::Return::default(), Properties::EMPTY, "").unwrap();
    server.accept_channel_close(1).unwrap();
    assert_eq!(
        server.sent(),
        ["1 basic.ack", "1 basic.return", "1 content-header", "1 channel.close-ok"]
    );
    assert_eq!(server.accept_channel_close(1), Err(SendError::ChannelNotOpen(1)));
}

#[test]
fn an_error_overtakes_the_answer_to_a_close() {
    let (mut client, mut server) = with_channel();
    client.close_channel(1, &reason(200)).unwrap();
    server.hear(&mut client);
    server.close_channel(1, &reason(404)).unwrap();
    assert_eq!(client.hear(&mut server).last().unwrap(), "1 closed 404");
    assert_eq!(server.hear(&mut client), NOTHING);

    client.close(&reason(200)).unwrap();
    assert_eq!(server.hear(&mut client), ["close requested 200"]);
    server.close(&reason(541)).unwrap();
    assert_eq!(client.hear(&mut server).last().unwrap(), "error: closed 541");
    assert_eq!(server.hear(&mut client), ["closed"]);
}

#[test]
fn a_closing_connection_still_carries_answers_and_takes_nothing() {
    let (mut client, mut server) = with_channel();
    server.accept_close().unwrap_err();
    client.close(&reason(320)).unwrap();
    assert_eq!(server.hear(&mut client), ["close requested 320"]);
    let late =
        [message(1, basic::Publish::default(), b"x").concat(), method(1, basic::Ack::default())];
    assert_eq!(server.feed(&late.concat()), NOTHING);
    assert!(!server.is_open());

    server.send(1, basic::Ack::default()).unwrap();
    server.accept_close().unwrap();
    assert_eq!(server.sent(), ["1 basic.ack", "0 connection.close-ok"]);
    assert_eq!(server.feed(&[]), ["closed"]);
}

#[test]
fn a_server_learns_the_clients_reason_without_deferring() {
    let (mut client, mut server) = opened();
    assert_eq!(server.close_reason(), None);
    client.close(&reason(320)).unwrap();
    assert_eq!(server.hear(&mut client), ["closed"]);
    assert_eq!(server.close_reason(), Some(&reason(320)));
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Open,
    Close(u16),
    Accept(u16),
    Fail(u16),
    /// Moves up to this many bytes.
    ToServer(usize),
    ToClient(usize),
}

/// What the server's application knows of a channel.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Known {
    OpenRequested,
    Open,
    CloseRequested,
}

struct Model {
    client: Client,
    server: Server,
    known: BTreeMap<u16, Known>,
    /// The channels that the client has opened and not seen closed, and whether the server has
    /// failed each.
    failed: BTreeMap<u16, bool>,
}

impl Model {
    fn take(&mut self, step: Step) {
        let Self { client, server, known, failed } = self;
        match step {
            Step::Open => {
                let (channel, _) = client.open_channel().unwrap();
                assert_eq!(failed.insert(channel, false), None);
            }
            Step::Close(channel) => _ = client.close_channel(channel, &reason(200)),
            Step::Accept(channel) => match known.get(&channel) {
                Some(Known::OpenRequested) => {
                    server.accept_channel_open(channel).unwrap();
                    known.insert(channel, Known::Open);
                }
                Some(Known::CloseRequested) => {
                    server.accept_channel_close(channel).unwrap();
                    known.remove(&channel);
                }
                _ => assert!(
                    server.accept_channel_open(channel).is_err()
                        && server.accept_channel_close(channel).is_err()
                ),
            },
            Step::Fail(channel) => {
                let is_known = known.remove(&channel).is_some();
                assert_eq!(server.close_channel(channel, &reason(404)).is_ok(), is_known);
                failed.entry(channel).and_modify(|failed| *failed |= is_known);
            }
            Step::ToServer(most) => {
                server.receive(client, most);
                let handled = server.handle(&[], |_, event| {
                    let channel = event.channel().unwrap();
                    match event {
                        ServerEvent::ChannelOpenRequested { .. } => {
                            assert_eq!(known.insert(channel, Known::OpenRequested), None)
                        }
                        ServerEvent::ChannelCloseRequested { .. } => {
                            let before = known.insert(channel, Known::CloseRequested);
                            assert!(matches!(before, Some(Known::OpenRequested | Known::Open)));
                        }
                        other => panic!("{other:?}"),
                    }
                });
                handled.unwrap();
            }
            Step::ToClient(most) => {
                client.receive(server, most);
                let handled = client.handle(&[], |_, event| {
                    if let ClientEvent::ChannelClosed { channel, reason, .. } = event {
                        assert_eq!(failed.remove(&channel), Some(reason.is_some()));
                    }
                });
                handled.unwrap();
            }
        }
    }
}

#[test]
fn every_error_reaches_the_client_and_every_channel_ends_in_any_order() {
    let step = prop_oneof![
        Just(Step::Open),
        (1..5u16).prop_map(Step::Close),
        (1..5u16).prop_map(Step::Accept),
        (1..5u16).prop_map(Step::Fail),
        (1..60usize).prop_map(Step::ToServer),
        (1..60usize).prop_map(Step::ToClient),
    ];
    check(300, vec(step, 0..60), |steps| {
        let ((client, server), known, failed) = (deferring(), BTreeMap::new(), BTreeMap::new());
        let mut model = Model { client, server, known, failed };
        steps.into_iter().for_each(|step| model.take(step));

        let open: Vec<_> = model.failed.keys().copied().collect();
        open.iter().for_each(|&channel| model.take(Step::Close(channel)));
        for _ in 0..2 {
            model.take(Step::ToServer(usize::MAX));
            open.iter().for_each(|&channel| model.take(Step::Accept(channel)));
            model.take(Step::ToClient(usize::MAX));
        }
        assert_eq!((model.known, model.failed), Default::default());
    });
}
