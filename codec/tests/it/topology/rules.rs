//! What is kept, what is forgotten, and the order of a replay.

use harewire_codec::BStr;
use harewire_codec::amqp::{Method, Replay, Table, TableBuf, Topology, Value};
use harewire_codec::amqp::{basic, channel, confirm, exchange, queue, tx};

fn exchange(name: &str, auto_delete: bool) -> exchange::Declare<'_> {
    let kind = "topic".into();
    exchange::Declare { exchange: name.into(), kind, auto_delete, ..Default::default() }
}

fn queue(name: &str, auto_delete: bool) -> queue::Declare<'_> {
    queue::Declare { queue: name.into(), auto_delete, ..Default::default() }
}

fn named(name: &str) -> Option<Method<'_>> {
    Some(queue::DeclareOk { queue: name.into(), ..Default::default() }.into())
}

fn bind<'a>(source: &'a str, queue: &'a str, key: &'a str) -> queue::Bind<'a> {
    let (exchange, queue, routing_key) = (source.into(), queue.into(), key.into());
    queue::Bind { queue, exchange, routing_key, ..Default::default() }
}

fn unbind<'a>(bind: queue::Bind<'a>, arguments: Table<'a>) -> queue::Unbind<'a> {
    let queue::Bind { queue, exchange, routing_key, .. } = bind;
    queue::Unbind { ticket: 0, queue, exchange, routing_key, arguments }
}

fn link<'a>(source: &'a str, destination: &'a str) -> exchange::Bind<'a> {
    exchange::Bind { source: source.into(), destination: destination.into(), ..Default::default() }
}

fn consume<'a>(queue: &'a str, tag: &'a str) -> basic::Consume<'a> {
    basic::Consume { queue: queue.into(), consumer_tag: tag.into(), ..Default::default() }
}

fn cancel(tag: &str) -> basic::Cancel<'_> {
    basic::Cancel { consumer_tag: tag.into(), nowait: false }
}

fn qos(prefetch_count: u16, global: bool) -> basic::Qos {
    basic::Qos { prefetch_size: 0, prefetch_count, global }
}

/// A line for each step of a replay, in which the broker names queues `new-1`, `new-2` and so on.
fn replayed(topology: &mut Topology) -> Vec<String> {
    run(topology.replay(), &[])
}

/// Like `replayed`. The broker answers the steps in `not_found`, in that order, with 404.
fn run(mut replay: Replay<'_>, mut not_found: &[&str]) -> Vec<String> {
    let (mut lines, mut names) = (Vec::new(), 1..);
    while let Some(step) = replay.step() {
        assert!(step.method.expects_reply());
        let what = match step.method {
            Method::ExchangeDeclare(m) if m.passive => format!("check {}", m.exchange),
            Method::QueueUnbind(m) => {
                format!("unbind {} {} {}", m.exchange, m.queue, m.routing_key)
            }
            Method::ExchangeDeclare(m) => format!("exchange {}", m.exchange),
            Method::QueueDeclare(m) if m.passive => format!("probe {}", m.queue),
            Method::QueueDeclare(m) => format!("queue {}", m.queue),
            Method::ExchangeBind(m) => format!("link {} {}", m.source, m.destination),
            Method::QueueBind(m) => format!("bind {} {} {}", m.exchange, m.queue, m.routing_key),
            Method::BasicQos(m) if m.global => format!("global {}", m.prefetch_count),
            Method::BasicQos(m) => format!("qos {}", m.prefetch_count),
            Method::BasicConsume(m) => format!("consume {} {}", m.queue, m.consumer_tag),
            other => other.name().into(),
        };
        lines.push(step.channel.map_or(what.clone(), |channel| format!("{channel}: {what}")));
        match step.method {
            _ if not_found.first().copied() == lines.last().map(String::as_str) => {
                not_found = &not_found[1..];
                if !replay.handle_not_found() {
                    lines.push("failed".into());
                    break;
                }
            }
            Method::QueueDeclare(m) if m.queue.is_empty() => {
                let name = format!("new-{}", names.next().unwrap());
                assert_eq!(replay.handle_reply(named(&name).unwrap()).unwrap().new, name);
            }
            Method::BasicConsume(m) if m.consumer_tag.is_empty() => {
                replay.handle_reply(basic::ConsumeOk { consumer_tag: "made-up".into() });
            }
            _ => assert_eq!(replay.handle_reply(basic::QosOk {}), None),
        }
    }
    lines
}

