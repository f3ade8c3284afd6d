//! Refusing settings that cannot work.

use std::time::Duration;

use super::{Format, Settings};
use crate::error::{Error, Result};

/// By default the broker takes back a delivery that has gone unacknowledged for twice this.
const MAX_FLUSH_INTERVAL: Duration = Duration::from_secs(15 * 60);

const ZERO: &str = "it must be at least 1";
const NO_FIELDS: &str = "only CSV and TSV have fields";
const ESCAPE: &str = "TSV keeps letters, digits and \\ for escapes";

impl Settings {
    /// Checks all but the names and the key list, which the topology reads.
    pub(crate) fn check_values(&self) -> Result<()> {
        let refuse =
            |is_wrong, name, why| if is_wrong { Err(Error::invalid(name, why)) } else { Ok(()) };
        refuse(self.num_consumers == 0, "num_consumers", ZERO)?;
        refuse(self.num_queues == 0, "num_queues", ZERO)?;
        refuse(self.num_columns == Some(0), "num_columns", ZERO)?;
        refuse(self.batch_size == 0, "batch_size", ZERO)?;
        refuse(self.prefetch == Some(0), "prefetch", ZERO)?;
        refuse(self.rows_per_message == 0, "rows_per_message", ZERO)?;
        refuse(self.num_consumers > 256, "num_consumers", "the most is 256")?;
        let why = "num_consumers times num_queues may be 1024 at most";
        refuse(self.shards() > 1024, "num_queues", why)?;
        let why = "the most is 15 minutes, as brokers take back messages that are held for long";
        refuse(self.flush_interval > MAX_FLUSH_INTERVAL, "flush_interval", why)?;
        let why = "it contradicts skip_empty_rows";
        refuse(self.keep_empty_rows && self.skip_empty_rows, "keep_empty_rows", why)?;

        let (separator, is_tsv) = (self.separator(), self.format == Format::Tsv);
        let is_escape = |byte: u8| is_tsv && (byte == b'\\' || byte.is_ascii_alphanumeric());
        refuse(separator.is_none() && self.num_columns.is_some(), "num_columns", NO_FIELDS)?;
        if let Some(byte) = self.field_separator {
            refuse(separator.is_none(), "field_separator", NO_FIELDS)?;
            let why = "it must be an ASCII character other than a quote or a line break";
            refuse(!byte.is_ascii() || b"\"\r\n".contains(&byte), "field_separator", why)?;
            refuse(is_escape(byte), "field_separator", ESCAPE)?;
        }
        for name in &self.column_names {
            let separator = separator.ok_or_else(|| Error::invalid("column_names", NO_FIELDS))?;
            let is_unfit = name.trim() != name || name.contains(['"', '\\', separator.into()]);
            let why = "put commas between the names, and no quote, backslash or separator in one";
            refuse(is_unfit, "column_names", why)?;
            let differs = self.columns() != Some(self.column_names.len());
            refuse(differs, "column_names", "their number is not num_columns")?;
        }

        let Some(byte) = self.row_delimiter else {
            let why = "only the raw format can do without one";
            return refuse(self.format != Format::Raw, "row_delimiter", why);
        };
        let is_taken = match self.format {
            Format::JsonEachRow => b"{}[]\"".contains(&byte),
            Format::Csv | Format::Tsv => byte == b'"' || Some(byte) == separator,
            Format::Raw => false,
        };
        refuse(is_escape(byte), "row_delimiter", ESCAPE)?;
        refuse(!byte.is_ascii(), "row_delimiter", "it must be an ASCII character")?;
        refuse(is_taken, "row_delimiter", "the format uses that character itself")
    }
}
