//! The entry point.

use std::collections::HashSet;
use std::{fmt, sync::Arc, time::Duration};

use harewire_client::stream::Options;
use harewire_codec::stream::{Compression, ResponseCode, StringsBuf, command};
use harewire_recovery::{Backoff, Token, TokenProvider, Tokens, bounded, retry};

use crate::arguments::{check_name, check_new_stream};
use crate::cluster::Cluster;
use crate::dialer::{Addressing, Dialer};
use crate::error::{Result, none_if_refused};
use crate::producer::Kind;
use crate::{
    Address, ConsumerBuilder, Error, ErrorKind, ProducerBuilder, StreamOptions, StreamStats,
};
use crate::{DeduplicatingProducer, Producer, SubBatchProducer};

/// A consumer notices a frozen node only by its silence, so the brokers' minute is too long.
const HEARTBEAT_SECONDS: u32 = 10;

/// A cluster or one node. It manages streams, and opens producers and consumers.
///
/// Clones share their connections: one for queries, and for each node in use one to publish and one
/// to consume. A method that meets a failing node tries others, for three times the
/// [timeout](EnvironmentBuilder::timeout).
///
/// ```no_run
/// use harewire_streams::{Environment, StreamOptions};
///
/// # async fn run() -> Result<(), harewire_streams::Error> {
/// let environment = Environment::builder()
///     .seed("rabbitmq-stream://one.example".parse()?)
///     .seed("rabbitmq-stream://two.example".parse()?)
///     .connect()
///     .await?;
/// let mut options = StreamOptions::default();
/// options.max_length_bytes = Some(20 << 30);
/// environment.create_stream("orders", &options).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Environment(Arc<Cluster>);

impl Environment {
    /// Connects with one seed URI and the default settings.
    ///
    /// Safe to cancel.
    pub async fn connect(uri: &str) -> Result<Self> {
        Self::builder().seed(uri.parse()?).connect().await
    }

    /// Returns a builder, for several seeds or other settings.
    pub fn builder() -> EnvironmentBuilder {
        let (addressing, timeout) = (Addressing::Advertised, Duration::from_secs(10));
        EnvironmentBuilder { seeds: Vec::new(), addressing, timeout, token_provider: None }
    }

    /// Returns a builder of a producer that stores each message at least once.
    pub fn producer(&self) -> ProducerBuilder<Producer> {
        ProducerBuilder::new(&self.0, Kind::Standard, Producer::new)
    }

    /// Returns a builder of a producer that stores each message exactly once. It needs permission
    /// to read the stream too.
    pub fn deduplicating_producer(&self, name: &str) -> ProducerBuilder<DeduplicatingProducer> {
        ProducerBuilder::new(&self.0, Kind::Named(name.into()), Producer::new)
    }

    /// Returns a builder of a producer that packs up to `size` messages into each entry, and stores
    /// each message at least once.
    pub fn sub_batch_producer(
        &self,
        size: u16,
        compression: Compression,
    ) -> ProducerBuilder<SubBatchProducer> {
        ProducerBuilder::new(&self.0, Kind::SubBatch { size, compression }, Producer::new)
    }

    /// Returns a builder of a consumer.
    pub fn consumer(&self) -> ConsumerBuilder {
        ConsumerBuilder::new(&self.0)
    }

    /// Creates a stream, or returns `false` if it exists with the same settings.
    ///
    /// If cancelled, the stream may still be created.
    pub async fn create_stream(&self, stream: &str, options: &StreamOptions) -> Result<bool> {
        check_new_stream(stream)?;
        for &locator in options.locators() {
            let arguments = options.encode(locator)?;
            let (name, arguments) = (stream.into(), arguments.view());
            let created =
                self.0.ask(command::Create { correlation_id: 0, stream: name, arguments });
            let created =
                none_if_refused(ResponseCode::STREAM_ALREADY_EXISTS, stream, created.await);
            let code = ResponseCode::PRECONDITION_FAILED;
            if let Some(created) = none_if_refused(code, stream, created)? {
                return Ok(created.is_some());
            }
        }
        let why = "the broker refused these settings: the stream probably exists with others";
        Err(Error::refused(ResponseCode::PRECONDITION_FAILED, why).about(stream))
    }

    /// Deletes a stream, or returns `false` if there is none.
    ///
    /// If cancelled, the stream may still be deleted.
    pub async fn delete_stream(&self, stream: &str) -> Result<bool> {
        let deleted = self.0.ask(command::Delete { correlation_id: 0, stream: stream.into() });
        Ok(none_if_refused(ResponseCode::STREAM_DOES_NOT_EXIST, stream, deleted.await)?.is_some())
    }

