//! What the proxy prints, and to whom.

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::time::SystemTime;

use harewire_codec::amqp::{Frame, queue};
use rustix::process::Signal;

use super::support::{HEADER, HEARTBEAT, Proxy, Upstream, pass, say_last};
use crate::support::{conversations, decode, encode, expected, harewire, recording};

#[test]
fn every_recorded_conversation_is_shown_as_the_corpus_has_it() {
    for (folder, scheme) in [("amqp", "amqp"), ("stream", "rabbitmq-stream")] {
        let start = micros_now();
        let (upstream, mut proxy) = Upstream::with_proxy(scheme, &["--json", "--show-secrets"]);
        proxy.read_output();
        let mut wanted = Vec::new();
        let paths = conversations().into_iter().filter(|it| it.parent().unwrap().ends_with(folder));
        for (index, path) in paths.enumerate() {
            let (mut from, mut to) = upstream.connect(proxy.addr);
            let is_server = path.to_str().unwrap().ends_with(".server.bin");
            if is_server {
                (from, to) = (to, from);
            }
            let bytes = fs::read(&path).unwrap();
            let arrived = say_last(&from, &to, &bytes);
            assert!(arrived == bytes || (folder, is_server) == ("stream", true), "{path:?}");
            for mut frame in expected(path.with_extension("jsonl")) {
                frame["connection"] = (index + 1).into();
                frame["from"] = if is_server { "server" } else { "client" }.into();
                wanted.push(frame);
            }
        }
        let run = proxy.stop();
        assert!(!run.stderr.contains("error") && !run.stderr.contains("warning"), "{}", run.stderr);
        assert_eq!(run.json().len(), wanted.len());
        for (mut shown, wanted) in run.json().into_iter().zip(wanted) {
            let time = shown.as_object_mut().unwrap().remove("time_us").unwrap();
            assert!((start..=micros_now()).contains(&time.as_u64().unwrap().into()), "{time}");
            assert_eq!(shown, wanted);
        }
    }
}

fn micros_now() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros()
}

