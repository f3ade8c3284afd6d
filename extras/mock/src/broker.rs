//! The handle that a test holds.

use std::fmt;
use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use harewire_codec::Protocol;
use tokio::io::DuplexStream;

use crate::clock;
use crate::connection::Phase;
use crate::engine::Shared;
use crate::ids::ConnectionId;
use crate::server::Server;
use crate::snapshot::{
    ConnectionSnapshot, ExchangeSnapshot, PublishLog, QueueSnapshot, StreamSnapshot,
};

/// A running mock broker. Dropping it closes its ports and connections and ends its thread.
///
/// No method waits for a client, so all can be called from async code. They see what the broker
/// has read so far: to be sure that it has read a publish, wait for the confirm or for the answer
/// to a later request on the same connection.
///
/// ```
/// use std::time::{Duration, UNIX_EPOCH};
///
/// let broker = harewire_mock::Broker::builder().manual_clock(UNIX_EPOCH).start()?;
/// assert!(broker.amqp_uri().starts_with("amqp://guest:guest@127.0.0.1:"));
///
/// // Whatever expires within an hour has done so when this returns.
/// broker.advance(Duration::from_secs(3600));
/// assert_eq!(broker.now(), UNIX_EPOCH + Duration::from_secs(3600));
/// # Ok::<(), std::io::Error>(())
/// ```
#[must_use = "dropping the broker stops it"]
pub struct Broker {
    pub(crate) shared: Shared,
    /// For AMQP 0-9-1 and for the Stream protocol.
    pub(crate) addrs: Option<[SocketAddr; 2]>,
    pub(crate) server: Server,
}

/// Connecting.
impl Broker {
    /// The `amqp://` URI, with the credentials and the virtual host.
    ///
    /// # Panics
    ///
    /// If the broker was started [`in_memory`](crate::BrokerBuilder::in_memory).
    #[track_caller]
    pub fn amqp_uri(&self) -> String {
        self.uri("amqp", self.amqp_addr())
    }

    /// The `rabbitmq-stream://` URI, with the credentials and the virtual host.
    ///
    /// # Panics
    ///
    /// If the broker was started [`in_memory`](crate::BrokerBuilder::in_memory).
    #[track_caller]
    pub fn stream_uri(&self) -> String {
        self.uri("rabbitmq-stream", self.stream_addr())
    }

    fn uri(&self, scheme: &str, addr: SocketAddr) -> String {
        let options = &self.shared.lock().options;
        let authority = match &options.advertised_host {
            Some(ipv6) if ipv6.contains(':') => format!("[{ipv6}]:{}", addr.port()),
            Some(host) => format!("{host}:{}", addr.port()),
            None => addr.to_string(),
        };
        options.login.uri(scheme, &authority)
    }

    /// Where it listens for AMQP 0-9-1. If that is on every address, this is the loopback one.
    ///
    /// # Panics
    ///
    /// If the broker was started [`in_memory`](crate::BrokerBuilder::in_memory).
    #[track_caller]
    pub fn amqp_addr(&self) -> SocketAddr {
        self.addrs.expect("an in-memory broker has no address")[0]
    }

    /// Like [`amqp_addr`](Self::amqp_addr), for the Stream protocol.
    ///
    /// # Panics
    ///
    /// If the broker was started [`in_memory`](crate::BrokerBuilder::in_memory).
    #[track_caller]
    pub fn stream_addr(&self) -> SocketAddr {
        self.addrs.expect("an in-memory broker has no address")[1]
    }

    /// The client's end of a new in-memory AMQP 0-9-1 connection, ready for the handshake. Any
    /// executor can poll it.
    pub fn connect_amqp(&self) -> DuplexStream {
        self.server.connect(&self.shared, Protocol::Amqp)
    }

    /// Like [`connect_amqp`](Self::connect_amqp), for the Stream protocol.
    pub fn connect_stream(&self) -> DuplexStream {
        self.server.connect(&self.shared, Protocol::Stream)
    }
}

/// Inspection. Each result is a copy, and taking it does not change the broker.
impl Broker {
    /// The names of the classic and quorum queues, sorted.
    pub fn queue_names(&self) -> Vec<String> {
        self.names(false)
    }

    /// The names of the streams, sorted. A super stream shows as its partitions.
    pub fn stream_names(&self) -> Vec<String> {
        self.names(true)
    }

    fn names(&self, of_streams: bool) -> Vec<String> {
        let state = self.shared.lock();
        let wanted = |id| state.queues[id].is_stream() == of_streams;
        state
            .queue_ids
            .iter()
            .filter(|(_, id)| wanted(*id))
            .map(|(name, _)| name.to_string())
            .collect()
    }

    /// The classic or quorum queue of this name, if there is one.
    pub fn queue(&self, name: &str) -> Option<QueueSnapshot> {
        QueueSnapshot::of(&self.shared.lock(), name)
    }

