//! `harewire produce`.

use std::{io, process::ExitCode, time::Duration};

use anyhow::{Context, bail};
use harewire_codec::message::Data;
use harewire_codec::stream::Compression;
use harewire_streams::{Environment, Error, ErrorKind, ProducerBuilder, Receipt, StreamOptions};

use super::lines::Lines;
use super::narrator::narrator;
use super::node;
use crate::report::WrongOption;

const EXAMPLES: &str = "\
Examples:
  One message
    echo hello | harewire produce rabbitmq-stream://localhost events --create
  A file, in a way that is safe to run again
    harewire produce rabbitmq-stream://localhost events --name monday < monday.log
  A file, compressed
    harewire produce rabbitmq-stream://localhost events --compression zstd < monday.log

The exit status is 0 once the broker has confirmed every line, 1 if not, and 2 for a wrong option.";

/// Send each line of standard input to a stream, as a message
///
/// What is unconfirmed when a node fails is sent again.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "harewire produce [OPTIONS] [URI] <STREAM>")]
#[command(arg_required_else_help = true)]
pub(crate) struct Args {
    /// A node: rabbitmq-stream://USER:PASSWORD@HOST:PORT/VHOST [env: HAREWIRE_STREAM_URI]
    uri: Option<String>,
    /// The stream to send to
    stream: Option<String>,
    /// Deduplicate under this name, with each line's number as its id: sending the same file again
    /// adds nothing. Use a new name for each file
    #[arg(long, conflicts_with_all = ["sub_batch", "compression"])]
    name: Option<String>,
    /// Pack up to N lines into each entry [default with --compression: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    sub_batch: Option<u16>,
    /// Compress the packed lines
    #[arg(long, value_enum, value_name = "CODEC")]
    compression: Option<Codec>,
    /// Create the stream if it does not exist
    #[arg(long)]
    create: bool,
    /// Give up on a line that is not confirmed within this time, such as 500ms or 30s
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = time)]
    confirm_timeout: Duration,
}

fn time(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse::<jiff::SignedDuration>().ok().filter(jiff::SignedDuration::is_positive);
    time.map(|time| time.unsigned_abs())
        .ok_or("a time is above zero and has a unit, as 500ms, 30s or 2m")
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let (uri, streams) = node::split(self.uri.iter().chain(&self.stream))?;
        let [stream] = streams[..] else {
            let why = "name one stream, after a URI that starts with rabbitmq-stream://";
            bail!(WrongOption::new("STREAM", why));
        };
        node::run(&uri, async |environment| self.produce(environment, stream).await)?;
        Ok(ExitCode::SUCCESS)
    }

    async fn produce(&self, environment: &Environment, stream: &str) -> anyhow::Result<()> {
        // After a fault in the input, the lines before it are still seen through.
        let (sent, closed) = if let Some(name) = &self.name {
            let producer =
                self.open(environment, stream, || environment.deduplicating_producer(name)).await?;
            let sent =
                each_line(async |number, line| producer.send_with_id(number, Data(line)).await);
            (sent.await, producer.close().await)
        } else if self.sub_batch.is_some() || self.compression.is_some() {
            let compression = match self.compression {
                None | Some(Codec::None) => Compression::NONE,
                Some(Codec::Gzip) => Compression::GZIP,
                Some(Codec::Snappy) => Compression::SNAPPY,
                Some(Codec::Lz4) => Compression::LZ4,
                Some(Codec::Zstd) => Compression::ZSTD,
            };
            let size = self.sub_batch.unwrap_or(100);
            let describe = || {
                // Long enough for sub-entries to fill when the input is a file.
                environment.sub_batch_producer(size, compression).linger(Duration::from_millis(100))
            };
            let producer = self.open(environment, stream, describe).await?;
            (
                each_line(async |_, line| producer.send(Data(line)).await).await,
                producer.close().await,
            )
        } else {
            let producer = self.open(environment, stream, || environment.producer()).await?;
            (
                each_line(async |_, line| producer.send(Data(line)).await).await,
                producer.close().await,
            )
        };
        match (sent, closed) {
            (Err(stopped), Err(unconfirmed)) => bail!("{stopped:#}; before that, {unconfirmed}"),
            (sent, closed) => sent.and(closed.map_err(Into::into)),
        }
    }

    async fn open<P>(
        &self,
        environment: &Environment,
        stream: &str,
        describe: impl Fn() -> ProducerBuilder<P>,
    ) -> anyhow::Result<P> {
        let open = || {
            let builder = describe().confirm_timeout(self.confirm_timeout);
            builder.on_state(narrator()).open(stream)
        };
        match open().await {
            Err(error) if error.kind() == ErrorKind::StreamNotFound && self.create => {
                environment.create_stream(stream, &StreamOptions::default()).await?;
                Ok(open().await?)
            }
            Err(error) if error.kind() == ErrorKind::StreamNotFound => {
                bail!("{error}; --create would create it")
            }
            opened => Ok(opened?),
        }
    }
}

async fn each_line(send: impl AsyncFn(u64, &[u8]) -> Result<Receipt, Error>) -> anyhow::Result<()> {
    let mut lines = Lines::new(io::stdin().lock());
    while let Some((number, line)) = lines.next()? {
        send(number, line).await.with_context(|| format!("stopped at line {number}"))?;
    }
    Ok(())
}
