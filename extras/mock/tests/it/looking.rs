//! What a test can see of queues and streams.

use harewire_mock::Broker;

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
