//! The clock, by hand and by itself.

use std::time::{Duration, SystemTime};

use harewire_mock::Broker;

use crate::script::Script;

const START: Duration = Duration::from_secs(1_000_000_000);
const MILLISECOND: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_secs(3600);

fn manual() -> Broker {
    Broker::builder().manual_clock(SystemTime::UNIX_EPOCH + START).start().unwrap()
}

fn ready(broker: &Broker, queue: &str) -> usize {
    broker.queue(queue).unwrap().ready.len()
}

#[test]
fn a_message_expires_on_the_millisecond() {
    let broker = manual();
    Script::on(&broker).ask("declare q x-message-ttl=3600000; publish '' q m");
    broker.advance(HOUR - MILLISECOND);
    assert_eq!(ready(&broker, "q"), 1);
    broker.advance(MILLISECOND);
    assert_eq!(ready(&broker, "q"), 0);
    assert_eq!(broker.now(), SystemTime::UNIX_EPOCH + START + HOUR);
}

#[test]
fn one_long_step_passes_through_every_deadline() {
    let broker = manual();
    let mut script = Script::on(&broker);
    for (queue, next) in [("a", "b"), ("b", "c")] {
        let dead = format!("x-dead-letter-exchange='' x-dead-letter-routing-key={next}");
        script.ask(&format!("declare {queue} x-message-ttl=10000 {dead}"));
    }
    script.ask("declare c; publish '' a m");
    broker.advance(HOUR);
    let message = script.ask("get c");
    assert!(message.contains("queue=a time=T:1000000010"), "{message}");
    assert!(message.contains("queue=b time=T:1000000020"), "{message}");
}

#[test]
fn the_default_clock_runs_and_can_be_advanced() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("declare dead; consume dead c no-ack");
    script.ask("declare q x-dead-letter-exchange='' x-dead-letter-routing-key=dead");
    // Nothing but the broker's own timer can cause this delivery.
    assert!(script.ask("publish '' q soon .expiration=30; recv 1").contains("soon"));

    script.ask("publish '' q later .expiration=3600000");
    broker.advance(HOUR);
    assert!(script.ask("recv 1").contains("later"));
}

#[test]
fn a_stream_is_read_by_the_clock() {
    let broker = manual();
    let mut script = Script::on(&broker);
    script.ask("s.create log; publish '' log old");
    broker.advance(3 * HOUR);
    script.ask("publish '' log new");
    broker.advance(HOUR);
    let delivered = script.ask("qos 9; consume log c x-stream-offset=2h; quiet");
    assert_eq!(delivered, "#1 c: '' log new .delivery-mode=1 {x-stream-offset=1}");
    assert_eq!(broker.stream("log").unwrap().records[0].timestamp, SystemTime::UNIX_EPOCH + START);
}

#[test]
fn closed_segments_age_out_with_no_further_write() {
    let broker = manual();
    let mut script = Script::on(&broker);
    script.ask("s.create log max-age=90m stream-max-segment-size-bytes=1");
    script.ask("s.publisher 0 log; s.publish 0 1,2,3 a,b,c");
    let kept = || broker.stream("log").unwrap().records.len();
    broker.advance(2 * HOUR - MILLISECOND);
    assert_eq!(kept(), 3);
    broker.advance(MILLISECOND);
    assert_eq!(kept(), 1);
}

#[test]
fn the_clock_cannot_overflow() {
    let broker = manual();
    let mut script = Script::on(&broker);
    script.ask(
        "declare q x-message-ttl=315360000000; publish '' q m; s.create log max-age=999999999Y",
    );
    broker.advance(Duration::MAX);
    broker.advance(Duration::MAX);
    assert_eq!(ready(&broker, "q"), 0);
    assert_eq!(script.ask("publish '' q m; publish '' log m"), "ack 3");
    assert!(broker.now() > SystemTime::now());
}

#[test]
fn a_quorum_queue_gives_a_consumer_half_an_hour() {
    let broker = manual();
    let mut script = Script::on(&broker);
    script
        .ask("declare q durable x-queue-type=quorum; publish '' q 1,2; declare c; publish '' c m");
    script.ask("on a.2; get c; on a.1; get q");
    broker.advance(HOUR / 4);
    script.ask("get q; ack 1");
    broker.advance(HOUR / 2 - MILLISECOND);
    assert_eq!(script.ask("quiet"), "nothing");
    broker.advance(MILLISECOND);
    assert_eq!(ready(&broker, "q"), 1);
    assert_eq!(script.ask("quiet"), "channel closed 406 by 0.0");
    assert!(
        script.reason.contains("timed out. Timeout value used: 1800000 ms"),
        "{}",
        script.reason
    );
    assert_eq!(script.ask("on a.2; quiet"), "nothing");
}

#[test]
fn a_dead_letter_with_no_route_does_not_slow_a_long_step() {
    let broker = manual();
    let mut script = Script::on(&broker);
    let kept = "x-queue-type=quorum x-overflow=reject-publish x-dead-letter-strategy=at-least-once";
    let dead = "x-dead-letter-exchange='' x-dead-letter-routing-key=dead";
    script.ask(&format!("declare q durable {kept} {dead}; publish '' q m .expiration=0"));
    broker.advance(1000 * 365 * 24 * HOUR);
    script.ask("declare dead");
    broker.advance(HOUR / 20 - MILLISECOND);
    assert_eq!(ready(&broker, "dead"), 0);
    broker.advance(MILLISECOND);
    assert_eq!(ready(&broker, "dead"), 1);
}
