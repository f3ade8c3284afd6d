//! Packet captures.

use std::io::{BufRead, BufReader, Write};

use harewire_codec::amqp::Frame;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::packets::{CLIENT, RAW_IP, SERVER, Tcp, pcap, pcap_with};
use crate::support::{Run, command, decode, encode, expected, recording};

const JSON: &[&str] = &["--json", "--show-secrets"];
const MIXED: &[u8] = include_bytes!("../captures/mixed.pcap");
const AMQP: &str = "amqp/pika-hello";
const STREAM: &str = "stream/rstream-hello";

fn tcp(port: u16) -> Tcp {
    Tcp::new(&format!("192.0.2.1:{port}"), "192.0.2.2:50000")
}

fn sides(name: &str) -> [Vec<u8>; 2] {
    ["client", "server"].map(|side| recording(&format!("{name}.{side}.bin")))
}

fn replay(tcp: &mut Tcp, name: &str, size: usize) -> Vec<Vec<u8>> {
    let [client, server] = sides(name);
    tcp.whole(&client, &server, size)
}

/// The frames of one direction, as they are for raw bytes.
fn frames(run: &Run, connection: u64, from: &str) -> Vec<Value> {
    let mut lines = run.json();
    lines.retain_mut(|line| {
        let line = line.as_object_mut().unwrap();
        line.remove("time_us");
        (line.remove("connection"), line.remove("from"))
            == (Some(json!(connection)), Some(json!(from)))
    });
    lines
}