#[test]
fn a_replay_goes_from_exchanges_to_consumers_and_can_be_repeated() {
    let mut topology = Topology::new();
    topology.record(2, queue::Declare { nowait: true, ..queue("q", false) }, None);
    topology.record(2, qos(5, false), None);
    topology.record(2, consume("q", "c"), None);
    topology.record(1, exchange("x", false), None);
    topology.record(1, bind("x", "q", "k"), None);
    topology.record(1, bind("x", "q", "k"), None);
    topology.record(1, link("amq.topic", "x"), None);
    topology.record(1, confirm::Select { nowait: true }, None);
    topology.record(3, tx::Select {}, None);
    topology.record(1, queue::Declare { passive: true, ..queue("theirs", false) }, None);
    topology.record(1, exchange::Declare { passive: true, ..exchange("theirs", false) }, None);
    topology.record(1, basic::Publish::default(), None);
    let expected = [
        "exchange x",
        "queue q",
        "bind x q k",
        "link amq.topic x",
        "1: confirm.select",
        "2: qos 5",
        "3: tx.select",
        "2: consume q c",
    ];
    assert_eq!(replayed(&mut topology), expected);
    assert_eq!(replayed(&mut topology), expected);
}

#[test]
fn each_consumer_gets_the_prefetch_that_it_started_with() {
    let mut topology = Topology::new();
    for (count, global, tag) in [(1, false, "a"), (9, true, "b"), (2, false, "c"), (2, false, "d")]
    {
        topology.record(1, qos(count, global), None);
        topology.record(1, consume("q", tag), None);
    }
    topology.record(1, cancel("a"), None);
    topology.record(1, qos(3, false), None);
    let expected =
        ["qos 1", "global 9", "consume q b", "qos 2", "consume q c", "consume q d", "qos 3"];
    assert_eq!(replayed(&mut topology), expected.map(|line| format!("1: {line}")));
}

#[test]
fn server_named_queues_are_followed_even_when_they_trade_names() {
    let mut topology = Topology::new();
    let exclusive = queue::Declare { exclusive: true, ..queue("", false) };
    topology.record(1, exclusive, named("new-2"));
    topology.record(1, bind("x", "", ""), None);
    topology.record(1, exclusive, named("new-1"));
    topology.record(1, bind("x", "new-1", "new-1"), None);
    topology.record(1, bind("x", "new-1", ""), None);
    topology.record(1, consume("new-2", "c"), None);
    let bindings = ["bind x new-1 new-1", "bind x new-2 new-2", "bind x new-2 "];
    assert_eq!(replayed(&mut topology)[2..5], bindings);

    topology.record(1, queue::Delete { queue: "new-2".into(), ..Default::default() }, None);
    assert_eq!(replayed(&mut topology), ["queue ", "bind x new-1 new-1", "1: consume new-1 c"]);
}

#[test]
fn names_that_nowait_kept_back_are_learnt_in_the_replay() {
    let mut topology = Topology::new();
    topology.record(1, queue("", true), None);
    topology.record(1, bind("x", "", "k"), None);
    topology.record(1, consume("", ""), None);

    let mut replay = topology.replay();
    replay.skip();
    assert_eq!(replay.step(), None, "what needs the queue must go with it");

    assert_eq!(replayed(&mut topology), ["queue ", "bind x new-1 k", "1: consume new-1 "]);
    topology.record(1, cancel("made-up"), None);
    assert_eq!(replayed(&mut topology), [""; 0]);
}

