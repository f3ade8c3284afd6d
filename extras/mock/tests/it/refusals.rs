//! What RabbitMQ has and the mock lacks is refused by name.

use harewire_mock::Broker;

use crate::script::Script;

#[test]
fn missing_features_are_named() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("declare q; s.create log");
    for (command, feature) in [
        ("x.declare new x-local-random", "x-local-random exchanges"),
        ("bind q amq.rabbitmq.trace #", "the exchange amq.rabbitmq.trace"),
        ("publish '' log m .type=amqp-1.0", "publishing a message of type amqp-1.0 to a stream"),
        (
            "publish '' log m x-amqp-1.0-properties=\0SsE",
            "the header x-amqp-1.0-properties in a stream",
        ),
    ] {
        assert_eq!(script.ask(command), "connection closed 540", "{command}");
        assert_eq!(
            script.reason,
            format!("NOT_IMPLEMENTED - harewire-mock does not support {feature}")
        );
    }
    assert_eq!(broker.queue_names(), ["q"]);
    assert_eq!(broker.stream_names(), ["log"]);
}

#[test]
fn a_plugin_s_exchange_type_is_named() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    assert_eq!(script.ask("x.declare x x-delayed-message"), "channel closed 406 by 40.10");
    assert!(script.reason.contains("x-delayed-message"), "{}", script.reason);
}

#[test]
fn arguments_that_rabbitmq_cannot_read_are_explained() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    assert_eq!(script.ask("declare q n=U:1"), "connection closed 501");
    assert!(script.reason.contains("tag `U`"), "{}", script.reason);
}
