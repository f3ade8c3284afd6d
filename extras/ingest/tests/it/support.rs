//! Tables to test with, a plain client to look at them, and a sink that remembers.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use harewire_client::amqp::{Channel, Connection, Event, Events, Message};
use harewire_client::codec::amqp::{
    ConfirmTracker, PropertiesBuf, PropertyFields, Table, basic, confirm, queue,
};
use harewire_ingest::{Error, Reader, Settings, Summary};
use harewire_testbed::{shared, unique_name};
use serde::{Deserialize, Serialize};
use tokio::{sync::oneshot, task::JoinHandle};

pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Row {
    pub(crate) n: u32,
}

pub(crate) fn rows(numbers: Range<u32>) -> impl Iterator<Item = Row> {
    numbers.map(|n| Row { n })
}

pub(crate) fn all(numbers: Range<u32>) -> Vec<u32> {
    numbers.collect()
}

/// A new table on the shared node, with the given settings.
pub(crate) fn table(given: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::new("t", unique_name("ingest"));
    settings.set("uri", &shared().amqp_uri()).unwrap();
    settings.flush_interval = Duration::from_millis(20);
    settings.connection.timeout = PATIENCE;
    settings.shutdown_timeout = PATIENCE;
    with(&settings, given)
}

pub(crate) fn with(settings: &Settings, given: &[(&str, &str)]) -> Settings {
    let mut settings = settings.clone();
    given.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
    settings
}

/// The name of one of the table's queues, or with `shards` of its exchange.
pub(crate) fn name(settings: &Settings, last: impl std::fmt::Display) -> String {
    format!("harewire:{}:{}:{last}", settings.exchange_name, settings.table)
}

pub(crate) async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let outcome = tokio::time::timeout(PATIENCE, waiting).await;
    outcome.unwrap_or_else(|_| panic!("timed out waiting until {what}"));
}

/// Some other application on the broker.
pub(crate) struct Client {
    pub(crate) connection: Connection,
    pub(crate) channel: Channel,
    events: Events,
    unconfirmed: ConfirmTracker,
}

impl Client {
    pub(crate) async fn new(settings: &Settings) -> Self {
        let (connection, events) = Connection::connect(&settings.connection).await.unwrap();
        let channel = connection.open_channel().await.unwrap();
        channel.call(confirm::Select::default()).await.unwrap();
        Self { connection, channel, events, unconfirmed: ConfirmTracker::new() }
    }

    pub(crate) async fn publish(
        &mut self,
        to: &str,
        key: &str,
        fields: PropertyFields<'_>,
        body: &str,
    ) {
        let publish =
            basic::Publish { exchange: to.into(), routing_key: key.into(), ..Default::default() };
        let properties = PropertiesBuf::new(&fields).unwrap();
        let number = self.channel.publish(publish, &properties, body.as_bytes()).await.unwrap();
        self.unconfirmed.handle_publish(number.unwrap(), ()).unwrap();
    }

    pub(crate) async fn publish_row(&mut self, to: &str, key: &str, headers: Table<'_>, n: u32) {
        let id = format!("id-{n}");
        let (message_id, headers) = (Some(id.as_str().into()), Some(headers));
        let fields = PropertyFields { message_id, headers, ..Default::default() };
        self.publish(to, key, fields, &format!("{{\"n\":{n}}}")).await;
    }

    /// Sends these bodies, with no id, to the first shard of a table, and waits for the confirms.
    pub(crate) async fn send(&mut self, settings: &Settings, bodies: &[&str]) {
        for body in bodies {
            self.publish(&settings.exchange_name, "1", PropertyFields::default(), body).await;
        }
        self.confirmed().await;
    }

    pub(crate) async fn confirmed(&mut self) {
        while !self.unconfirmed.is_empty() {
            match self.events.next().await.unwrap() {
                Event::Confirm(confirm) if confirm.ack => {
                    self.unconfirmed.handle_confirm(confirm.delivery_tag, confirm.multiple);
                }
                other => panic!("{other:?}"),
            }
        }
    }

