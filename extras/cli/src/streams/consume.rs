//! `harewire consume`.

use std::process::{self, ExitCode};
use std::{io, pin::pin, time::Duration};

use clap::builder::{NonEmptyStringValueParser, TypedValueParser};
use harewire_streams::{Consumer, ConsumerBuilder, Environment, ErrorKind, Start};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::batch::Batch;
use super::node::{self, NodeFlags, state_logger};
use super::{filter, start};
use crate::offer::Offer;
use crate::output::{Failure, Framing, Output, OutputFlags};
use crate::report::{WrongOption, say};
use crate::signals::Interrupts;

/// What was printed in this time before a crash is printed again.
const STORE_EVERY: Duration = Duration::from_secs(1);
/// How long after a signal a stalled output or broker may hold the command up.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

const EXAMPLES: &str = "\
Examples:
  The first message of a stream
    harewire consume rabbitmq-stream://localhost events --count 1
  What arrives from now on, with its offset
    harewire consume rabbitmq-stream://localhost events --from next --json
  Two streams, each from a start of its own
    harewire consume rabbitmq-stream://localhost events@1500 audit@2030-01-31T12:00:00Z
  The last hour
    harewire consume rabbitmq-stream://localhost events --from 1h
  Everything the first time, and after that whatever is new
    harewire consume rabbitmq-stream://localhost events --name archive --until-end --output all.log
  Into a loader, with offsets stored only for the batches that it accepts
    harewire consume rabbitmq-stream://localhost events --name loader --exec ./load.sh
  A share of a super stream's partitions, beside others that run the same command
    harewire consume rabbitmq-stream://localhost pages --super --group indexer --exec ./index.sh

The exit status is 1 after a failure, an unreadable or expired record or the deletion of a stream,
and 2 for a wrong option.";

