use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use harewire_testbed::Direction::{ToClient, ToServer};
use harewire_testbed::{Relay, wait_until};

fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

fn setup() -> (Relay, TcpListener) {
    let listener = listener();
    (Relay::to(listener.local_addr().unwrap()), listener)
}

/// The client's and the server's end of a new connection.
fn connect(relay: &Relay, listener: &TcpListener) -> (TcpStream, TcpStream) {
    let ends = (TcpStream::connect(relay.addr()).unwrap(), listener.accept().unwrap().0);
    for end in [&ends.0, &ends.1] {
        end.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    }
    ends
}

fn pass(mut from: &TcpStream, mut to: &TcpStream, bytes: &[u8]) {
    from.write_all(bytes).unwrap();
    let mut got = vec![0; bytes.len()];
    to.read_exact(&mut got).unwrap();
    assert_eq!(got, bytes);
}

fn rest(mut socket: &TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn forwards_counts_and_records() {
    let (relay, listener) = setup();
    relay.record();
    relay.split(ToServer, 1);
    let (first, second) = (connect(&relay, &listener), connect(&relay, &listener));
    pass(&first.0, &first.1, b"hello");
    pass(&second.0, &second.1, b"again");

    first.0.shutdown(Shutdown::Write).unwrap();
    assert_eq!(rest(&first.1), b"");
    pass(&first.1, &first.0, b"bye");
    drop(first);
    wait_until("one connection is left", || relay.open_connections() == 1);

    assert_eq!(relay.recorded(ToServer), [b"hello", b"again"]);
    assert_eq!(relay.recorded(ToClient), [&b"bye"[..], b""]);
    assert_eq!((relay.bytes(ToServer), relay.bytes(ToClient)), (10, 3));
    assert_eq!((relay.connections(), relay.cuts()), (2, 0));
}

#[test]
fn cuts_now_and_on_drop() {
    let (relay, listener) = setup();
    let (client, server) = connect(&relay, &listener);
    relay.stall(ToServer);
    relay.cut();
    assert_eq!((rest(&client), rest(&server)), (vec![], vec![]));
    assert_eq!((relay.cuts(), relay.open_connections()), (1, 0));

    let (client, server) = connect(&relay, &listener);
    drop(relay);
    assert_eq!((rest(&client), rest(&server)), (vec![], vec![]));
}

#[test]
fn cuts_at_the_exact_byte_while_both_ends_write() {
    let (relay, listener) = setup();
    let data: Vec<u8> = (0..=250).cycle().take(1_000_000).collect();
    for at in [0, 1, 65_536, 300_001] {
        let (client, server) = connect(&relay, &listener);
        relay.cut_after(ToClient, at);
        thread::scope(|scope| {
            scope.spawn(|| (&server).write_all(&data));
            scope.spawn(|| (&client).write_all(&data));
            scope.spawn(|| io::copy(&mut &server, &mut io::sink()));
            assert!(rest(&client) == data[..at], "cut at {at}");
        });
    }
    assert_eq!(relay.cuts(), 4);
    let (client, server) = connect(&relay, &listener);
    pass(&server, &client, b"a cut happens once");
}

#[test]
fn cuts_on_a_pattern_split_over_reads() {
    let (relay, listener) = setup();
    let (mut client, server) = connect(&relay, &listener);
    relay.cut_on(ToServer, b"needle");
    pass(&client, &server, b"need hay ne");
    pass(&client, &server, b"e");
    client.write_all(b"dle and more").unwrap();
    assert_eq!((rest(&server), rest(&client)), (b"dl".to_vec(), vec![]));
}

#[test]
fn cuts_where_the_predicate_says() {
    let (relay, listener) = setup();
    let (client, mut server) = connect(&relay, &listener);
    relay.cut_after(ToServer, 0);
    relay.cancel_cut(ToServer);
    relay.cut_when(ToClient, |read| read.iter().position(|&byte| byte == b'!'));
    pass(&client, &server, b"not this way!");
    server.write_all(b"stop! here").unwrap();
    assert_eq!(rest(&client), b"stop");
}

#[test]
fn stalls_one_direction_and_loses_nothing() {
    let (relay, listener) = setup();
    let (mut client, server) = connect(&relay, &listener);
    relay.stall(ToServer);
    client.write_all(b"held").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    pass(&server, &client, b"the other way is free");
    assert_eq!(relay.bytes(ToServer), 0);
    relay.resume(ToServer);
    assert_eq!(rest(&server), b"held");
}

#[test]
fn refuses_then_accepts_and_takes_servers_in_turn() {
    let (relay, first) = setup();
    relay.refuse();
    assert_eq!(rest(&TcpStream::connect(relay.addr()).unwrap()), b"");
    assert_eq!((relay.refused(), relay.connections()), (1, 0));

    relay.accept();
    let second = listener();
    relay.redirect_in_turn(&[first.local_addr().unwrap(), second.local_addr().unwrap()]);
    for listener in [&first, &second, &first] {
        let (client, server) = connect(&relay, listener);
        pass(&client, &server, b"hello");
    }
}
