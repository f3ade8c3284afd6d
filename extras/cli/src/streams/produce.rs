//! `harewire produce`.

use std::{io, process::ExitCode, slice, time::Duration};

use anyhow::{Context, bail};
use harewire_codec::message::{MapBuf, Message, MessageBuilder, Value};
use harewire_codec::stream::Compression;
use harewire_streams::{
    Environment, Error, ErrorKind, Produce, ProducerBuilder, Receipt, Routing, StreamOptions,
    SuperStreamProducer,
};

use super::field::{self, Field};
use super::lines::Lines;
use super::narrator::narrator;
use super::skipped::Skipped;
use super::{filter, node};
use crate::report::{WrongOption, say};

const EXAMPLES: &str = "\
Examples:
  One message
    echo hello | harewire produce rabbitmq-stream://localhost events --create
  A file, in a way that is safe to run again
    harewire produce rabbitmq-stream://localhost events --name monday < monday.log
  A file, compressed
    harewire produce rabbitmq-stream://localhost events --compression zstd < monday.log
  Rows of CSV, each to the partition of a super stream that its first field picks
    harewire produce rabbitmq-stream://localhost pages --super --create \\
      --key-field 1 --field-separator , < pages.csv

The exit status is 0 once the broker has confirmed every line, 1 if not, and 2 for a wrong option.";

/// Send each line of standard input to a stream, as a message
///
/// What is unconfirmed when a node fails is sent again.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "harewire produce [OPTIONS] [URI] <STREAM>")]
#[command(arg_required_else_help = true, group = clap::ArgGroup::new("fields").multiple(true))]
pub(crate) struct Args {
    /// A node: rabbitmq-stream://USER:PASSWORD@HOST:PORT/VHOST [env: HAREWIRE_STREAM_URI]
    uri: Option<String>,
    /// The stream to send to
    stream: Option<String>,
    /// Deduplicate under this name, with each line's number as its id: sending the same file again
    /// adds nothing. Each file needs its own name, and a stream remembers only the last 255
    #[arg(long, conflicts_with_all = ["sub_batch", "compression"])]
    name: Option<String>,
    /// Pack up to N lines into each entry [default with --compression: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    sub_batch: Option<u16>,
    /// Compress the packed lines
    #[arg(long, value_enum, value_name = "CODEC")]
    compression: Option<Codec>,
    /// The name is a super stream: send each line to the partition that --key-field picks
    #[arg(long = "super", requires = "key_field")]
    is_super: bool,
    /// Where each line has its routing key: a JSON member, a JSON pointer such as /user/id, or with
    /// --field-separator a number from 1
    #[arg(long, value_name = "FIELD", requires = "is_super", group = "fields")]
    key_field: Option<String>,
    /// How a key picks its partition
    #[arg(long, value_enum, default_value = "hash", requires = "is_super")]
    routing: Rule,
    /// Give each message this field as its filter value, for `consume --filter`
    #[arg(long, value_name = "FIELD", conflicts_with_all = ["sub_batch", "compression"])]
    #[arg(group = "fields")]
    filter_field: Option<String>,
    /// The lines are CSV with this between their fields, or TSV if it is `tab`
    #[arg(long, value_name = "CHAR", value_parser = field::separator, requires = "fields")]
    field_separator: Option<u8>,
    /// Create the stream or super stream if it does not exist
    #[arg(long)]
    create: bool,
    /// How many partitions --create gives a super stream
    #[arg(long, value_name = "N", default_value = "3", requires_all = ["is_super", "create"])]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    partitions: u16,
    /// The input is not text: keep every byte but the LF that ends a line
    #[arg(long)]
    raw: bool,
    /// Give up on a line that is not confirmed within this time, such as 500ms or 30s
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = crate::time::parse)]
    confirm_timeout: Duration,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Rule {
    /// By its hash, as the Java, .NET, Go and JavaScript clients do
    Hash,
    /// To the partitions that are bound with it
    BindingKey,
}