    /// The stream of this name, if there is one, whichever protocol created it.
    pub fn stream(&self, name: &str) -> Option<StreamSnapshot> {
        StreamSnapshot::of(&self.shared.lock(), name)
    }

    /// The names of the exchanges, sorted. They include the built-in ones, starting with the
    /// default exchange, whose name is empty.
    pub fn exchange_names(&self) -> Vec<String> {
        self.shared.lock().exchanges.names().map(ToString::to_string).collect()
    }

    /// The exchange of this name with its bindings, if there is one.
    pub fn exchange(&self, name: &str) -> Option<ExchangeSnapshot> {
        ExchangeSnapshot::of(&self.shared.lock(), name)
    }

    /// The latest AMQP 0-9-1 publishes, each with the queues that it reached.
    pub fn publishes(&self) -> PublishLog {
        PublishLog::of(&self.shared.lock().history)
    }

    /// The open connections, oldest first.
    pub fn connections(&self) -> Vec<ConnectionSnapshot> {
        let state = self.shared.lock();
        let open =
            state.connections.iter().filter(|(_, connection)| connection.phase() == Phase::Open);
        open.map(|(&id, connection)| ConnectionSnapshot::of(id, connection)).collect()
    }
}

/// The clock. Expiry, retention, consumer timeouts and the times of chunks and deaths follow it.
/// Heartbeats follow real time, as the client's do.
impl Broker {
    /// The time on the broker's clock, to the millisecond.
    pub fn now(&self) -> SystemTime {
        clock::system_time(self.shared.lock().now)
    }

    /// Moves the clock forward. When this returns, every timer up to the new time has fired, in
    /// order: a message may have expired from one queue and then from the next.
    pub fn advance(&self, span: Duration) {
        self.shared.lock().advance(span);
    }
}

/// Faults.
impl Broker {
    /// Closes a connection's socket without notice, as a network fault would. When this returns,
    /// its unacknowledged messages are back in their queues. Returns `false` if it was not open.
    pub fn drop_connection(&self, id: ConnectionId) -> bool {
        let mut state = self.shared.lock();
        let is_open =
            state.connections.get(&id).is_some_and(|connection| connection.phase() == Phase::Open);
        if is_open {
            state.disconnect(id, Phase::Dropped);
            state.run_pending();
        }
        is_open
    }

    /// Drops every connection, including those that are still opening. The ports stay open.
    pub fn drop_connections(&self) {
        let mut state = self.shared.lock();
        for id in state.connections.keys().copied().collect::<Vec<_>>() {
            state.disconnect(id, Phase::Dropped);
        }
        state.run_pending();
    }

    /// Restarts the broker in an orderly way. When this returns it accepts connections again, on
    /// the same ports.
    ///
    /// AMQP 0-9-1 connections are closed with 320, and Stream connections are dropped. Queues that
    /// are not durable are deleted, and so are auto-delete queues that had a consumer. A classic
    /// queue loses every message that was not published with delivery mode 2. Exchanges, quorum
    /// queues and streams keep everything. Unacknowledged messages that survive are requeued.
    ///
    /// The clock, the log of publishes and the other injected faults are not affected.
    pub fn restart(&self) {
        self.shared.lock().restart();
    }

    /// Raises a resource alarm. From its next publish on, a connection is not read from, and an
    /// AMQP 0-9-1 client that asked for it gets `connection.blocked`. Other connections go on,
    /// but a new Stream publisher is refused with `precondition-failed`.
    pub fn block_publishers(&self) {
        self.shared.lock().publishers_blocked = true;
    }

    /// Ends the alarm of [`block_publishers`](Self::block_publishers).
    pub fn unblock_publishers(&self) {
        let mut state = self.shared.lock();
        state.publishers_blocked = false;
        state.connections.values().for_each(|connection| connection.wake.notify_one());
    }

    /// Discards the next publish that asks for a confirm, and answers it with `basic.nack` or, in
    /// the Stream protocol, with a PublishError of `internal-error`. Each call adds one.
    pub fn nack_next_publish(&self) {
        self.shared.lock().nacks_due += 1;
    }

    /// Takes a stream away, as the loss of its leader would, or brings it back with its messages.
    /// Returns `false` if there is no such stream.
    ///
    /// Stream clients get a MetadataUpdate, lose their publishers and subscriptions, and are told
    /// `stream-not-available` meanwhile. Over AMQP 0-9-1 publishes are nacked and consumers wait.
    pub fn set_stream_available(&self, name: &str, available: bool) -> bool {
        let mut state = self.shared.lock();
        let Some(&id) = state.queue_ids.get(name.as_bytes()) else { return false };
        let Some(log) = state.log_mut(id) else { return false };
        log.available = available;
        if !available {
            state.detach_stream_clients(id);
        }
        state.dirty.insert(id);
        state.run_pending();
        true
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("addrs", &self.addrs).finish_non_exhaustive()
    }
}
