//! Finding out what the input is, and handing it to the stage that reads that.

use std::mem;

use anyhow::{bail, ensure};
use harewire_codec::Limits;

use super::frame::Protocol;
use super::output::Output;
use super::raw::Raw;
use super::{Content, Hints, detect};

const EXPECTED: &str = "expected AMQP 0-9-1 frames, RabbitMQ Stream frames or an AMQP 1.0 message";

pub(super) struct Input {
    hints: Hints,
    stage: Stage,
}

enum Stage {
    /// Too few bytes have come to tell.
    Undecided(Vec<u8>),
    Raw(Raw),
    Message(Vec<u8>),
}

impl Input {
    pub(super) fn new(hints: Hints) -> Self {
        Self { hints, stage: Stage::Undecided(Vec::new()) }
    }

    pub(super) fn feed(&mut self, bytes: &[u8], output: &mut Output) -> anyhow::Result<()> {
        match &mut self.stage {
            Stage::Undecided(start) => {
                start.extend_from_slice(bytes);
                if start.len() >= detect::ENOUGH {
                    self.decide(output)?;
                }
                Ok(())
            }
            Stage::Raw(raw) => raw.feed(bytes, output),
            Stage::Message(message) => {
                let limit = Limits::default().stream_frame_size;
                ensure!(
                    message.len() + bytes.len() <= limit,
                    "the message is above the limit of {limit} bytes"
                );
                message.extend_from_slice(bytes);
                Ok(())
            }
        }
    }

    pub(super) fn finish(&mut self, output: &mut Output) -> anyhow::Result<()> {
        self.decide(output)?;
        match &mut self.stage {
            Stage::Undecided(_) => Ok(()),
            Stage::Raw(raw) => raw.finish(),
            Stage::Message(message) => output.message(message),
        }
    }

    fn decide(&mut self, output: &mut Output) -> anyhow::Result<()> {
        let Stage::Undecided(start) = &mut self.stage else { return Ok(()) };
        let start = mem::take(start);
        self.stage = self.choose(&start)?;
        self.feed(&start, output)
    }

    fn choose(&self, start: &[u8]) -> anyhow::Result<Stage> {
        let raw = |protocol| Stage::Raw(Raw::new(protocol, self.hints.from, start));
        Ok(match self.hints.content {
            Some(Content::Amqp) => raw(Protocol::Amqp),
            Some(Content::Stream) => raw(Protocol::Stream),
            Some(Content::Message) => Stage::Message(Vec::new()),
            None if detect::is_message(start) => Stage::Message(Vec::new()),
            None => match detect::protocol(start) {
                Some(protocol) => raw(protocol),
                None => bail!("{}: {EXPECTED}", describe(start)),
            },
        })
    }
}

/// Says what is wrong with an input that nothing here reads.
fn describe(start: &[u8]) -> &'static str {
    match start {
        [] => "the input is empty",
        [0x1f, 0x8b, ..] => "the input is compressed with gzip, so pipe it through zcat",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            "the input is compressed with zstd, so pipe it through zstdcat"
        }
        _ if detect::is_tls(start) => "the input is TLS, which cannot be read without its keys",
        _ if start.len() < detect::ENOUGH => "the input is cut short: no frame has under 8 bytes",
        _ => "no known frame starts at byte 0",
    }
}