/// One run of the command.
struct Job<'a> {
    args: &'a Args,
    environment: &'a Environment,
    stream: &'a str,
    key: Option<Field>,
    filter: Option<Field>,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let (uri, streams) = node::split(self.uri.iter().chain(&self.stream))?;
        let [stream] = streams[..] else {
            let why = "name one stream, after a URI that starts with rabbitmq-stream://";
            bail!(WrongOption::new("STREAM", why));
        };
        let field = |option, name: &Option<String>| {
            name.as_ref().map(|name| Field::new(option, name, self.field_separator)).transpose()
        };
        let key = field("--key-field", &self.key_field)?;
        let filter = field("--filter-field", &self.filter_field)?;
        node::run(&uri, async |environment| {
            Job { args: &self, environment, stream, key, filter }.run().await
        })?;
        Ok(ExitCode::SUCCESS)
    }

    fn compression(&self) -> Compression {
        match self.compression {
            None | Some(Codec::None) => Compression::NONE,
            Some(Codec::Gzip) => Compression::GZIP,
            Some(Codec::Snappy) => Compression::SNAPPY,
            Some(Codec::Lz4) => Compression::LZ4,
            Some(Codec::Zstd) => Compression::ZSTD,
        }
    }
}

impl Job<'_> {
    async fn run(self) -> anyhow::Result<()> {
        let (Self { args, environment, .. }, filters) = (&self, self.filter.is_some());
        if let Some(name) = &args.name {
            let mut builder = environment.deduplicating_producer(name);
            if filters {
                builder = builder.filter_value(filter::annotated);
            }
            if args.is_super {
                let producer = self.open_super_stream(builder).await?;
                let mut skipped = Skipped::ask(name, producer.partitions()).await?;
                let sent = self.send(&producer, async |key, number, message| {
                    if skipped.reaches(number) {
                        skipped.handle_line(number, &producer.route(key).await?);
                    }
                    producer.send_with_id(key, number, Message::from_bytes(message)).await
                });
                sent.await.inspect(|()| skipped.report())
            } else {
                let producer = self.open(builder).await?;
                let mut skipped = Skipped::ask(name, slice::from_ref(&producer)).await?;
                let sent = self.send(&producer, async |_, number, message| {
                    if skipped.reaches(number) {
                        skipped.handle_line(number, &[&producer]);
                    }
                    producer.send_with_id(number, Message::from_bytes(message)).await
                });
                sent.await.inspect(|()| skipped.report())
            }
        } else if args.sub_batch.is_some() || args.compression.is_some() {
            let builder =
                environment.sub_batch_producer(args.sub_batch.unwrap_or(100), args.compression());
            // Long enough for sub-entries to fill when the input is a file.
            self.send_without_ids(builder.linger(Duration::from_millis(100))).await
        } else if filters {
            let builder = environment.producer().filter_value(filter::annotated);
            self.send_without_ids(builder).await
        } else {
            let builder = environment.producer();
            self.send_without_ids(builder).await
        }
    }

    async fn send_without_ids<P: Produce>(self, builder: ProducerBuilder<P>) -> anyhow::Result<()> {
        if self.args.is_super {
            let producer = self.open_super_stream(builder).await?;
            self.send(&producer, async |key, _, message| {
                producer.produce(key, Message::from_bytes(message)).await
            })
            .await
        } else {
            let producer = self.open(builder).await?;
            self.send(&producer, async |key, _, message| {
                producer.produce(key, Message::from_bytes(message)).await
            })
            .await
        }
    }

    async fn open<P>(&self, builder: ProducerBuilder<P>) -> anyhow::Result<P> {
        let builder = builder.confirm_timeout(self.args.confirm_timeout).on_state(narrator());
        match builder.clone().open(self.stream).await {
            Err(error) if error.kind() == ErrorKind::StreamNotFound => {
                node::refuse_super_stream(self.environment, self.stream).await?;
                anyhow::ensure!(self.args.create, "{error}; --create would create it");
                self.environment.create_stream(self.stream, &StreamOptions::default()).await?;
                Ok(builder.open(self.stream).await?)
            }
            opened => Ok(opened?),
        }
    }

    async fn open_super_stream<P>(
        &self,
        builder: ProducerBuilder<P>,
    ) -> anyhow::Result<SuperStreamProducer<P>> {
        let Self { args, environment, stream, .. } = self;
        let builder = builder.confirm_timeout(args.confirm_timeout).on_state(narrator());
        let routing = match args.routing {
            Rule::Hash => Routing::hash(),
            Rule::BindingKey => Routing::binding_key(),
        };
        match builder.clone().open_super_stream(stream, routing.clone()).await {
            Err(error) if error.kind() == ErrorKind::StreamNotFound => {
                let is_plain = environment.stats(stream).await.is_ok();
                anyhow::ensure!(!is_plain, "{stream:?} is a plain stream; leave --super out");
                anyhow::ensure!(
                    args.create,
                    "there is no super stream {stream:?}; --create would create it"
                );
                let options = StreamOptions::default();
                environment.create_super_stream(stream, 0..args.partitions, &options).await?;
                Ok(builder.open_super_stream(stream, routing).await?)
            }
            opened => Ok(opened?),
        }
    }

    /// Gives `send` each line's key, number and message, and closes the producer.
    async fn send(
        mut self,
        producer: &impl Produce,
        send: impl AsyncFnMut(&str, u64, &[u8]) -> Result<Receipt, Error>,
    ) -> anyhow::Result<()> {
        // After a fault in the input, the lines before it are still seen through.
        match (self.each_line(send).await, producer.close().await) {
            (Err(stopped), Err(unconfirmed)) => bail!("{stopped:#}; before that, {unconfirmed}"),
            (sent, closed) => sent.and(closed.map_err(Into::into)),
        }
    }

    async fn each_line(
        &mut self,
        mut send: impl AsyncFnMut(&str, u64, &[u8]) -> Result<Receipt, Error>,
    ) -> anyhow::Result<()> {
        let mut lines = Lines::new(io::stdin().lock(), self.args.raw);
        let (mut message, mut blank, mut unfiltered) = (Vec::new(), 0, 0);
        while let Some((number, line)) = lines.next()? {
            let is_blank = line.iter().all(|&byte| byte == b' ');
            if is_blank && self.key.is_some() {
                blank += 1;
                continue;
            }
            let sent = async {
                let mut key = String::new();
                if let Some(field) = &mut self.key {
                    key = field
                        .of(line)?
                        .with_context(|| format!("it has no field {}", field.name))?;
                }
                let mut value = None;
                if let Some(field) = self.filter.as_mut().filter(|_| !is_blank) {
                    value = field.of(line)?.filter(|value| !value.is_empty());
                    unfiltered += u64::from(value.is_none());
                }
                encode(line, value.as_deref(), &mut message)?;
                anyhow::Ok(send(&key, number, &message).await?)
            };
            sent.await.with_context(|| format!("stopped at line {number}"))?;
        }
        if blank > 0 {
            say(format_args!("note: blank lines have no key, and were left out: {blank}"));
        }
        if unfiltered > 0 {
            say(format_args!("note: lines that were sent with no filter value: {unfiltered}"));
        }
        Ok(())
    }
}

fn encode(line: &[u8], filter_value: Option<&str>, out: &mut Vec<u8>) -> anyhow::Result<()> {
    let message = MessageBuilder::new().data(line);
    out.clear();
    let Some(value) = filter_value else { return Ok(message.encode(out)?) };
    let annotations = MapBuf::new().with(Value::symbol(filter::ANNOTATION), value)?;
    Ok(message.message_annotations(annotations.view()).encode(out)?)
}
