//! What a reader or a writer has to tell.

use std::{fmt, time::Duration};

use crate::Error;

pub(crate) type Report = Box<dyn Fn(&Notice) + Send + Sync>;

/// What a run has done. Rows and messages that came twice count twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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

/// Something that an operator should know, and that does not end the run. `Display` says it in one
/// line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Notice {
    /// A message has no `message_id`, and all such messages go to one shard. Given once in a run.
    #[non_exhaustive]
    MissingMessageId,
    /// A message is being discarded.
    Skipped(Unparsable),
    /// A message is being moved to the dead-letter queue.
    DeadLettered(Unparsable),
    /// A consumer lost its connection or a queue, or its sink failed. It will start over.
    #[non_exhaustive]
    Recovering {
        /// What happened.
        cause: Error,
        /// How long the consumer waits first.
        pause: Duration,
    },
    /// A consumer that was recovering has connected and declared the table again.
    #[non_exhaustive]
    Recovered,
    /// [`max_rows`](crate::Reader::max_rows) was reached inside a message, which stays in its queue.
    #[non_exhaustive]
    PartlyRead {
        /// How many of its rows the sink gets, and will get again in the next run.
        rows: usize,
    },
    /// A line of the input to [`insert_from`](crate::Writer::insert_from) may not be meant as it is
    /// read, as with a spreadsheet's empty row. Given for the first ten.
    #[non_exhaustive]
    DoubtfulLine {
        /// Its number, from 1.
        line: u64,
        /// What is doubtful, and what becomes of it.
        reason: String,
    },
}

/// A message that cannot be parsed, or that the [sink refuses](crate::Reader::narrow_when).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
    pub(crate) fn tell(&self, table: &str, report: &Report) {
        match self {
            Self::Recovered => tracing::info!(table, "{self}"),
            _ => tracing::warn!(table, "{self}"),
        }
        report(self);
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MissingMessageId => f.write_str(
                "messages without a message_id all go to one shard; give each an id of its own",
            ),
            Self::Skipped(message) => write!(f, "skipping {message}"),
            Self::DeadLettered(message) => write!(f, "dead-lettering {message}"),
            Self::Recovering { cause, pause } => write!(f, "{cause}; trying again in {pause:?}"),
            Self::Recovered => f.write_str("connected again"),
            Self::PartlyRead { rows } => write!(
                f,
                "stopped inside a message, which stays queued: {rows} of its rows will come again"
            ),
            Self::DoubtfulLine { line, reason } => write!(f, "line {line}: {reason}"),
        }
    }
}

impl fmt::Display for Unparsable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.message_id {
            Some(id) => write!(f, "the message {id:?}")?,
            None => f.write_str("a message")?,
        }
        write!(f, " in {}: {}", self.queue, self.placed_reason())
    }
}

impl Unparsable {
    pub(crate) fn placed_reason(&self) -> String {
        match self.line {
            0 => self.reason.clone(),
            line => format!("line {line}: {}", self.reason),
        }
    }
}
