//! An AMQP 0-9-1 proxy on the codec and `std::net` alone. It logs every frame, with credentials
//! and bodies left out, and forwards the bytes as they came.
//!
//! `cargo run --example proxy [BROKER_HOST:PORT]`. With no address it starts a mock broker.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::thread;

use harewire_codec::amqp::Frames;

fn main() -> io::Result<()> {
    let mock;
    let broker: Vec<SocketAddr> = match std::env::args().nth(1) {
        Some(address) => address.to_socket_addrs()?.collect(),
        None => {
            mock = harewire_mock::Broker::start()?;
            vec![mock.amqp_addr()]
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("connect to amqp://{}", listener.local_addr()?);
    for client in listener.incoming() {
        let (client, broker) = (client?, broker.clone());
        thread::spawn(move || {
            if let Err(error) = serve(&client, &broker, &|line| println!("{line}")) {
                eprintln!("connection failed: {error}");
            }
        });
    }
    Ok(())
}

fn serve(
    client: &TcpStream,
    broker: &[SocketAddr],
    log: &(impl Fn(String) + Sync),
) -> io::Result<()> {
    let broker = TcpStream::connect(broker)?;
    let pump = |from, to: &TcpStream, arrow| {
        let outcome = forward(from, to, |line| log(format!("{arrow} {line}")));
        to.shutdown(if outcome.is_ok() { Shutdown::Write } else { Shutdown::Both }).ok();
        outcome
    };
    thread::scope(|scope| {
        let downstream = scope.spawn(|| pump(&broker, client, "<-"));
        pump(client, &broker, "->").and(downstream.join().expect("forwarding does not panic"))
    })
}

/// Forwards whole frames until the sender closes or breaks the protocol.
fn forward(mut from: &TcpStream, mut to: &TcpStream, log: impl Fn(String)) -> io::Result<()> {
    let (mut buffer, mut block) = (Vec::new(), [0; 16 * 1024]);
    loop {
        match from.read(&mut block)? {
            0 => return Ok(()),
            len => buffer.extend_from_slice(&block[..len]),
        }
        let mut frames = Frames::new(&buffer);
        let outcome = frames.try_for_each(|frame| frame.map(|frame| log(format!("{frame:?}"))));
        let whole = frames.consumed();
        to.write_all(&buffer[..whole])?;
        outcome.map_err(io::Error::other)?;
        buffer.drain(..whole);
    }
}

#[test]
#[ignore = "needs a broker"]
fn logs_a_handshake_without_its_password() {
    use harewire_codec::amqp::{Handshake, HandshakeOptions, OwnedFrame};

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (log, lines) = std::sync::mpsc::channel();
    thread::spawn(move || {
        let broker = [harewire_testbed::shared().amqp_addr()];
        serve(&listener.accept().unwrap().0, &broker, &|line| log.send(line).unwrap())
    });

    let (mut input, mut output) = (bytes::BytesMut::new(), Vec::new());
    let mut handshake = Handshake::start(HandshakeOptions::default(), &mut output).unwrap();
    loop {
        socket.write_all(&std::mem::take(&mut output)).unwrap();
        let mut byte = [0];
        socket.read_exact(&mut byte).unwrap();
        input.extend_from_slice(&byte);
        let Some(frame) = OwnedFrame::decode(&mut input, &Default::default()).unwrap() else {
            continue;
        };
        if handshake.handle_frame(&frame.view(), &mut output).unwrap().is_some() {
            break;
        }
    }
    drop(socket);

    let lines: Vec<String> = lines.iter().collect();
    let expected = ["-> Protocol", "Start(", "StartOk(", "Tune(", "TuneOk(", "Open(", "OpenOk("];
    assert!(
        lines.len() == 7 && lines.iter().zip(expected).all(|(line, name)| line.contains(name)),
        "{lines:#?}"
    );
    assert!(lines[2].contains("response: <redacted>") && !lines[2].contains("guest"));
}