    /// Creates a super stream with a partition `NAME-KEY` for each binding key, or returns `false` if
    /// it exists with those partitions. For routing by hash the keys are by convention `0..n`. It
    /// needs RabbitMQ 3.13.
    ///
    /// It is an error if the super stream has other partitions, if another exchange has its name,
    /// or if another queue has a partition's. Two clients that create it at the same moment can
    /// leave it in that state.
    ///
    /// If cancelled, the super stream may still be created.
    pub async fn create_super_stream(
        &self,
        name: &str,
        binding_keys: impl IntoIterator<Item: ToString>,
        options: &StreamOptions,
    ) -> Result<bool> {
        check_new_stream(name)?;
        let (mut partitions, mut keys) = (StringsBuf::new(), StringsBuf::new());
        let mut seen = HashSet::new();
        for key in binding_keys {
            let key = key.to_string();
            let partition = format!("{name}-{key}");
            check_new_stream(&partition)?;
            partitions.push(partition.as_str())?;
            keys.push(key.as_str())?;
            // Each key names a partition, so equal keys would create one stream twice.
            if !seen.insert(partition.clone()) {
                return Err(Error::invalid("its binding key is listed twice").about(&partition));
            }
        }
        if seen.is_empty() {
            return Err(Error::invalid("a super stream needs a partition").about(name));
        }
        let arguments = options.encode(options.locators()[0])?;
        let created = self.0.ask(command::CreateSuperStream {
            correlation_id: 0,
            super_stream: name.into(),
            partitions: partitions.view(),
            binding_keys: keys.view(),
            arguments: arguments.view(),
        });
        if none_if_refused(ResponseCode::STREAM_ALREADY_EXISTS, name, created.await)?.is_some() {
            return Ok(true);
        }
        self.check_partitions(name, &seen).await.map(|()| false)
    }

    /// Checks that an existing super stream has the `wanted` partitions. The broker answers
    /// "already exists" for any conflict of names.
    async fn check_partitions(&self, name: &str, wanted: &HashSet<String>) -> Result<()> {
        // Someone else may be creating it. The bindings come last, so wait while it makes progress.
        let (mut backoff, mut idle, mut made) = (Backoff::new(), 0, 0);
        let why = loop {
            let found = match self.0.partitions(name).await {
                Err(error) if error.kind() == ErrorKind::StreamNotFound => Vec::new(),
                found => found?,
            };
            let streams = self.0.count_existing(wanted).await?;
            // A broker may list any queue that is bound to the exchange as a partition.
            if streams == wanted.len() && HashSet::from_iter(found.iter().cloned()) == *wanted {
                return Ok(());
            }
            let now = streams + found.len();
            (idle, made) = if now > made { (0, now) } else { (idle + 1, made) };
            // Seven pauses come to about a second, which is ample for one more partition.
            if idle >= 7 || found.iter().any(|partition| !wanted.contains(partition)) {
                break match self.0.count_existing(&found.iter().cloned().collect()).await? == 0 {
                    true => "it is no super stream, but an exchange has its name or a queue has a \
                             partition's"
                        .into(),
                    false => format!("it exists with other partitions: {}", found.join(", ")),
                };
            }
            backoff.wait().await;
        };
        Err(Error::refused(ResponseCode::STREAM_ALREADY_EXISTS, why).about(name))
    }

    /// Deletes a super stream and its partitions, or returns `false` if there is none. It needs
    /// RabbitMQ 3.13.
    ///
    /// If cancelled, the super stream may still be deleted.
    pub async fn delete_super_stream(&self, name: &str) -> Result<bool> {
        let request = command::DeleteSuperStream { correlation_id: 0, super_stream: name.into() };
        Ok(none_if_refused(ResponseCode::STREAM_DOES_NOT_EXIST, name, self.0.ask(request).await)?
            .is_some())
    }

    /// Returns a super stream's partitions, in the order that routing by hash counts them. One with
    /// several binding keys is listed once for each.
    ///
    /// Safe to cancel.
    pub async fn partitions(&self, super_stream: &str) -> Result<Vec<String>> {
        self.0.partitions(super_stream).await
    }

    /// Returns the ids of a stream's first and last chunks. It needs RabbitMQ 3.11.
    ///
    /// Safe to cancel.
    pub async fn stats(&self, stream: &str) -> Result<StreamStats> {
        let request = command::StreamStats { correlation_id: 0, stream: stream.into() };
        let response = self.0.ask(request).await.map_err(|error| error.about(stream))?;
        Ok(StreamStats::new(response.view().stats))
    }

    /// Returns the offset stored under a consumer's name.
    ///
    /// Safe to cancel.
    pub async fn stored_offset(&self, name: &str, stream: &str) -> Result<Option<u64>> {
        check_name("a consumer's name", name)?;
        self.0.stored_offset(name, stream).await
    }

    /// Stores the last processed offset under a consumer's name, and waits until it can be read
    /// back. A leader that fails just then can still lose it.
    ///
    /// If cancelled, the offset may still be stored.
    pub async fn store_offset(&self, name: &str, stream: &str, offset: u64) -> Result<()> {
        check_name("a consumer's name", name)?;
        self.0.store_offset(name, stream, offset).await
    }

