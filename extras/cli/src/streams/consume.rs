//! `harewire consume`.

use std::pin::pin;
use std::process::{self, ExitCode};
use std::task::{Context, Poll, Waker};
use std::{io, time::Duration};

use clap::builder::{NonEmptyStringValueParser, TypedValueParser};
use harewire_streams::{Consumer, ConsumerBuilder, Environment, Error, ErrorKind, Start};
use tokio::sync::oneshot;

use super::narrator::narrator;
use super::output::Output;
use super::{filter, node, start};
use crate::offer::Offer;
use crate::report::{WrongOption, say};
use crate::signals::Interrupts;

/// What was printed in this time before a crash is printed again.
const STORE_EVERY: Duration = Duration::from_secs(1);
/// How long after a signal a stalled output or broker may hold the command up.
const LAST_CALL: Duration = Duration::from_secs(15);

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
    harewire consume rabbitmq-stream://localhost events --name archive
  A share of a super stream's partitions, beside others that run the same command
    harewire consume rabbitmq-stream://localhost pages --super --group indexer

The exit status is 1 after a failure, an unreadable record or the deletion of a stream, and 2 for a
wrong option.";

/// Print the messages of streams, a body on each line
///
/// It waits for new messages until it is stopped or has printed --count of them. When a node fails
/// it goes on from another, with nothing skipped or repeated.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "harewire consume [OPTIONS] [URI] <STREAM>...")]
#[command(arg_required_else_help = true)]
pub(crate) struct Args {
    /// A node: rabbitmq-stream://USER:PASSWORD@HOST:PORT/VHOST [env: HAREWIRE_STREAM_URI]
    uri: Option<String>,
    /// The streams to read. STREAM@START gives one a start of its own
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
    /// The names are super streams: read all their partitions
    #[arg(long = "super")]
    is_super: bool,
    /// Go on after the offsets stored under this name, and store those of what has been written out.
    /// The start serves only where there is none
    #[arg(long)]
    name: Option<String>,
    /// Like --name, and read each stream or partition only while no other member of this group does.
    /// The group keeps the start of its first run
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    group: Option<String>,
    /// Print only the messages with this filter value. It can be given several times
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
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let (uri, streams) = node::split(self.uri.iter().chain(&self.streams))?;
        let sources = streams.iter().map(|text| self.source(text)).collect::<Result<_, _>>()?;
        node::run(&uri, async |environment| self.consume(environment, sources).await)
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

    fn describe(&self, environment: &Environment, sources: Vec<(&str, Start)>) -> ConsumerBuilder {
        let mut builder = environment.consumer().on_state(narrator());
        builder =
            builder.on_gap(|stream, gap| say(format_args!("warning: stream {stream:?}: {gap}")));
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
            builder = builder.single_active();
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
        let is_fixed = |(_, start): &(_, Start)| matches!(start, Start::First | Start::Offset(_));
        let may_skip = !sources.iter().all(is_fixed);
        let mut consumer = match self.describe(environment, sources).open().await {
            Err(error) if error.kind() == ErrorKind::StreamNotFound && !self.is_super => {
                node::refuse_super_stream(environment, error.stream().unwrap_or_default()).await?;
                return Err(error.into());
            }
            opened => opened?,
        };
        if let Some(name) = self.name.as_deref().filter(|_| may_skip) {
            note_missing_offsets(environment, &consumer, name).await?;
        }
        // With no offsets to store, a signal may end the process at once.
        let signal = self.name().map(|_| signal()).transpose()?;
        let mut status = ExitCode::SUCCESS;
        let printed = self.print_all(&mut consumer, signal, &mut status).await;
        let closed = consumer.close().await;
        match printed {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(anyhow::Error::new(error).context("cannot write the output"))
            }
            _ => Ok(closed.map(|()| status)?),
        }
    }

    async fn print_all(
        &self,
        consumer: &mut Consumer,
        mut signal: Option<oneshot::Receiver<()>>,
        status: &mut ExitCode,
    ) -> io::Result<()> {
        let (mut out, mut left) = (Output::new(self.json)?, self.count.unwrap_or(u64::MAX));
        while left > 0 && signal.as_ref().is_none_or(oneshot::Receiver::is_empty) {
            let at_once = pin!(consumer.next()).poll(&mut Context::from_waker(Waker::noop()));
            let item = match at_once {
                Poll::Ready(item) => item,
                Poll::Pending => {
                    out.flush()?;
                    tokio::select! {
                        item = consumer.next() => item,
                        Some(_) = async { Some(signal.as_mut()?.await) } => break,
                    }
                }
            };
            match item {
                Some(Ok(record)) => {
                    out.print(record)?;
                    left -= 1;
                }
                Some(Err(error)) => {
                    *status = ExitCode::FAILURE;
                    out.flush()?;
                    say(format_args!("error: {error}"));
                }
                None => break,
            }
        }
        out.flush()
    }
}

/// Only what was printed is stored, so a start such as `next` moves on in a stream that stays quiet
/// for a whole run, and passes over what arrives before the next.
async fn note_missing_offsets(
    environment: &Environment,
    consumer: &Consumer,
    name: &str,
) -> Result<(), Error> {
    let mut missing = Vec::new();
    for stream in consumer.streams() {
        if environment.stored_offset(name, stream).await?.is_none() {
            missing.push(stream);
        }
    }
    if !missing.is_empty() {
        say(format_args!(
            "note: {name:?} has no offset in {missing:?} until a message from there is printed, \
             so each run before that takes its start anew; --group keeps the first"
        ));
    }
    Ok(())
}

/// Tells of the first signal to stop. A second one, or a long wait, ends the process.
fn signal() -> io::Result<oneshot::Receiver<()>> {
    let mut interrupts = Interrupts::listen()?;
    let (tell, told) = oneshot::channel();
    tokio::spawn(async move {
        interrupts.next().await;
        tell.send(()).ok();
        tokio::time::timeout(LAST_CALL, interrupts.next()).await.ok();
        say("error: stopped before the last offsets were stored");
        process::exit(1);
    });
    Ok(told)
}
