//! Options and pipes.

use std::io::{BufRead, BufReader, Write};

use harewire_codec::amqp::Frame;

use crate::support::{command, decode, encode, recording};

#[test]
fn options_override_detection() {
    let bytes = recording("amqp/pika-hello.client.bin");
    decode(&["--protocol", "stream", "-"], &bytes).says(1, "at byte 0");
    decode(&["--from", "server"], encode(&[Frame::HEARTBEAT])).clean().shows("from the server");
}

#[test]
fn frames_show_as_they_come_and_a_closed_pipe_ends_it_quietly() {
    let mut child = command(&["decode", "--json"]).spawn().unwrap();
    let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let heartbeat = encode(&[Frame::HEARTBEAT]);
    stdin.write_all(&heartbeat).unwrap();
    assert!(BufReader::new(stdout).lines().next().unwrap().unwrap().contains("heartbeat"));

    while stdin.write_all(&heartbeat).is_ok() {}
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}
