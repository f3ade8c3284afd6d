//! Every recorded conversation and message.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::{conversations, decode, expected, recording, unhex};

#[test]
fn json_is_the_recorded_decoding() {
    for path in conversations() {
        let run = decode(&["--json", "--show-secrets", path.to_str().unwrap()], "").clean();
        assert_eq!(run.json(), expected(path.with_extension("jsonl")), "{path:?}");
    }
}

#[test]
fn the_transcript_names_the_side_and_has_a_whole_line_for_each_frame() {
    for path in conversations() {
        let name = path.to_str().unwrap();
        let run = decode(&["--full", name], "").clean();
        let frames = expected(path.with_extension("jsonl"));
        let (heading, lines) = run.stdout.split_once('\n').unwrap();
        // A protocol header with nothing after it could be from either side.
        if frames.last().unwrap()["name"] != "protocol-header" {
            let side = if name.ends_with(".client.bin") { "client" } else { "server" };
            assert!(heading.ends_with(side), "{name}: {heading}");
        }
        assert_eq!(lines.lines().count(), frames.len(), "{name}");
        for (line, frame) in lines.lines().zip(&frames) {
            assert!(line.trim_start().starts_with(&format!("{} ", frame["at"])), "{line}");
            assert!(line.contains(frame["name"].as_str().unwrap()), "{line}");
            assert!(!line.contains("=…") && !line.contains(": …"), "a field is not shown: {line}");
        }
    }
}

#[test]
fn messages_are_the_recorded_decoding() {
    let messages = expected("messages/messages.jsonl");
    assert!(messages.len() > 100);
    for message in messages {
        let bytes = unhex(message["hex"].as_str().unwrap());
        let run = decode(&["--json", "--show-secrets", "--protocol", "message"], &bytes);
        assert_eq!((run.status, run.json()), (0, vec![json!({"sections": message["sections"]})]));
        match message["sections"].as_array() {
            None => drop(run.says(0, "not AMQP 1.0")),
            Some(sections) if sections.is_empty() => drop(run.clean()),
            // These need no option.
            Some(sections) => {
                assert_eq!(decode(&[], &bytes).clean().stdout.lines().count(), 1 + sections.len());
            }
        }
    }
}

#[test]
fn messages_adds_the_sections_of_each_record() {
    let known: HashMap<Value, Value> = expected("messages/messages.jsonl")
        .into_iter()
        .map(|message| (message["hex"].clone(), json!({"sections": message["sections"]})))
        .collect();
    for name in [
        "rstream-sections-1",
        "rstream-sections-3",
        "rstream-codecs-1",
        "rstream-codecs-3",
        "rstream-rhea-types",
    ] {
        for side in ["client", "server"] {
            let bytes = recording(&format!("stream/{name}.{side}.bin"));
            for frame in decode(&["--json", "--messages"], bytes).clean().json() {
                let wanted = frame["fields"]["records"].as_array().map(|records| {
                    records.iter().map(|record| &known[&record["hex"]]).collect::<Vec<_>>()
                });
                assert_eq!(frame["messages"], json!(wanted));
            }
        }
    }
}

#[test]
fn the_summary_adds_up() {
    for (name, messages) in [("amqp/pika-hello.client", 1), ("stream/rstream-hello.server", 2)] {
        let bytes = recording(&format!("{name}.bin"));
        let [summary] = &decode(&["--summary", "--json"], &bytes).clean().json()[..] else {
            panic!("not one line")
        };
        assert_eq!(summary["frames"], expected(format!("{name}.jsonl")).len());
        assert_eq!(summary["bytes"], bytes.len());
        assert_eq!(summary["messages"], messages);
    }
}
