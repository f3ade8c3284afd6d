//! A TCP relay that injects faults.

mod forward;

use std::collections::HashMap;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

pub use self::forward::Direction;
use self::forward::{Flow, Shared};
use crate::node::uri;

/// Forwards connections from a free loopback port to a server, and misbehaves on request.
///
/// It runs on its own threads, so it works whatever the test's runtime is doing. Settings apply to
/// all connections, present and future, so use a separate relay to disturb only one client.
/// Dropping the relay cuts every connection.
pub struct Relay {
    addr: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

impl Relay {
    /// Starts a relay to `server`.
    pub fn to(server: SocketAddr) -> Self {
        let relay = Self::unconnected();
        relay.redirect(server);
        relay
    }

    /// A relay that refuses connections until it is told its server.
    pub(crate) fn unconnected() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("no free loopback port");
        let addr = listener.local_addr().expect("a bound socket has an address");
        let shared = Arc::new(Shared::default());
        let acceptor = thread::spawn({
            let shared = Arc::clone(&shared);
            move || shared.accept(&listener)
        });
        Self { addr, shared, acceptor: Some(acceptor) }
    }

    /// Where clients connect.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The `amqp://` URI of the relay, with the default login and virtual host.
    pub fn amqp_uri(&self) -> String {
        uri("amqp", self.addr)
    }

    /// The `rabbitmq-stream://` URI of the relay, with the default login and virtual host.
    pub fn stream_uri(&self) -> String {
        uri("rabbitmq-stream", self.addr)
    }

    /// Sends new connections to another server.
    pub fn redirect(&self, server: SocketAddr) {
        self.redirect_in_turn(&[server]);
    }

    /// Sends each new connection to the next of `servers`, as a load balancer does.
    pub fn redirect_in_turn(&self, servers: &[SocketAddr]) {
        self.shared.update(|state| state.servers = servers.to_vec());
    }

    /// Closes new connections as soon as they are made. The port stays bound, so that nothing else
    /// can take it: `connect` succeeds, and the first read fails or ends.
    pub fn refuse(&self) {
        self.shared.update(|state| state.refusing = true);
    }

    /// Forwards new connections again.
    pub fn accept(&self) {
        self.shared.update(|state| state.refusing = false);
    }

    /// Cuts every open connection now. Bytes on their way may be lost.
    pub fn cut(&self) {
        self.shared.update(|state| state.cut_all());
    }

    /// Lets `bytes` more pass, summed over connections, and cuts the one that carries the last of
    /// them (with 0, the next that has anything to carry).
    ///
    /// This and the other conditional cuts happen once, and a direction holds one at a time. The
    /// receiver gets every byte before the cut and then the end of the stream.
    pub fn cut_after(&self, direction: Direction, bytes: usize) {
        let mut left = bytes;
        self.cut_when(direction, move |read| {
            let cut_at = (left <= read.len()).then_some(left);
            left = left.saturating_sub(read.len());
            cut_at
        });
    }

    /// Cuts the first connection that goes on to carry `pattern`, in place of its last byte, so
    /// the receiver never sees it whole. The pattern is found however it is split over reads.
    #[track_caller]
    pub fn cut_on(&self, direction: Direction, pattern: &[u8]) {
        assert!(!pattern.is_empty(), "the pattern is empty");
        // The last bytes of each connection, where the pattern may have begun.
        let (pattern, mut tails) = (pattern.to_vec(), HashMap::<_, Vec<u8>>::new());
        let trigger = move |connection, read: &[u8]| {
            let tail = tails.entry(connection).or_default();
            let earlier = tail.len();
            tail.extend_from_slice(read);
            let found = tail.windows(pattern.len()).position(|window| window == pattern);
            tail.drain(..tail.len().saturating_sub(pattern.len() - 1));
            found.map(|at| at + pattern.len() - 1 - earlier)
        };
        self.flow(direction, |flow| flow.trigger = Some(Box::new(trigger)));
    }

    /// Shows `predicate` each read before it is forwarded. When it returns `Some(n)`, only the
    /// first `n` bytes of that read pass and the connection is cut.
    ///
    /// Reads need not align with frames. The predicate must not call the relay.
    pub fn cut_when(
        &self,
        direction: Direction,
        mut predicate: impl FnMut(&[u8]) -> Option<usize> + Send + 'static,
    ) {
        self.flow(direction, |flow| flow.trigger = Some(Box::new(move |_, read| predicate(read))));
    }

    /// Withdraws a conditional cut that has not happened.
    pub fn cancel_cut(&self, direction: Direction) {
        self.flow(direction, |flow| flow.trigger = None);
    }

    /// Holds back what is sent from now on, and the sender's close too. The relay stops reading,
    /// so the sender blocks once the socket buffers are full.
    pub fn stall(&self, direction: Direction) {
        self.flow(direction, |flow| flow.stalled = true);
    }

    /// Ends a stall. Nothing is lost.
    pub fn resume(&self, direction: Direction) {
        self.flow(direction, |flow| flow.stalled = false);
    }

    /// Forwards in writes of at most `bytes`, each a TCP segment of its own; `usize::MAX` undoes
    /// it. A slow receiver may still get several in one read.
    #[track_caller]
    pub fn split(&self, direction: Direction, bytes: usize) {
        assert!(bytes > 0, "a write holds at least one byte");
        self.flow(direction, |flow| flow.largest_write = Some(bytes));
    }

    /// Keeps a copy of everything forwarded from now on, for [`recorded`](Self::recorded).
    pub fn record(&self) {
        self.shared.update(|state| state.recording = true);
    }

    /// What was recorded in a direction: an entry for each connection, oldest first.
    pub fn recorded(&self, direction: Direction) -> Vec<Vec<u8>> {
        let state = self.shared.lock();
        state
            .connections
            .iter()
            .map(|connection| connection.recorded[direction as usize].clone())
            .collect()
    }

    /// How many bytes have been forwarded. It includes every byte that a receiver has seen.
    pub fn bytes(&self, direction: Direction) -> u64 {
        self.shared.lock().flows[direction as usize].bytes
    }

    /// How many connections have been forwarded, open or not.
    pub fn connections(&self) -> usize {
        self.shared.lock().connections.len()
    }

    /// How many connections have been neither cut nor closed by both ends.
    pub fn open_connections(&self) -> usize {
        self.shared.lock().connections.iter().filter(|connection| connection.is_open()).count()
    }

    /// How many connections were turned away, on request or because the server was down.
    pub fn refused(&self) -> usize {
        self.shared.lock().refused
    }

    /// How many connections the relay has cut: the proof that a fault took place.
    pub fn cuts(&self) -> usize {
        self.shared.lock().cuts
    }

    fn flow(&self, direction: Direction, change: impl FnOnce(&mut Flow)) {
        self.shared.update(|state| change(&mut state.flows[direction as usize]));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.update(|state| {
            state.dropped = true;
            state.cut_all();
        });
        // A connection wakes the acceptor, which then sees that it should end.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.addr), self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").field("addr", &self.addr).finish_non_exhaustive()
    }
}
