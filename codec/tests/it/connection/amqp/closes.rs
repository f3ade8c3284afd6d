//! Closes that are answered, cross, or are never answered.

use harewire_codec::SendError;
use harewire_codec::amqp::{ClientEvent, CloseReason, Frame, Method, Properties, ReplyCode};
use harewire_codec::amqp::{basic, channel, confirm, connection, queue};

use super::{Client, Server, client, declare, message, method, opened, rabbitmq, reason};
use crate::connection::NOTHING;
use crate::support::amqp_frames;

/// Our close of channel 1 and the broker's 404 have crossed, and the broker has not answered ours.
fn crossed() -> (Client, Server) {
    let (mut client, mut server) = opened();
    client.call(1, declare("a")).unwrap();
    client.close_channel(1, &Default::default()).unwrap();
    server.close_channel(1, &reason(404)).unwrap();
    assert_eq!(client.hear(&mut server), ["1 unanswered", "1 unanswered", "1 closed 404"]);
    (client, server)
}

#[test]
fn a_close_that_crosses_ours_ends_the_channel_at_once() {
    let (mut client, _) = crossed();
    assert_eq!(client.sent(), ["1 queue.declare", "1 channel.close 200", "1 channel.close-ok"]);
    assert_eq!(client.call(1, declare("a")), Err(SendError::ChannelNotOpen(1)));
    assert_eq!(client.feed(&method(1, channel::CloseOk {})), NOTHING);
    client.call(1, channel::Open::default()).unwrap();
    client.call(2, declare("a")).unwrap();
}

#[test]
fn a_late_close_ok_does_not_harm_the_channel_that_has_the_number_now() {
    let (close_ok, open_ok) =
        (method(1, channel::CloseOk {}), method(1, channel::OpenOk::default()));
    let (mut client, _) = crossed();
    client.call(1, channel::Open::default()).unwrap();
    assert_eq!(client.feed(&close_ok), NOTHING);
    assert_eq!(client.feed(&open_ok), ["1 reply channel.open-ok"]);
    assert_eq!(client.feed(&close_ok), NOTHING);
    client.call(1, declare("a")).unwrap();

    // Nor is it taken for the answer to the new channel's own close.
    let (mut client, mut server) = crossed();
    client.call(1, channel::Open::default()).unwrap();
    client.close_channel(1, &Default::default()).unwrap();
    assert_eq!(server.hear(&mut client), ["1 opened", "1 closed 200"]);
    let expected = ["1 reply channel.open-ok", "1 reply channel.close-ok", "1 closed"];
    assert_eq!(client.hear(&mut server), expected);
}

#[test]
fn a_close_ok_that_trails_the_next_channels_close_does_not_hide_why_that_ended() {
    let (close_ok, open_ok) =
        (method(1, channel::CloseOk {}), method(1, channel::OpenOk::default()));
    let reopen_and_close = |client: &mut Client| {
        client.call(1, channel::Open::default()).unwrap();
        assert_eq!(client.feed(&open_ok), ["1 reply channel.open-ok"]);
        client.call(1, declare("a")).unwrap();
        client.close_channel(1, &Default::default()).unwrap();
    };
    let (mut client, _) = crossed();
    reopen_and_close(&mut client);
    assert_eq!(client.feed(&close_ok), NOTHING);
    let refusal = method(1, channel::Close { reply_code: ReplyCode(404), ..Default::default() });
    assert_eq!(client.feed(&refusal), ["1 unanswered", "1 unanswered", "1 closed 404"]);

    // Once every crossing has had its answer, a server may answer a close before a request.
    assert_eq!(client.feed(&close_ok), NOTHING);
    reopen_and_close(&mut client);
    assert_eq!(client.feed(&close_ok), ["1 reply channel.close-ok", "1 unanswered", "1 closed"]);
}

