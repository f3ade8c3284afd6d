//! Finding out what the input is, and handing it to the stage that reads that.

use std::{io::Read, mem};

use anyhow::{anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use harewire_codec::Limits;

use super::capture::{self, Capture};
use super::detect;
use super::frame::{Frame, Protocol};
use super::hex::number::Reading;
use super::hex::{self, Event, Skipped};
use super::hints::{Content, Hints};
use super::output::Output;
use super::raw::Raw;

const EXPECTED: &str = "expected a pcap or pcapng capture or, as raw bytes or hex, AMQP 0-9-1 \
                        frames, RabbitMQ Stream frames or an AMQP 1.0 message";
/// How many bytes it takes to tell a packet with its link header.
const PACKET_START: usize = 24;

pub(super) struct Input {
    hints: Hints,
    /// Whether these bytes were written in hex.
    was_hex: bool,
    stage: Stage,
}

enum Stage {
    /// Too few bytes have come to tell.
    Undecided(Vec<u8>),
    Raw(Raw),
    Message(Vec<u8>),
    Hex(hex::Reader, Box<Input>),
    Capture(Capture),
}

impl Input {
    pub(super) fn new(hints: Hints) -> Self {
        Self { hints, was_hex: false, stage: Stage::Undecided(Vec::new()) }
    }

    pub(super) fn feed(&mut self, bytes: &[u8], output: &mut Output) -> anyhow::Result<()> {
        match &mut self.stage {
            Stage::Undecided(start) => {
                start.extend_from_slice(bytes);
                // A short frame on a live pipe is shown at once.
                if start.len() >= PACKET_START || detect::protocol(start).is_some() {
                    self.decide(output)?;
                }
                Ok(())
            }
            Stage::Raw(raw) => raw.feed(bytes, output),
            Stage::Message(message) => extend_message(message, bytes),
            Stage::Hex(reader, inner) => {
                let outcome = reader.feed(bytes, &mut |event| inner.handle(event, output));
                outcome.map_err(|error| inner.explain(error))
            }
            Stage::Capture(capture) => capture.feed(bytes, output),
        }
    }

    pub(super) fn finish(&mut self, output: &mut Output) -> anyhow::Result<()> {
        self.decide(output)?;
        let is_record = self.hints.content == Some(Content::Message);
        match &mut self.stage {
            Stage::Undecided(_) => Ok(()),
            Stage::Raw(raw) => raw.finish(),
            Stage::Message(bytes) if self.was_hex => output.message(bytes, is_record),
            Stage::Message(bytes) => output
                .message(unhex_message(bytes, self.hints)?.as_ref().unwrap_or(bytes), is_record),
            Stage::Hex(reader, inner) => {
                let skipped = reader.finish(&mut |event| inner.handle(event, output));
                let skipped = skipped.map_err(|error| inner.explain(error))?;
                inner.decide(output)?;
                // A dump of packets has a title for each.
                match skipped.filter(|_| !matches!(inner.stage, Stage::Capture(_))) {
                    Some(Skipped { first, count: 1 }) => {
                        output.note(&format!("skipped line {first}, which is not hex"))?;
                    }
                    Some(Skipped { first, count }) => {
                        output.note(&format!(
                            "skipped {count} lines that are not hex, from line {first} on"
                        ))?;
                    }
                    None => {}
                }
                inner.finish(output)
            }
            Stage::Capture(capture) => capture.finish(output),
        }
    }

    fn handle(&mut self, event: Event<'_>, output: &mut Output) -> anyhow::Result<()> {
        match (event, &mut self.stage) {
            (Event::Bytes(bytes), _) => self.feed(bytes, output),
            (Event::Restart, Stage::Capture(capture)) => capture.end_packet(output),
            (Event::Restart, _) => Ok(()),
        }
    }

    /// Adds what was expected to an error in text that has not turned out to be hex.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match (error.downcast_ref::<hex::Error>(), &self.stage) {
            (Some(cause), Stage::Undecided(_)) if !cause.is_ambiguous() => {
                anyhow!("{cause}; {EXPECTED}")
            }
            _ => error,
        }
    }

    fn decide(&mut self, output: &mut Output) -> anyhow::Result<()> {
        let Stage::Undecided(start) = &mut self.stage else { return Ok(()) };
        let start = mem::take(start);
        self.stage = self.choose(&start)?;
        self.feed(&start, output)
    }

    fn choose(&self, start: &[u8]) -> anyhow::Result<Stage> {
        let hints = self.hints;
        let raw = |protocol| Stage::Raw(Raw::new(protocol, hints.from, start));
        let link =
            capture::guess_link(start).filter(|_| self.was_hex && !detect::is_message(start));
        Ok(match (hints.content, link) {
            (Some(Content::Message), _) if capture::is_capture(start) => {
                bail!("the input is a capture, not one message: use --messages to see its records")
            }
            (Some(Content::Message), _) => Stage::Message(Vec::new()),
            _ if start.is_empty() => bail!("the input is empty: {EXPECTED}"),
            _ if capture::is_capture(start) => Stage::Capture(Capture::of_file(hints)),
            _ if !self.was_hex && hex::is_text(start) => {
                let inner = Self { was_hex: true, ..Self::new(hints) };
                Stage::Hex(hex_reader(hints), Box::new(inner))
            }
            (_, Some(link)) if detect::protocol(start).is_none() => {
                Stage::Capture(Capture::of_dump(hints, link))
            }
            (Some(Content::Amqp), _) => raw(Protocol::Amqp),
            (Some(Content::Stream), _) => raw(Protocol::Stream),
            (None, _) if detect::is_message(start) => Stage::Message(Vec::new()),
            (None, _) => match detect::protocol(start) {
                Some(protocol) => raw(protocol),
                None if self.was_hex => bail!("read as hex, {}: {EXPECTED}", describe(start)),
                None => bail!("{}: {EXPECTED}", describe(start)),
            },
        })
    }
}

