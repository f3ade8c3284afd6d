//! The relay's threads and the state that they share: one accepts, and two serve each connection.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

/// Which way bytes travel through a [`Relay`](super::Relay).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the client to the server.
    ToServer,
    /// From the server to the client.
    ToClient,
}

#[derive(Default)]
pub(super) struct Shared {
    state: Mutex<State>,
    /// Wakes stalled threads.
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) servers: Vec<SocketAddr>,
    pub(super) refusing: bool,
    pub(super) recording: bool,
    pub(super) dropped: bool,
    pub(super) flows: [Flow; 2],
    pub(super) connections: Vec<Connection>,
    pub(super) refused: usize,
    pub(super) cuts: usize,
}

/// One direction of all connections.
#[derive(Default)]
pub(super) struct Flow {
    pub(super) stalled: bool,
    pub(super) largest_write: Option<usize>,
    pub(super) trigger: Option<Trigger>,
    pub(super) bytes: u64,
}

/// One connection. Arrays are indexed by direction.
#[derive(Default)]
pub(super) struct Connection {
    /// The socket that each direction writes to, while the connection is open.
    sinks: Option<Arc<[TcpStream; 2]>>,
    ended: [bool; 2],
    pub(super) recorded: [Vec<u8>; 2],
}

/// Takes a connection's index and a read, and returns where in that read to cut, if at all.
pub(super) type Trigger = Box<dyn FnMut(usize, &[u8]) -> Option<usize> + Send>;

impl Shared {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        // A predicate that panicked must not turn the relay's drop into an abort.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    pub(super) fn accept(self: Arc<Self>, listener: &TcpListener) {
        for client in listener.incoming() {
            // Connecting on loopback is quick, and under the lock no `cut` can miss a connection.
            let mut state = self.lock();
            if state.dropped {
                return;
            }
            let Ok(client) = client else { continue };
            let Some(server) = state.next_server().and_then(|addr| TcpStream::connect(addr).ok())
            else {
                state.refused += 1;
                continue;
            };
            let sinks = Arc::new([server, client]);
            let id = state.connections.len();
            state
                .connections
                .push(Connection { sinks: Some(Arc::clone(&sinks)), ..Connection::default() });
            for direction in [Direction::ToServer, Direction::ToClient] {
                let (shared, sinks) = (Arc::clone(&self), Arc::clone(&sinks));
                thread::spawn(move || shared.pump(id, direction as usize, &sinks));
            }
        }
    }

    /// Serves direction `way` of connection `id` to its end.
    fn pump(&self, id: usize, way: usize, sinks: &[TcpStream; 2]) {
        let (mut source, sink) = (&sinks[1 - way], &sinks[way]);
        let _ = sink.set_nodelay(true);
        let _ = self.forward(id, way, source, sink);
        self.update(|state| {
            let connection = &mut state.connections[id];
            connection.ended[way] = true;
            if connection.ended == [true; 2] {
                connection.sinks = None;
            }
        });
        let _ = sink.shutdown(Shutdown::Write);
        // Closing a socket with unread input resets it, which can destroy what was sent just
        // before. So after a cut, input is discarded until the peer closes.
        if self.lock().connections[id].sinks.is_none() {
            let _ = io::copy(&mut source, &mut io::sink());
        }
    }

    fn forward(
        &self,
        id: usize,
        way: usize,
        mut source: &TcpStream,
        mut sink: &TcpStream,
    ) -> io::Result<()> {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let len = match source.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.unwrap_or(0),
            };
            let mut state = self
                .changed
                .wait_while(self.lock(), |s| s.flows[way].stalled && s.connections[id].is_open())
                .unwrap_or_else(PoisonError::into_inner);
            if len == 0 || !state.connections[id].is_open() {
                return Ok(());
            }
            let (passing, cut) = state.admit(id, way, &buffer[..len]);
            let largest_write = state.flows[way].largest_write.unwrap_or(usize::MAX);
            drop(state);

            let written = passing.chunks(largest_write).try_for_each(|piece| {
                sink.write_all(piece)?;
                if piece.len() < passing.len() {
                    thread::yield_now();
                }
                Ok(())
            });
            if cut {
                let _ = source.shutdown(Shutdown::Write);
            }
            if cut || written.is_err() {
                return written;
            }
        }
    }
}

impl State {
    fn next_server(&mut self) -> Option<SocketAddr> {
        let server = *self.servers.first().filter(|_| !self.refusing)?;
        self.servers.rotate_left(1);
        Some(server)
    }

    /// Accounts for a read. Returns the part of it to forward, and whether the connection is cut.
    fn admit<'a>(&mut self, id: usize, way: usize, read: &'a [u8]) -> (&'a [u8], bool) {
        let (flow, connection) = (&mut self.flows[way], &mut self.connections[id]);
        let cut_at = flow.trigger.as_mut().and_then(|trigger| trigger(id, read));
        let passing = &read[..cut_at.unwrap_or(usize::MAX).min(read.len())];
        flow.bytes += passing.len() as u64;
        if self.recording {
            connection.recorded[way].extend_from_slice(passing);
        }
        if cut_at.is_some() {
            flow.trigger = None;
            connection.sinks = None;
            self.cuts += 1;
        }
        (passing, cut_at.is_some())
    }

    pub(super) fn cut_all(&mut self) {
        for sinks in self.connections.iter_mut().filter_map(|connection| connection.sinks.take()) {
            self.cuts += 1;
            for socket in sinks.iter() {
                let _ = socket.shutdown(Shutdown::Both);
            }
        }
    }
}

impl Connection {
    pub(super) fn is_open(&self) -> bool {
        self.sinks.is_some()
    }
}