#[test]
fn an_auto_delete_queue_goes_with_its_last_consumer_and_takes_its_exchanges() {
    let mut topology = Topology::new();
    for name in ["outer", "inner", "unused"] {
        topology.record(1, exchange(name, true), None);
    }
    topology.record(1, link("outer", "inner"), None);
    topology.record(1, queue("q", true), None);
    topology.record(1, bind("inner", "q", "k"), None);
    topology.record(1, consume("q", "a"), None);
    topology.record(1, consume("q", "a"), None);
    topology.record(2, consume("q", "b"), None);
    topology.record(1, cancel("a"), None);
    assert_eq!(replayed(&mut topology).len(), 9, "with a check for each of two exchanges");
    topology.record_notice(2, channel::Close::default());
    assert_eq!(replayed(&mut topology), ["exchange unused"]);
    assert!(topology.channels().eq([1]));
}

#[test]
fn a_long_chain_of_auto_delete_exchanges_goes_at_once() {
    let (mut topology, names) = (Topology::new(), (0..20_000).map(|n| n.to_string()));
    let names: Vec<_> = names.collect();
    names.iter().for_each(|name| topology.record(1, exchange(name, true), None));
    names.windows(2).for_each(|pair| topology.record(1, link(&pair[1], &pair[0]), None));
    topology.record(1, exchange::Delete { exchange: "0".into(), ..Default::default() }, None);
    assert_eq!(topology.replay().step(), None);
}

#[test]
fn the_brokers_cancel_forgets_nothing_if_it_comes_late() {
    let mut topology = Topology::new();
    topology.record(1, queue("q", false), None);
    topology.record(1, consume("q", "old"), None);
    topology.record(1, queue::Delete::default(), None);
    topology.record(1, queue("q", false), None);
    topology.record(1, consume("q", "new"), None);
    topology.record_notice(1, cancel("old"));
    assert_eq!(replayed(&mut topology), ["queue q", "1: consume q new"]);
}

#[test]
fn the_brokers_cancel_forgets_only_its_consumer() {
    let mut topology = Topology::new();
    topology.record(1, queue("q", false), None);
    topology.record(1, bind("x", "q", "k"), None);
    topology.record(1, consume("q", "a"), None);
    topology.record(1, consume("q", "b"), None);
    topology.record_notice(1, cancel("a"));
    assert_eq!(replayed(&mut topology), ["queue q", "bind x q k", "1: consume q b"]);
    topology.record_notice(1, cancel("b"));
    assert_eq!(replayed(&mut topology), ["queue q", "bind x q k"]);
}

#[test]
fn a_lasting_server_named_queue_is_replaced_only_if_it_is_gone() {
    let mut topology = Topology::new();
    topology.record(1, queue::Declare { durable: true, ..queue("", false) }, named("old"));
    topology.record(1, bind("x", "old", "k"), None);
    assert_eq!(replayed(&mut topology), ["probe old", "bind x old k"]);
    assert_eq!(topology.take_renamed(), []);
    let lines = run(topology.replay(), &["probe old"]);
    assert_eq!(lines, ["probe old", "queue ", "bind x new-1 k"]);
}

#[test]
fn a_rename_is_reported_once_however_many_replays_it_took() {
    let mut topology = Topology::new();
    topology.record(1, queue("", true), named("first"));
    for name in ["second", "third"] {
        topology.replay().handle_reply(named(name).unwrap());
    }
    let [renamed] = &topology.take_renamed()[..] else { panic!() };
    assert_eq!([&renamed.old, &renamed.new], ["first", "third"]);
    assert_eq!(topology.take_renamed(), []);
}

#[test]
fn a_404_starts_over_with_the_declarations_and_the_refused_channel() {
    let mut topology = Topology::new();
    topology.record(1, exchange("x", true), None);
    topology.record(1, queue("", true), named("old"));
    topology.record(1, bind("x", "old", "k"), None);
    topology.record(1, consume("theirs", "a"), None);
    topology.record(2, qos(5, false), None);
    topology.record(2, consume("theirs", "b"), None);
    topology.record(2, consume("old", "c"), None);
    let (bound, consumed) = ("bind x new-1 k", "2: consume new-1 c");
    let expected = [
        &["exchange x", "queue ", bound][..],
        &["exchange x", "probe new-1", bound, "check x", "2: qos 5", "1: consume theirs a"],
        &["2: consume theirs b", consumed],
        &[
            "exchange x",
            "probe new-1",
            bound,
            "check x",
            "2: qos 5",
            "2: consume theirs b",
            consumed,
        ],
    ];
    assert_eq!(run(topology.replay(), &[bound, consumed]), expected.concat());
}

