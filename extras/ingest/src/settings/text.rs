//! Settings from text, as they come from SQL, a file or flags.

use std::{str::FromStr, time::Duration};

use harewire_client::amqp::Options;
use jiff::SignedDuration;

use super::{ExchangeType, Format, OnUnparsable, QueueType, Settings};
use crate::{Error, ErrorKind};

type Parsed<T> = Result<T, String>;

impl Settings {
    /// Sets one setting from text. The names are those of the fields, except that `connection` is
    /// set by `uri`, and its host and port alone by `host_port`.
    ///
    /// Words are read whatever their case. A duration is `250ms`, `1m30s`, `1h`, or a number of
    /// milliseconds. A delimiter is a character, an escape such as `\t`, `\0` or `\x1e`, or `none`.
    ///
    /// ```
    /// let mut settings = harewire_ingest::Settings::new("visits", "events");
    /// settings.set("host_port", "mq.internal:5672")?;
    /// settings.set("exchange_type", "consistent_hash")?;
    /// assert_eq!(settings.set("format", "XML").unwrap_err().setting(), Some("format"));
    /// # Ok::<(), harewire_ingest::Error>(())
    /// ```
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let Some(&(name, assign)) = SETTERS.iter().find(|(known, _)| *known == name) else {
            let known = SETTERS.map(|(name, _)| name).join(", ");
            let message = format!("there is no setting {name:?}; there are {known}");
            return Err(Error::new(ErrorKind::InvalidSetting, message));
        };
        assign(self, value).map_err(|why| Error::invalid(name, why))
    }
}

/// Reads the text of a setting and assigns its field, or leaves that as it is and says why.
type Setter = fn(&mut Settings, &str) -> Parsed<()>;

const SETTERS: [(&str, Setter); 25] = [
    ("table", |to, text| verbatim(text).map(|it| to.table = it)),
    ("uri", |to, text| uri(text).map(|it| to.connection = it)),
    ("host_port", |to, text| host_port(text, &to.connection).map(|it| to.connection = it)),
    ("exchange_name", |to, text| verbatim(text).map(|it| to.exchange_name = it)),
    ("exchange_type", |to, text| word(text, EXCHANGE_TYPES).map(|it| to.exchange_type = it)),
    ("routing_key_list", |to, text| verbatim(text).map(|it| to.routing_key_list = it)),
    ("format", |to, text| format(text).map(|it| to.format = it)),
    ("row_delimiter", |to, text| delimiter(text).map(|it| to.row_delimiter = it)),
    ("field_separator", |to, text| delimiter(text).map(|it| to.field_separator = it)),
    ("num_columns", |to, text| number(text).map(|it| to.num_columns = Some(it))),
    ("column_names", |to, text| names(text).map(|it| to.column_names = it)),
    ("num_consumers", |to, text| number(text).map(|it| to.num_consumers = it)),
    ("num_queues", |to, text| number(text).map(|it| to.num_queues = it)),
    ("queue_type", |to, text| word(text, QUEUE_TYPES).map(|it| to.queue_type = it)),
    ("batch_size", |to, text| number(text).map(|it| to.batch_size = it)),
    ("flush_interval", |to, text| duration(text).map(|it| to.flush_interval = it)),
    ("prefetch", |to, text| prefetch(text).map(|it| to.prefetch = Some(it))),
    ("on_unparsable", |to, text| word(text, POLICIES).map(|it| to.on_unparsable = it)),
    ("sink_retries", |to, text| number(text).map(|it| to.sink_retries = it)),
    ("shutdown_timeout", |to, text| duration(text).map(|it| to.shutdown_timeout = it)),
    ("transactional_channel", |to, text| {
        word(text, TRUTHS).map(|it| to.transactional_channel = it)
    }),
    ("rows_per_message", |to, text| number(text).map(|it| to.rows_per_message = it)),
    ("keep_empty_rows", |to, text| word(text, TRUTHS).map(|it| to.keep_empty_rows = it)),
    ("skip_empty_rows", |to, text| word(text, TRUTHS).map(|it| to.skip_empty_rows = it)),
    ("keep_text_rows", |to, text| word(text, TRUTHS).map(|it| to.keep_text_rows = it)),
];

