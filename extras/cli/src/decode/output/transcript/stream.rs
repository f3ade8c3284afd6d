//! The fields of Stream frames, which have been validated.

use std::iter;

use harewire_codec::message::Message;
use harewire_codec::stream::command::{Deliver, Publish};
use harewire_codec::stream::{ChunkType, Compression, Entry, FilterValue, Frame, OffsetSpec};
use harewire_codec::stream::{ResponseCode, Strings};
use serde::Serialize;

use super::fields::{self, Field};
use super::line::{Line, Style};
use crate::decode::frame;

/// How many bodies of a publish or a delivery are shown.
const PREVIEW: u64 = 3;

pub(super) fn fields(line: &mut Line, frame: &Frame<'_>, bodies: bool) -> anyhow::Result<()> {
    if frame.version() != 1 {
        line.field("version", Field::Unsigned(frame.version().into()));
    }
    match frame {
        Frame::Publish(command) => publish(line, command),
        Frame::Deliver(command) => deliver(line, command)?,
        _ => fields::of_frame(frame, |key, field| match (key, field) {
            (_, Field::Nested) => nested(line, frame, key),
            ("response_code" | "code", Field::Unsigned(code)) => {
                line.key(key);
                response_code(line, code);
            }
            _ => line.field(key, field),
        }),
    }
    if bodies {
        preview(line, &frame::Frame::Stream(*frame))?;
    }
    Ok(())
}

fn publish(line: &mut Line, publish: &Publish<'_>) {
    let entries = || publish.entries().flatten();
    line.field("publisher_id", Field::Unsigned(publish.publisher_id().into()));
    line.key("publishing_ids");
    runs(line, entries().map(|entry| entry.publishing_id));
    let mut filters = entries().filter_map(|entry| match entry.filter_value {
        FilterValue::Absent => None,
        FilterValue::Null => Some(Field::Null),
        FilterValue::Value(value) => Some(Field::Bytes(value)),
    });
    if let Some(first) = filters.next() {
        line.key("filter_values");
        line.list(iter::once(first).chain(filters), Line::scalar);
    }
    batches(line, entries().map(|entry| entry.entry));
}

fn deliver(line: &mut Line, deliver: &Deliver<'_>) -> anyhow::Result<()> {
    let (chunk, header) = (deliver.chunk(), deliver.chunk().header());
    line.field("subscription_id", Field::Unsigned(deliver.subscription_id().into()));
    if let Some(id) = deliver.committed_chunk_id() {
        line.field("committed_chunk_id", Field::Unsigned(id));
    }
    if header.chunk_type() != ChunkType::USER {
        line.key("chunk_type");
        line.code(header.chunk_type(), true);
    }
    line.key("offsets");
    let first = header.first_offset();
    let last = header.num_records().checked_sub(1).map(|more| first.wrapping_add(more.into()));
    line.list(last.into_iter(), |line, last| run(line, (first, last)));
    line.key("timestamp");
    line.milliseconds(header.timestamp());
    batches(line, chunk.entries()?.flatten());
    if !chunk.trailer().is_empty() {
        line.key("trailer");
        line.body(chunk.trailer());
    }
    Ok(())
}

/// Writes how many sub-entry batches there are in each compression.
fn batches<'a>(line: &mut Line, entries: impl Iterator<Item = Entry<'a>>) {
    let mut counts = std::collections::BTreeMap::new();
    for entry in entries {
        if let Entry::Batch(batch) = entry {
            *counts.entry(batch.compression).or_insert(0u64) += 1;
        }
    }
    if !counts.is_empty() {
        line.key("batches");
        let name = |compression: Compression| compression.name().unwrap_or("unknown").into();
        line.pairs(counts.into_iter().map(|(kind, count)| (name(kind), count)), Line::number);
    }
}

fn preview(line: &mut Line, frame: &frame::Frame<'_>) -> anyhow::Result<()> {
    let limit = if line.full { u64::MAX } else { PREVIEW };
    frame.for_each_record(limit, |_, data| {
        line.space();
        line.body(&Message::from_bytes(data).payload());
        Ok(())
    })?;
    if let Some(more @ 1..) = frame.messages().checked_sub(limit) {
        line.space();
        line.more(more);
    }
    Ok(())
}

fn nested(line: &mut Line, frame: &Frame<'_>, key: &str) {
    let map = match (frame, key) {
        (Frame::PeerProperties(command), _) => command.properties,
        (Frame::PeerPropertiesResponse(command), _) => command.properties,
        (Frame::OpenResponse(command), _) => command.properties.unwrap_or_default(),
        (Frame::Create(command), _) => command.arguments,
        (Frame::CreateSuperStream(command), "arguments") => command.arguments,
        (Frame::Subscribe(command), "properties") => command.properties().unwrap_or_default(),
        (Frame::ResolveOffsetSpec(command), "properties") => command.properties.unwrap_or_default(),
        _ => return other(line, frame, key),
    };
    if !map.is_empty() {
        line.key(key);
        line.pairs(map.iter().map(|pair| (pair.key, pair.value)), |line, value| line.string(value));
    }
}

