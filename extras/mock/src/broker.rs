//! The handle that a test holds.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use tokio::io::DuplexStream;
use tokio::runtime::{self, Handle, Runtime};
use tokio::sync::oneshot;

use crate::clock::{self, Clock};
use crate::driver::{self, Driver};
use crate::link::Phase;
use crate::state::{Shared, State};
use crate::{Builder, Connection, ConnectionId, Protocol, Queue, Stream};

/// What an in-memory connection holds in each direction, in place of a socket's buffers.
const PIPE_SIZE: usize = 256 * 1024;

/// A running mock broker. Dropping it closes its ports and connections and ends its thread.
///
/// No method waits for a client, so all can be called from async code. They see what the broker
/// has read so far: to be sure that it has read a publish, wait for the confirm or for the answer
/// to a later request on the same connection.
pub struct Broker {
    shared: Shared,
    /// For AMQP 0-9-1 and for the Stream protocol.
    addrs: Option<[SocketAddr; 2]>,
    runtime: Handle,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// Starting and connecting.
impl Broker {
    /// Starts a broker on two free ports of 127.0.0.1, for `guest` with the password `guest`.
    pub fn start() -> io::Result<Self> {
        Self::builder().start()
    }

    /// The default options, to be changed.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn new(options: Builder) -> io::Result<Self> {
        let (mut listeners, mut addrs) = (Vec::new(), None);
        if !options.in_memory {
            let (amqp, stream) = (listen(options.amqp_port)?, listen(options.stream_port)?);
            addrs = Some([amqp.local_addr()?, stream.local_addr()?]);
            listeners = vec![(amqp, Protocol::Amqp), (stream, Protocol::Stream)];
        }
        let stream_port = addrs.map_or(0, |[_, stream]| stream.port());
        let clock = Clock::new(options.manual_clock);
        let shared = Shared::new(State::new(options.login, clock, stream_port));

        // The runtime is made and dropped on its own thread: neither may happen inside another.
        let (report, started) = mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let state = shared.clone();
        let thread =
            thread::Builder::new().name("harewire-mock".into()).spawn(move || {
                match launch(state, listeners) {
                    Ok(runtime) => {
                        let _ = report.send(Ok(runtime.handle().clone()));
                        let _ = runtime.block_on(stopped);
                    }
                    Err(error) => drop(report.send(Err(error))),
                }
            })?;
        let runtime = started.recv().map_err(io::Error::other)??;
        Ok(Self { shared, addrs, runtime, thread: Some((stop, thread)) })
    }

    /// The `amqp://` URI, with the credentials and the virtual host.
    ///
    /// # Panics
    ///
    /// If the broker was started [`in_memory`](Builder::in_memory), as do the next three methods.
    #[track_caller]
    pub fn amqp_uri(&self) -> String {
        let addr = self.amqp_addr();
        self.shared.lock().login.uri("amqp", addr)
    }

    /// The `rabbitmq-stream://` URI, with the credentials and the virtual host.
    #[track_caller]
    pub fn stream_uri(&self) -> String {
        let addr = self.stream_addr();
        self.shared.lock().login.uri("rabbitmq-stream", addr)
    }

    /// Where it listens for AMQP 0-9-1.
    #[track_caller]
    pub fn amqp_addr(&self) -> SocketAddr {
        self.addrs.expect("an in-memory broker has no address")[0]
    }

    /// Where it listens for the Stream protocol.
    #[track_caller]
    pub fn stream_addr(&self) -> SocketAddr {
        self.addrs.expect("an in-memory broker has no address")[1]
    }

    /// The client's end of a new in-memory AMQP 0-9-1 connection, ready for the handshake. Any
    /// executor can poll it.
    pub fn connect_amqp(&self) -> DuplexStream {
        self.connect(Protocol::Amqp)
    }

    /// Like [`connect_amqp`](Self::connect_amqp), for the Stream protocol.
    pub fn connect_stream(&self) -> DuplexStream {
        self.connect(Protocol::Stream)
    }

