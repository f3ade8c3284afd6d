//! The notices and the summary of a reader or a writer.

use std::time::Duration;

use crate::Error;

pub(crate) type Report = Box<dyn Fn(&Notice) + Send + Sync>;

/// What a run has done. Rows and messages that came twice count twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, derive_more::Add)]
#[non_exhaustive]
pub struct Summary {
    /// The rows that the sink took.
    pub rows: u64,
    /// The batches that they came in.
    pub batches: u64,
    /// The messages that were acknowledged.
    pub messages: u64,
    /// How many of those were skipped or dead-lettered.
    pub unparsable: u64,
}

/// Something that an operator should know, and that does not end the run. `Display` is one line.
#[derive(Clone, Debug, derive_more::Display)]
#[non_exhaustive]
pub enum Notice {
    /// A message has no `message_id`, and all such messages go to one shard. Reported once in a run.
    #[non_exhaustive]
    #[display("messages without a message_id all go to one shard; give each an id of its own")]
    MissingMessageId,
    /// A message is being discarded.
    #[display("skipping {_0}")]
    Skipped(Unparsable),
    /// A message is being moved to the dead-letter queue.
    #[display("dead-lettering {_0}")]
    DeadLettered(Unparsable),
    /// A consumer lost its connection or a queue, or its sink failed. It will try again.
    #[non_exhaustive]
    #[display("{cause}; trying again in {}ms", pause.as_millis())]
    Recovering {
        /// What happened.
        cause: Error,
        /// How long the consumer waits first.
        pause: Duration,
    },
    /// A consumer that was recovering has connected and declared the table again.
    #[non_exhaustive]
    #[display("connected again")]
    Recovered,
    /// An insert has sent messages again after a fault, so their rows may be in the table twice.
    #[non_exhaustive]
    #[display("messages sent again after a fault, which may arrive twice: {messages}")]
    Resent {
        /// How many. Each has kept its `message_id`.
        messages: u64,
    },
    /// [`max_rows`](crate::Reader::max_rows) was reached inside a message, which stays in its queue.
    #[non_exhaustive]
    #[display("stopped inside a message, which stays queued: {rows} of its rows will come again")]
    PartlyRead {
        /// How many of its rows the sink gets, and will get again in the next run.
        rows: usize,
    },
    /// [`insert_from`](crate::Writer::insert_from) has left out rows that are not data.
    #[non_exhaustive]
    #[display("left out {}", left_out([*title_rows, *empty_rows, *blank_lines]))]
    LeftOut {
        /// The rows above the header that have text.
        title_rows: u64,
        /// The rows that have only separators.
        empty_rows: u64,
        /// The blank lines in TSV of one column, where they could be empty strings.
        blank_lines: u64,
    },
}

/// A message that cannot be parsed, or that the [sink refuses](crate::Reader::narrow_when).
#[derive(Clone, Debug, PartialEq, Eq, Hash, derive_more::Display)]
#[display("{} in {queue}: {}", self.name(), self.placed_reason())]
#[non_exhaustive]
pub struct Unparsable {
    /// The queue that it came from.
    pub queue: String,
    /// Its `message_id`, with anything that is not UTF-8 replaced.
    pub message_id: Option<String>,
    /// The line of its body that is wrong, from 1. It is 0 if the sink refused the message.
    pub line: u64,
    /// What is wrong there.
    pub reason: String,
}

impl Notice {
    pub(crate) fn report(&self, table: &str, report: &Report) {
        match self {
            Self::Recovered | Self::LeftOut { .. } => tracing::info!(table, "{self}"),
            _ => tracing::warn!(table, "{self}"),
        }
        report(self);
    }
}

fn left_out(counts: [u64; 3]) -> String {
    let cures =
        ["", " (keep_empty_rows keeps those in the data)", " (num_columns=1 keeps them as values)"];
    let kinds = counts.into_iter().zip(["title row", "empty row", "blank line"]).zip(cures);
    let parts = kinds.filter(|((count, _), _)| *count > 0).map(|((count, what), cure)| {
        format!("{count} {what}{}{cure}", if count == 1 { "" } else { "s" })
    });
    parts.collect::<Vec<_>>().join(" and ")
}

impl Unparsable {
    fn name(&self) -> String {
        self.message_id.as_ref().map_or("a message".into(), |id| format!("the message {id:?}"))
    }

    pub(crate) fn placed_reason(&self) -> String {
        match self.line {
            0 => self.reason.clone(),
            line => format!("line {line}: {}", self.reason),
        }
    }
}
