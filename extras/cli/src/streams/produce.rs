//! `harewire produce`.

use std::{io, process::ExitCode, slice, time::Duration};

use anyhow::{Context, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use harewire_codec::message::{MapBuf, MessageBuilder, Value};
use harewire_codec::stream::Compression;
use harewire_streams::{
    DeduplicatingProducer, Environment, ErrorKind, Produce, ProducerBuilder, Routing,
    StreamOptions, SuperStreamProducer,
};

use super::checkpoint::Checkpoint;
use super::field::{self, Field};
use super::filter;
use super::lines::{Line, Lines};
use super::node::{self, NodeFlags, state_logger};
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
    #[command(flatten)]
    node: NodeFlags,
    /// The stream to send to
    stream: Option<String>,
    /// Deduplicate under this name, so that a rerun adds only the lines by which the input has grown.
    /// Other input is refused: each file needs its own name. Runs of one name take turns
    #[arg(long, conflicts_with_all = ["sub_batch", "compression"])]
    name: Option<String>,
    /// Pack up to N lines into each entry [default with --compression: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    sub_batch: Option<u16>,
    /// Compress the packed lines
    #[arg(long, value_name = "CODEC", value_parser = compression_parser())]
    compression: Option<Compression>,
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
    /// Use this field as each message's filter value, for `consume --filter`
    #[arg(long, value_name = "FIELD", conflicts_with_all = ["sub_batch", "compression"])]
    #[arg(group = "fields")]
    filter_field: Option<String>,
    /// The lines are CSV with this between their fields, or TSV if it is `tab`
    #[arg(long, value_name = "CHAR", value_parser = field::separator, requires = "fields")]
    field_separator: Option<u8>,
    /// Create the stream or super stream if it does not exist
    #[arg(long)]
    create: bool,
    /// The number of partitions of a super stream that --create makes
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
    /// How many lines were left out for being blank, and how many had no filter value.
    blank: u64,
    unfiltered: u64,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let (uri, streams) = self.node.split(self.stream.as_slice())?;
        let [stream] = streams[..] else {
            let why = "name one stream, after a URI that starts with rabbitmq-stream://";
            bail!(WrongOption::new("STREAM", why));
        };
        let field = |option, name: &Option<String>| {
            name.as_ref().map(|name| Field::new(option, name, self.field_separator)).transpose()
        };
        let key = field("--key-field", &self.key_field)?;
        let filter = field("--filter-field", &self.filter_field)?;
        self.node.run(&uri, async |environment| {
            Job { args: &self, environment, stream, key, filter, blank: 0, unfiltered: 0 }
                .run()
                .await
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Job<'_> {
    async fn run(mut self) -> anyhow::Result<()> {
        let (args, environment, filters) = (self.args, self.environment, self.filter.is_some());
        if let Some(name) = &args.name {
            let builder = environment.deduplicating_producer(name);
            let builder = if filters { builder.filter_value(filter::annotated) } else { builder };
            if args.is_super {
                let producer = self.open_super_stream(builder).await?;
                self.send_named(&producer, producer.partitions(), name).await?;
            } else {
                let producer = self.open(builder).await?;
                self.send_named(&producer, slice::from_ref(&producer), name).await?;
            }
        } else if args.sub_batch.is_some() || args.compression.is_some() {
            let (size, compression) =
                (args.sub_batch.unwrap_or(100), args.compression.unwrap_or_default());
            let builder = environment.sub_batch_producer(size, compression);
            // Long enough for sub-entries to fill when the input is a file.
            self.open_and_send(builder.linger(Duration::from_millis(100))).await?;
        } else {
            let builder = environment.producer();
            let builder = if filters { builder.filter_value(filter::annotated) } else { builder };
            self.open_and_send(builder).await?;
        }
        if self.blank > 0 {
            say(format_args!("note: blank lines have no key, and were left out: {}", self.blank));
        }
        if self.unfiltered > 0 {
            say(format_args!(
                "note: lines that were sent with no filter value: {}",
                self.unfiltered
            ));
        }
        Ok(())
    }

    async fn open_and_send<P: Produce>(
        &mut self,
        builder: ProducerBuilder<P>,
    ) -> anyhow::Result<()> {
        match self.args.is_super {
            true => self.send_all(&self.open_super_stream(builder).await?).await,
            false => self.send_all(&self.open(builder).await?).await,
        }
    }

    async fn open<P>(&self, builder: ProducerBuilder<P>) -> anyhow::Result<P> {
        let builder = builder.confirm_timeout(self.args.confirm_timeout).on_state(state_logger());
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
        let builder = builder.confirm_timeout(args.confirm_timeout).on_state(state_logger());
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

    async fn send_all(&mut self, producer: &impl Produce) -> anyhow::Result<()> {
        let mut lines = Lines::new(io::stdin().lock(), self.args.raw);
        let sent = async {
            while let Some(line) = lines.next()? {
                self.send(producer, &line, None).await?;
            }
            Ok(())
        };
        combine_errors(sent.await, producer.close().await)
    }

    /// Checks that the input continues what was sent under `name`, and sends the rest.
    async fn send_named(
        &mut self,
        producer: &impl Produce,
        partitions: &[DeduplicatingProducer],
        name: &str,
    ) -> anyhow::Result<()> {
        let mut lines = Lines::new(io::stdin().lock(), self.args.raw);
        let Some(first) = lines.next()? else { return Ok(()) };
        let stream = partitions.iter().map(DeduplicatingProducer::stream).min().unwrap_or_default();
        let timeout = self.args.confirm_timeout;
        let mut checkpoint = Checkpoint::load(self.environment, stream, name, timeout).await?;
        let (earlier, mut next, mut unconfirmed) = (checkpoint.earlier.0, Some(first), Vec::new());
        while let Some(line) = next.take_if(|line| line.number < earlier) {
            checkpoint.add(&line);
            unconfirmed.extend((line.number > checkpoint.confirmed).then_some(line));
            next = lines.next()?;
        }
        let was_cut = earlier > 0 && checkpoint.check(next.as_ref())?;
        if let Some(line) = next.take_if(|line| line.number == earlier && !was_cut) {
            checkpoint.add(&line);
            unconfirmed.extend((line.number > checkpoint.confirmed).then_some(line));
        }
        for line in &unconfirmed {
            self.send(producer, line, Some(line.number + checkpoint.shift)).await?;
        }
        producer.flush().await?;
        checkpoint.confirmed = earlier - u64::from(was_cut);
        checkpoint.shift += u64::from(was_cut);

        // Version 0.1 stored only ids. The broker skips those lines, but they cannot be checked.
        let mut stored = checkpoint.confirmed;
        for partition in partitions {
            stored =
                stored.max(partition.broker_sequence().await?.saturating_sub(checkpoint.shift));
        }
        if stored > checkpoint.confirmed {
            say(format_args!(
                "warning: {name:?} has no hash of its {stored} lines, so the input is \
                 assumed to begin with them"
            ));
        } else if stored > 0 {
            say(format_args!("note: lines that are skipped as already stored: {stored}"));
        }

        let (mut batch, mut last) = (Vec::from_iter(next), checkpoint.confirmed);
        let sent = async {
            loop {
                while (batch.is_empty() || lines.has_buffered())
                    && let Some(line) = lines.next()?
                {
                    batch.push(line);
                }
                let Some(end) = batch.last().map(|line| line.number) else { return Ok(()) };
                // The hash goes first, so that after a crash no stored line is missing from it.
                if end >= stored {
                    producer.flush().await?;
                    checkpoint.confirmed = last;
                    checkpoint.store(&batch).await?;
                }
                for line in batch.drain(..) {
                    self.send(producer, &line, Some(line.number + checkpoint.shift)).await?;
                    checkpoint.add(&line);
                    last = line.number;
                }
            }
        };
        let (sent, closed): (anyhow::Result<()>, _) = (sent.await, producer.close().await);
        let counters = producer.counters();
        if last < stored && sent.is_ok() {
            return checkpoint.refuse(stored);
        } else if last >= stored
            && counters.confirmed == counters.sent
            && (last > earlier || sent.is_err() || was_cut || !unconfirmed.is_empty())
        {
            // This also takes a line that was refused out of the hash, so that it can be corrected.
            checkpoint.confirmed = last;
            checkpoint.store(&[]).await?;
        }
        checkpoint.lock.release().await;
        combine_errors(sent, closed)
    }

    async fn send(
        &mut self,
        producer: &impl Produce,
        Line { number, text, .. }: &Line,
        id: Option<u64>,
    ) -> anyhow::Result<()> {
        let is_blank = text.iter().all(|&byte| byte == b' ');
        if is_blank && self.key.is_some() {
            self.blank += 1;
            return Ok(());
        }
        let sent = async {
            let (mut key, mut value) = (String::new(), None);
            if let Some(field) = &self.key {
                key = field.of(text)?.with_context(|| format!("it has no field {}", field.name))?;
            }
            if let Some(field) = self.filter.as_ref().filter(|_| !is_blank) {
                value = field.of(text)?.filter(|value| !value.is_empty());
                self.unfiltered += u64::from(value.is_none());
            }
            let mut message = MessageBuilder::new().data(text);
            let annotate = |it: String| MapBuf::new().with(Value::symbol(filter::ANNOTATION), &*it);
            let annotations = value.map(annotate).transpose()?;
            if let Some(annotations) = &annotations {
                message = message.message_annotations(annotations.view());
            }
            anyhow::Ok(match id {
                Some(id) => producer.produce_with_id(&key, id, message).await?,
                None => producer.produce(&key, message).await?,
            })
        };
        sent.await.map(drop).with_context(|| format!("stopped at line {number}"))
    }
}

/// Accepts the codec's names for the compressions, whose ids are 0 to 7.
fn compression_parser() -> impl TypedValueParser<Value = Compression> {
    let all = || (0..8).map(Compression);
    PossibleValuesParser::new(all().filter_map(Compression::name))
        .map(move |name| all().find(|it| it.name() == Some(&name)).unwrap_or_default())
}

/// After a fault in the input, the lines before it are still flushed, so both can fail.
fn combine_errors(
    sent: anyhow::Result<()>,
    closed: Result<(), harewire_streams::Error>,
) -> anyhow::Result<()> {
    match (sent, closed) {
        (Err(stopped), Err(unconfirmed)) => bail!("{stopped:#}; before that, {unconfirmed}"),
        (sent, closed) => sent.and(closed.map_err(Into::into)),
    }
}
