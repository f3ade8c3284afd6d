//! `harewire consume`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use harewire_codec::message::Message;
use harewire_codec::stream::Record;
use harewire_streams::{Chunk, Consumer, Environment, Start};

use crate::escape;

/// Print the messages of streams, a body on each line
///
/// It waits for new messages until it is stopped or has printed --count of them. When a node fails
/// it goes on from another, with nothing skipped or repeated.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A node, as in rabbitmq-stream://user:password@host:5552/vhost
    uri: String,
    /// The streams to read. STREAM@START gives one a start of its own
    #[arg(required = true, value_name = "STREAM", value_parser = source)]
    streams: Vec<(String, Option<Start>)>,
    /// Where to start: first, last, next, an offset, or a time such as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "START", default_value = "first", value_parser = start)]
    from: Start,
    /// Stop after N messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// The names are super streams: read all their partitions
    #[arg(long = "super")]
    is_super: bool,
    /// Print an object for each message: stream, offset, timestamp, and body, or body_hex if it is
    /// not UTF-8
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
                Some(Start::Timestamp(text.parse::<jiff::Timestamp>().ok()?.as_millisecond()))
            })
            .ok_or_else(|| {
                "a start is first, last, next, an offset, or a time with its zone such as \
                 2030-01-31T12:00:00Z"
                    .into()
            }),
    }
}

fn source(text: &str) -> Result<(String, Option<Start>), String> {
    let Some((stream, from)) = text.rsplit_once('@') else { return Ok((text.into(), None)) };
    let from =
        start(from).map_err(|why| format!("{why}; if the name holds an `@`, add `@first`"))?;
    Ok((stream.into(), Some(from)))
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        super::runtime()?.block_on(async {
            let environment = Environment::connect(&self.uri).await?;
            let mut builder = environment.consumer().on_state(super::narrator());
            for (name, start) in &self.streams {
                let start = start.as_ref().unwrap_or(&self.from).clone();
                builder = match self.is_super {
                    true => builder.super_stream(name, start),
                    false => builder.stream(name, start),
                };
            }
            let (mut consumer, mut status) = (builder.open().await?, ExitCode::SUCCESS);
            let printed = self.print_all(&mut consumer, &mut status).await;
            consumer.close().await?;
            environment.close().await;
            match printed {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    Err(anyhow::Error::new(error).context("cannot write to standard output"))
                }
                _ => Ok(status),
            }
        })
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
                    writeln!(io::stderr(), "error: {}", escape::controls(&error.to_string()))?;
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
        let body = Message::new(record.data).payload();
        if self.json {
            let text = str::from_utf8(&body).ok();
            let line = Line {
                stream: chunk.stream(),
                offset: record.offset,
                timestamp: chunk.timestamp(),
                body: text,
                body_hex: text
                    .is_none()
                    .then(|| body.iter().map(|byte| format!("{byte:02x}")).collect()),
            };
            serde_json::to_writer(&mut *out, &line)?;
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
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_hex: Option<String>,
}