/// Writes a field that is neither a scalar nor a map.
fn other(line: &mut Line, frame: &Frame<'_>, key: &str) {
    line.key(key);
    match (frame, key) {
        (Frame::SaslHandshakeResponse(command), _) => strings(line, command.mechanisms),
        (Frame::Metadata(command), _) => strings(line, command.streams),
        (Frame::RouteResponse(command), _) => strings(line, command.streams),
        (Frame::PartitionsResponse(command), _) => strings(line, command.streams),
        (Frame::CreateSuperStream(command), "partitions") => strings(line, command.partitions),
        (Frame::CreateSuperStream(command), _) => strings(line, command.binding_keys),
        (Frame::Subscribe(command), _) => offset(line, command.offset()),
        (Frame::ResolveOffsetSpec(command), _) => offset(line, command.offset),
        (Frame::ConsumerUpdateResponse(command), _) => offset(line, command.offset),
        (Frame::PublishConfirm(command), _) => runs(line, command.publishing_ids.iter()),
        (Frame::PublishError(command), _) => {
            line.list(command.errors.iter(), |line, error| object(line, &error, |_| {}));
        }
        (Frame::MetadataResponse(command), "brokers") => {
            line.list(command.brokers.iter(), |line, broker| object(line, &broker, |_| {}));
        }
        (Frame::MetadataResponse(command), _) => {
            line.list(command.streams.iter(), |line, stream| {
                object(line, &stream, |line| {
                    line.list(stream.replica_references.iter(), Line::number)
                });
            })
        }
        (Frame::StreamStatsResponse(command), _) => {
            line.pairs(command.stats.iter().map(|stat| (stat.key, stat.value)), Line::number)
        }
        (Frame::ExchangeCommandVersions(command), _) => {
            line.entries(command.commands.iter(), versions)
        }
        (Frame::ExchangeCommandVersionsResponse(command), _) => {
            line.entries(command.commands.iter(), versions);
        }
        _ => line.scalar(Field::Nested),
    }
}

fn versions(line: &mut Line, command: harewire_codec::stream::command::CommandVersions) {
    line.plain(&format!("{:#04x}: ", command.key));
    run(line, (command.min_version.into(), command.max_version.into()));
}

/// Writes a struct in a list. `nested` writes its field that is not a scalar.
fn object(line: &mut Line, value: &impl Serialize, mut nested: impl FnMut(&mut Line)) {
    let mut is_first = true;
    line.plain("{");
    fields::of_struct(value, |key, field| {
        if !std::mem::take(&mut is_first) {
            line.comma();
        }
        line.plain(key);
        line.plain(": ");
        match (key, field) {
            (_, Field::Nested) => nested(line),
            ("response_code" | "code", Field::Unsigned(code)) => response_code(line, code),
            _ => line.scalar(field),
        }
    });
    line.plain("}");
}

fn response_code(line: &mut Line, code: u64) {
    let code = ResponseCode(code as u16);
    line.code(code, matches!(code, ResponseCode::OK | ResponseCode::SASL_CHALLENGE));
}

fn strings(line: &mut Line, strings: Strings<'_>) {
    line.list(strings.iter(), |line, text| line.string(text));
}

fn offset(line: &mut Line, spec: OffsetSpec) {
    match spec {
        OffsetSpec::None => line.styled(Style::Number, "none"),
        OffsetSpec::First => line.styled(Style::Number, "first"),
        OffsetSpec::Last => line.styled(Style::Number, "last"),
        OffsetSpec::Next => line.styled(Style::Number, "next"),
        OffsetSpec::Offset(offset) => line.number(offset),
        OffsetSpec::TimestampMillis(time) => {
            line.styled(Style::Number, "timestamp ");
            line.milliseconds(time);
        }
        _ => line.scalar(Field::Nested),
    }
}

/// Writes ids with those that follow each other as ranges.
fn runs(line: &mut Line, ids: impl Iterator<Item = u64>) {
    let mut ids = ids.peekable();
    let runs = iter::from_fn(|| {
        let first = ids.next()?;
        let mut last = first;
        while let Some(next) = ids.next_if(|&id| Some(id) == last.checked_add(1)) {
            last = next;
        }
        Some((first, last))
    });
    line.list(runs, run);
}

fn run(line: &mut Line, (first, last): (u64, u64)) {
    line.number(first);
    if last != first {
        line.styled(Style::Number, "-");
        line.number(last);
    }
}