fn names(run: &Run) -> Vec<String> {
    run.json().iter().map(|line| line["name"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn assert_holds(run: &Run, connection: u64, name: &str) {
    for side in ["client", "server"] {
        assert_eq!(frames(run, connection, side), expected(format!("{name}.{side}.jsonl")));
    }
}

#[test]
fn the_corpus_captures_give_the_frames_of_the_raw_bytes() {
    for (file, name) in [
        ("pika-hello.pcap", AMQP),
        ("pika-frames.pcapng", "amqp/pika-frames"),
        ("rstream-hello.pcap", STREAM),
    ] {
        assert_holds(&decode(JSON, recording(&format!("pcap/{file}"))).clean(), 1, name);
    }
}

#[test]
fn the_transcript_has_both_directions_in_time_order() {
    let wanted = r#"
  0.025 #1  →    1 basic.consume         queue="hello" consumer_tag="greeter"
  0.033 #1  ←    1 basic.consume-ok      consumer_tag="greeter"
"#;
    decode(&[], recording("pcap/pika-hello.pcap"))
        .clean()
        .shows("#1  127.0.0.1:43520 → 127.0.0.1:25105  AMQP 0-9-1  2026-12-25T02:53:33.554Z\n")
        .shows(wanted)
        .shows("  0.349 #1  ← (TCP close)\n");
}

#[test]
fn recorded_traffic_of_several_kinds_is_told_apart() {
    let run = decode(&["--messages"], MIXED)
        .says(1, "19587 is TLS")
        .says(1, "connection 3, from the client: no known frame starts at byte 0")
        .shows("#1  [::1]:50120 → [::1]:25991  AMQP 0-9-1")
        .shows("#1  ←    1 content-body          \"two carrots\"")
        .shows("application-properties {till: 3}")
        .shows("(TCP reset)");
    assert_eq!(run.stderr.lines().count(), 2);
    assert!(!run.stdout.contains("guest"));
}

#[test]
fn options_select_connections_and_sides() {
    let run = decode(&["--json", "--protocol", "stream", "--from", "server"], MIXED);
    assert_eq!(run.status, 0);
    assert_eq!(frames(&run, 2, "server").len() + frames(&run, 4, "server").len(), run.json().len());
    assert!(names(&run).contains(&"publish-confirm".into()));
}

#[test]
fn the_summary_is_by_connection() {
    let packets = [replay(&mut tcp(1), AMQP, 1460), replay(&mut tcp(2), STREAM, 1460)].concat();
    let lines = decode(&["--summary", "--json"], pcap(&packets)).clean().json();
    assert_eq!(lines.len(), 2);
    assert_eq!(
        (&lines[1]["client"], &lines[1]["protocol"]),
        (&json!("192.0.2.1:2"), &json!("stream"))
    );
    assert_eq!(lines[0]["bytes"], sides(AMQP).concat().len());
    let deliver =
        json!({"from": "server", "name": "deliver", "frames": 1, "messages": 2, "bytes": 84});
    assert!(lines[1]["kinds"].as_array().unwrap().contains(&deliver));
    let table = decode(&["--summary"], pcap(&packets)).clean().stdout;
    let total: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(total, ["2", "connections", "52", "6", "2376"]);
}

#[test]
fn every_link_and_byte_order_is_read() {
    let v4 = replay(&mut tcp(1), AMQP, 500);
    let v6 = replay(&mut Tcp::new("[2001:db8::1]:1", "[2001:db8::2]:2"), AMQP, 500);
    let vlan = [&[0; 12][..], &[0x81, 0, 0, 5, 8, 0]].concat();
    let ethernet6 = [&[0; 12][..], &[0x86, 0xdd]].concat();
    let cooked = [&[0; 14][..], &[8, 0]].concat();
    let cooked2 = [&[0x86, 0xdd][..], &[0; 18]].concat();
    for (link, header, packets) in [
        (1, &vlan[..], &v4),
        (1, &ethernet6, &v6),
        (0, &[2, 0, 0, 0], &v4),
        (0, &[30, 0, 0, 0], &v6),
        (108, &[0, 0, 0, 2], &v4),
        (113, &cooked, &v4),
        (276, &cooked2, &v6),
        (RAW_IP, &[], &v6),
    ] {
        for word in [u32::to_le_bytes, u32::to_be_bytes] {
            assert_holds(&decode(JSON, pcap_with(link, header, word, packets)).clean(), 1, AMQP);
        }
    }
    decode(&[], pcap_with(105, b"", u32::to_le_bytes, &v4)).says(1, "link type 105");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn segments_may_be_split_repeated_and_out_of_order(
        size in 1..200usize,
        moves in prop::collection::vec((any::<prop::sample::Index>(), 1..8usize, any::<bool>()), 60),
    ) {
        for name in [AMQP, STREAM] {
            let mut packets = replay(&mut tcp(1), name, size);
            for (index, distance, repeats) in &moves {
                let from = 2 + index.index(packets.len() - 2);
                let packet = if *repeats { packets[from].clone() } else { packets.remove(from) };
                packets.insert((from + distance).min(packets.len()), packet);
            }
            assert_holds(&decode(JSON, pcap(&packets)).clean(), 1, name);
        }
    }
}

#[test]
fn segments_may_overlap() {
    let (mut tcp, [client, _]) = (tcp(1), sides(AMQP));
    let mut packets = [tcp.open(), tcp.send(CLIENT, &client[..300], 300)].concat();
    tcp.rewind(CLIENT, 120);
    packets.extend(tcp.send(CLIENT, &client[180..], 70));
    let run = decode(JSON, pcap(&packets)).clean();
    assert_eq!(frames(&run, 1, "client"), expected(format!("{AMQP}.client.jsonl")));
}

#[test]
fn ports_may_be_used_again() {
    let packets = [replay(&mut tcp(1), AMQP, 500), replay(&mut tcp(1), STREAM, 500)].concat();
    let run = decode(JSON, pcap(&packets)).clean();
    assert_holds(&run, 1, AMQP);
    assert_holds(&run, 2, STREAM);
}

#[test]
fn a_late_start_is_picked_up_at_the_next_boundary() {
    for (name, step) in [(AMQP, 41), (STREAM, 41), ("amqp/pika-frames", 3001)] {
        let ([_, server], all) = (sides(name), expected(format!("{name}.server.jsonl")));
        let offset = |frame: &Value| frame["at"].as_u64().unwrap() as usize;
        for start in (1..offset(&all[all.len() - 3])).step_by(step) {
            let packets =
                Tcp::new("192.0.2.1:50000", "192.0.2.2:7000").send(SERVER, &server[start..], 1460);
            let mut wanted: Vec<_> = all.iter().filter(|it| offset(it) >= start).cloned().collect();
            wanted.iter_mut().for_each(|frame| frame["at"] = json!(offset(frame) - start));
            let run = decode(JSON, pcap(&packets)).says(0, "mid-connection");
            assert_eq!(frames(&run, 1, "server"), wanted, "{name} from {start}");
        }
    }
}

#[test]
fn frames_tell_the_sides_when_ports_mislead() {
    let packets = tcp(1).send(SERVER, &sides(AMQP)[SERVER][600..], 1460);
    decode(&[], pcap(&packets)).shows("192.0.2.1:1 → 192.0.2.2:50000");
}

#[test]
fn a_gap_is_named_and_the_order_holds_across_it() {
    let (mut tcp, [client, server]) = (tcp(1), sides(AMQP));
    let mut packets = [tcp.open(), tcp.send(CLIENT, &client[..392], 1460)].concat();
    tcp.send(CLIENT, &client[392..400], 1460);
    packets.extend(tcp.send(CLIENT, &client[400..439], 1460));
    packets.extend(tcp.send(SERVER, &server[..530], 1460));
    packets.extend(tcp.send(CLIENT, &client[439..472], 1460));
    packets.extend(replay(&mut self::tcp(2), STREAM, 1460));

    let run = decode(JSON, pcap(&packets))
        .says(1, "connection 1, from the client: a gap: 8 bytes from byte 392 on")
        .says(1, "picked up again at the frame at byte 417");
    assert!(
        names(&run)
            .ends_with(&["basic.publish", "connection.start", "content-header"].map(String::from))
    );
    assert_holds(&run, 2, STREAM);
}

#[test]
fn a_lost_last_segment_is_a_gap() {
    let mut packets = replay(&mut tcp(1), AMQP, 700);
    packets.remove(packets.len() - 3);
    decode(&[], pcap(&packets)).says(1, "from the server: a gap: 58 bytes from byte 700 on");
}

#[test]
fn a_reset_waits_for_what_was_sent_before_it() {
    let (mut tcp, [client, _]) = (tcp(1), sides(AMQP));
    let mut packets = [tcp.open(), tcp.send(CLIENT, &client[..417], 1460)].concat();
    let last = tcp.packet(CLIENT, "A", &client[417..]);
    packets.push(tcp.packet(CLIENT, "RA", b""));
    let gap = format!("a gap: {} bytes from byte 417 on", client.len() - 417);
    decode(&[], pcap(&packets)).says(1, &gap).shows("(TCP reset)");

    packets.push(last);
    let run = decode(JSON, pcap(&packets)).clean();
    assert_eq!(frames(&run, 1, "client"), expected(format!("{AMQP}.client.jsonl")));
}

#[test]
fn a_reset_with_a_stray_number_is_no_gap() {
    for distance in [1000, u32::MAX, 0xe000_0000] {
        let mut tcp = tcp(1);
        let mut packets = [tcp.open(), tcp.send(CLIENT, &sides(AMQP)[CLIENT], 1460)].concat();
        tcp.rewind(CLIENT, distance);
        packets.push(tcp.packet(CLIENT, "R", b""));
        decode(&[], pcap(&packets)).clean().shows("(TCP reset)");
    }
}

#[test]
fn bytes_that_are_only_acknowledged_are_a_gap() {
    let (mut tcp, [client, _]) = (tcp(1), sides(AMQP));
    let mut packets = [tcp.open(), tcp.send(CLIENT, &client[..417], 1460)].concat();
    tcp.send(CLIENT, &client[417..439], 1460);
    packets.push(tcp.packet(SERVER, "A", b""));
    decode(&[], pcap(&packets)).says(1, "from the client: a gap: 22 bytes from byte 417 on");
}

#[test]
fn cut_off_packets_are_named() {
    let run = decode(&["--json"], include_bytes!("../captures/snaplen.pcap"))
        .says(1, "from the client: a cut-off packet: 1421 bytes from byte 1050 on")
        .says(1, "from the server: a cut-off packet: 1431 bytes from byte 1224 on");
    assert_eq!(names(&run).last().unwrap(), "connection.close-ok");
}

#[test]
fn a_connection_is_named_even_if_every_frame_is_cut_off() {
    for (name, kept) in [(AMQP, 4), (STREAM, 20)] {
        let mut packets = replay(&mut tcp(1), name, 1460);
        packets.iter_mut().for_each(|packet| packet.truncate(40 + kept));
        decode(&[], pcap(&packets)).says(1, "connection 1, from the client: a cut-off packet");
    }
}

#[test]
fn a_broken_frame_costs_only_itself() {
    let [client, mut server] = sides(STREAM);
    server[565] ^= 1;
    let run = decode(JSON, pcap(&tcp(1).whole(&client, &server, 1460))).says(1, "CRC");
    let mut wanted = expected(format!("{STREAM}.server.jsonl"));
    wanted.retain(|frame| frame["name"] != "deliver");
    assert_eq!(frames(&run, 1, "server"), wanted);
}

#[test]
fn half_a_frame_is_a_fault_only_if_the_sender_stopped_there() {
    let (mut tcp, [client, _]) = (tcp(1), sides(AMQP));
    let mut packets = [tcp.open(), tcp.send(CLIENT, &client[..450], 1460)].concat();
    decode(&[], pcap(&packets)).says(0, "the capture ends: the frame at byte 439 is cut short");
    packets.extend(tcp.close());
    decode(&[], pcap(&packets)).says(1, "the frame at byte 439 is cut short");
}

#[test]
fn a_proxy_header_is_skipped() {
    let [client, server] = sides(AMQP);
    let client = [b"PROXY TCP4 192.0.2.9 192.0.2.2 9 5672\r\n", &client[..]].concat();
    decode(&[], pcap(&tcp(1).whole(&client, &server, 30))).says(0, "PROXY").shows("basic.publish");
}

#[test]
fn other_traffic_is_passed_over() {
    let download = [b"HTTP/1.1 200 OK\r\n\r\n", &sides(AMQP)[CLIENT][..]].concat();
    let mut state = 1u64;
    let noise: Vec<u8> = std::iter::repeat_with(|| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (state >> 56) as u8
    })
    .take(1 << 20)
    .collect();
    let mut packets = tcp(1).whole(b"GET / HTTP/1.1\r\n\r\n", &download, 1460);
    packets.extend(tcp(2).send(SERVER, &noise, 60_000));
    packets.push(b"not even IP".to_vec());
    decode(&[], pcap(&packets)).says(1, "no readable AMQP 0-9-1 or RabbitMQ Stream connection");
    packets.extend(replay(&mut tcp(3), AMQP, 1460));
    assert_holds(&decode(JSON, pcap(&packets)).clean(), 1, AMQP);
}

#[test]
fn a_quiet_connection_outlasts_a_crowd_of_others() {
    let mut packets = replay(&mut tcp(1), AMQP, 100);
    packets.splice(4..4, (2..10_000).map(|port| tcp(port).packet(CLIENT, "S", b"")));
    assert_holds(&decode(JSON, pcap(&packets)).clean(), 1, AMQP);
}

#[test]
fn a_damaged_file_shows_what_came_before() {
    for name in ["pcap/pika-hello.pcap", "pcap/pika-frames.pcapng"] {
        let file = recording(name);
        decode(&[], &file[..file.len() - 9]).says(1, "cut short").shows("connection.close-ok");
        decode(&[], [&file[..], &[0x7f; 40]].concat())
            .says(1, "damaged")
            .shows("connection.close-ok");
    }
    decode(&[], pcap(&[])).says(1, "no packets");
}

#[test]
fn a_live_pipe_shows_frames_and_gaps_as_they_come() {
    let mut tcp = tcp(1);
    let heartbeats = encode(&[Frame::HEARTBEAT; 2]);
    let mut packets = [tcp.open(), tcp.send(CLIENT, &heartbeats.repeat(2), 8)].concat();
    packets.remove(3);
    packets.extend(tcp.send(SERVER, &heartbeats, 8));
    // Two seconds pass, in which the server goes on acknowledging the bytes that are missing.
    packets.extend(vec![tcp.packet(SERVER, "A", b""); 2000]);

    let mut child = command(&["decode", "--json"]).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&pcap(&packets)).unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    assert_eq!((&mut stdout).lines().take(5).count(), 5);
    let output = child.wait_with_output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("a gap: 8 bytes from byte 8 on"));
}