    fn connect(&self, protocol: Protocol) -> DuplexStream {
        let (client, server) = tokio::io::duplex(PIPE_SIZE);
        self.runtime.spawn(Driver::new(self.shared.clone(), protocol).run(server));
        client
    }
}

/// Looking inside. Each result is a copy, and looking changes nothing.
impl Broker {
    /// The names of the classic queues and streams, sorted.
    pub fn queue_names(&self) -> Vec<String> {
        self.shared.lock().queue_ids.keys().map(ToString::to_string).collect()
    }

    /// The classic queue of this name, if there is one.
    pub fn queue(&self, name: &str) -> Option<Queue> {
        Queue::of(&self.shared.lock(), name)
    }

    /// The stream of this name, if there is one, whichever protocol created it.
    pub fn stream(&self, name: &str) -> Option<Stream> {
        Stream::of(&self.shared.lock(), name)
    }

    /// The open connections, oldest first.
    pub fn connections(&self) -> Vec<Connection> {
        let state = self.shared.lock();
        let open = state.links.iter().filter(|(_, link)| link.phase() == Phase::Open);
        open.map(|(&id, link)| Connection::of(id, link)).collect()
    }
}

/// The clock. Expiry, retention and the times of chunks and deaths follow it. Heartbeats follow
/// real time, as the client's do.
impl Broker {
    /// The time on the broker's clock, to the millisecond.
    pub fn now(&self) -> SystemTime {
        clock::system_time(self.shared.lock().now)
    }

    /// Moves the clock forward. When this returns, all that fell due on the way has happened, in
    /// order: a message may have expired from one queue and then from the next.
    pub fn advance(&self, span: Duration) {
        self.shared.lock().advance(span);
    }
}

/// Faults.
impl Broker {
    /// Closes a connection's socket without a word, as a network fault would. When this returns,
    /// its unacknowledged messages are back in their queues. Gives `false` if it was not open.
    pub fn drop_connection(&self, id: ConnectionId) -> bool {
        let mut state = self.shared.lock();
        let is_open = state.links.get(&id).is_some_and(|link| link.phase() == Phase::Open);
        if is_open {
            state.disconnect(id, Phase::Dropped);
            state.settle();
        }
        is_open
    }

    /// Drops every connection, including those that are still opening. The ports stay open.
    pub fn drop_connections(&self) {
        let mut state = self.shared.lock();
        for id in state.links.keys().copied().collect::<Vec<_>>() {
            state.disconnect(id, Phase::Dropped);
        }
        state.settle();
    }

    /// Raises a resource alarm. From its next publish on, a connection is not read from, and an
    /// AMQP 0-9-1 client that asked for it gets `connection.blocked`. Other connections go on.
    pub fn block_publishers(&self) {
        self.shared.lock().publishers_blocked = true;
    }

    /// Ends the alarm of [`block_publishers`](Self::block_publishers).
    pub fn unblock_publishers(&self) {
        let mut state = self.shared.lock();
        state.publishers_blocked = false;
        state.links.values().for_each(|link| link.wake.notify_one());
    }

    /// Discards the next publish that asks for a confirm, and answers it with `basic.nack` or, in
    /// the Stream protocol, with a PublishError of `internal-error`. Each call adds one.
    pub fn nack_next_publish(&self) {
        self.shared.lock().nacks_due += 1;
    }

    /// Takes a stream away, as the loss of its leader would, or brings it back with its messages.
    /// Gives `false` if there is no such stream.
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
        state.settle();
        true
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("addrs", &self.addrs).finish_non_exhaustive()
    }
}

fn listen(port: u16) -> io::Result<TcpListener> {
    let addr = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let listener = TcpListener::bind(addr).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot listen on {addr}: {error}"))
    })?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn launch(shared: Shared, listeners: Vec<(TcpListener, Protocol)>) -> io::Result<Runtime> {
    let runtime = runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    let _context = runtime.enter();
    for (listener, protocol) in listeners {
        runtime.spawn(driver::accept(shared.clone(), listener.try_into()?, protocol));
    }
    runtime.spawn(driver::keep_time(shared));
    Ok(runtime)
}
