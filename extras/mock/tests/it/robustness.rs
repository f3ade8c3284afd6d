//! A client that misbehaves loses its own connection and nothing else.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{panic, thread};

use harewire_codec::amqp::{
    self, Content, Properties, TableBuf, basic, channel, connection, queue,
};
use harewire_codec::stream::{self, OffsetSpec, PublishBuilder, command};
use harewire_codec::{Credentials, message};
use harewire_mock::Broker;

use crate::script::Script;

/// Sends `bytes` and then the end of input, and returns all that the broker answers.
fn converse(addr: SocketAddr, bytes: &[u8]) -> Vec<u8> {
    let (mut socket, mut answer) = (TcpStream::connect(addr).unwrap(), Vec::new());
    socket.write_all(bytes).unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    socket.read_to_end(&mut answer).unwrap();
    answer
}

pub(crate) fn amqp_opening(heartbeat: u16) -> Vec<u8> {
    let (mut wire, login) = (b"AMQP\0\0\x09\x01".to_vec(), Credentials::default());
    let start = connection::StartOk {
        mechanism: "PLAIN".into(),
        response: login.response(),
        ..Default::default()
    };
    for frame in [
        amqp::Frame::method(0, start),
        amqp::Frame::method(0, connection::TuneOk { channel_max: 9, frame_max: 8192, heartbeat }),
        amqp::Frame::method(0, connection::Open { virtual_host: "/".into(), ..Default::default() }),
        amqp::Frame::method(1, channel::Open::default()),
    ] {
        frame.encode(&mut wire).unwrap();
    }
    wire
}

fn amqp_conversation() -> Vec<u8> {
    let (mut wire, queue) = (amqp_opening(0), "target".into());
    let arguments = TableBuf::new().with("x-max-length", 2).unwrap();
    let arguments = arguments.with("x-dead-letter-exchange", "").unwrap();
    let declare = queue::Declare {
        queue,
        exclusive: true,
        arguments: arguments.view(),
        ..Default::default()
    };
    amqp::Frame::method(1, declare).encode(&mut wire).unwrap();
    amqp::Frame::method(1, basic::Consume { queue, ..Default::default() })
        .encode(&mut wire)
        .unwrap();
    let method = basic::Publish { routing_key: queue, mandatory: true, ..Default::default() };
    Content { channel: 1, method, properties: Properties::EMPTY, body: b"m" }
        .encode(&mut wire, 0)
        .unwrap();
    amqp::Frame::method(1, basic::Reject { delivery_tag: 1, requeue: false })
        .encode(&mut wire)
        .unwrap();
    amqp::Frame::method(1, channel::Close::default()).encode(&mut wire).unwrap();
    wire
}

fn stream_conversation() -> Vec<u8> {
    let (mut wire, login, stream) = (Vec::new(), Credentials::default(), "target".into());
    let (mechanism, data) = ("PLAIN".into(), login.response().into());
    for frame in [
        stream::Frame::from(command::PeerProperties::default()),
        command::SaslHandshake::default().into(),
        command::SaslAuthenticate { correlation_id: 0, mechanism, data }.into(),
        command::TuneResponse::default().into(),
        command::Open { correlation_id: 0, virtual_host: "/".into() }.into(),
        command::Create { stream, ..Default::default() }.into(),
        command::DeclarePublisher { stream, ..Default::default() }.into(),
        command::Subscribe::new(0, stream, OffsetSpec::Offset(0), 2).into(),
        command::StoreOffset { stream, reference: "r".into(), offset: 1 }.into(),
        command::Credit { subscription_id: 0, credit: 1 }.into(),
    ] {
        frame.encode(&mut wire).unwrap();
    }
    PublishBuilder::new(&mut wire, 0, 0).push(1, message::Data(b"m")).unwrap();
    stream::Frame::from(command::Delete { correlation_id: 0, stream }).encode(&mut wire).unwrap();
    wire
}

