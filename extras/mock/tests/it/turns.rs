//! Who is served next, where RabbitMQ leaves it to chance and so no transcript can say.

use harewire_mock::Broker;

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
fn a_consumer_that_was_full_keeps_its_place_in_a_classic_queue() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("declare q; qos 1; consume q a; qos 0; consume q b; consume q c");
    assert_eq!(consumers(&script.ask("publish '' q 1..5; quiet")), "abcbc");
    assert_eq!(consumers(&script.ask("ack 1; publish '' q 1..3; quiet")), "abc");
}
