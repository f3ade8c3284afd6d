//! Detecting the input's format, and passing it to the stage that reads that format.

use std::mem;

use anyhow::{Result, anyhow, bail, ensure};
use harewire_codec::Limits;
use harewire_codec::stream::Side;

use super::capture::{self, Capture};
use super::detect;
use super::frame::{Frame, Protocol};
use super::hex::{self, Event, Numbers, Problem, Radix};
use super::output::Place;
use super::session::{Content, Session};
use super::splitter::Splitter;

const EXPECTED: &str = "expected a pcap or pcapng capture or, as raw bytes or hex, AMQP 0-9-1 \
                        frames, RabbitMQ Stream frames or an AMQP 1.0 message";
/// How many bytes are needed to recognise a packet by its link header.
const PACKET_START: usize = 24;

pub(super) struct Input {
    /// How lists in text are read. It is `None` if these bytes have already been read from text.
    numbers: Option<Numbers>,
    stage: Stage,
}

enum Stage {
    /// Too few bytes have arrived to detect the format.
    Undecided(Vec<u8>),
    /// One direction of a connection, from a frame boundary on.
    Raw(Splitter),
    Message(Vec<u8>),
    Hex(Box<hex::Reader>, Box<Input>),
    Capture(Capture),
}

impl Input {
    pub(super) fn new(radix: Option<Radix>) -> Self {
        let is_valid = |bytes: &[u8]| {
            let is_frame = |protocol| matches!(Frame::skim(bytes, protocol, None), Ok(Some(_)));
            detect::is_message(bytes) || detect::protocol(bytes).is_some_and(is_frame)
        };
        Self { numbers: Some(Numbers::new(radix, is_valid)), stage: Stage::Undecided(Vec::new()) }
    }

    pub(super) fn feed(&mut self, bytes: &[u8], session: &mut Session) -> Result<()> {
        match &mut self.stage {
            Stage::Undecided(start) => {
                start.extend_from_slice(bytes);
                // A short frame on a live pipe is shown at once.
                let can_tell = start.len() >= PACKET_START || detect::protocol(start).is_some();
                if can_tell { self.decide(session) } else { Ok(()) }
            }
            Stage::Raw(splitter) => {
                let Session { output, from, .. } = session;
                let fault = splitter.feed(bytes, |at, len, frame| {
                    *from = from.or_else(|| frame.sender());
                    output.frame(&Place { at, len, from: *from, moment: None }, frame);
                });
                fault.map_or(Ok(()), |fault| bail!("{}", fault.revealing(output.shows_secrets())))
            }
            Stage::Message(message) => extend_message(message, bytes),
            Stage::Hex(reader, inner) => {
                let outcome = reader.feed(bytes, &mut |event| inner.handle(event, session));
                outcome.map_err(|error| inner.explain(error))
            }
            Stage::Capture(capture) => capture.feed(bytes, session),
        }
    }

    pub(super) fn finish(&mut self, session: &mut Session) -> Result<()> {
        self.decide(session)?;
        match &mut self.stage {
            Stage::Undecided(_) => Ok(()),
            Stage::Raw(splitter) => splitter.unfinished().map_or(Ok(()), |fault| bail!("{fault}")),
            Stage::Message(bytes) => {
                let unhexed = self.numbers.take().map(|numbers| unhex_message(bytes, numbers));
                let message = unhexed.transpose()?.flatten();
                session.output.message(message.as_ref().unwrap_or(bytes), session.content.is_some())
            }
            Stage::Hex(reader, inner) => {
                let outcome = reader.finish(&mut |event| inner.handle(event, session));
                outcome.map_err(|error| inner.explain(error))?;
                inner.decide(session)?;
                // A dump of packets has a title for each.
                let output = &mut session.output;
                match reader.skipped.filter(|_| !matches!(inner.stage, Stage::Capture(_))) {
                    Some((line, 1)) => {
                        output.note(format!("skipped line {line}, which is not hex"))
                    }
                    Some((line, count)) => output.note(format!(
                        "skipped {count} lines that are not hex, from line {line} on"
                    )),
                    None => {}
                }
                inner.finish(session)
            }
            Stage::Capture(capture) => capture.finish(session),
        }
    }

