//! Restarts, beyond what `scenarios/restart.txt` has recorded from RabbitMQ.

use std::time::{Duration, SystemTime};

use harewire_mock::{Broker, Version};

use crate::script::Script;

#[test]
fn a_transient_publish_is_lost_in_every_version() {
    for version in Version::ALL {
        let broker = Broker::builder().version(version).start().unwrap();
        let (mut script, uri) = (Script::on(&broker), broker.amqp_uri());
        script.ask("declare q durable; publish '' q lost; publish '' q kept .delivery-mode=2");
        broker.restart();

        assert_eq!((broker.amqp_uri(), broker.connections().len()), (uri, 0));
        assert_eq!(script.ask("end"), "connection closed 320");
        assert_eq!(script.ask("drain q"), "[kept]");
        assert_eq!(broker.publishes().publishes.len(), 2);
    }
}

#[test]
fn lost_messages_free_their_room_and_expiry_goes_on() {
    let broker = Broker::builder().manual_clock(SystemTime::now()).start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("declare q durable x-max-length-bytes=8 x-overflow=reject-publish");
    script.ask("publish '' q lost; publish '' q soon .delivery-mode=2 .expiration=1000");
    broker.restart();
    assert_eq!(script.ask("end; publish '' q last"), "ack 1");
    broker.advance(Duration::from_secs(1));
    assert_eq!(script.ask("drain q"), "[last]");
}

#[test]
fn a_blocked_publish_does_not_survive() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("declare q durable");
    broker.block_publishers();
    assert_eq!(script.ask("publish '' q m .delivery-mode=2 nowait; notice"), "connection.blocked");
    broker.restart();
    broker.unblock_publishers();
    assert_eq!(script.ask("end"), "connection closed 320");
    assert_eq!(script.ask("drain q"), "[]");
}

#[test]
fn generated_tags_differ_from_those_of_an_earlier_broker() {
    let tags = |broker: &Broker| -> Vec<String> {
        let consume = |_| Script::on(broker).generated_tag();
        (0..3).map(consume).collect()
    };
    let (old, new) = (Broker::start().unwrap(), Broker::start().unwrap());
    let mut all = [tags(&old), tags(&new)].concat();
    new.restart();
    all.extend(tags(&new));
    all.sort();
    all.dedup();
    assert_eq!(all.len(), 9);
}

/// RabbitMQ sometimes keeps this queue and sometimes does not, so no transcript can cover it.
#[test]
fn an_auto_delete_queue_is_lost_with_its_consumer() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    assert_eq!(script.ask("declare q durable auto-delete; consume q c"), "basic.consume-ok c");
    broker.restart();
    assert_eq!(broker.queue("q"), None);
}
