//! Heartbeats and deadlines, which are the same on all four connections.

use std::time::Duration;

use bytes::Buf;

use super::end::{Connection, End};
use super::{NOTHING, amqp, stream};

/// Runs a test on each end of an open connection, with a heartbeat of 60 seconds. It is also given
/// the bytes of a heartbeat.
macro_rules! on_all_four {
    ($($test:ident),*) => {$(
        mod $test {
            use super::*;

            #[test]
            fn amqp_client() {
                $test(amqp::opened().0, &amqp::heartbeat(0));
            }

            #[test]
            fn amqp_server() {
                $test(amqp::opened().1, &amqp::heartbeat(0));
            }

            #[test]
            fn stream_client() {
                $test(stream::opened().0, &stream::heartbeat());
            }

            #[test]
            fn stream_server() {
                $test(stream::opened().1, &stream::heartbeat());
            }
        }
    )*};
}

on_all_four!(
    heartbeats_go_out_every_half_interval,
    heartbeats_do_not_pile_up_behind_a_stalled_write,
    a_silent_peer_is_given_up_after_two_intervals,
    any_byte_is_a_sign_of_life,
    time_without_reading_is_not_held_against_the_peer,
    an_end_is_due_until_it_has_been_reported,
    a_close_that_is_never_answered_times_out,
    the_wait_for_an_answer_restarts_while_the_close_drains,
    heartbeats_go_on_behind_a_close
);

fn seconds(seconds: u64) -> Option<Duration> {
    Some(Duration::from_secs(seconds))
}

fn heartbeats_go_out_every_half_interval(mut end: End<impl Connection>, heartbeat: &[u8]) {
    for round in 1..=10 {
        assert_eq!(end.due(), seconds(30 * round));
        assert_eq!(end.wait(29), NOTHING);
        assert_eq!(end.sent(), NOTHING);
        assert_eq!(end.wait(1), NOTHING);
        assert_eq!(end.written(), heartbeat);
        assert_eq!(end.feed(heartbeat), NOTHING);
    }
}

fn heartbeats_do_not_pile_up_behind_a_stalled_write(mut end: End<impl Connection>, beat: &[u8]) {
    for _ in 0..10 {
        end.wait(30);
        end.feed(beat);
    }
    assert_eq!(end.written(), beat);
}

fn a_silent_peer_is_given_up_after_two_intervals(mut end: End<impl Connection>, _: &[u8]) {
    assert_eq!(end.wait(119), NOTHING);
    assert_eq!(end.due(), seconds(120));
    assert_eq!(end.wait(1), ["error: HeartbeatMissed"]);
    assert_eq!(end.hang_up(), ["error: HeartbeatMissed"], "the first cause stays");
}

fn any_byte_is_a_sign_of_life(mut end: End<impl Connection>, heartbeat: &[u8]) {
    for byte in heartbeat[..5].chunks(1) {
        assert_eq!(end.wait(119), NOTHING);
        assert_eq!(end.feed(byte), NOTHING);
    }
    // The start of a frame that is given again is no news.
    assert_eq!(end.wait(119), NOTHING);
    assert_eq!(end.wait(1), ["error: HeartbeatMissed"]);
}

fn time_without_reading_is_not_held_against_the_peer(mut end: End<impl Connection>, beat: &[u8]) {
    end.read(false, Duration::from_secs(20));
    assert_eq!(end.wait(1020), NOTHING);
    assert_eq!(end.written(), beat);
    end.read(true, Duration::from_secs(1020));
    assert_eq!(end.wait(99), NOTHING);
    assert_eq!(end.wait(1), ["error: HeartbeatMissed"]);
}

fn an_end_is_due_until_it_has_been_reported(mut end: End<impl Connection>, _: &[u8]) {
    end.tick(Duration::from_secs(120));
    assert_eq!(end.due(), seconds(0));
    assert_eq!(end.feed(&[]), ["error: HeartbeatMissed"]);
    assert_eq!(end.due(), None);
}

fn a_close_that_is_never_answered_times_out(mut end: End<impl Connection>, heartbeat: &[u8]) {
    end.close_normally();
    end.written();
    assert_eq!(end.due(), seconds(0), "the connection needs the time");
    assert_eq!(end.wait(5), NOTHING);
    assert_eq!(end.wait(29), NOTHING);
    // Neither the peer's heartbeats nor our own put the deadline off.
    end.written();
    assert_eq!(end.feed(heartbeat), NOTHING);
    assert_eq!(end.due(), seconds(35));
    assert_eq!(end.wait(1).last().unwrap(), "error: CloseTimedOut");
}

fn the_wait_for_an_answer_restarts_while_the_close_drains(
    mut end: End<impl Connection>,
    heartbeat: &[u8],
) {
    end.close_normally();
    for _ in 0..5 {
        assert_eq!(end.feed(heartbeat), NOTHING);
        assert_eq!(end.wait(29), NOTHING);
        end.out().advance(1);
    }
    assert_eq!(end.wait(1), NOTHING);
    assert_eq!(end.wait(30).last().unwrap(), "error: CloseTimedOut");
}

fn heartbeats_go_on_behind_a_close(mut end: End<impl Connection>, heartbeat: &[u8]) {
    end.wait(20);
    end.close_normally();
    end.written();
    assert_eq!(end.wait(10), NOTHING);
    assert_eq!(end.written(), heartbeat);
}

#[test]
fn a_login_has_a_deadline_and_no_heartbeats() {
    fn test(mut end: End<impl Connection>, deadline: u64) {
        end.written();
        assert_eq!(end.due(), seconds(deadline));
        assert_eq!(end.wait(deadline - 1), NOTHING);
        assert_eq!(end.wait(1), ["error: LoginTimedOut"]);
        assert_eq!(end.sent(), NOTHING);
    }
    test(amqp::client(|_| ()), 30);
    test(amqp::server(|_| ()), 10);
    test(stream::client(|_| ()), 30);
    test(stream::server(|_| ()), 10);
}

#[test]
fn heartbeats_and_deadlines_can_be_switched_off() {
    fn test(mut end: End<impl Connection>) {
        assert_eq!(end.due(), None);
        assert_eq!(end.wait(1 << 40), NOTHING);
        assert_eq!(end.sent(), NOTHING);
        end.close_normally();
        assert_eq!(end.wait(0), NOTHING);
        assert_eq!(end.due(), None);
        assert_eq!(end.wait(1 << 40), NOTHING);
    }
    let client = amqp::client(|o| (o.handshake.heartbeat, o.timeout) = (Some(0), Duration::MAX));
    assert_eq!(client.due(), None);
    let (client, server) = amqp::join(client, amqp::server(|o| o.close_timeout = Duration::MAX));
    test(client);
    test(server);

    let client = stream::client(|o| (o.handshake.heartbeat, o.timeout) = (Some(0), Duration::MAX));
    assert_eq!(client.due(), None);
    let (client, server) =
        stream::join(client, stream::server(|o| o.close_timeout = Duration::MAX));
    test(client);
    test(server);
}