    /// A queue's ready messages and its consumers.
    pub(crate) async fn look(&self, name: &str) -> (u32, u32) {
        let look = queue::Declare { queue: name.into(), passive: true, ..Default::default() };
        let answer = self.channel.call(look).await.unwrap();
        (answer.view().message_count, answer.view().consumer_count)
    }

    /// The messages in a queue that nobody reads any more.
    pub(crate) async fn left_in(&self, name: &str) -> u32 {
        until("the consumers have gone", async || self.look(name).await.1 == 0).await;
        self.look(name).await.0
    }

    pub(crate) async fn depths(&self, settings: &Settings, shards: usize) -> Vec<u32> {
        let mut depths = Vec::new();
        for number in 1..=shards {
            depths.push(self.left_in(&name(settings, number)).await);
        }
        depths
    }

    pub(crate) async fn get(&self, name: &str) -> Option<Message<basic::GetOk<'static>>> {
        let get = basic::Get { queue: name.into(), no_ack: true, ..Default::default() };
        self.channel.call(get).await.unwrap().into_message()
    }
}

/// A reader that is running.
pub(crate) struct Running {
    batches: Arc<Mutex<Vec<Vec<u32>>>>,
    notices: Arc<Mutex<Vec<String>>>,
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<Result<Summary, Error>>,
}

impl Running {
    pub(crate) async fn start(settings: &Settings) -> Self {
        Self::behind(Reader::open(settings).await.unwrap(), |_| async { Ok(()) })
    }

    /// The sink takes a batch once `gate` has let it pass.
    pub(crate) fn behind<F: Future<Output = Result<(), &'static str>> + Send + 'static>(
        reader: Reader,
        gate: impl Fn(&[u32]) -> F + Clone + Send + 'static,
    ) -> Self {
        let (batches, notices) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<Mutex<Vec<_>>>::default());
        let (stored, noted) = (batches.clone(), notices.clone());
        let reader = reader.on_notice(move |notice| noted.lock().unwrap().push(notice.to_string()));
        let sink = move |rows: Vec<Row>| {
            let batch: Vec<_> = rows.iter().map(|row| row.n).collect();
            let (passed, stored) = (gate(&batch), stored.clone());
            async move { passed.await.map(|()| stored.lock().unwrap().push(batch)) }
        };
        let (stop, stopped) = oneshot::channel();
        let task =
            tokio::spawn(reader.run_deserialized(sink, async { stopped.await.unwrap_or(()) }));
        Self { batches, notices, stop: Some(stop), task }
    }

    pub(crate) fn batches(&self) -> Vec<Vec<u32>> {
        self.batches.lock().unwrap().clone()
    }

    pub(crate) fn rows(&self) -> Vec<u32> {
        let mut rows = self.batches().concat();
        rows.sort_unstable();
        rows
    }

    pub(crate) fn distinct(&self) -> Vec<u32> {
        let mut rows = self.rows();
        rows.dedup();
        rows
    }

    pub(crate) fn notices(&self, words: &str) -> usize {
        self.notices.lock().unwrap().iter().filter(|notice| notice.contains(words)).count()
    }

    pub(crate) async fn has(&self, count: usize) {
        until("the rows have come", async || self.distinct().len() >= count).await;
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.task.is_finished()
    }

    pub(crate) async fn stop(&mut self) -> Result<Summary, Error> {
        self.stop = None;
        self.ended().await
    }

    pub(crate) async fn ended(&mut self) -> Result<Summary, Error> {
        tokio::time::timeout(PATIENCE, &mut self.task).await.expect("the run goes on").unwrap()
    }
}

/// Reads `count` rows, and gives every row that the sink took. The table's queues must then be empty.
pub(crate) async fn drain(settings: &Settings, count: usize, shards: usize) -> Vec<u32> {
    let mut running = Running::start(settings).await;
    running.has(count).await;
    running.stop().await.unwrap();
    assert_eq!(Client::new(settings).await.depths(settings, shards).await, vec![0; shards]);
    running.rows()
}

/// Reads the table until it is empty, and returns its rows in order.
pub(crate) async fn read_all(settings: &Settings) -> Vec<u32> {
    let reader = Reader::open(settings).await.unwrap().until_empty();
    let mut running = Running::behind(reader, |_| async { Ok(()) });
    running.ended().await.unwrap();
    running.rows()
}
