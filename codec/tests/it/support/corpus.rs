//! The recordings in `spec/corpus`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use harewire_codec::stream::Side;
use serde_json::Value;

/// One direction of a conversation.
pub(crate) struct Recording {
    /// Such as `pika-hello.client`.
    pub(crate) name: String,
    pub(crate) from: Side,
    pub(crate) bytes: Vec<u8>,
    /// The expected decoding of each frame.
    pub(crate) frames: Vec<Value>,
}

pub(crate) static AMQP: LazyLock<Vec<Recording>> = LazyLock::new(|| load("amqp", 50));
pub(crate) static STREAM: LazyLock<Vec<Recording>> = LazyLock::new(|| load("stream", 78));

/// Every distinct message, as its bytes and its line of `messages.jsonl`.
pub(crate) static MESSAGES: LazyLock<Vec<(Vec<u8>, Value)>> = LazyLock::new(|| {
    let lines = json_lines(&root().join("messages/messages.jsonl"));
    assert!(lines.len() > 50, "messages are missing");
    lines.into_iter().map(|line| (super::hex(line["hex"].as_str().unwrap()), line)).collect()
});

impl Recording {
    /// The bytes of each frame, cut where the expected decoding says that they start.
    pub(crate) fn pieces(&self) -> Vec<&[u8]> {
        let starts = self.frames.iter().map(|frame| frame["at"].as_u64().unwrap() as usize);
        let bounds: Vec<_> = starts.chain([self.bytes.len()]).collect();
        bounds.windows(2).map(|pair| &self.bytes[pair[0]..pair[1]]).collect()
    }

    /// The expected fields of each frame with this name.
    pub(crate) fn fields_of(&self, name: &str) -> Vec<&Value> {
        self.frames.iter().filter(|frame| frame["name"] == name).map(|f| &f["fields"]).collect()
    }
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../spec/corpus")
}

fn json_lines(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn load(protocol: &str, at_least: usize) -> Vec<Recording> {
    let mut recordings: Vec<_> = fs::read_dir(root().join(protocol))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "bin"))
        .map(|path| {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            Recording {
                from: if name.ends_with(".client") { Side::Client } else { Side::Server },
                bytes: fs::read(&path).unwrap(),
                frames: json_lines(&path.with_extension("jsonl")),
                name,
            }
        })
        .collect();
    assert!(recordings.len() >= at_least, "only {} {protocol} recordings", recordings.len());
    recordings.sort_by(|a, b| a.name.cmp(&b.name));
    recordings
}