    /// Replaces the password or token, on the connections that are open and for those to come.
    ///
    /// The secret is first tried on a new connection. If the broker refuses it, that is the error
    /// and nothing has changed. If no node can be reached, it is taken untried. A connection that
    /// cannot be renewed, as before RabbitMQ 3.13, is replaced, like one that failed.
    ///
    /// If cancelled, some connections may keep the old secret.
    pub async fn update_secret(&self, secret: impl AsRef<[u8]>) -> Result<()> {
        self.0.update_secret(secret.as_ref()).await
    }

    /// Closes the connection for queries. Producers and consumers are closed on their own, and any
    /// later query opens it again. Nothing is pending on it, so there is no failure to report.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(&self) {
        self.0.close().await;
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").field("seeds", &self.0.dialer.seeds).finish_non_exhaustive()
    }
}

/// The settings of an [`Environment`].
#[derive(Clone)]
#[must_use]
pub struct EnvironmentBuilder {
    seeds: Vec<Options>,
    addressing: Addressing,
    token_provider: Option<TokenProvider>,
    timeout: Duration,
}

impl EnvironmentBuilder {
    /// Adds a node to make first contact with; parse one from a URI. The first seed's login, TLS
    /// and limits also serve for the nodes that are discovered. Heartbeats default to 10 seconds.
    /// The environment's [`timeout`](Self::timeout) replaces the seed's.
    pub fn seed(mut self, seed: Options) -> Self {
        self.seeds.push(seed);
        self
    }

    /// Translates the addresses that nodes advertise into ones that can be reached from here. A
    /// single node does not need this, because it is reached through its seed. It replaces
    /// [`load_balancer`](Self::load_balancer).
    pub fn map_addresses(self, map: impl Fn(Address) -> Address + Send + Sync + 'static) -> Self {
        Self { addressing: Addressing::Mapped(Arc::new(map)), ..self }
    }

    /// Treats the seeds as a load balancer: dials only them, up to `attempts` times in a row, until
    /// the wanted node answers. Several times the number of nodes is a good number. It replaces
    /// [`map_addresses`](Self::map_addresses).
    pub fn load_balancer(self, attempts: usize) -> Self {
        Self { addressing: Addressing::Balanced { attempts: attempts.max(1) }, ..self }
    }

    /// Logs in with tokens from `provider` instead of the seeds' password.
    ///
    /// The provider is called on connecting, and again when half of a token's lifetime has passed
    /// or a login is refused. Each new token is [applied](Environment::update_secret) to the open
    /// connections. A call that fails or outlasts the [`timeout`](Self::timeout) is an error of
    /// [`connect`](Self::connect) the first time, and is logged and retried after that.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use harewire_streams::{Environment, Token};
    /// # async fn request_access_token() -> std::io::Result<(String, u64)> { Ok(("token".into(), 3600)) }
    /// let builder = Environment::builder().token_provider(|| async {
    ///     let (access_token, expires_in) = request_access_token().await?;
    ///     Ok(Token::new(access_token, Duration::from_secs(expires_in)))
    /// });
    /// ```
    pub fn token_provider<F>(mut self, provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, Box<dyn std::error::Error + Send + Sync>>>,
        F: Send + 'static,
    {
        self.token_provider = Some(TokenProvider::new(provider));
        self
    }

    /// Sets how long a node may take to connect, answer or confirm anything before it counts as
    /// failed. Default: 10 seconds. Less recovers sooner, and mistakes a busy node for a dead one.
    /// Keep it above the three seconds for which brokers hold back a refused login.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: bounded(timeout), ..self }
    }

    /// Connects to the first seed that answers, trying each once. A refused virtual host is tried
    /// again until the [`timeout`](Self::timeout), since brokers answer a connection limit alike.
    ///
    /// Safe to cancel.
    pub async fn connect(mut self) -> Result<Environment> {
        if self.seeds.is_empty() || self.timeout.is_zero() {
            return Err(Error::invalid("an environment needs a seed, and a timeout above zero"));
        }
        for seed in &mut self.seeds {
            // Credit and the producers' windows bound what can wait, and one partition's chunks must
            // not hold up the others.
            (seed.timeout, seed.event_buffer) = (self.timeout, usize::MAX);
            seed.connect_timeout = seed.connect_timeout.min(self.timeout);
            seed.handshake.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        }
        let tokens = Tokens::start(self.token_provider, self.timeout).await;
        let dialer = Dialer::new(self.seeds, self.addressing, tokens.map_err(Error::unavailable)?);
        let cluster = Cluster::new(dialer, self.timeout);
        retry(self.timeout, Error::is_virtual_host_refused, || cluster.locator()).await?;
        Ok(Environment(cluster))
    }
}

impl fmt::Debug for EnvironmentBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EnvironmentBuilder").field("seeds", &self.seeds).finish_non_exhaustive()
    }
}
