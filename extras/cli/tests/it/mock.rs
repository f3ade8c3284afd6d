//! `harewire mock`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use harewire_client::amqp::Connection;
use harewire_codec::amqp::{Properties, basic, queue};
use serde_json::json;

use crate::support::{command, harewire, run};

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

#[cfg(unix)]
#[test]
fn a_signal_to_stop_is_a_success() {
    use rustix::process::{Pid, Signal, kill_process};

    for signal in [Signal::INT, Signal::TERM] {
        let mut child = command(&["mock"]).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0; 4]).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(0));
    }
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

#[test]
fn the_uris_have_the_login_and_the_advertised_host() {
    let login = ["mock", "--control", "--user", "a:b", "--vhost", "x/y", "--advertise"];
    harewire(&[&login[..], &["mq", "--password", "-p@ss"]].concat(), b"")
        .clean()
        .shows("amqp://a%3Ab:-p%40ss@mq:")
        .shows("/x%2Fy\nrabbitmq-stream://a%3Ab:-p%40ss@mq:");

    let mut mock = command(&[&login[..], &["[::1]"]].concat());
    let hidden = run(mock.env("HAREWIRE_MOCK_PASSWORD", "hunter2"), b"").clean();
    assert!(!hidden.shows("amqp://a%3Ab@[::1]:").stdout.contains("hunter2"));
    let help = run(command(&["mock", "--help"]).env("HAREWIRE_MOCK_PASSWORD", "hunter2"), b"");
    assert!(!help.stdout.contains("hunter2"));
}

#[test]
fn wrong_options_are_explained() {
    for (option, value, words) in [
        ("--listen", "127.0.0.1:5672", "--amqp-port"),
        ("--listen", "[::1]:5672", "--amqp-port"),
        ("--listen", "localhost", "such as 127.0.0.1"),
        ("--advertise", "mq:5552", "no scheme or port"),
        ("--advertise", "", "a host name"),
        ("--rabbitmq", "4.1", "expected 4.2 or 4.3"),
        ("--user", "", "cannot be empty"),
        ("--password", "", "cannot be empty"),
        ("--vhost", &"v".repeat(256), "255 bytes"),
    ] {
        harewire(&["mock", "--control", option, value], b"").says(2, words);
    }
    harewire(&["mock", "--manual-clock"], b"").says(2, "--control");
}

fn answers(input: &[u8]) -> Vec<serde_json::Value> {
    let output = harewire(&["mock", "--control", "--manual-clock"], input).clean().stdout;
    output.lines().skip(2).map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_clock_moves_by_spans_as_people_type_them() {
    let input = "\u{feff}now\r\n advance\t1h30m \nadvance 250ms\nadvance 1.5s\nadvance 2 days\nnow";
    let times: Vec<_> =
        answers(input.as_bytes()).iter().map(|a| a["now"].as_u64().unwrap()).collect();
    let steps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(steps, [5_400_000, 250, 1500, 172_800_000, 0]);
}

#[test]
fn every_wrong_command_gets_one_answer_that_says_why() {
    let wrong: [(&[u8], _); 13] = [
        (b"", "the commands are queues, queue,"),
        (b"purge q", "unknown command 'purge'"),
        (b"queue", "needs a NAME"),
        (b"drop-connections 1", "takes no operand"),
        (b"queue two words", "no classic or quorum queue 'two words'"),
        (br#"stream " a\tb""#, "no stream ' a\tb'"),
        (b"stream-unavailable \"a", "a JSON string"),
        (b"stream-available s", "no stream 's'"),
        (b"exchange x", "no exchange 'x'"),
        (b"drop-connection 7", "with the id 7"),
        (b"advance 3600", "such as 250ms"),
        (b"advance -1h", "a span forward"),
        (b"queue \xff", "not UTF-8"),
    ];
    let mut input = wrong.map(|(line, _)| line).join(&b'\n');
    input.extend(b"\nqueues\n");
    let mut answers = answers(&input);
    assert_eq!(answers.pop().unwrap(), json!({ "ok": true, "queues": [] }));
    assert_eq!(answers.len(), wrong.len());
    for (answer, (_, words)) in answers.iter().zip(wrong) {
        assert!(
            answer["ok"] == false && answer["error"].as_str().unwrap().contains(words),
            "{answer}"
        );
    }
}

#[tokio::test]
async fn a_test_sees_the_routing_and_restarts_the_broker() -> anyhow::Result<()> {
    let mut child = command(&["mock", "--control", "--rabbitmq", "4.3.5"]).spawn()?;
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let (uri, _) = (lines.next().unwrap(), lines.next());
    let mut input = child.stdin.take().unwrap();
    let mut ask = move |command: &str| -> serde_json::Value {
        writeln!(input, "{command}").unwrap();
        serde_json::from_str(&lines.next().unwrap()).unwrap()
    };

    let (connection, _) = Connection::connect(&uri.parse()?).await?;
    let channel = connection.open_channel().await?;
    let (queue, exchange, routing_key) = ("jobs".into(), "amq.topic".into(), "job".into());
    channel.call(queue::Declare { queue, durable: true, ..Default::default() }).await?;
    channel.call(queue::Bind { queue, exchange, routing_key, ..Default::default() }).await?;
    for routing_key in [routing_key, "typo".into()] {
        let publish = basic::Publish { exchange, routing_key, ..Default::default() };
        channel.publish(publish, Properties::EMPTY, b"m").await?;
    }
    let transient = queue::Declare { queue: "transient".into(), ..Default::default() };
    assert!(channel.call(transient).await.is_err(), "4.3 denies it");

    assert_eq!(ask("exchanges")["exchanges"][0], "");
    let binding = json!({
        "destination": "jobs", "destination_type": "queue", "routing_key": "job", "arguments": [],
    });
    assert_eq!(ask("exchange amq.topic")["bindings"], json!([binding]));
    assert_eq!(ask("exchange \"\"")["type"], "direct");
    let log = ask("publishes");
    assert_eq!(log["publishes"][0]["queues"], json!(["jobs"]));
    assert_eq!(log["publishes"][1]["routing_key"], "typo");
    assert_eq!(log["publishes"][1]["queues"], json!([]));
    assert_eq!(ask("queue jobs")["ready"][0]["body"], "m");
    assert_eq!(ask("restart"), json!({ "ok": true }));
    assert_eq!(ask("queue jobs")["ready"], json!([]));
    Connection::connect(&uri.parse()?).await?;

    drop(ask);
    assert!(child.wait()?.success());
    Ok(())
}
