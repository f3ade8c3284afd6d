//! `harewire produce`.

use std::{io, process::ExitCode, time::Duration};

use anyhow::{Context, bail};
use harewire_codec::message::Data;
use harewire_codec::stream::Compression;
use harewire_streams::{Environment, Error, ErrorKind, ProducerBuilder, Receipt, StreamOptions};

use super::lines::Lines;

/// Send each line of standard input to a stream, as a message
///
/// What is unconfirmed when a node fails is sent again. The exit status is 0 only if the broker has
/// confirmed every line.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A node, as in rabbitmq-stream://user:password@host:5552/vhost
    uri: String,
    /// The stream to send to
    stream: String,
    /// Deduplicate under this name, with each line's number as its id: sending the same file again
    /// adds nothing. Use a new name for each file
    #[arg(long, conflicts_with_all = ["sub_batch", "compression"])]
    name: Option<String>,
    /// Pack up to N lines into each entry [default with --compression: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    sub_batch: Option<u16>,
    /// Compress the packed lines
    #[arg(long, value_enum)]
    compression: Option<Codec>,
    /// Create the stream if it does not exist
    #[arg(long)]
    create: bool,
    /// Give up on a line that is not confirmed within this time
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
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
        super::runtime()?.block_on(async {
            let environment = Environment::connect(&self.uri).await?;
            let produced = self.produce(&environment).await;
            environment.close().await;
            produced.map(|()| ExitCode::SUCCESS)
        })
    }

    async fn produce(&self, environment: &Environment) -> anyhow::Result<()> {
        // After a fault in the input, the lines before it are still seen through.
        let (sent, closed) = if let Some(name) = &self.name {
            let producer =
                self.open(environment, || environment.deduplicating_producer(name)).await?;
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
            let producer = self.open(environment, describe).await?;
            (
                each_line(async |_, line| producer.send(Data(line)).await).await,
                producer.close().await,
            )
        } else {
            let producer = self.open(environment, || environment.producer()).await?;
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
        describe: impl Fn() -> ProducerBuilder<P>,
    ) -> anyhow::Result<P> {
        let open = || {
            let builder = describe().confirm_timeout(Duration::from_secs(self.timeout));
            builder.on_state(super::narrator()).open(&self.stream)
        };
        match open().await {
            Err(error) if error.kind() == ErrorKind::StreamNotFound && self.create => {
                environment.create_stream(&self.stream, &StreamOptions::default()).await?;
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
