//! Heartbeat timing, under a clock that the test advances.

use std::time::Duration;

use harewire_codec::HeartbeatAction::{PeerDead, Send};
use harewire_codec::HeartbeatTimer;

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Sleeps as told until the peer is given up, and tells when that was.
fn time_of_death(mut timer: HeartbeatTimer) -> Duration {
    let deaths = (0..100).filter_map(|_| {
        let now = timer.poll_timeout().unwrap();
        (timer.poll(now).unwrap() == PeerDead).then_some(now)
    });
    deaths.min().unwrap()
}

#[test]
fn one_is_sent_after_half_an_interval_without_sending() {
    let mut timer = HeartbeatTimer::new(at(60), at(100));
    assert_eq!((timer.poll_timeout(), timer.poll(at(129))), (Some(at(130)), None));
    assert_eq!((timer.poll(at(130)), timer.poll(at(130))), (Some(Send), None));
    timer.handle_sent(at(150));
    assert_eq!((timer.poll_timeout(), timer.poll(at(179))), (Some(at(180)), None));
}

#[test]
fn the_peer_is_dead_after_two_intervals_without_a_byte() {
    let mut timer = HeartbeatTimer::new(at(60), at(0));
    assert_eq!(time_of_death(timer.clone()), at(120));
    timer.handle_received(at(17));
    assert_eq!(time_of_death(timer), at(137));
}

#[test]
fn time_in_which_we_did_not_read_is_not_held_against_the_peer() {
    let mut timer = HeartbeatTimer::new(at(60), at(0));
    timer.handle_resumed(at(10));
    timer.handle_paused(at(20));
    timer.handle_paused(at(500));
    assert_eq!((timer.poll(at(1000)), timer.poll_timeout()), (Some(Send), Some(at(1030))));

    let mut heard = timer.clone();
    timer.handle_resumed(at(1020));
    assert_eq!(time_of_death(timer), at(1120));

    heard.handle_received(at(1010));
    heard.handle_resumed(at(1020));
    assert_eq!(time_of_death(heard), at(1140));
}

#[test]
fn an_interval_of_zero_switches_both_off() {
    let mut timer = HeartbeatTimer::new(at(0), at(0));
    assert_eq!((timer.poll_timeout(), timer.poll(Duration::MAX)), (None, None));
}

#[test]
fn extreme_intervals_neither_round_to_zero_nor_overflow() {
    assert_eq!(HeartbeatTimer::new(at(1), at(0)).poll_timeout(), Some(Duration::from_millis(500)));
    assert_eq!(HeartbeatTimer::new(Duration::MAX, at(5)).poll(at(1 << 40)), None);
}
