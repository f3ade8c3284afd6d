//! What a test can see of queues, streams, exchanges and publishes.

use harewire_codec::amqp::TableBuf;
use harewire_mock::{Broker, Destination, Publish};

use crate::script::Script;

#[test]
fn a_queue_shows_its_messages_in_order() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("declare jobs; publish '' jobs a,b,c .type=t; get jobs; get jobs; reject 2 requeue");

    let queue = broker.queue("jobs").unwrap();
    let ready: Vec<_> = queue.ready.iter().map(|m| (m.body.to_string(), m.redelivered)).collect();
    assert_eq!(ready, [("b".into(), true), ("c".into(), false)]);
    assert_eq!((queue.unacknowledged, queue.consumers), (1, 0));
    assert_eq!(queue.ready[0].routing_key, "jobs");
    assert_eq!(queue.ready[0].properties.view().kind().unwrap().unwrap(), "t");
    assert_eq!(broker.queue("jobs").unwrap(), queue);
    assert!(broker.stream("jobs").is_none());
}

#[test]
fn a_stream_shows_the_records_of_both_protocols() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("s.create log; publish '' log a; s.store log app 0; s.publisher 0 log");
    script.ask(
        "s.publish 0 1 b,c batch; s.publish 0 2 x,y batch compression=7; s.publish 0 3 64 hex",
    );
    script.ask("s.subscribe 0 log next 1; qos 1; consume log c");

    let stream = broker.stream("log").unwrap();
    let records: Vec<_> =
        stream.records.iter().map(|r| format!("{}={}", r.offset, r.payload())).collect();
    assert_eq!(records, ["0=a", "2=b", "3=c", "6=d"]);
    assert_eq!((stream.unreadable_batches, stream.consumers), (1, 2));
    assert_eq!(*stream.records[1].message().payload(), *b"b");
    assert_eq!(stream.stored_offsets["app"], 0);
    assert!(broker.queue("log").is_none());
}

#[test]
fn a_quorum_queue_shows_its_messages_as_they_will_be_delivered() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("declare q durable x-queue-type=quorum; publish '' q n1,n2,n3");
    script.ask("publish '' q h1,h2,h3,h4 .priority=9; get q; reject 1 requeue");

    let ready = broker.queue("q").unwrap().ready;
    let headers = ready[0].properties.view().headers().unwrap().unwrap();
    assert_eq!(headers.get("x-delivery-count").unwrap().unwrap().as_i64(), Some(1));
    let bodies: Vec<_> = ready.iter().map(|message| message.body.to_string()).collect();
    assert_eq!(bodies.join(" "), "h1 h2 n1 h3 h4 n2 n3");
    assert_eq!(script.ask("drain q"), "[h1 h2 n1 h3 h4 n2 n3]");
    assert_eq!(broker.queue_names(), ["q"]);
}

#[test]
fn an_exchange_shows_its_bindings() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script
        .ask("x.declare x topic durable alternate-exchange=lost; declare b; declare a; declare c");
    script.ask("bind b x k; bind a x k z=1 y=2; bind c x k; x.bind amq.fanout x #; delete c");

    assert_eq!(broker.exchange_names()[..2], ["", "amq.direct"]);
    assert_eq!(broker.exchange_names().last().unwrap(), "x");
    let x = broker.exchange("x").unwrap();
    assert_eq!((&*x.kind, x.durable, x.auto_delete, x.internal), ("topic", true, false, false));
    assert_eq!(x.arguments, TableBuf::new().with("alternate-exchange", "lost").unwrap());
    let bindings: Vec<_> =
        x.bindings.iter().map(|b| (b.routing_key.to_string(), b.destination.clone())).collect();
    let expected = [
        ("#".into(), Destination::Exchange("amq.fanout".into())),
        ("k".into(), Destination::Queue("a".into())),
        ("k".into(), Destination::Queue("b".into())),
    ];
    assert_eq!(bindings, expected);
    assert_eq!(
        x.bindings[1].arguments,
        TableBuf::from_pairs([("y", 2_i64), ("z", 1_i64)]).unwrap()
    );
    assert!(broker.exchange("y").is_none());
}

#[test]
fn the_log_shows_where_each_publish_went() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("declare b; declare a x-max-length=1 x-overflow=reject-publish");
    script.ask("bind b amq.fanout; bind a amq.fanout; publish amq.fanout k both,full .type=t");
    script.ask("publish '' nowhere unroutable");
    broker.nack_next_publish();
    script.ask("publish '' b nacked; on a.2 plain; tx; publish '' b undone; rollback");
    script.ask("publish '' b committed; commit; delete a; delete b");

    let log = broker.publishes();
    let show = |p: &Publish| format!("{} {:?} {:?}", p.body, p.queues, p.refused_by);
    let expected = [
        r#"both ["a", "b"] []"#,
        r#"full ["b"] ["a"]"#,
        r#"unroutable [] []"#,
        r#"nacked [] ["b"]"#,
        r#"committed ["b"] []"#,
    ];
    assert_eq!(log.publishes.iter().map(show).collect::<Vec<_>>(), expected);
    let first = &log.publishes[0];
    assert_eq!(
        (&*first.exchange.to_string(), &*first.routing_key.to_string()),
        ("amq.fanout", "k")
    );
    assert_eq!(first.properties.view().kind().unwrap().unwrap(), "t");
    assert_eq!(log.dropped, 0);
}

#[test]
fn the_log_is_bounded_in_entries_and_in_bytes() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("on a plain; publish '' nowhere 1..10005 burst");
    let log = broker.publishes();
    assert_eq!((log.publishes.len(), log.dropped), (10_000, 5));
    assert_eq!(log.publishes[0].body, "6");

    script.ask("publish '' nowhere a*6000000,b*6000000,c*6000000");
    let log = broker.publishes();
    assert_eq!((log.publishes.len(), log.dropped), (2, 10_006));
}
