//! `Serialize` for frames, and for the commands and fields that no macro derives it for.

use bstr::BStr;
use serde::ser::{Error, Serialize, SerializeMap, SerializeSeq, Serializer};

use super::any::{Frame, UnknownCommand};
use super::command::{self, Challenge, Deliver, Publish, SaslData};
use super::list::{List, Pair};
use super::offset::OffsetSpec;
use crate::DecodeError;
use crate::stream::chunk::{BatchRecords, Compression, Entry, FilterValue, PublishEntry, Scratch};
use crate::wire::json::{Direct, Field, Hex, Sequence, Text, object};

/// Serializes `{"name", "version", "fields"}`, secrets included: see [`Frame::redacted`].
/// Batches are decompressed within the default limits, and what cannot be read is an error.
impl Serialize for Frame<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        object!(serializer, { "name": self.name(), "version": self.version(), "fields": Fields(self) })
    }
}

struct Fields<'a>(&'a Frame<'a>);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize_fields(serializer)
    }
}

impl Serialize for UnknownCommand<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        object!(serializer, { "key": self.key, "body_hex": Hex(self.body) })
    }
}

macro_rules! lists {
    ($($item:ty => $wrap:expr,)*) => {$(
        impl<'a> Direct for List<'a, $item> {}

        impl<'a> Serialize for List<'a, $item> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_seq(self.iter().map($wrap))
            }
        }
    )*};
}

lists! {
    &'a BStr => |text| Text(text),
    u16 => core::convert::identity,
    u64 => core::convert::identity,
    Pair<'a> => core::convert::identity,
    command::Broker<'a> => core::convert::identity,
    command::CommandVersions => core::convert::identity,
    command::PublishFailure => core::convert::identity,
    command::Stat<'a> => core::convert::identity,
    command::StreamMetadata<'a> => core::convert::identity,
}

impl Field for SaslData<'_> {
    fn add<M: SerializeMap>(&self, key: &'static str, map: &mut M) -> Result<(), M::Error> {
        map.serialize_entry(key, &self.0.map(|secret| Text(secret.expose())))
    }
}

impl Field for Challenge<'_> {
    fn add<M: SerializeMap>(&self, key: &'static str, map: &mut M) -> Result<(), M::Error> {
        self.data.add(key, map)
    }
}

impl Direct for OffsetSpec {}

impl Serialize for OffsetSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::None => object!(serializer, { "type": "none" }),
            Self::First => object!(serializer, { "type": "first" }),
            Self::Last => object!(serializer, { "type": "last" }),
            Self::Next => object!(serializer, { "type": "next" }),
            Self::Offset(offset) => object!(serializer, { "type": "offset", "value": offset }),
            Self::TimestampMillis(time) => {
                object!(serializer, { "type": "timestamp", "value": time })
            }
        }
    }
}

impl<'a> Serialize for Publish<'a> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = |e: PublishEntry<'a>| Stored(Some(e.publishing_id), e.filter_value, e.entry);
        let entries = self.entries().map(|entry| entry.map(|e| (e.publishing_id, e.entry)));
        object!(serializer, {
            "publisher_id": self.publisher_id(),
            "entries": Sequence(self.entries(), stored),
            "records": Unpacked { entries, key: "publishing_id", step: 0 },
        })
    }
}

impl Serialize for Deliver<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let chunk = self.chunk();
        let entries = chunk.entries().map_err(S::Error::custom)?;
        let stored = Sequence(entries.clone(), |entry| Stored(None, FilterValue::Absent, entry));
        let mut next = chunk.header().first_offset();
        let entries = entries.map(move |entry| {
            let (entry, offset) = (entry?, next);
            next = next.wrapping_add(entry.num_records().into());
            Ok((offset, entry))
        });
        let mut map = serializer.serialize_map(None)?;
        self.subscription_id().add("subscription_id", &mut map)?;
        self.committed_chunk_id().add("committed_chunk_id", &mut map)?;
        map.serialize_entry("chunk", &chunk.header())?;
        map.serialize_entry("entries", &stored)?;
        map.serialize_entry("records", &Unpacked { entries, key: "offset", step: 1 })?;
        chunk.trailer().add("trailer_hex", &mut map)?;
        map.end()
    }
}

/// An entry as it is stored, with its publishing id if it has one.
struct Stored<'a>(Option<u64>, FilterValue<'a>, Entry<'a>);

impl Serialize for Stored<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        self.0.add("publishing_id", &mut map)?;
        match self.1 {
            FilterValue::Absent => {}
            FilterValue::Null => map.serialize_entry("filter_value", &())?,
            FilterValue::Value(value) => value.add("filter_value", &mut map)?,
        }
        match self.2 {
            Entry::Simple(message) => {
                map.serialize_entry("kind", "simple")?;
                map.serialize_entry("length", &message.len())?;
            }
            Entry::Batch(batch) => {
                map.serialize_entry("kind", "batch")?;
                map.serialize_entry("length", &batch.stored.len())?;
                map.serialize_entry("compression", &batch.compression.name())?;
                map.serialize_entry("num_records", &batch.num_records)?;
                map.serialize_entry("uncompressed_length", &batch.uncompressed_length)?;
                if batch.compression != Compression::NONE {
                    map.serialize_entry("compressed_hex", &Hex(batch.stored))?;
                }
            }
        }
        map.end()
    }
}

/// The records of numbered entries, with batches unpacked. Each is labelled under `key` with its
/// entry's number, plus `step` for each record before it in a batch.
struct Unpacked<I> {
    entries: I,
    key: &'static str,
    step: u64,
}

impl<'a, I: Iterator<Item = Result<(u64, Entry<'a>), DecodeError>> + Clone> Serialize
    for Unpacked<I>
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut scratch, mut unpacked) = (Scratch::new(), 0);
        let mut sequence = serializer.serialize_seq(None)?;
        for entry in self.entries.clone() {
            let (first, entry) = entry.map_err(S::Error::custom)?;
            let mut add = |(record, index): (&[u8], u64)| {
                let number = first.wrapping_add(self.step * index);
                sequence.serialize_element(&Labelled(self.key, number, record))
            };
            match entry {
                Entry::Simple(message) => add((message, 0))?,
                Entry::Batch(batch) => {
                    let records = batch.unpack(&mut scratch, &mut unpacked);
                    BatchRecords(records.map_err(S::Error::custom)?).zip(0..).try_for_each(add)?;
                }
            }
        }
        sequence.end()
    }
}

struct Labelled<'a>(&'static str, u64, &'a [u8]);

impl Serialize for Labelled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry(self.0, &self.1)?;
        map.serialize_entry("hex", &Hex(self.2))?;
        map.end()
    }
}
