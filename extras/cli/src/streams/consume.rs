//! `harewire consume`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use clap::builder::TypedValueParser;
use harewire_codec::message::Message;
use harewire_codec::stream::Record;
use harewire_streams::{Chunk, Consumer, Environment, Start};

use super::narrator::narrator;
use super::node;
use crate::escape::{self, Text};
use crate::offer::Offer;
use crate::report::{WrongOption, say};

const EXAMPLES: &str = "\
Examples:
  The first message of a stream
    harewire consume rabbitmq-stream://localhost events --count 1
  What arrives from now on, with its offset
    harewire consume rabbitmq-stream://localhost events --from next --json
  Two streams, each from a start of its own
    harewire consume rabbitmq-stream://localhost events@1500 audit@2030-01-31T12:00:00Z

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
    /// Where to start: first, last, next, an offset, or a time such as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "START", default_value = "first", hide_possible_values = true)]
    #[arg(value_parser = Offer(&["first", "last", "next"]).try_map(|text| start(&text)))]
    from: Start,
    /// Stop after N messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// The names are super streams: read all their partitions
    #[arg(long = "super")]
    is_super: bool,
    /// Print a JSON object on each line: stream, offset, timestamp, and body, which is
    /// {"hex": ..} if it is not UTF-8
    #[arg(long)]
    json: bool,
}

fn start(text: &str) -> Result<Start, String> {
    match text.to_ascii_lowercase().as_str() {
        "first" => Ok(Start::First),
        "last" => Ok(Start::Last),
        "next" => Ok(Start::Next),
        _ => (text.parse().map(Start::Offset).ok())
            .or_else(|| {
                Some(Start::TimestampMillis(text.parse::<jiff::Timestamp>().ok()?.as_millisecond()))
            })
            .ok_or_else(|| {
                "a start is first, last, next, an offset, or a time with its zone such as \
                 2030-01-31T12:00:00Z"
                    .into()
            }),
    }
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
        start(from).map(|from| (stream, from)).map_err(|why| {
            WrongOption::new("STREAM@START", why + "; if the name holds an `@`, add `@first`")
        })
    }

    async fn consume(
        &self,
        environment: &Environment,
        sources: Vec<(&str, Start)>,
    ) -> anyhow::Result<ExitCode> {
        let mut builder = environment.consumer().on_state(narrator());
        for (name, start) in sources {
            builder = match self.is_super {
                true => builder.super_stream(name, start),
                false => builder.stream(name, start),
            };
        }
        let (mut consumer, mut status) = (builder.open().await?, ExitCode::SUCCESS);
        let printed = self.print_all(&mut consumer, &mut status).await;
        consumer.close().await?;
        match printed {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(anyhow::Error::new(error).context("cannot write the output"))
            }
            _ => Ok(status),
        }
    }

    async fn print_all(&self, consumer: &mut Consumer, status: &mut ExitCode) -> io::Result<()> {
        let is_terminal = io::stdout().is_terminal();
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        let mut left = self.count.unwrap_or(u64::MAX);
        while left > 0
            && let Some(chunk) = consumer.next_chunk().await
        {
            match chunk {
                Ok(chunk) => {
                    for record in chunk.records().take(left.try_into().unwrap_or(usize::MAX)) {
                        self.print(&mut out, &chunk, record, is_terminal)?;
                        left -= 1;
                    }
                    out.flush()?;
                }
                Err(error) => {
                    *status = ExitCode::FAILURE;
                    say(format_args!("error: {error}"));
                }
            }
        }
        Ok(())
    }

    fn print(
        &self,
        out: &mut impl Write,
        chunk: &Chunk,
        record: Record<'_>,
        is_terminal: bool,
    ) -> io::Result<()> {
        let body = Message::from_bytes(record.data).payload();
        if self.json {
            let line = Line {
                stream: chunk.stream(),
                offset: record.offset,
                timestamp: chunk.timestamp(),
                body: Text::of(&body),
            };
            escape::write_json(&mut *out, &line)?;
        } else if is_terminal {
            out.write_all(escape::controls(&String::from_utf8_lossy(&body)).as_bytes())?;
        } else {
            out.write_all(&body)?;
        }
        out.write_all(b"\n")
    }
}

#[derive(serde::Serialize)]
struct Line<'a> {
    stream: &'a str,
    offset: u64,
    timestamp: i64,
    body: Text<'a>,
}