    fn handle(&mut self, event: Event<'_>, session: &mut Session) -> Result<()> {
        match (event, &mut self.stage) {
            (Event::Bytes(bytes), _) => self.feed(bytes, session)?,
            (Event::Restart, Stage::Capture(capture)) => capture.end_packet(session),
            (Event::Restart, _) => {}
        }
        session.output.status()
    }

    /// Adds what was expected to an error in text that has not turned out to be hex.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match (error.downcast_ref(), &self.stage) {
            (Some(hex::Error::List(_, Problem::Ambiguous)), _) => error,
            (Some(cause), Stage::Undecided(_)) => anyhow!("{cause}; {EXPECTED}"),
            _ => error,
        }
    }

    fn decide(&mut self, session: &mut Session) -> Result<()> {
        let Stage::Undecided(start) = &mut self.stage else { return Ok(()) };
        let start = mem::take(start);
        self.stage = self.choose(&start, session)?;
        self.feed(&start, session)
    }

    fn choose(&self, start: &[u8], session: &mut Session) -> Result<Stage> {
        let (detected, was_hex) = (detect::protocol(start), self.numbers.is_none());
        let link = capture::guess_link(start).filter(|_| was_hex && !detect::is_message(start));
        let protocol = match (session.content, &self.numbers, link) {
            (Some(Content::Message), ..) if capture::is_capture(start) => {
                bail!("the input is a capture, not one message: use --messages to see its records")
            }
            (Some(Content::Message), ..) => return Ok(Stage::Message(Vec::new())),
            _ if start.is_empty() => bail!("the input is empty: {EXPECTED}"),
            _ if capture::is_capture(start) => return Ok(Stage::Capture(Capture::new(None))),
            (_, Some(numbers), _) if hex::is_text(start) => {
                let inner = Self { numbers: None, stage: Stage::Undecided(Vec::new()) };
                return Ok(Stage::Hex(hex::Reader::new(numbers.clone()).into(), inner.into()));
            }
            (.., Some(_)) if detected.is_none() => return Ok(Stage::Capture(Capture::new(link))),
            (Some(Content::Amqp), ..) => Protocol::Amqp,
            (Some(Content::Stream), ..) => Protocol::Stream,
            (None, ..) if detect::is_message(start) => return Ok(Stage::Message(Vec::new())),
            (None, ..) => detected.ok_or_else(|| {
                let how = if was_hex { "read as hex, " } else { "" };
                anyhow!("{how}{}: {EXPECTED}", describe(start))
            })?,
        };
        // A server that refuses a client also sends a protocol header, but nothing after it.
        let greets = start.starts_with(b"AMQP") && start.len() > detect::ENOUGH;
        let from = session.from.or(greets.then_some(Side::Client));
        session.from = from.or_else(|| detect::sender(start, protocol));
        Ok(Stage::Raw(Splitter::new(protocol, session.from, 0)))
    }
}

fn extend_message(message: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    let (len, limit) = (message.len() + bytes.len(), Limits::default().stream_frame_size);
    ensure!(len <= limit, "the message is above the limit of {limit} bytes");
    message.extend_from_slice(bytes);
    Ok(())
}

/// The message that `text` spells in hex, or `None` if it is a record of other bytes.
fn unhex_message(text: &[u8], numbers: Numbers) -> Result<Option<Vec<u8>>> {
    if !hex::is_text(text) {
        return Ok(None);
    }
    let (mut reader, mut bytes) = (hex::Reader::new(numbers), Vec::new());
    let mut collect = |event: Event<'_>| match event {
        Event::Bytes(more) => extend_message(&mut bytes, more),
        Event::Restart => Ok(()),
    };
    let fed = text.chunks(64 * 1024).try_for_each(|piece| reader.feed(piece, &mut collect));
    match fed.and_then(|()| reader.finish(&mut collect)) {
        Ok(()) => Ok(Some(bytes)),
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