#[test]
fn every_corruption_of_a_conversation_spares_a_bystander() {
    // The runtime contains a task's panic, so only the hook can tell of one.
    static PANICKED: AtomicBool = AtomicBool::new(false);
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        PANICKED.fetch_or(thread::current().name() == Some("harewire-mock"), Ordering::SeqCst);
        report(info);
    }));

    let broker = Broker::start().unwrap();
    let mut bystander = Script::on(&broker);
    bystander.ask("declare kept; publish '' kept m; s.create kept-log");

    for (addr, sound) in
        [(broker.amqp_addr(), amqp_conversation()), (broker.stream_addr(), stream_conversation())]
    {
        let answer = converse(addr, &sound);
        assert!(answer.windows(6).any(|name| name == b"target"));
        for at in 0..sound.len() {
            converse(addr, &sound[..at]);
            for flip in [0x01, 0xff] {
                let mut corrupt = sound.clone();
                corrupt[at] ^= flip;
                converse(addr, &corrupt);
            }
        }
    }
    assert_eq!(bystander.ask("get kept"), "#1 left=0: '' kept m");
    assert_eq!(bystander.ask("s.delete kept-log"), "ok");
    assert_eq!(broker.connections().len(), 2);
    assert!(!PANICKED.load(Ordering::SeqCst));
}

#[test]
fn another_protocol_is_told_which_one_is_spoken() {
    let broker = Broker::start().unwrap();
    for greeting in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"AMQP\x03\x01\0\0", b"\x16\x03\x01"] {
        assert_eq!(converse(broker.amqp_addr(), greeting), b"AMQP\0\0\x09\x01");
    }
    assert_eq!(converse(broker.stream_addr(), b"AMQP\0\0\x09\x01"), b"");
}

#[test]
fn a_declared_size_is_refused_before_its_bytes_come() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    assert_eq!(script.ask("end 03_0001_7fffffff"), "connection closed 501");
    let publish = "01_0001_00000009_003c0028_0000_00_00_00_ce";
    let header = "02_0001_0000000e_003c_0000_7fffffffffffffff_0000_ce";
    assert_eq!(script.ask(&format!("send {publish}_{header}")), "channel closed 406 by 60.40");
    assert_eq!(script.ask("s.end 7fffffff"), "connection closed frame-too-large");
}

#[test]
fn a_consumer_that_does_not_read_leaves_the_messages_in_their_queue() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    script.ask("declare q; on slow; consume q c no-ack; on a");
    for _ in 0..48 {
        script.ask("publish '' q m*1000000");
    }
    let left = broker.queue("q").unwrap().ready.len();
    assert!(left > 0, "the output buffer took everything");

    assert_eq!(script.ask("on slow; recv 48").matches("1000000 bytes").count(), 48);
    assert!(broker.queue("q").unwrap().ready.is_empty());
}

#[test]
fn a_long_chain_of_dead_letter_queues_needs_no_stack() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    for n in 0..300 {
        let dead = format!("x-dead-letter-exchange='' x-dead-letter-routing-key=q{}", n + 1);
        script.ask(&format!("declare q{n} x-max-length=0 {dead}"));
    }
    script.ask("declare q300; publish '' q0 m; await q300 1");
    assert_eq!(broker.queue("q300").unwrap().ready.len(), 1);
}

#[test]
fn queues_that_dead_letter_to_each_other_come_to_rest() {
    let broker = Broker::start().unwrap();
    let mut script = Script::on(&broker);
    let full = "x-max-length=0 x-dead-letter-exchange=amq.fanout";
    for n in 0..13 {
        script.ask(&format!("declare q{n} {full}; bind q{n} amq.fanout"));
    }
    script.ask(&format!("declare entry {full}; declare witness; bind witness amq.fanout"));
    assert_eq!(script.ask("publish '' entry m"), "ack 1");
    assert_eq!(broker.queue("witness").unwrap().ready.len(), 1 + 10_000);
}

#[test]
fn a_client_that_never_pauses_gets_heartbeats() {
    const HEARTBEAT: &[u8] = b"\x08\0\0\0\0\0\0\xce";
    let broker = Broker::start().unwrap();
    let mut socket = TcpStream::connect(broker.amqp_addr()).unwrap();
    socket.write_all(&amqp_opening(1)).unwrap();
    let mut sender = socket.try_clone().unwrap();
    let flood = thread::spawn(move || {
        let (frames, start) = (HEARTBEAT.repeat(8192), Instant::now());
        while sender.write_all(&frames).is_ok() && start.elapsed() < Duration::from_secs(60) {}
        // The input ends with no pause in which a heartbeat could still be sent.
        let _ = sender.shutdown(Shutdown::Write);
    });
    let (mut answer, mut buffer) = (Vec::<u8>::new(), [0; 1024]);
    while !answer.windows(HEARTBEAT.len()).any(|frame| frame == HEARTBEAT) {
        let len = socket.read(&mut buffer).unwrap();
        assert_ne!(len, 0, "no heartbeat came");
        answer.extend(&buffer[..len]);
    }
    drop(broker);
    flood.join().unwrap();
}