/// Print the messages of streams, a body on each line
///
/// It waits for new messages until it is stopped or has printed --count of them. When a node fails
/// it goes on from another, with nothing skipped or repeated.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "harewire consume [OPTIONS] [URI] <STREAM>...")]
#[command(arg_required_else_help = true)]
pub(crate) struct Args {
    #[command(flatten)]
    node: NodeFlags,
    /// The streams to read. STREAM@START overrides --from for one of them
    #[arg(value_name = "STREAM")]
    streams: Vec<String>,
    /// Where to start: first, last, next, an offset, an age such as 1h, or a time such as
    /// 2030-01-31T12:00:00Z
    #[arg(long, value_name = "START", default_value = "first", hide_possible_values = true)]
    #[arg(value_parser = Offer(&["first", "last", "next"]).try_map(|text| start::parse(&text)))]
    from: Start,
    /// Stop after N messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Stop after the messages that the streams hold now
    #[arg(long)]
    until_end: bool,
    /// The names are super streams: read all their partitions
    #[arg(long = "super")]
    is_super: bool,
    /// Go on after the offsets stored under this name, and store those of what has been written out.
    /// Where there is none, the start of the name's first run is used
    #[arg(long)]
    name: Option<String>,
    /// Like --name, and read each stream or partition only while no other member of this group does
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    group: Option<String>,
    /// Print only the messages with this filter value. It can be repeated
    #[arg(long, value_name = "VALUE", value_parser = NonEmptyStringValueParser::new())]
    filter: Vec<String>,
    /// The application property in which messages repeat their filter value [default: the annotation
    /// x-stream-filter-value, which `produce --filter-field` sets]
    #[arg(long, value_name = "NAME", requires = "filter")]
    filter_property: Option<String>,
    /// Also print the messages that have no filter value
    #[arg(long, requires = "filter")]
    match_unfiltered: bool,
    /// Print a JSON object on each line: stream, offset, timestamp, and body, which is
    /// {"hex": ..} if it is not UTF-8
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    output: OutputFlags,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let (uri, streams) = self.node.split(&self.streams)?;
        let sources = streams.iter().map(|text| self.source(text)).collect::<Result<_, _>>()?;
        self.node.run(&uri, async |environment| self.consume(environment, sources).await)
    }

    fn source<'a>(&self, text: &'a str) -> Result<(&'a str, Start), WrongOption> {
        let Some((stream, from)) = text.rsplit_once('@') else {
            return Ok((text, self.from.clone()));
        };
        start::parse(from).map(|from| (stream, from)).map_err(|why| {
            WrongOption::new("STREAM@START", why + "; if the name holds an `@`, add `@first`")
        })
    }

    fn name(&self) -> Option<&str> {
        self.name.as_deref().or(self.group.as_deref())
    }

    fn builder(&self, environment: &Environment, sources: Vec<(&str, Start)>) -> ConsumerBuilder {
        let mut builder = environment.consumer().on_state(state_logger());
        for (name, start) in sources {
            let start = if self.name().is_some() { Start::stored_or(start) } else { start };
            builder = match self.is_super {
                true => builder.super_stream(name, start),
                false => builder.stream(name, start),
            };
        }
        if let Some(name) = self.name() {
            builder = builder.name(name).store_every(STORE_EVERY);
        }
        if self.group.is_some() {
            builder = builder.single_active().handover_timeout(Duration::from_secs(40));
        }
        if self.until_end {
            builder = builder.until_end();
        }
        if !self.filter.is_empty() {
            let find = filter::finder(self.filter_property.clone(), self.match_unfiltered);
            builder = builder.filter(&self.filter, find);
        }
        if self.match_unfiltered { builder.match_unfiltered() } else { builder }
    }

    async fn consume(
        &self,
        environment: &Environment,
        sources: Vec<(&str, Start)>,
    ) -> anyhow::Result<ExitCode> {
        let framing = if self.json { Framing::JsonLines } else { Framing::Delimited(b'\n') };
        let output = self.output.open(framing, self.name().is_some()).await?;
        let mut consumer = match self.builder(environment, sources).open().await {
            Err(error) if error.kind() == ErrorKind::StreamNotFound && !self.is_super => {
                node::refuse_super_stream(environment, error.stream().unwrap_or_default()).await?;
                return Err(error.into());
            }
            opened => opened?,
        };
        let mut status = ExitCode::SUCCESS;
        let written = self.write_all(&mut consumer, output, &mut status).await;
        let closed = consumer.close().await;
        let is_closed_pipe = |failure: &Failure| {
            self.name().is_none()
                && matches!(failure, Failure::Write(it) if it.kind() == io::ErrorKind::BrokenPipe)
        };
        match written {
            Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => Err(error),
            _ => Ok(closed.map(|()| status)?),
        }
    }

    async fn write_all(
        &self,
        consumer: &mut Consumer,
        output: Output,
        status: &mut ExitCode,
    ) -> anyhow::Result<()> {
        // Each batch runs a program or syncs a file, so it is worth waiting for more records.
        let linger = Duration::from_millis(if let Output::Program(_) = output { 1000 } else { 5 });
        let (mut batch, mut left) = (Batch::new(output, self.json), self.count.unwrap_or(u64::MAX));
        let (mut due, mut is_gathering) = (pin!(sleep(linger)), false);
        // With no offsets to store, a signal may end the process at once.
        let mut signal = self.name().map(|_| signal()).transpose()?;
        while left > 0 && signal.as_ref().is_none_or(oneshot::Receiver::is_empty) {
            let is_due = tokio::select! {
                biased;
                item = consumer.next() => match item {
                    Some(Ok(record)) => {
                        left -= 1;
                        if !std::mem::replace(&mut is_gathering, true) {
                            due.as_mut().reset(Instant::now() + linger);
                        }
                        batch.push(record)?
                    }
                    Some(Err(error)) => {
                        *status = ExitCode::FAILURE;
                        say(format_args!("error: {error}"));
                        false
                    }
                    None => break,
                },
                () = &mut due, if is_gathering => true,
                Some(_) = async { Some(signal.as_mut()?.await) } => break,
            };
            if is_due {
                batch.write().await?;
                is_gathering = false;
            }
        }
        Ok(batch.write().await?)
    }
}

/// Returns a receiver of the first signal to stop. A second one, or a long wait, ends the process.
fn signal() -> io::Result<oneshot::Receiver<()>> {
    let mut interrupts = Interrupts::listen()?;
    let (sender, receiver) = oneshot::channel();
    tokio::spawn(async move {
        interrupts.next().await;
        sender.send(()).ok();
        tokio::time::timeout(STOP_TIMEOUT, interrupts.next()).await.ok();
        say("error: stopped before the last offsets were stored");
        process::exit(1);
    });
    Ok(receiver)
}
