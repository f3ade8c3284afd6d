//! Bytes, closes, resets and back-pressure, between two plain sockets.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use harewire_codec::amqp::Frame;
use harewire_codec::stream::{self, MapBuf, Side, command::OpenResponse};
use harewire_testbed::wait_until;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::support::{HEADER, HEARTBEAT, Proxy, Upstream, closed_port, pass, reset, say_last};
use crate::support::encode;

/// Runs `test` with the client as the first socket, and then with the broker.
fn each_way(test: impl Fn(TcpStream, TcpStream)) -> Proxy {
    let (upstream, proxy) = Upstream::with_proxy("amqp", &[]);
    let (client, server) = upstream.connect(proxy.addr);
    test(client, server);
    let (client, server) = upstream.connect(proxy.addr);
    test(server, client);
    proxy
}

/// Writes frames until the sender is held back, and returns the bytes that were taken.
fn fill(mut socket: &TcpStream) -> Vec<u8> {
    let frame = encode(&[Frame::Body { channel: 1, payload: &[7; 100_000] }]);
    let mut sent = Vec::new();
    socket.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
    loop {
        let rest = &frame[sent.len() % frame.len()..];
        match socket.write(rest) {
            Ok(len) => sent.extend_from_slice(&rest[..len]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return sent,
            Err(error) => panic!("{error}"),
        }
        assert!(sent.len() < 128 << 20, "more than the sockets can hold has been taken");
    }
}

#[test]
fn what_cannot_be_decoded_passes_unchanged() {
    let noise: Vec<u8> = (0..300_000u32).map(|n| (n.wrapping_mul(n) >> 7) as u8).collect();
    for scheme in ["amqp", "rabbitmq-stream"] {
        let (upstream, proxy) = Upstream::with_proxy(scheme, &[]);
        for bytes in [&noise[..], &noise[1000..], b"GET / HTTP/1.1\r\n\r\n", b"\0\0\0", b""] {
            let (client, server) = upstream.connect(proxy.addr);
            assert!(say_last(&client, &server, bytes) == bytes);
            assert!(say_last(&server, &client, bytes) == bytes);
        }
        proxy.stop().says(0, "error: connection 1, from the client: the frame at byte 0 is broken");
    }
}

#[test]
fn after_one_half_has_closed_the_other_goes_on() {
    let proxy = each_way(|first, second| {
        assert_eq!(say_last(&first, &second, HEARTBEAT), HEARTBEAT);
        pass(&second, &first, HEARTBEAT);
        assert_eq!(say_last(&second, &first, HEARTBEAT), HEARTBEAT);
    });
    let shown = proxy.stop().clean().stdout;
    assert_eq!((shown.matches("(TCP close)").count(), shown.contains("reset")), (4, false));
}

#[test]
fn a_reset_arrives_as_one_after_the_last_words() {
    let proxy = each_way(|mut first, mut second| {
        pass(&second, &first, HEARTBEAT);
        first.write_all(HEARTBEAT).unwrap();
        reset(first);
        let mut arrived = Vec::new();
        let error = second.read_to_end(&mut arrived).unwrap_err();
        assert_eq!((error.kind(), &arrived[..]), (ErrorKind::ConnectionReset, HEARTBEAT));
    });
    proxy.stop().clean().shows("#1  → (TCP reset)").shows("#2  ← (TCP reset)");
}

#[test]
fn a_reset_arrives_while_its_sender_is_held_back_or_half_closed() {
    each_way(|first, second| {
        fill(&first);
        reset(first);
        wait_until("the reset arrives", || second.take_error().unwrap().is_some());
    });
    each_way(|first, second| {
        say_last(&first, &second, HEARTBEAT);
        reset(first);
        wait_until("the reset arrives", || second.take_error().unwrap().is_some());
    });
}

#[test]
fn a_slow_receiver_holds_back_its_sender_and_nothing_else() {
    each_way(|first, mut second| {
        let sent = fill(&first);
        pass(&second, &first, HEARTBEAT);
        let mut arrived = vec![0; sent.len()];
        second.read_exact(&mut arrived).unwrap();
        assert!(arrived == sent);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn memory_does_not_grow_with_the_traffic() {
    let (upstream, proxy) = Upstream::with_proxy("amqp", &["--summary"]);
    let (client, server) = upstream.connect(proxy.addr);
    let block = encode(&[Frame::Body { channel: 1, payload: &[7; 100_000] }; 10]);
    pass(&client, &server, &block);
    let before = proxy.peak_memory();
    (0..200).for_each(|_| pass(&client, &server, &block));
    assert!(proxy.peak_memory() < before + (4 << 20), "{before}, {}", proxy.peak_memory());
}

/// Makes room for the sockets of the two tests with a thousand connections.
fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|it| it.max(8192).min(maximum.unwrap_or(u64::MAX)));
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn a_thousand_idle_connections_keep_nothing_of_their_large_frames() {
    allow_many_files();
    let (upstream, proxy) = Upstream::with_proxy("amqp", &["--summary"]);
    let connections: Vec<_> = (0..1000).map(|_| upstream.connect(proxy.addr)).collect();
    let frame = encode(&[Frame::Body { channel: 1, payload: &[7; 131_064] }]);
    let before = proxy.peak_memory();
    for (client, server) in &connections {
        pass(client, server, &frame);
    }
    let growth = proxy.peak_memory().saturating_sub(before);
    assert!(growth < 8 << 20, "{growth}");
}

#[test]
fn a_thousand_connections_are_held_under_a_shells_limit_on_files() {
    allow_many_files();
    let upstream = Upstream::new();
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -Sn 256; exec "$0" proxy "$1" --summary"#]);
    shell.args([env!("CARGO_BIN_EXE_harewire"), &upstream.uri("amqp")]);
    let proxy = Proxy::spawn(shell.stdout(Stdio::piped()).stderr(Stdio::piped()));

    let connections: Vec<_> = (0..1000).map(|_| upstream.connect(proxy.addr)).collect();
    for (client, server) in &connections {
        pass(client, server, HEADER);
        pass(server, client, HEARTBEAT);
    }
    let shown = proxy.stop().clean().stdout;
    let total: Vec<_> = shown.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(total, ["1000", "connections", "2000", "0", "16000"]);
}

#[test]
fn a_node_whose_own_address_cannot_be_reached_is_found_at_upstream() {
    let (upstream, proxy) = Upstream::with_proxy("rabbitmq-stream", &[]);
    let (client, server) = upstream.connect(proxy.addr);
    let (_held, closed) = closed_port();
    let properties = MapBuf::new().with(("advertised_host", "127.0.0.1")).unwrap();
    let properties = properties.with(("advertised_port", &closed.port().to_string())).unwrap();
    let mut wire = Vec::new();
    let response = OpenResponse { properties: Some(properties.view()), ..Default::default() };
    stream::Frame::from(response).encode(&mut wire).unwrap();

    let wire = say_last(&server, &client, &wire);
    let frame = stream::Frames::new(&wire, Side::Server).next().unwrap().unwrap();
    let stream::Frame::OpenResponse(OpenResponse { properties: Some(told), .. }) = frame else {
        panic!("{frame:?}");
    };
    let [host, port] = ["advertised_host", "advertised_port"].map(|key| told.get(key).unwrap());
    let (client, server) = upstream.connect(format!("{host}:{port}").parse().unwrap());
    pass(&client, &server, b"\0\0\0\x04\0\x17\0\x01");
    proxy.stop().says(0, &format!("clients reach the node {closed} through {host}:{port}"));
}
