//! The settings of a table as flags, which `ingest` and `insert` share.

use std::{process::ExitCode, time::Duration};

use clap::{Arg, ArgMatches, Command, arg};
use harewire_ingest::Settings;

use crate::offer::Offer;
use crate::report::{WrongOption, say};

/// The library reads the values, so that flags and settings cannot drift apart.
pub(super) struct Flags(ArgMatches);

/// Each flag is the setting of its name, with hyphens for underscores.
fn flags() -> impl Iterator<Item = Arg> {
    let offer = |flag: Arg, words| flag.value_parser(Offer(words)).hide_possible_values(true);
    let kind = arg!(--"exchange-type" <TYPE> "direct, fanout, topic, headers or consistent_hash. \
        Without it, the table gets every message, and a routing key from 1 to the number of shards \
        chooses a shard");
    let format = arg!(--format <FORMAT> "JSONEachRow, CSV, TSV or raw [default: JSONEachRow]");
    let queue = arg!(--"queue-type" <TYPE> "classic or quorum [default: classic]");
    let policy = arg!(--"on-unparsable" <POLICY> "What to do with a message that cannot be parsed: \
        stop, dead-letter or skip [default: stop]");
    let shared = [
        arg!(--"host-port" <"HOST:PORT"> "The broker's address, in place of the one in URI"),
        arg!(--table <NAME> "The table's name").required(true),
        arg!(--"exchange-name" <NAME> "The exchange that publishers send to. Tables may share it")
            .required(true),
        offer(kind, &["direct", "fanout", "topic", "headers", "consistent_hash"]),
        arg!(--"routing-key-list" <LIST> "Keys or patterns between commas; for headers \
            x-match=all,NAME=VALUE,...; for consistent_hash the table's weight"),
        offer(format, &["JSONEachRow", "CSV", "TSV", "raw"]),
        arg!(--"row-delimiter" <CHAR> "What ends a row: a character, an escape such as \\0, or for \
            raw none [default: \\n]"),
        arg!(--"field-separator" <CHAR> "What separates the fields of CSV or TSV, in place of the \
            comma or the tab"),
        arg!(--"num-columns" <N> "How many fields a row of CSV or TSV must have"),
        arg!(--"column-names" <LIST> "The columns of CSV or TSV, with commas between the names. A \
            header row is left out, and shows how a file was saved"),
        arg!(--"num-consumers" <N> "How many consumers read at once [default: 1]"),
        arg!(--"num-queues" <N> "How many queues each consumer reads [default: 1]"),
        offer(queue, &["classic", "quorum"]),
    ];
    let reading = [
        arg!(--"batch-size" <N> "Write a batch once it has this many rows [default: 4096]"),
        arg!(--"flush-interval" <TIME> "Write a batch once it is this old, such as 250ms or 2s \
            [default: 500ms]"),
        arg!(--prefetch <N> "Unacknowledged messages for each queue [default: twice the batch size]"),
        offer(policy, &["stop", "dead-letter", "skip"]),
        arg!(--"sink-retries" <N> "How many times in a row to try again after --exec or a write to \
            --output fails [default: 3]"),
        arg!(--"shutdown-timeout" <TIME> "How long stopping may wait for the output or the program \
            [default: 30s]"),
    ];
    let inserting = [
        arg!(--"transactional-channel" "Publish all the input in one transaction, instead of under \
            confirms"),
        arg!(--"rows-per-message" <N> "The most rows in one message [default: 100]"),
        arg!(--"keep-empty-rows" "Keep rows that have only separators, as a spreadsheet saves its \
            empty rows"),
        arg!(--"skip-empty-rows" "Leave such rows out of TSV that has no header too"),
        arg!(--"keep-text-rows" "Take a row of words for data, even where it could be a title or an \
            unknown header"),
    ];
    let reading = reading.map(|flag| flag.help_heading("Settings that only ingest uses"));
    let inserting = inserting.map(|flag| flag.help_heading("Settings that only insert uses"));
    shared.into_iter().chain(reading).chain(inserting)
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        let uri = arg!([URI] "The broker: amqp://USER:PASSWORD@HOST:PORT/VHOST, amqps://..., or HOST:PORT");
        command.arg(uri.env("HAREWIRE_AMQP_URI").hide_env_values(true)).args(flags())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Flags {
    /// Does `work` on a runtime. A wrong setting is a wrong option, whenever it comes to light.
    pub(super) fn run(
        &self,
        work: impl AsyncFnOnce(Settings) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        if self.text("URI").or(self.text("host-port")).is_none() {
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

    fn settings(&self) -> Result<Settings, harewire_ingest::Error> {
        let mut settings = Settings::new("", "");
        if let Some(uri) = self.text("URI") {
            settings.set(if uri.contains(['/', '@']) { "uri" } else { "host_port" }, uri)?;
        }
        settings.connection.warnings.iter().for_each(|it| say(format_args!("warning: {it}")));
        for flag in flags() {
            let name = flag.get_id().as_str();
            self.text(name).map_or(Ok(()), |text| settings.set(&name.replace('-', "_"), text))?;
        }
        settings.check().map(|()| settings)
    }

    /// The value of a flag. One that takes no value has `true` or `false`.
    fn text(&self, name: &str) -> Option<&str> {
        self.0.get_raw(name)?.next()?.to_str()
    }
}
