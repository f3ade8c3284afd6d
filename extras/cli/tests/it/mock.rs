//! `harewire mock`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::{command, harewire};

#[test]
fn prints_its_uris_and_serves_them() {
    let mut child = command(&["mock"]).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let uris: Vec<_> = lines.take(2).map_while(Result::ok).collect();
    let greeting = uris.first().and_then(|uri| {
        let addr = uri.strip_prefix("amqp://guest:guest@")?.strip_suffix("/%2F")?;
        let (mut socket, mut greeting) = (TcpStream::connect(addr).ok()?, [0; 11]);
        socket.write_all(b"AMQP\0\0\x09\x01").ok()?;
        socket.read_exact(&mut greeting).ok().map(|()| greeting)
    });
    child.kill().unwrap();
    child.wait().unwrap();

    assert_eq!(greeting.unwrap()[7..], [0, 10, 0, 10], "connection.start");
    assert!(uris[1].starts_with("rabbitmq-stream://guest:guest@127.0.0.1:"), "{uris:?}");
}

#[test]
fn names_a_port_that_is_taken() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = taken.local_addr().unwrap();
    for option in ["--amqp-port", "--stream-port"] {
        harewire(&["mock", option, &addr.port().to_string()], b"")
            .says(1, &format!("cannot listen on {addr}"));
    }
}
