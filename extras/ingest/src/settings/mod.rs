//! What describes a table.

mod text;

use std::time::Duration;

use harewire_client::amqp::Options;

use crate::Error;
use crate::error::Result;
use crate::format::Escapes;

const MAX_CONSUMERS: usize = 256;
const MAX_SHARDS: usize = 1024;
/// By default the broker takes back a delivery that has gone unacknowledged for twice this.
const MAX_FLUSH_INTERVAL: Duration = Duration::from_secs(15 * 60);

/// The settings of a table. Start from [`new`](Self::new), then assign fields or [`set`](Self::set)
/// them from text. They are checked when a reader or writer opens, before anything is declared.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The table's name. Together with `exchange_name` it identifies the table's queues.
    pub table: String,
    /// The broker, login and timeouts. Default: `guest` on `localhost`.
    pub connection: Options,
    /// The durable exchange that publishers send to. Tables may share it.
    pub exchange_name: String,
    /// That exchange's type. The default, `None`, is the fastest and needs no plugin: it is a
    /// fanout, and publishers choose a shard with a routing key from `1` to the number of shards.
    pub exchange_type: Option<ExchangeType>,
    /// Which messages the table gets, as each [`ExchangeType`] describes. Commas separate the
    /// items, and spaces around an item are ignored.
    pub routing_key_list: String,
    /// How rows are written. Default: [`Format::JsonEachRow`].
    pub format: Format,
    /// The ASCII character that ends a row. Default: `\n`, which also stands for CRLF. `None` is
    /// for [`Format::Raw`] only, and makes each message one row.
    pub row_delimiter: Option<u8>,
    /// The ASCII character between the fields of CSV or TSV, in place of the comma or the tab.
    pub field_separator: Option<u8>,
    /// How many fields a row of CSV or TSV must have. By default a message may hold rows of any
    /// width, and a file to insert only rows as wide as its first.
    pub num_columns: Option<usize>,
    /// The header row of CSV or TSV. A row of exactly these names is left out wherever it stands,
    /// and one that has them in another order is an error. It implies `num_columns`. By default
    /// every row is data.
    pub column_names: Vec<String>,
    /// How many consumers read at once, each with a connection and a task. Default: 1.
    pub num_consumers: usize,
    /// How many queues each consumer reads. The broker gives a queue one core. Default: 1.
    pub num_queues: usize,
    /// The type of the queues. Default: [`QueueType::Classic`].
    pub queue_type: QueueType,
    /// The number of rows at which a batch goes to the sink. A message is never divided, so a batch
    /// can exceed it by less than one message. Default: 4,096.
    pub batch_size: usize,
    /// The longest that a row waits for its batch to fill. Default: 500 ms.
    pub flush_interval: Duration,
    /// How many unacknowledged messages each queue may send, and so the most in one batch. Default:
    /// twice `batch_size`, so that a batch arrives while the sink takes the last. Lower it to save
    /// memory if messages hold many rows.
    pub prefetch: Option<u16>,
    /// What becomes of a message that cannot be parsed. Default: [`OnUnparsable::Stop`].
    pub on_unparsable: OnUnparsable,
    /// How many times in a row a consumer starts over after its sink fails. The failure after that
    /// ends the run. Default: 3.
    pub sink_retries: u32,
    /// How long a reader that is stopping waits for its sink. Default: 30 seconds.
    pub shutdown_timeout: Duration,
    /// Makes each insert a transaction, instead of waiting for confirms. Default: false.
    pub transactional_channel: bool,
    /// The most rows that an insert packs into one message. Default: 100.
    pub rows_per_message: usize,
}

/// The type of the exchange that publishers send to.
///
/// With any of these, a message's shard follows from its `message_id`, and the broker needs the
/// plugin `rabbitmq_consistent_hash_exchange`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExchangeType {
    /// The table gets messages whose routing key is in the key list.
    Direct,
    /// The table gets every message, whatever the key list says.
    Fanout,
    /// The table gets messages whose routing key matches a pattern in the key list.
    Topic,
    /// The table gets messages whose headers match the key list, such as
    /// `x-match=all,format=logs,year=2020`. The values match strings only.
    Headers,
    /// The tables on the exchange divide its messages by routing key. The key list is this table's
    /// weight, 1 if it is empty.
    ConsistentHash,
}

/// How rows are written. All but `Raw` are UTF-8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A JSON object for each row. Objects may span lines, or stand in an array.
    #[default]
    JsonEachRow,
    /// Fields between commas, quoted as in RFC 4180.
    Csv,
    /// Fields between tabs, as ClickHouse and PostgreSQL write them: backslash escapes, `\N` for
    /// null, and no quoting. What spreadsheets write is `Csv` with a tab as `field_separator`.
    Tsv,
    /// Any bytes between delimiters.
    Raw,
}

/// The type of a table's queues. It cannot change once they exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QueueType {
    /// Durable on one node.
    #[default]
    Classic,
    /// Replicated across the cluster.
    Quorum,
}

/// What becomes of a message with a row that cannot be parsed. None of its rows reaches the sink.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnUnparsable {
    /// It stays in its queue, and the run ends with an error.
    #[default]
    Stop,
    /// It moves to the table's dead-letter queue, with a notice.
    DeadLetter,
    /// It is discarded, with a notice.
    Skip,
}

impl Settings {
    /// The default settings of the table `table`, which is fed by the exchange `exchange_name`.
    pub fn new(table: impl Into<String>, exchange_name: impl Into<String>) -> Self {
        Self {
            table: table.into(),
            connection: Options::default(),
            exchange_name: exchange_name.into(),
            exchange_type: None,
            routing_key_list: String::new(),
            format: Format::default(),
            row_delimiter: Some(b'\n'),
            field_separator: None,
            num_columns: None,
            column_names: Vec::new(),
            num_consumers: 1,
            num_queues: 1,
            queue_type: QueueType::default(),
            batch_size: 4096,
            flush_interval: Duration::from_millis(500),
            prefetch: None,
            on_unparsable: OnUnparsable::default(),
            sink_retries: 3,
            shutdown_timeout: Duration::from_secs(30),
            transactional_channel: false,
            rows_per_message: 100,
        }
    }

    pub(crate) fn prefetch(&self) -> u16 {
        self.prefetch.unwrap_or(self.batch_size.saturating_mul(2).try_into().unwrap_or(u16::MAX))
    }

    /// What separates fields, in the formats that have them.
    pub(crate) fn separator(&self) -> Option<u8> {
        match self.format {
            Format::Csv => self.field_separator.or(Some(b',')),
            Format::Tsv => self.field_separator.or(Some(b'\t')),
            Format::JsonEachRow | Format::Raw => None,
        }
    }

    pub(crate) fn escapes(&self) -> Option<Escapes> {
        let (separator, delimiter) = (self.separator()?, self.row_delimiter?);
        (self.format == Format::Tsv).then_some(Escapes { separator, delimiter })
    }

    pub(crate) fn columns(&self) -> Option<usize> {
        self.num_columns.or(Some(self.column_names.len()).filter(|&count| count > 0))
    }

    /// Checks all but the names and the key list, which the topology reads.
    pub(crate) fn check(&self) -> Result<()> {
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

    fn check_names(&self) -> std::result::Result<(), &'static str> {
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

    fn check_delimiter(&self) -> std::result::Result<(), &'static str> {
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