#[test]
fn the_holes_of_all_connections_together_are_bounded() {
    let body = encode(&[Frame::Body { channel: 1, payload: &[7; 60_000] }]);
    let (mut packets, mut late) = (Vec::new(), Vec::new());
    // Each connection is within its own limit, and the first holds the most.
    for (port, count) in (1..).zip([550, 500, 500, 500, 500, 500, 500, 500, 500]) {
        let mut tcp = tcp(port);
        packets.extend([tcp.open(), tcp.send(CLIENT, b"AMQP\0\0\x09\x01", 8)].concat());
        late.push(tcp.packet(CLIENT, "A", &encode(&[Frame::HEARTBEAT])));
        packets.extend((0..count).map(|_| tcp.unchecked_packet(CLIENT, &body)));
    }
    packets.extend(late);

    let run = decode(&["--summary", "--json"], pcap(&packets));
    let gaps: Vec<_> = run.stderr.lines().filter(|line| line.contains("a gap")).collect();
    assert!(gaps.len() == 2 && gaps[0].contains("connection 1,"), "{}", run.stderr);
    let frames: Vec<_> = run.json().iter().map(|line| line["frames"].as_u64().unwrap()).collect();
    assert_eq!(frames, [551, 501, 502, 502, 502, 502, 502, 502, 502]);
}
