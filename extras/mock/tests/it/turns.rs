//! Who is served next, where RabbitMQ leaves it to chance and so no transcript can say.

use harewire_codec::stream::routing_hash;
use harewire_mock::Broker;
use harewire_testbed::wait_until;

use crate::script::Script;

/// The consumers of the deliveries, in their order.
fn consumers(deliveries: &str) -> String {
    deliveries.split(" | ").map(|delivery| delivery.split([' ', ':']).nth(1).unwrap()).collect()
}

#[test]
fn queues_take_strict_turns_at_a_global_prefetch() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("qos 1 global");
    for name in ["a", "b", "c"] {
        script.ask(&format!("declare {name}; publish '' {name} 1..30; consume {name} {name}"));
    }
    let one_by_one = (1..=6).map(|tag| {
        let delivery = script.ask("recv 1");
        script.ask(&format!("ack {tag}"));
        consumers(&delivery)
    });
    assert_eq!(one_by_one.collect::<String>(), "abcabc");
    assert_eq!(consumers(&script.ask("qos 6 global; quiet")), "abcabc");
    assert_eq!(consumers(&script.ask("cancel b; ack 12 multiple; quiet")), "acacac");
}

#[test]
fn connections_take_turns_within_what_was_read_at_once() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    for queue in 0..100 {
        script.ask(&format!("declare {queue}; bind {queue} amq.fanout"));
    }
    // The alarm lines both up, with all their publishes written.
    broker.block_publishers();
    for name in ["a", "b"] {
        script.ask(&format!("on {name}; publish amq.fanout {name} 1..500 nowait"));
    }
    wait_until("both are blocked", || broker.connections().iter().all(|open| open.blocked));
    broker.unblock_publishers();
    script.ask("on a; receipts; on b; receipts");

    let ready = broker.queue("0").unwrap().ready;
    let turns = ready.chunk_by(|one, next| one.routing_key == next.routing_key).count();
    assert!(ready.len() == 1000 && turns >= 4, "{} messages in {turns} turns", ready.len());
}

/// A consumer that is held up leaves its line, so one that nothing puts back would wait for ever.
#[test]
fn no_run_of_operations_leaves_a_consumer_forgotten() {
    const QUEUES: [&str; 4] = [
        "0 durable",
        "1 durable x-single-active-consumer=true",
        "2 durable x-queue-type=quorum",
        "3 durable x-queue-type=quorum x-single-active-consumer=true",
    ];
    for seed in 0..20_u32 {
        let broker = Broker::start().unwrap();
        let mut script = Script::on(&broker);
        QUEUES.iter().for_each(|queue| drop(script.ask(&format!("declare {queue}"))));
        for step in 0..100_u32 {
            let draw = routing_hash([seed, step].map(u32::to_be_bytes).concat()).to_be_bytes();
            let [operation, channel, queue, n] = [0, 1, 2, 3].map(|at| usize::from(draw[at]));
            let (queue, n) = (queue % 4, n % 3);
            let command = match operation % 16 {
                0..=3 => format!("consume {queue} c{step} x-priority={n}"),
                4..=7 => format!("publish '' {queue} 1..4"),
                8 => format!("qos {n}"),
                9 | 10 => format!("qos {n} global"),
                11 => "ack 0 multiple".into(),
                12 => "nack 0 multiple requeue".into(),
                13 => format!("cancel c{}", step.saturating_sub(1 + n as u32)),
                14 => format!("delete {queue}; declare {}", QUEUES[queue]),
                _ => "close".into(),
            };
            let outcome = script.ask(&format!("on {}; {command}", channel % 3));
            assert_ne!(outcome, "connection dropped", "seed {seed}, step {step}");
        }
        let queues = || ["0", "1", "2", "3"].map(|name| broker.queue(name).unwrap());
        while queues().iter().any(|queue| queue.unacknowledged > 0) {
            script.ask("on 0; ack 0 multiple; on 1; ack 0 multiple; on 2; ack 0 multiple");
        }
        let is_served = queues().iter().all(|queue| queue.consumers == 0 || queue.ready.is_empty());
        assert!(is_served, "seed {seed}");
    }
}
