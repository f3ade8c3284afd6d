//! Injected faults.

use harewire_mock::Broker;
use harewire_testbed::wait_until;

use crate::script::Script;

#[test]
fn a_dropped_connection_loses_what_it_held() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("connect name=worker; declare own exclusive; declare q; publish '' q m; get q");
    script.ask("on b; s.connect name=other");

    let [worker, other] = &broker.connections()[..] else { panic!("expected two connections") };
    assert_eq!((worker.name.as_deref(), other.name.as_deref()), (Some("worker"), Some("other")));
    assert!(broker.drop_connection(worker.id));
    assert!(!broker.drop_connection(worker.id));
    assert_eq!(broker.queue_names(), ["q"]);
    assert!(broker.queue("q").unwrap().ready[0].redelivered);
    assert_eq!(script.ask("on a; get q"), "connection dropped");
    assert_eq!(script.ask("on b; s.create log"), "ok");

    broker.drop_connections();
    assert_eq!(script.ask("s.stats log"), "connection dropped");
    assert_eq!(script.ask("get q"), "#1 left=0: '' q m redelivered");
}

#[test]
fn blocked_publishers_wait_and_lose_nothing() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("declare q; s.create log; s.publisher 0 log");
    broker.block_publishers();
    assert_eq!(script.ask("publish '' q 1,2 nowait; notice"), "connection.blocked");
    script.ask("s.publish 0 1 m nowait");
    wait_until("both are blocked", || broker.connections().iter().all(|open| open.blocked));
    assert_eq!(script.ask("on b; get q"), "basic.get-empty");
    assert!(broker.stream("log").unwrap().records.is_empty());

    broker.unblock_publishers();
    assert_eq!(script.ask("on a; notice"), "connection.unblocked");
    assert_eq!(script.ask("receipts"), "ack 1 | ack 2");
    assert_eq!(script.ask("s.receipts 1"), "confirm 1");
    assert_eq!(script.ask("drain q"), "[1 2]");
}

#[test]
fn each_injected_nack_takes_one_publish_that_asks_for_a_confirm() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    broker.nack_next_publish();
    broker.nack_next_publish();
    script.ask("declare q; on a.2 plain; publish '' q plain; on a.1");
    assert_eq!(script.ask("publish '' q 1,2,3"), "nack 1, nack 2, ack 3");
    assert_eq!(script.ask("drain q"), "[plain 3]");

    broker.nack_next_publish();
    let receipts = script.ask("s.create log; s.publisher 0 log name; s.publish 0 1,1 a,a");
    assert_eq!(receipts, "internal-error 1, confirm 1");
    assert_eq!(broker.stream("log").unwrap().records.len(), 1);
}

#[test]
fn an_unavailable_stream_comes_back_with_its_messages() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("s.create log; s.publisher 0 log; s.publish 0 1,2 a,b; s.subscribe 0 log next 1");
    script.ask("declare q; qos 1; consume log c x-stream-offset=first; recv 1");
    assert!(!broker.set_stream_available("q", false));

    assert!(broker.set_stream_available("log", false));
    assert_eq!(script.ask("s.recv 1"), "metadata-update stream-not-available log");
    assert_eq!(script.ask("s.publish 0 3 c"), "publisher-does-not-exist 3");
    assert_eq!(script.ask("s.publisher 0 log"), "stream-not-available");
    assert_eq!(script.ask("s.subscribe 0 log first 9"), "stream-not-available");
    assert!(script.ask("s.metadata log").starts_with("(log stream-not-available leader-here=None"));
    assert_eq!(script.ask("publish '' log d"), "nack 1");
    assert_eq!(script.ask("ack 1; quiet"), "nothing");

    assert!(broker.set_stream_available("log", true));
    assert_eq!(script.ask("recv 1"), "#2 c: '' log b {x-stream-offset=1}");
    assert_eq!(script.ask("s.subscribe 0 log first 9; s.recv 2 records"), "0=a 1=b");
}
