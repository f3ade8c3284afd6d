//! The settings of a new stream, and the checks on names.

use std::collections::BTreeMap;
use std::time::Duration;

use harewire_codec::stream::MapBuf;

use crate::Error;
use crate::error::Result;

/// The settings of a new stream. The broker has defaults for those that are unset.
///
/// They are checked before anything is sent, because brokers accept some bad values silently and
/// answer others by dropping every connection on the node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct StreamOptions {
    /// Discards the oldest segments once the stream is larger than this.
    pub max_length_bytes: Option<u64>,
    /// Discards segments that are older than this, in whole seconds.
    pub max_age: Option<Duration>,
    /// The size of a segment file, which is the unit of discarding. At most 3,000,000,000.
    pub max_segment_size_bytes: Option<u64>,
    /// How many nodes hold the stream at first.
    pub initial_cluster_size: Option<u32>,
    /// Which node leads it at first. If unset, a new stream is `Balanced`, as with the Java client,
    /// and an existing one may have any.
    pub leader_locator: Option<LeaderLocator>,
    /// The size of each chunk's Bloom filter, from 16 to 255 (from RabbitMQ 3.13).
    pub filter_size_bytes: Option<u8>,
    /// Arguments that have no field here, which are sent unchecked. Brokers ignore a name that
    /// they do not know.
    pub arguments: BTreeMap<String, String>,
}

/// The arguments that are checked, each with its field.
const FIELDS: [(&str, &str); 6] = [
    ("max-length-bytes", "max_length_bytes"),
    ("max-age", "max_age"),
    ("stream-max-segment-size-bytes", "max_segment_size_bytes"),
    ("initial-cluster-size", "initial_cluster_size"),
    ("queue-leader-locator", "leader_locator"),
    ("stream-filter-size-bytes", "filter_size_bytes"),
];

/// Which node leads a new stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LeaderLocator {
    /// The node that takes the request.
    ClientLocal,
    /// The node that leads the fewest.
    Balanced,
}

impl StreamOptions {
    /// Returns the values of `queue-leader-locator` that these options accept, the one for a new
    /// stream first. A broker compares the argument with that of an existing stream, and `None`
    /// differs from every value.
    pub(crate) fn locators(&self) -> &'static [Option<&'static str>] {
        const ALL: &[Option<&str>] =
            &[Some("balanced"), Some("client-local"), None, Some("least-leaders"), Some("random")];
        match self.leader_locator {
            Some(LeaderLocator::Balanced) => &ALL[..1],
            Some(LeaderLocator::ClientLocal) => &ALL[1..2],
            None => ALL,
        }
    }

    pub(crate) fn encode(&self, locator: Option<&str>) -> Result<MapBuf> {
        // Clients have to check these (`spec/stream.md`, "Creating a stream"), and an age has no
        // unit below the second.
        if self.max_age.is_some_and(|age| age.subsec_nanos() != 0) {
            return Err(Error::invalid("max-age must be a whole number of seconds"));
        }
        let (mut arguments, most) = (MapBuf::new(), i64::MAX as u64);
        for (name, value, range, unit) in [
            ("max-length-bytes", self.max_length_bytes, 1..=most, ""),
            ("max-age", self.max_age.map(|age| age.as_secs()), 1..=most / 1000, "s"),
            ("stream-max-segment-size-bytes", self.max_segment_size_bytes, 1..=3_000_000_000, ""),
            ("initial-cluster-size", self.initial_cluster_size.map(u64::from), 1..=most, ""),
            ("stream-filter-size-bytes", self.filter_size_bytes.map(u64::from), 16..=255, ""),
        ] {
            let Some(value) = value else { continue };
            if !range.contains(&value) {
                let (least, most) = range.into_inner();
                return Err(Error::invalid(format!("{name} must be from {least} to {most}")));
            }
            arguments.push((name, &format!("{value}{unit}")))?;
        }
        if let Some(locator) = locator {
            arguments.push(("queue-leader-locator", locator))?;
        }
        for (name, value) in &self.arguments {
            // With the prefix that it has in AMQP 0-9-1, a broker would ignore it.
            let plain = name.strip_prefix("x-").unwrap_or(name);
            if let Some((_, field)) = FIELDS.iter().find(|(checked, _)| *checked == plain) {
                return Err(Error::invalid(format!("set {name} through the field `{field}`")));
            }
            arguments.push((name, value))?;
        }
        Ok(arguments)
    }
}

pub(crate) fn check_new_stream(name: &str) -> Result<()> {
    check_name("a stream's name", name)?;
    // The prefix is reserved, and a broker strips line breaks and so would make another stream.
    if name.starts_with("amq.") || name.contains(['\r', '\n']) {
        let rule = "a stream's name must not start with `amq.` or hold a line break";
        return Err(Error::invalid(rule).about(name));
    }
    Ok(())
}

/// An empty reference means none, and older brokers do not check a long one safely
/// (`spec/stream.md`, "Publishing").
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    match name.len() {
        1..=255 => Ok(()),
        len => Err(Error::invalid(format!("{what} must have 1 to 255 bytes, not {len}"))),
    }
}
