//! The recorded conversations of `spec/corpus` as one workload.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::Value;

use crate::Checksum;

/// One direction of one connection, from its first byte.
#[derive(Debug)]
pub struct Recording {
    /// The protocol spoken.
    pub protocol: Protocol,
    /// Who sent the bytes.
    pub sender: Side,
    /// The bytes, which are whole frames.
    pub bytes: Vec<u8>,
    path: PathBuf,
}

/// The protocol of a [`Recording`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// AMQP 0-9-1.
    Amqp,
    /// RabbitMQ Stream.
    Stream,
}

/// The sender of a [`Recording`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The client.
    Client,
    /// The broker.
    Server,
}

pub(crate) fn recordings() -> &'static [Recording] {
    static RECORDINGS: OnceLock<Vec<Recording>> = OnceLock::new();
    RECORDINGS.get_or_init(|| {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../spec/corpus");
        let mut recordings = Vec::new();
        for (folder, protocol) in [("amqp", Protocol::Amqp), ("stream", Protocol::Stream)] {
            for entry in fs::read_dir(root.join(folder)).expect("listing spec/corpus") {
                let path = entry.expect("listing spec/corpus").path();
                let sender = match path.to_string_lossy() {
                    name if name.ends_with(".client.bin") => Side::Client,
                    name if name.ends_with(".server.bin") => Side::Server,
                    _ => continue,
                };
                recordings.push(Recording { protocol, sender, bytes: read(&path), path });
            }
        }
        recordings.sort_by(|a, b| a.path.cmp(&b.path));
        recordings
    })
}

/// The workload, with its checksum taken from the decodings stored beside the recordings.
/// Every recording's bytes, the number of their frames, and their checksum.
pub(crate) fn totals() -> (Vec<u8>, usize, Checksum) {
    let (mut wire, mut count, mut sum) = (Vec::new(), 0, Checksum::default());
    for recording in recordings() {
        wire.extend_from_slice(&recording.bytes);
        let lines = read(&recording.path.with_extension("jsonl"));
        for frame in serde_json::Deserializer::from_slice(&lines).into_iter() {
            add(&mut sum, &frame.expect("the corpus is JSON"));
            count += 1;
        }
    }
    (wire, count, sum)
}

fn add(sum: &mut Checksum, frame: &Value) {
    let number = |value: &Value| value.as_u64().expect("an unsigned number");
    let fields = &frame["fields"];
    sum.number(1 + frame.get("channel").map_or(0, number));
    match frame["name"].as_str() {
        Some("content-header") => sum.number(number(&fields["body_size"])),
        Some("content-body") => sum.bytes(byte_string(&fields["payload"])),
        Some("deliver") => {
            sum.number(number(&fields["chunk"]["first_offset"]));
            sum.number(number(&fields["chunk"]["num_records"]));
        }
        _ => {}
    }
}

fn byte_string(value: &Value) -> Vec<u8> {
    if let Some(text) = value.as_str() {
        return text.into();
    }
    let hex = value["hex"].as_str().expect("text or hex");
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).expect("hex digits");
    (0..hex.len()).step_by(2).map(byte).collect()
}

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|error| panic!("reading {}: {error}", path.display()))
}