#[test]
fn a_server_does_not_await_the_answer_to_a_crossed_close_either() {
    let (_, mut server) = opened();
    server.close_channel(1, &reason(404)).unwrap();
    assert_eq!(server.feed(&method(1, channel::Close::default())), NOTHING);
    assert_eq!(server.feed(&method(1, channel::Open::default())), ["1 opened"]);
    assert_eq!(server.sent(), ["1 channel.close 404", "1 channel.close-ok", "1 channel.open-ok"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_number_can_be_reopened_at_once_after_crossing_rabbitmqs_close() {
    let mut live = rabbitmq(client(|_| ()));
    let missing = harewire_testbed::unique_name("missing");
    // The two travel together, so the broker refuses the first with our close already on its way.
    for _ in 0..300 {
        live.end.call(1, queue::Declare { passive: true, ..declare(&missing) }).unwrap();
        live.end.close_channel(1, &Default::default()).unwrap();
        assert_eq!(live.until("1 closed"), ["1 unanswered", "1 unanswered", "1 closed 404"]);
        live.end.call(1, channel::Open::default()).unwrap();
        live.end.call(1, basic::Qos::default()).unwrap();
        let expected = ["1 reply channel.open-ok", "1 reply basic.qos-ok"];
        assert_eq!(live.until("1 reply basic.qos-ok"), expected);
    }
    live.end.close(&Default::default()).unwrap();
    assert_eq!(live.until("closed"), ["0 reply connection.close-ok", "closed"]);
}

#[test]
fn a_reopened_channel_has_forgotten_confirm_mode() {
    let (mut client, mut server) = opened();
    client.send(1, confirm::Select { nowait: true }).unwrap();
    server.hear(&mut client);
    server.send(1, channel::Close { reply_code: ReplyCode(406), ..Default::default() }).unwrap();
    assert_eq!(client.hear(&mut server), ["1 closed 406"]);
    client.call(1, channel::Open::default()).unwrap();
    assert_eq!(client.publish(1, basic::Publish::default(), Properties::EMPTY, ""), Ok(None));
}

#[test]
fn a_number_is_not_free_before_the_application_knows_that_its_channel_ended() {
    let (mut client, mut server) = opened();
    client.call(1, declare("a")).unwrap();
    server.close_channel(1, &reason(404)).unwrap();
    let mut could_reopen = Vec::new();
    let outcome = client.handle(&server.written(), |client, _| {
        could_reopen.push(client.call(1, channel::Open::default()).is_ok());
    });
    assert_eq!((outcome, could_reopen), (Ok(()), vec![false, true]));
}

#[test]
fn a_channel_whose_close_is_never_answered_keeps_its_number_until_the_end() {
    let (mut client, _) = opened();
    client.close_channel(1, &Default::default()).unwrap();
    assert_eq!(client.wait(100), NOTHING);
    assert!(client.call(1, channel::Open::default()).is_err());
    assert_eq!(client.hang_up(), ["1 unanswered", "error: Dropped"]);
}

#[test]
fn an_orderly_close_settles_every_request_and_is_reported_once() {
    let (mut client, mut server) = opened();
    client.call(2, declare("a")).unwrap();
    client.close(&Default::default()).unwrap();
    assert_eq!(client.open_channel(), Err(SendError::Closed));
    assert_eq!(server.hear(&mut client), ["2 request queue.declare", "closed"]);
    assert_eq!(client.hear(&mut server), ["0 reply connection.close-ok", "2 unanswered", "closed"]);
    assert_eq!(client.hang_up(), NOTHING);
    assert_eq!(server.hang_up(), NOTHING);
}

#[test]
fn closes_of_the_connection_that_cross_end_both_sides_at_once() {
    let (mut client, mut server) = opened();
    client.close(&Default::default()).unwrap();
    server.close(&reason(320)).unwrap();
    let (up, down) = (client.written(), server.written());
    assert_eq!(client.feed(&down), ["0 unanswered", "error: closed 320"]);
    assert_eq!(server.feed(&up), ["closed"]);
    assert_eq!(client.sent(), ["0 connection.close-ok"]);
    assert_eq!(server.sent(), ["0 connection.close-ok"]);
}

#[test]
fn a_channels_close_can_cross_the_connections() {
    let (mut client, mut server) = opened();
    client.close(&Default::default()).unwrap();
    server.close_channel(1, &reason(404)).unwrap();
    assert_eq!(client.hear(&mut server), ["1 closed 404"]);
    assert_eq!(client.sent(), ["0 connection.close 200"]);

    let (mut client, mut server) = opened();
    client.close_channel(1, &Default::default()).unwrap();
    server.close(&reason(320)).unwrap();
    assert_eq!(client.hear(&mut server), ["1 unanswered", "error: closed 320"]);
    assert_eq!(server.hear(&mut client), ["closed"]);
    assert_eq!(server.sent(), NOTHING);
}

#[test]
fn deliveries_behind_our_close_are_left_out_unless_they_would_be_lost() {
    for closes_connection in [false, true] {
        let (mut client, mut server) = opened();
        let consume = basic::Consume { no_ack: true, nowait: true, ..Default::default() };
        client.send(2, consume).unwrap();
        client.send(1, harewire_codec::amqp::confirm::Select { nowait: true }).unwrap();
        client.publish(1, Default::default(), Properties::EMPTY, "x").unwrap();
        for channel in [1, 2] {
            server
                .send_message(channel, basic::Deliver::default(), Properties::EMPTY, "x")
                .unwrap();
            if !closes_connection {
                client.send(channel, channel::Close::default()).unwrap();
            }
        }
        if closes_connection {
            client.send(0, connection::Close::default()).unwrap();
        }
        server.send(1, basic::Ack { delivery_tag: 1, multiple: false }).unwrap();
        assert_eq!(client.hear(&mut server), ["2 delivery 1", "1 ack 1"]);
    }
}

#[test]
fn a_server_discards_all_behind_its_close_even_the_rest_of_a_message() {
    let frames = message(1, basic::Publish::default(), &[0; 2500]);
    for (cut, is_interrupted) in (0..frames.len()).flat_map(|cut| [(cut, false), (cut, true)]) {
        let (_, mut server) = opened();
        server.feed(&frames[..cut].concat());
        if is_interrupted {
            server.feed(&super::heartbeat(0));
        }
        server.close_channel(1, &reason(404)).unwrap();
        assert_eq!(server.feed(&frames[cut..].concat()), NOTHING);
        assert_eq!(server.feed(&[frames.concat(), method(1, declare("a"))].concat()), NOTHING);
        let reopen = [method(1, channel::CloseOk {}), method(1, channel::Open::default())];
        assert_eq!(server.feed(&reopen.concat()), ["1 opened"]);
        assert_eq!(server.feed(&frames.concat()), ["1 publish 2500"]);
    }
}

#[test]
fn the_brokers_reason_reaches_the_application_whole() {
    let (mut client, mut server) = opened();
    let sent = CloseReason::new(ReplyCode::NOT_FOUND, "no queue 'a'").caused_by(50, 10);
    server.close_channel(1, &sent).unwrap();
    let mut reasons = Vec::new();
    let note = |_: &mut _, event: ClientEvent<'_>| {
        if let ClientEvent::ChannelClosed { reason, .. } = event {
            reasons.push(reason);
        }
    };
    client.handle(&server.written(), note).unwrap();
    assert_eq!(reasons, [Some(sent)]);
}

#[test]
fn a_long_reason_is_cut_between_characters_and_keeps_its_code() {
    for (text, kept) in [("é".repeat(128), 254), ("a".repeat(255), 255), ("🐇".repeat(99), 252)]
    {
        let (mut client, mut server) = opened();
        let reason = CloseReason::new(ReplyCode::INTERNAL_ERROR, &text);
        let (reply_code, reply_text) = (reason.code, text.as_str().into());
        client.close_channel(1, &reason).unwrap();
        client.send(2, channel::Close { reply_code, reply_text, ..Default::default() }).unwrap();
        client.close(&reason).unwrap();
        server.close_channel(1, &reason).unwrap();
        server.close(&reason).unwrap();

        let wire = [client.written(), server.written()].concat();
        let reasons = amqp_frames(&wire).into_iter().map(|frame| match frame {
            Frame::Method { method: Method::ChannelClose(c), .. } => (c.reply_code, c.reply_text),
            Frame::Method { method: Method::ConnectionClose(c), .. } => {
                (c.reply_code, c.reply_text)
            }
            other => panic!("{other:?}"),
        });
        assert_eq!(reasons.collect::<Vec<_>>(), [(reply_code, text[..kept].into()); 5]);
    }
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_takes_a_reason_that_was_cut() {
    let mut live = rabbitmq(client(|_| ()));
    let reason = CloseReason::new(ReplyCode::INTERNAL_ERROR, "é".repeat(128));
    live.end.close_channel(1, &reason).unwrap();
    assert_eq!(live.until("1 closed"), ["1 reply channel.close-ok", "1 closed"]);
    live.end.close(&reason).unwrap();
    assert_eq!(live.until("closed"), ["0 reply connection.close-ok", "closed"]);
}

#[test]
fn a_channels_close_times_out_and_its_number_rests_until_the_broker_answers() {
    let (mut client, _) = opened();
    client.close_channel(1, &Default::default()).unwrap();
    client.written();
    assert_eq!([client.wait(0), client.wait(29)].concat(), NOTHING);
    assert_eq!(client.wait(1), ["1 unanswered", "1 closed 504"]);
    assert!(client.is_open() && client.call(1, channel::Open::default()).is_err());
    assert_eq!(client.feed(&method(1, channel::CloseOk {})), NOTHING);
    client.call(1, channel::Open::default()).unwrap();
}

#[test]
fn output_behind_a_channels_close_does_not_put_off_its_timeout() {
    let (mut client, _) = opened();
    client.close_channel(1, &Default::default()).unwrap();
    client.written();
    client.open_channel().unwrap();
    assert_eq!(client.wait(0), NOTHING);
    client.written();
    assert_eq!(client.wait(29), NOTHING);
    assert_eq!(client.wait(1), ["1 unanswered", "1 closed 504"]);
}

#[test]
fn a_heartbeat_does_not_put_off_a_channels_close_timeout() {
    let (mut client, _) = opened();
    assert_eq!(client.wait(20), NOTHING);
    client.close_channel(1, &Default::default()).unwrap();
    assert_eq!(client.wait(0), NOTHING);
    client.written();
    assert_eq!(client.wait(10), NOTHING);
    assert_eq!(client.written(), super::heartbeat(0));
    assert_eq!(client.wait(29), NOTHING);
    assert_eq!(client.wait(1), ["1 unanswered", "1 closed 504"]);
}
