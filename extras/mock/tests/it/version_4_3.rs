//! RabbitMQ 4.3 where no transcript covers it. `spec/amqp.md` says which of these rules were seen
//! on a broker and which were read in its source.

use std::time::SystemTime;

use harewire_mock::{Broker, Version};

use crate::script::Script;

const QUORUM: &str = "declare q durable x-queue-type=quorum";

/// Runs each step's commands, and compares the answer to the last of them.
#[track_caller]
fn play(steps: &[(&str, &str)]) {
    let broker = Broker::builder().version(Version::V4_3).manual_clock(SystemTime::now());
    let broker = broker.start().unwrap();
    let mut script = Script::on(&broker);
    for (commands, answer) in steps {
        assert_eq!(script.ask(&commands.replace("QUORUM", QUORUM)), *answer, "{commands}");
    }
}

/// Ends with the consumer `c` cancelled for holding the deliveries 1 and 2.
const TIMED_OUT: [(&str, &str); 3] = [
    (
        "QUORUM x-consumer-timeout=1000; publish '' q a,b; consume q c; recv 2; sleep 999; quiet",
        "nothing",
    ),
    ("sleep 1; quiet", "basic.cancel c"),
    ("declare q passive", "queue.declare-ok q messages=2 consumers=1"),
];

#[track_caller]
fn after_a_timeout(steps: &[(&str, &str)]) {
    play(&[&TIMED_OUT, steps].concat());
}

#[test]
fn late_acknowledgements_revive_a_consumer_and_remove_nothing() {
    after_a_timeout(&[
        ("ack 1; quiet", "nothing"),
        ("ack 2; recv 1", "#3 c: '' q a redelivered {x-acquired-count=1}"),
        ("recv 1; ack 4 multiple; sleep 5000; quiet", "nothing"),
        ("close; drain q", "[]"),
    ]);
}

#[test]
fn a_consumer_that_timed_out_keeps_its_tag_until_it_is_cancelled() {
    after_a_timeout(&[("consume q c", "connection closed 530"), ("drain q", "[a b]")]);
    after_a_timeout(&[
        ("cancel c nowait; consume q c", "basic.consume-ok c"),
        ("recv 2; ack 2 multiple; quiet", "nothing"),
        ("close; drain q", "[a b]"),
    ]);
}

#[test]
fn answering_the_cancel_with_cancel_ok_closes_the_connection() {
    after_a_timeout(&[("send 01_0001_00000006_003c001f_0163_ce", "connection closed 541")]);
}

#[test]
fn only_the_overdue_deliveries_go_back() {
    play(&[
        ("QUORUM; consume q c x-consumer-timeout=1000; publish '' q a; sleep 600", ""),
        ("publish '' q b; recv 2; sleep 400; quiet", "basic.cancel c"),
        ("ack 2; drain q", "[a]"),
        ("close; drain q", "[]"),
    ]);
}

#[test]
fn a_timeout_closes_the_channel_if_no_consumer_can_be_told() {
    for start in
        ["get q", "consume q c; recv 1; cancel c", "connect incapable; consume q c; recv 1"]
    {
        play(&[
            (
                &format!("QUORUM; publish '' q m; {start}; sleep 1800000; recv 1"),
                "channel closed 406 by 0.0",
            ),
            ("get q", "#1 left=0: '' q m redelivered {x-acquired-count=1}"),
        ]);
    }
}

#[test]
fn a_single_active_consumer_that_times_out_loses_its_role() {
    play(&[
        (
            "QUORUM x-single-active-consumer=true; consume q c x-consumer-timeout=10; consume q d",
            "basic.consume-ok d",
        ),
        (
            "publish '' q a; recv 1; sleep 10; quiet",
            "basic.cancel c | #2 d: '' q a redelivered {x-acquired-count=1}",
        ),
        ("ack 2 multiple; publish '' q b; recv 1", "#3 d: '' q b"),
    ]);
}

#[test]
fn a_timeout_overtakes_an_uncommitted_acknowledgement() {
    play(&[
        (
            "QUORUM x-consumer-timeout=10; on a.2 plain; publish '' q m; tx; consume q c; recv 1",
            "#1 c: '' q m",
        ),
        ("ack 1; sleep 10; quiet", "basic.cancel c"),
        ("commit; recv 1", "#2 c: '' q m redelivered {x-acquired-count=1}"),
    ]);
}

#[test]
fn only_rejections_count_towards_the_delivery_limit() {
    play(&[
        ("QUORUM x-delivery-limit=1; publish '' q m; bounce q 30", "deliveries=30"),
        (
            "get q; reject 31 requeue; get q",
            "#32 left=0: '' q m redelivered {x-acquired-count=31 x-delivery-count=1}",
        ),
        ("reject 32 requeue; get q", "basic.get-empty"),
    ]);
}

#[test]
fn what_4_3_no_longer_accepts_is_refused() {
    play(&[
        ("declare c", "connection closed 541"),
        ("declare c durable x-queue-master-locator=client-local", "connection closed 541"),
        ("declare c durable x-queue-version=1", "channel closed 406 by 50.10"),
        ("declare c durable x-consumer-timeout=1", "channel closed 406 by 50.10"),
        ("declare c durable; consume c t x-consumer-timeout=1", "channel closed 406 by 60.20"),
        ("bind c amq.topic #.a.#", "queue.bind-ok"),
        ("bind c amq.direct #.#.#", "queue.bind-ok"),
        ("bind c amq.topic #.a.#.#", "channel closed 406 by 50.20"),
        ("QUORUM x-delayed-retry-type=all x-delayed-retry-min=1", "connection closed 540"),
    ]);
}

#[test]
fn an_offset_specification_resolves_to_a_chunk() {
    play(&[
        ("s.create s; s.resolve s last", "ok 0"),
        ("s.publisher 0 s; s.publish 0 1 a; s.publish 0 2 b,c batch; s.resolve s first", "ok 0"),
        ("s.resolve s last", "ok 1"),
        ("s.resolve s next", "ok 3"),
        ("s.resolve none first", "stream-does-not-exist 0"),
    ]);
}
