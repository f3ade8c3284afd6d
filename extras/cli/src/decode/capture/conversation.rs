//! What is known of one TCP connection: its ends, its protocol and whether it is shown.

use std::net::SocketAddr;

use harewire_codec::stream::Side;

use super::direction::{Direction, MAX_REPORTS, Reader};
use crate::decode::frame::{Protocol, side_name};
use crate::decode::output::{Output, Peers};

pub(super) const BROKER_PORTS: [u16; 4] = [5672, 5671, 5552, 5551];

pub(super) struct Conversation {
    /// The sender of each direction.
    pub(super) addresses: [SocketAddr; 2],
    pub(super) directions: [Direction; 2],
    /// Which direction is the client's, once there is better evidence than the ports.
    pub(super) client: Option<usize>,
    pub(super) state: State,
    pub(super) is_late_start_noted: bool,
}

#[derive(Clone, Copy)]
pub(super) enum State {
    Unknown,
    Shown { connection: u64, protocol: Protocol },
    Ignored,
}

impl Conversation {
    pub(super) fn new(addresses: [SocketAddr; 2]) -> Self {
        Self {
            addresses,
            directions: [Direction::new(), Direction::new()],
            client: None,
            state: State::Unknown,
            is_late_start_noted: false,
        }
    }

    pub(super) fn is_shown(&self) -> bool {
        matches!(self.state, State::Shown { .. })
    }

    pub(super) fn protocol(&self) -> Option<Protocol> {
        if let State::Shown { protocol, .. } = self.state { Some(protocol) } else { None }
    }

    pub(super) fn is_ignored(&self) -> bool {
        matches!(self.state, State::Ignored)
    }

    /// The memory that the searches for a first frame hold.
    pub(super) fn held_bytes(&self) -> usize {
        let held = |direction: &Direction| match &direction.reader {
            Reader::Searching(search) => search.held_bytes(),
            _ => 0,
        };
        self.directions.iter().map(held).sum()
    }

    pub(super) fn handle_syn(&mut self, from: usize, is_answer: bool) {
        self.directions[from].has_syn = true;
        self.client.get_or_insert(if is_answer { 1 - from } else { from });
    }

    /// Reports what is left over. `why` says why no more bytes are read.
    pub(super) fn finish(&mut self, why: &str, output: &mut Output) {
        let Some(peers) = self.peers() else { return self.ignore() };
        for (from, direction) in self.directions.iter().enumerate() {
            let (label, gaps) = (self.label(from), direction.gaps);
            if let Some(leftover) = direction.leftover() {
                output.note(format!("{label}: {why}: {leftover}"));
            }
            if gaps > MAX_REPORTS {
                output.fault(format!("{label}: {gaps} gaps and cut-off packets in all"));
            }
        }
        self.ignore();
        output.close(&peers);
    }

    pub(super) fn ignore(&mut self) {
        self.state = State::Ignored;
        self.stop_reading();
    }

    pub(super) fn stop_reading(&mut self) {
        self.directions.iter_mut().for_each(|direction| direction.reader = Reader::Stopped);
    }

    fn client(&self) -> usize {
        // Without evidence, assume that the server has a well-known port, or else the lower one.
        let [a, b] = self.addresses.map(|it| (!BROKER_PORTS.contains(&it.port()), it.port()));
        self.client.unwrap_or(usize::from(a < b))
    }

    pub(super) fn side(&self, from: usize) -> Side {
        if from == self.client() { Side::Client } else { Side::Server }
    }

    pub(super) fn peers(&self) -> Option<Peers> {
        let State::Shown { connection, .. } = self.state else { return None };
        let [client, server] = [self.client(), 1 - self.client()].map(|end| self.addresses[end]);
        Some(Peers { connection, client, server })
    }

    pub(super) fn label(&self, from: usize) -> String {
        let connection = self.peers().map_or(0, |peers| peers.connection);
        format!("connection {connection}, from the {}", side_name(self.side(from)))
    }

    pub(super) fn route(&self) -> String {
        format!("{} → {}", self.addresses[self.client()], self.addresses[1 - self.client()])
    }
}
