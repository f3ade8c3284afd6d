//! The settings of a table as flags, which `ingest` and `insert` share.

use std::{process::ExitCode, time::Duration};

use harewire_ingest::Settings;
use serde_json::Value;

use crate::offer::Offer;
use crate::report::{WrongOption, say};

/// The library reads the values, so that flags and settings cannot drift apart. Each field
/// has the name of its setting.
#[derive(clap::Args, serde::Serialize)]
pub(super) struct Flags {
    /// The broker: amqp://USER:PASSWORD@HOST:PORT/VHOST, amqps://..., or HOST:PORT
    #[arg(env = "HAREWIRE_AMQP_URI", hide_env_values = true)]
    #[serde(skip)]
    uri: Option<String>,

    /// The broker's address, in place of the one in URI
    #[arg(long, value_name = "HOST:PORT")]
    host_port: Option<String>,

    /// The table's name
    #[arg(long, value_name = "NAME")]
    table: String,

    /// The exchange that publishers send to. Tables may share it
    #[arg(long, value_name = "NAME")]
    exchange_name: String,

    /// direct, fanout, topic, headers or consistent_hash. Without it, the table gets every
    /// message, and a routing key from 1 to the number of shards chooses a shard
    #[arg(long, value_name = "TYPE")]
    #[arg(value_parser = Offer(&["direct", "fanout", "topic", "headers", "consistent_hash"]), hide_possible_values = true)]
    exchange_type: Option<String>,

    /// Keys or patterns between commas; for headers x-match=all,NAME=VALUE,...; for
    /// consistent_hash the table's weight
    #[arg(long, value_name = "LIST")]
    routing_key_list: Option<String>,

    /// JSONEachRow, CSV, TSV or raw [default: JSONEachRow]
    #[arg(long)]
    #[arg(value_parser = Offer(&["JSONEachRow", "CSV", "TSV", "raw"]), hide_possible_values = true)]
    format: Option<String>,

    /// What ends a row: a character, an escape such as \0, or for raw none [default: \n]
    #[arg(long, value_name = "CHAR")]
    row_delimiter: Option<String>,

    /// What separates the fields of CSV or TSV, in place of the comma or the tab
    #[arg(long, value_name = "CHAR")]
    field_separator: Option<String>,

    /// How many fields a row of CSV or TSV must have
    #[arg(long, value_name = "N")]
    num_columns: Option<String>,

    /// The columns of CSV or TSV, with commas between the names. A header row is left out, and shows
    /// how a file was saved
    #[arg(long, value_name = "LIST")]
    column_names: Option<String>,

    /// How many consumers read at once [default: 1]
    #[arg(long, value_name = "N")]
    num_consumers: Option<String>,

    /// How many queues each consumer reads [default: 1]
    #[arg(long, value_name = "N")]
    num_queues: Option<String>,

    /// classic or quorum [default: classic]
    #[arg(long, value_name = "TYPE")]
    #[arg(value_parser = Offer(&["classic", "quorum"]), hide_possible_values = true)]
    queue_type: Option<String>,

    /// Write a batch once it has this many rows [default: 4096]
    #[arg(long, value_name = "N", help_heading = READING)]
    batch_size: Option<String>,

    /// Write a batch once it is this old, such as 250ms or 2s [default: 500ms]
    #[arg(long, value_name = "TIME", help_heading = READING)]
    flush_interval: Option<String>,

    /// Unacknowledged messages for each queue [default: twice the batch size]
    #[arg(long, value_name = "N", help_heading = READING)]
    prefetch: Option<String>,

    /// What to do with a message that cannot be parsed: stop, dead-letter or skip [default: stop]
    #[arg(long, value_name = "POLICY", help_heading = READING)]
    #[arg(value_parser = Offer(&["stop", "dead-letter", "skip"]), hide_possible_values = true)]
    on_unparsable: Option<String>,

    /// How many times in a row to try again after --exec or a write to --output fails [default: 3]
    #[arg(long, value_name = "N", help_heading = READING)]
    sink_retries: Option<String>,

    /// How long stopping may wait for the output or the program [default: 30s]
    #[arg(long, value_name = "TIME", help_heading = READING)]
    shutdown_timeout: Option<String>,

    /// Publish all the input in one transaction, instead of under confirms
    #[arg(long, help_heading = INSERTING)]
    transactional_channel: bool,

    /// The most rows in one message [default: 100]
    #[arg(long, value_name = "N", help_heading = INSERTING)]
    rows_per_message: Option<String>,

    /// Keep rows that have only separators, as a spreadsheet saves its empty rows
    #[arg(long, help_heading = INSERTING)]
    keep_empty_rows: bool,

    /// Leave such rows out of TSV that has no header too
    #[arg(long, help_heading = INSERTING)]
    skip_empty_rows: bool,

    /// Take a row of words for data, even where it could be a title or an unknown header
    #[arg(long, help_heading = INSERTING)]
    keep_text_rows: bool,
}

const READING: &str = "Settings that only ingest uses";
const INSERTING: &str = "Settings that only insert uses";

impl Flags {
    /// Does `work` on a runtime. A wrong setting is a wrong option, whenever it comes to light.
    pub(super) fn run(
        self,
        work: impl AsyncFnOnce(Settings) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        if self.uri.is_none() && self.host_port.is_none() {
            let why = "give one, or --host-port, or set HAREWIRE_AMQP_URI";
            return Err(WrongOption::new("URI", why).into());
        }
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(async { work(self.settings()?).await });
        // Dropping the tasks kills the programs that they run. That takes no time, but a thread may
        // be stuck on standard input or output.
        runtime.shutdown_timeout(Duration::from_millis(200));
        let Err(error) = outcome else { return Ok(ExitCode::SUCCESS) };
        Err(match error.downcast_ref().and_then(harewire_ingest::Error::setting) {
            None => error,
            Some("uri") => WrongOption::new("URI", error).into(),
            Some(name) => WrongOption::new(format!("--{}", name.replace('_', "-")), error).into(),
        })
    }

    fn settings(&self) -> anyhow::Result<Settings> {
        let mut settings = Settings::new(&self.table, &self.exchange_name);
        if let Some(uri) = &self.uri {
            settings.set(if uri.contains(['/', '@']) { "uri" } else { "host_port" }, uri)?;
        }
        settings.connection.warnings.iter().for_each(|it| say(format_args!("warning: {it}")));
        for (name, value) in serde_json::to_value(self)?.as_object().into_iter().flatten() {
            match value {
                Value::String(text) => settings.set(name, text)?,
                Value::Bool(true) => settings.set(name, "true")?,
                _ => {}
            }
        }
        Ok(settings.check().map(|()| settings)?)
    }
}