/// Each value with its spellings. Errors offer the first.
type Words<T> = &'static [(T, &'static [&'static str])];

const EXCHANGE_TYPES: Words<Option<ExchangeType>> = &[
    (Some(ExchangeType::Direct), &["direct"]),
    (Some(ExchangeType::Fanout), &["fanout"]),
    (Some(ExchangeType::Topic), &["topic"]),
    (Some(ExchangeType::Headers), &["headers"]),
    (Some(ExchangeType::ConsistentHash), &["consistent_hash", "x_consistent_hash"]),
    (None, &["default", ""]),
];
const FORMATS: Words<Format> = &[
    (Format::JsonEachRow, &["JSONEachRow", "json_each_row", "jsonl", "ndjson"]),
    (Format::Csv, &["CSV"]),
    (Format::Tsv, &["TSV", "TabSeparated"]),
    (Format::Raw, &["raw"]),
];
const QUEUE_TYPES: Words<QueueType> =
    &[(QueueType::Classic, &["classic"]), (QueueType::Quorum, &["quorum"])];
const POLICIES: Words<OnUnparsable> = &[
    (OnUnparsable::Stop, &["stop"]),
    (OnUnparsable::DeadLetter, &["dead_letter"]),
    (OnUnparsable::Skip, &["skip"]),
];
const TRUTHS: Words<bool> = &[(true, &["true", "1"]), (false, &["false", "0"])];

fn word<T: Copy>(value: &str, words: Words<T>) -> Parsed<T> {
    let typed = value.trim().replace('-', "_");
    let is_typed = |spelling: &&str| spelling.eq_ignore_ascii_case(&typed);
    words.iter().find(|word| word.1.iter().any(is_typed)).map(|word| word.0).ok_or_else(|| {
        let known: Vec<_> = words.iter().map(|word| word.1[0]).collect();
        format!("{value:?} is not one of {}", known.join(", "))
    })
}

fn format(value: &str) -> Parsed<Format> {
    let has_header = value.to_ascii_lowercase().contains("withnames");
    let advice = if has_header { "; for a header row, set column_names" } else { "" };
    word(value, FORMATS).map_err(|why| why + advice)
}

fn verbatim(value: &str) -> Parsed<String> {
    Ok(value.to_owned())
}

fn names(value: &str) -> Parsed<Vec<String>> {
    Ok(value.trim().split_terminator(',').map(|name| name.trim().to_owned()).collect())
}

fn prefetch(value: &str) -> Parsed<u16> {
    number(value).map_err(|why| why + " up to 65535")
}

fn number<T: FromStr>(value: &str) -> Parsed<T> {
    value.trim().parse().map_err(|_| format!("{value:?} is not a count"))
}

fn duration(value: &str) -> Parsed<Duration> {
    let mut typed = value.trim().to_ascii_lowercase();
    // A bare fraction is more likely meant as seconds than as milliseconds, so it gets no unit.
    if typed.parse::<f64>().is_ok_and(|count| count.fract() == 0.0) {
        typed.push_str("ms");
    }
    if typed.starts_with('.') {
        typed.insert(0, '0');
    }
    let duration = typed.parse::<SignedDuration>().ok().and_then(|time| time.try_into().ok());
    duration.ok_or_else(|| format!("{value:?} is not a duration such as 250ms, 1m30s or 1h"))
}

fn delimiter(value: &str) -> Parsed<Option<u8>> {
    let byte = match value {
        _ if value.eq_ignore_ascii_case("none") => return Ok(None),
        r"\n" | r"\r\n" | "\r\n" => Some(b'\n'),
        r"\r" => Some(b'\r'),
        r"\t" => Some(b'\t'),
        r"\0" => Some(0),
        _ if value.len() == 1 => value.bytes().next(),
        _ => value.strip_prefix(r"\x").and_then(|hex| u8::from_str_radix(hex, 16).ok()),
    };
    byte.map(Some).ok_or_else(|| {
        format!(r"{value:?} is not one ASCII character, an escape such as \n or \x1e, or none")
    })
}

fn uri(value: &str) -> Parsed<Options> {
    value.parse().map_err(|error: harewire_client::Error| {
        error.to_string().trim_start_matches("invalid URI: ").to_owned()
    })
}

/// The value is never quoted: it may be a URI with a password, given in the wrong place.
fn host_port(value: &str, before: &Options) -> Parsed<Options> {
    let value = value.trim();
    if value.is_empty() || value.contains(['@', '/', '?']) {
        return Err("write HOST:PORT; a login or a virtual host needs an amqp:// URI".into());
    }
    let scheme = if before.tls.is_some() { "amqps" } else { "amqp" };
    let (address, mut options) = (uri(&format!("{scheme}://{value}"))?, before.clone());
    (options.host, options.port) = (address.host, address.port);
    Ok(options)
}
