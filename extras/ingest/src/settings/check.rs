//! Refusing settings that cannot work.

use std::time::Duration;

use super::{Format, Settings};
use crate::Error;
use crate::error::Result;
use crate::topology::Topology;

const MAX_CONSUMERS: usize = 256;
const MAX_SHARDS: usize = 1024;
/// By default the broker takes back a delivery that has gone unacknowledged for twice this.
const MAX_FLUSH_INTERVAL: Duration = Duration::from_secs(15 * 60);

impl Settings {
    /// Checks the settings without connecting. Opening a reader or a writer does this too.
    pub fn check(&self) -> Result<()> {
        Topology::new(self).map(drop)
    }

    /// Checks all but the names and the key list, which the topology reads.
    pub(crate) fn check_values(&self) -> Result<()> {
        let counts = [
            ("num_consumers", self.num_consumers),
            ("num_queues", self.num_queues),
            ("num_columns", self.num_columns.unwrap_or(1)),
            ("batch_size", self.batch_size),
            ("prefetch", self.prefetch().into()),
            ("rows_per_message", self.rows_per_message),
        ];
        if let Some((name, _)) = counts.into_iter().find(|&(_, count)| count == 0) {
            return Err(Error::invalid(name, "it must be at least 1"));
        }
        if self.num_consumers > MAX_CONSUMERS {
            return Err(Error::invalid("num_consumers", format!("the most is {MAX_CONSUMERS}")));
        }
        if self.num_consumers.saturating_mul(self.num_queues) > MAX_SHARDS {
            let why = format!("num_consumers times num_queues may be {MAX_SHARDS} at most");
            return Err(Error::invalid("num_queues", why));
        }
        if self.flush_interval > MAX_FLUSH_INTERVAL {
            let why =
                "the most is 15 minutes, as brokers take back messages that are held for long";
            return Err(Error::invalid("flush_interval", why));
        }
        if self.separator().is_none() && self.field_separator.is_some() {
            return Err(Error::invalid("field_separator", "only CSV and TSV have fields"));
        }
        if self.separator().is_none() && self.num_columns.is_some() {
            return Err(Error::invalid("num_columns", "only CSV and TSV have fields"));
        }
        if self.field_separator.is_some_and(|byte| !byte.is_ascii() || b"\"\r\n".contains(&byte)) {
            let why = "it must be an ASCII character other than a quote or a line break";
            return Err(Error::invalid("field_separator", why));
        }
        if self.keep_empty_rows && self.skip_empty_rows {
            return Err(Error::invalid("keep_empty_rows", "it contradicts skip_empty_rows"));
        }
        let is_escape = |byte: u8| byte == b'\\' || byte.is_ascii_alphanumeric();
        for (name, byte) in
            [("field_separator", self.field_separator), ("row_delimiter", self.row_delimiter)]
        {
            if self.format == Format::Tsv && byte.is_some_and(is_escape) {
                return Err(Error::invalid(name, "TSV keeps letters, digits and \\ for escapes"));
            }
        }
        self.check_names().map_err(|why| Error::invalid("column_names", why))?;
        self.check_delimiter().map_err(|why| Error::invalid("row_delimiter", why))
    }

    fn check_names(&self) -> Result<(), &'static str> {
        if self.column_names.is_empty() {
            return Ok(());
        }
        let separator = self.separator().ok_or("only CSV and TSV have fields")?;
        let is_unfit =
            |name: &String| name.trim() != name || name.contains(['"', '\\', separator.into()]);
        if self.column_names.iter().any(is_unfit) {
            return Err(
                "put commas between the names, and no quote, backslash or separator in one",
            );
        }
        if self.columns() != Some(self.column_names.len()) {
            return Err("their number is not num_columns");
        }
        Ok(())
    }

    fn check_delimiter(&self) -> Result<(), &'static str> {
        let taken: &[u8] = match self.format {
            Format::JsonEachRow => b"{}[]\"",
            Format::Csv | Format::Tsv => &[b'"', self.separator().unwrap_or(b'"')],
            Format::Raw => b"",
        };
        match self.row_delimiter {
            None if self.format != Format::Raw => Err("only the raw format can do without one"),
            Some(byte) if !byte.is_ascii() => Err("it must be an ASCII character"),
            Some(byte) if taken.contains(&byte) => Err("the format uses that character itself"),
            _ => Ok(()),
        }
    }
}