/// Turns UTF-16 with a byte-order mark into UTF-8 if `may_be_text`, and leaves all else as it is.
pub(super) fn utf8(source: impl Read, may_be_text: bool) -> impl Read {
    DecodeReaderBytesBuilder::new().bom_sniffing(may_be_text).utf8_passthru(true).build(source)
}

fn hex_reader(hints: Hints) -> hex::Reader {
    let is_sound = |bytes: &[u8]| {
        let is_frame = |protocol| matches!(Frame::skim(bytes, protocol, None), Ok(Some(_)));
        detect::is_message(bytes) || detect::protocol(bytes).is_some_and(is_frame)
    };
    hex::Reader::new(Reading { radix: hints.radix, is_sound })
}

fn extend_message(message: &mut Vec<u8>, bytes: &[u8]) -> anyhow::Result<()> {
    let limit = Limits::default().stream_frame_size;
    ensure!(
        message.len() + bytes.len() <= limit,
        "the message is above the limit of {limit} bytes"
    );
    message.extend_from_slice(bytes);
    Ok(())
}

/// The message that `text` spells in hex, or `None` if it is a record of plain text.
fn unhex_message(saved: &[u8], hints: Hints) -> anyhow::Result<Option<Vec<u8>>> {
    let mut text = Vec::new();
    utf8(saved, true).read_to_end(&mut text)?;
    if !hex::is_text(&text) {
        return Ok(None);
    }
    let (mut reader, mut bytes) = (hex_reader(hints), Vec::new());
    let mut collect = |event: Event<'_>| match event {
        Event::Bytes(more) => extend_message(&mut bytes, more),
        Event::Restart => Ok(()),
    };
    match reader.feed(&text, &mut collect).and_then(|()| reader.finish(&mut collect)) {
        Ok(_) => Ok(Some(bytes)),
        Err(error) if detect::is_message(&bytes) => Err(error),
        Err(_) => Ok(None),
    }
}

/// Says what is wrong with an input that nothing here reads.
fn describe(start: &[u8]) -> &'static str {
    match start {
        [0x1f, 0x8b, ..] => "the input is compressed with gzip, so pipe it through zcat",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            "the input is compressed with zstd, so pipe it through zstdcat"
        }
        _ if detect::is_tls(start) => "the input is TLS, which cannot be read without its keys",
        _ if start.len() < detect::ENOUGH => "the input is cut short: no frame has under 8 bytes",
        _ => "no known frame starts at byte 0",
    }
}
