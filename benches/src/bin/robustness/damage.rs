//! Every truncation and every one-byte change of the recorded frames, read to the bottom.

use std::collections::BTreeSet;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use harewire_codec::message::Message;
use harewire_codec::stream::{self, Entry, Scratch, Side};
use harewire_codec::{DecodeError, Limits, amqp};

use crate::memory;

const CHUNK_HEADER_LEN: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Amqp,
    StreamClient,
    StreamServer,
}

/// Prints a table, and says whether nothing panicked.
pub(crate) fn report() -> bool {
    println!("| Protocol | Frames | Damage | Cases | Refused | Panics | Largest allocation |");
    println!("|---|--:|---|--:|--:|--:|--:|");
    let mut panics = 0;
    for (name, folder) in [("AMQP 0-9-1", "amqp"), ("Stream", "stream")] {
        let frames = distinct_frames(folder);
        let (mut cut, mut changed) = (Tally::default(), Tally::default());
        for (source, frame) in &frames {
            truncate(*source, frame, &mut cut);
            change(*source, frame, &mut changed);
        }
        for (damage, tally) in [("truncated", cut), ("one byte changed", changed)] {
            let (frames, Tally { cases, refused, largest, .. }) = (frames.len(), tally);
            println!(
                "| {name} | {frames} | {damage} | {cases} | {refused} | {} | {largest} B |",
                tally.panics
            );
            panics += tally.panics;
        }
    }
    panics == 0
}

#[derive(Clone, Copy, Default)]
struct Tally {
    cases: u64,
    /// Those that gave an error, or a call for more bytes.
    refused: u64,
    panics: u64,
    largest: usize,
}

impl Tally {
    fn add(&mut self, source: Source, wire: &[u8]) {
        let (outcome, usage) =
            memory::measure(|| catch_unwind(AssertUnwindSafe(|| read(source, wire))));
        self.cases += 1;
        self.refused += u64::from(matches!(outcome, Ok(Ok(false) | Err(_))));
        self.panics += u64::from(outcome.is_err());
        self.largest = self.largest.max(usage.largest);
    }
}

/// Cuts the payload at every length. The envelope is made to match, or the decoder would only wait.
fn truncate(source: Source, frame: &[u8], tally: &mut Tally) {
    if source != Source::Amqp {
        for size in 0..frame.len() - 4 {
            tally.add(source, &[&(size as u32).to_be_bytes(), &frame[4..][..size]].concat());
        }
    } else if !frame.starts_with(b"AMQP") {
        for size in 0..frame.len() - 8 {
            let length = (size as u32).to_be_bytes();
            tally.add(source, &[&frame[..3], &length, &frame[7..][..size], &[0xce]].concat());
        }
    }
}

/// Gives each byte every other value. A chunk's CRC is made to match a change to its data, or the
/// decoder would look no further.
fn change(source: Source, frame: &[u8], tally: &mut Tally) {
    let data = match stream::Frame::decode(frame, Side::Server, &Limits::default()) {
        Ok(Some((stream::Frame::Deliver(deliver), len))) if source == Source::StreamServer => {
            let end = len - deliver.chunk().trailer().len();
            end - deliver.chunk().data().len()..end
        }
        _ => 0..0,
    };
    let mut wire = frame.to_vec();
    for at in 0..frame.len() {
        for flip in 1..=u8::MAX {
            wire[at] = frame[at] ^ flip;
            if data.contains(&at) {
                let crc = crc32fast::hash(&wire[data.clone()]).to_be_bytes();
                wire[data.start - CHUNK_HEADER_LEN + 32..][..4].copy_from_slice(&crc);
            }
            tally.add(source, &wire);
        }
        wire.copy_from_slice(frame);
    }
}

/// Reads a frame with everything in it, and says whether it was all there.
fn read(source: Source, wire: &[u8]) -> Result<bool, DecodeError> {
    let limits = Limits::default();
    let Some(from) = side(source) else {
        let Some((frame, _)) = amqp::Frame::decode(wire, &limits)? else { return Ok(false) };
        return frame.validate(&limits).map(|()| true);
    };
    let Some((frame, _)) = stream::Frame::decode(wire, from, &limits)? else { return Ok(false) };
    // Some recorded messages are not AMQP 1.0 to begin with, so that is no refusal of the frame.
    let message = |bytes: &[u8]| {
        let _ = std::hint::black_box(Message::from_bytes(bytes).validate(&limits));
    };
    let mut scratch = Scratch::new();
    match frame {
        stream::Frame::Deliver(deliver) => {
            let mut records = deliver.chunk().records(&mut scratch)?;
            while let Some(record) = records.next_record()? {
                message(record.data);
            }
        }
        stream::Frame::Publish(publish) => {
            for published in publish.entries() {
                match published?.entry {
                    Entry::Simple(bytes) => message(bytes),
                    Entry::Batch(batch) => batch.records(&mut scratch)?.for_each(message),
                }
            }
        }
        _ => {}
    }
    frame.validate(&limits).map(|()| true)
}

fn side(source: Source) -> Option<Side> {
    match source {
        Source::Amqp => None,
        Source::StreamClient => Some(Side::Client),
        Source::StreamServer => Some(Side::Server),
    }
}

fn distinct_frames(folder: &str) -> BTreeSet<(Source, Vec<u8>)> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../spec/corpus").join(folder);
    let mut frames = BTreeSet::new();
    for entry in fs::read_dir(path).expect("listing spec/corpus") {
        let path = entry.expect("listing spec/corpus").path();
        let source = match path.to_string_lossy() {
            name if !name.ends_with(".bin") => continue,
            _ if folder == "amqp" => Source::Amqp,
            name if name.ends_with(".client.bin") => Source::StreamClient,
            _ => Source::StreamServer,
        };
        let recording = fs::read(&path).expect("reading spec/corpus");
        let (mut rest, limits) = (&recording[..], Limits::default());
        while !rest.is_empty() {
            let len = match side(source) {
                None => amqp::Frame::decode(rest, &limits).unwrap().unwrap().1,
                Some(from) => stream::Frame::decode(rest, from, &limits).unwrap().unwrap().1,
            };
            frames.insert((source, rest.split_off(..len).unwrap().to_vec()));
        }
    }
    frames
}
