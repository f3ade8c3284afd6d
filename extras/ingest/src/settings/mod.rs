//! What describes a table.

mod check;
mod choices;
mod text;

use std::time::Duration;

use harewire_client::amqp::Options;

pub use self::choices::{ExchangeType, Format, OnUnparsable, QueueType};

/// The settings of a table. Start from [`new`](Self::new), then assign fields or [`set`](Self::set)
/// them from text. They are checked when a reader or writer opens, before anything is declared.
///
/// ```
/// use harewire_ingest::{Format, Settings};
///
/// let mut settings = Settings::new("visits", "events");
/// settings.format = Format::Csv;
/// settings.set("column_names", "page,time")?;
/// assert_eq!(settings.column_names, ["page", "time"]);
/// # Ok::<(), harewire_ingest::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The table's name. Together with `exchange_name` it identifies the table's queues.
    pub table: String,
    /// The broker, login and timeouts. Default: `guest` on `localhost`.
    pub connection: Options,
    /// The durable exchange that publishers send to. Tables may share it.
    pub exchange_name: String,
    /// That exchange's type. The default, `None`, is a fanout that needs no plugin. A routing key
    /// from `1` to the number of shards chooses a shard, and any other key leads to the first.
    pub exchange_type: Option<ExchangeType>,
    /// Which messages the table gets, as each [`ExchangeType`] describes. Commas separate the
    /// items, and spaces around an item are ignored.
    ///
    /// Opening a reader replaces the list that was in force before.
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
    /// The columns of CSV or TSV, in order. A header row with these names is left out wherever it
    /// stands. It implies `num_columns`. By default every row is data.
    pub column_names: Vec<String>,
    /// How many consumers read at once, each with a connection and a task. Default: 1.
    pub num_consumers: usize,
    /// How many queues each consumer reads. The broker gives a queue one core. Default: 1.
    ///
    /// Queues that an earlier run with more has left are read too, and never deleted.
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
    /// How many times in a row a consumer restarts after its sink fails. The failure after that
    /// ends the run. Default: 3.
    pub sink_retries: u32,
    /// How long a reader that is stopping waits for its sink. Default: 30 seconds.
    pub shutdown_timeout: Duration,
    /// Makes each insert a transaction, instead of waiting for confirms. Default: false.
    pub transactional_channel: bool,
    /// The most rows that an insert packs into one message. Default: 100.
    pub rows_per_message: usize,
    /// Makes [`Writer::insert_from`](crate::Writer::insert_from) keep rows that have only separators.
    /// By default it leaves them out of CSV, and of TSV that has a header.
    pub keep_empty_rows: bool,
    /// Makes it leave those rows out of TSV without a header too. Default: false.
    pub skip_empty_rows: bool,
    /// Makes it take a row for data that it would refuse as a possible title or unknown header,
    /// because the row has only words. Default: false.
    pub keep_text_rows: bool,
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
            keep_empty_rows: false,
            skip_empty_rows: false,
            keep_text_rows: false,
        }
    }

    pub(crate) fn shards(&self) -> usize {
        self.num_consumers.saturating_mul(self.num_queues)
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

    pub(crate) fn columns(&self) -> Option<usize> {
        self.num_columns.or(Some(self.column_names.len()).filter(|&count| count > 0))
    }
}