#[test]
fn secrets_are_hidden_and_text_stays_text() {
    let login = recording("amqp/pika-hello.client.bin");
    let declare = queue::Declare { queue: "\x1b[2J\n".into(), ..Default::default() };
    for (flags, shown) in [(&[][..], r#""\x1b[2J\n""#), (&["--json"], r#""\u001b[2J\n""#)] {
        let (upstream, mut proxy) = Upstream::with_proxy("amqp", flags);
        let (client, server) = upstream.connect(proxy.addr);
        pass(&client, &server, &login);
        pass(&client, &server, &encode(&[Frame::method(1, declare)]));
        // A line comes with its frame, and not at the end.
        proxy.await_output(shown);
        let run = proxy.stop().clean().shows("<redacted>");
        assert!(!run.stdout.contains("guest") && !run.stdout.contains('\x1b'), "{}", run.stdout);
    }
}

#[test]
fn the_summary_counts_as_decode_does_also_on_a_connection_that_is_still_open() {
    let bytes = recording("amqp/pika-hello.client.bin");
    let (upstream, mut proxy) = Upstream::with_proxy("amqp", &["--summary", "--json"]);
    let (client, server) = upstream.connect(proxy.addr);
    pass(&client, &server, &bytes);
    proxy.read_output();
    proxy.signal(Signal::TERM);
    let mut wanted = decode(&["--summary", "--json"], &bytes).clean().json();
    wanted[0]["connection"] = 1.into();
    wanted[0]["client"] = client.local_addr().unwrap().to_string().into();
    wanted[0]["server"] = server.local_addr().unwrap().to_string().into();
    assert_eq!(proxy.wait().clean().json(), wanted);
}

#[test]
fn an_output_that_is_not_read_stalls_nothing_and_its_lines_are_counted() {
    const FRAMES: usize = 4000;
    let (upstream, mut proxy) = Upstream::with_proxy("amqp", &["--json"]);
    let (client, server) = upstream.connect(proxy.addr);
    let block = encode(&[Frame::Body { channel: 1, payload: &[b'x'; 10_000] }; FRAMES]);
    pass(&client, &server, &block);
    proxy.await_remark("lines dropped in all");
    pass(&server, &client, HEARTBEAT);
    proxy.await_output("content-body");

    let run = proxy.stop();
    let last = run.stderr.lines().last().unwrap();
    let dropped: usize = last.split(' ').find_map(|word| word.parse().ok()).unwrap();
    assert!(dropped > 0 && run.status == 0, "{}", run.stderr);
    assert_eq!(run.json().len() + dropped, FRAMES + 1);
}

#[test]
fn it_ends_though_its_output_is_never_read() {
    let (upstream, proxy) = Upstream::with_proxy("amqp", &[]);
    let (client, server) = upstream.connect(proxy.addr);
    pass(&client, &server, &HEARTBEAT.repeat(20_000));
    proxy.signal(Signal::TERM);
    proxy.wait().says(0, "lines dropped in all");
}

#[test]
fn a_second_signal_does_not_wait_for_the_output() {
    let (upstream, proxy) = Upstream::with_proxy("amqp", &[]);
    let (client, server) = upstream.connect(proxy.addr);
    pass(&client, &server, &HEARTBEAT.repeat(20_000));
    proxy.signal(Signal::INT);
    assert_eq!((&client).read(&mut [0]).unwrap(), 0);
    proxy.signal(Signal::INT);
    assert_eq!(proxy.wait().status, 1);
}

#[test]
fn it_ends_quietly_when_the_reader_closes_the_pipe() {
    let (upstream, mut proxy) = Upstream::with_proxy("amqp", &[]);
    drop(proxy.child.stdout.take());
    let (mut client, _server) = upstream.connect(proxy.addr);
    // A child that another test is starting can hold the pipe open for a moment, so one line of
    // output is not enough to find it closed.
    let mut frame = HEADER;
    harewire_testbed::wait_until("the proxy ends", || {
        std::io::Write::write_all(&mut client, frame).ok();
        frame = b"\x01\0\x01\0\0\0\x04\0\x5a\0\x0a\xce";
        proxy.child.try_wait().unwrap().is_some()
    });
    proxy.wait().clean();
}

#[test]
fn tls_or_the_other_protocol_on_either_side_is_named() {
    let (upstream, proxy) = Upstream::with_proxy("rabbitmq-stream", &[]);
    let (client, server) = upstream.connect(proxy.addr);
    pass(&client, &server, HEADER);
    let (client, server) = upstream.connect(proxy.addr);
    pass(&server, &client, b"\x15\x03\x03\0\x02\x02\x0a");
    proxy
        .stop()
        .says(0, "connection 1, from the client: this is AMQP 0-9-1")
        .says(0, "connection 2, from the server: this is TLS");
}

#[test]
fn the_warnings_of_the_uri_follow_the_listening_address() {
    for scheme in ["amqp", "rabbitmq-stream"] {
        let upstream = Upstream::new();
        let proxy = Proxy::start(&format!("{}?haertbeat=5", upstream.uri(scheme)), &[]);
        proxy.await_remark("warning");
        let run =
            proxy.stop().says(0, r#"warning: ignoring the unknown URI parameter "haertbeat""#);
        assert_eq!(run.stderr.lines().count(), 1, "{run:?}");
    }
}

#[test]
fn what_cannot_work_is_refused_before_listening() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (args, status, words) in [
        (&["u:hunter2@localhost"][..], 2, "must start with amqp://, amqps://, rabbitmq-stream://"),
        (&["amqp://u:hunter2@localhost:port"], 2, "the port must be"),
        (&["amqps://u:hunter2@localhost?cacertfile=/no/ca.pem"], 2, "/no/ca.pem"),
        (&["amqp://localhost", "--listen", "localhost"], 2, "HOST:PORT"),
        (&["amqp://localhost", "--listen", &taken], 1, &format!("cannot listen on {taken}")),
    ] {
        let run = harewire(&[&["proxy"], args].concat(), b"").says(status, words);
        assert!(!run.stderr.contains("hunter2") && !run.stderr.contains("listening"), "{run:?}");
    }
}