#[test]
fn an_exchange_that_vanished_under_its_binding_is_unbound_and_bound_again() {
    let mut topology = Topology::new();
    topology.record(1, exchange("x", true), None);
    topology.record(1, bind("x", "q", "k"), None);
    let once = ["exchange x", "bind x q k", "check x"];
    let expected = [&once[..], &["exchange x", "unbind x q k"], &once].concat();
    assert_eq!(run(topology.replay(), &["check x"]), expected);
}

#[test]
fn a_404_is_permanent_for_what_others_declare_and_the_third_time() {
    let mut topology = Topology::new();
    topology.record(1, bind("x", "q", "k"), None);
    assert_eq!(run(topology.replay(), &["bind x q k"]), ["bind x q k", "failed"]);
    topology.record(1, queue("q", false), None);
    let expected = [&["queue q", "bind x q k"].repeat(3)[..], &["failed"]].concat();
    assert_eq!(run(topology.replay(), &["bind x q k"; 3]), expected);
}

#[test]
fn a_replay_of_declarations_keeps_server_named_queues_and_leaves_channels_alone() {
    let mut topology = Topology::new();
    topology.record(1, queue::Declare { exclusive: true, ..queue("", false) }, named("old"));
    topology.record(1, bind("x", "old", "k"), None);
    topology.record(1, qos(5, false), None);
    topology.record(1, consume("old", "c"), None);
    assert_eq!(run(topology.replay_declarations(), &[]), ["probe old", "bind x old k"]);
}

#[test]
fn a_binding_is_found_by_its_arguments_in_any_order() {
    let table = |pairs: [(&str, Value<'_>); 2]| TableBuf::from_pairs(pairs).unwrap();
    let bound = table([("a", Value::SpecI64(1)), ("b", "2".into())]);
    let (mut topology, binding) = (Topology::new(), bind("x", "q", ""));
    topology.record(1, queue::Bind { arguments: bound.view(), ..binding }, None);
    for (a, left) in [(Value::I32(1), 1), (Value::I64(1), 0)] {
        topology.record(1, unbind(binding, table([("b", "2".into()), ("a", a)]).view()), None);
        assert_eq!(replayed(&mut topology).len(), left);
    }
}

#[test]
fn renumbered_channels_keep_their_settings_and_consumers() {
    let mut topology = Topology::new();
    topology.record(1, consume("q", "a"), None);
    topology.record(2, qos(7, false), None);
    topology.record(2, consume("q", "b"), None);
    topology.renumber_channels(|old| 3 - old);
    assert_eq!(replayed(&mut topology), ["1: qos 7", "2: consume q a", "1: consume q b"]);
    topology.record(2, channel::Close::default(), None);
    assert_eq!(replayed(&mut topology), ["1: qos 7", "1: consume q b"]);
}

#[test]
fn memory_follows_what_exists() {
    let mut topology = Topology::new();
    for round in 0..1000 {
        let [x, q, theirs, other] =
            ["x", "q", "theirs", "other"].map(|name| format!("{name}{round}"));
        topology.record(round + 1, exchange(&x, true), None);
        topology.record(round + 1, queue("", true), named(&q));
        topology.record(round + 1, bind(&x, &q, "k"), None);
        topology.record(round + 1, link(&other, &x), None);
        topology.record(round + 1, bind(&other, &theirs, "k"), None);
        topology.record(round + 1, unbind(bind(&other, &theirs, "k"), Table::EMPTY), None);
        topology.record(round + 1, consume(&theirs, "a"), None);
        let started = basic::ConsumeOk { consumer_tag: BStr::new("b") };
        topology.record(round + 1, consume(&q, ""), Some(started.into()));
        topology.record(round + 1, channel::Close::default(), None);
    }
    // A copy allocates whatever the original still holds.
    assert_eq!(crate::support::allocator::allocated(|| drop(topology.clone())), 0);
}
