//! The commands of the Stream protocol that reach beyond one connection.

use super::context::Script;
use super::line::{Line, Outcome};
use super::stream_peer::Peer;

impl Script<'_> {
    pub(super) fn run_stream(&mut self, line: &Line<'_>) -> Outcome {
        let outcome = self.stream_command(line);
        if outcome.is_err()
            && let Some(peer) = self.stream_peers.remove(&self.connection)
        {
            self.reason = peer.reason;
        }
        outcome
    }

    fn stream_peer(&mut self) -> Result<&mut Peer, String> {
        if !self.stream_peers.contains_key(&self.connection) {
            self.stream_command(&Line::new("s.connect"))?;
        }
        Ok(self.stream_peers.get_mut(&self.connection).unwrap())
    }

    fn stream_command(&mut self, line: &Line<'_>) -> Outcome {
        match line.command {
            "s.connect" => {
                let (peer, summary) = Peer::connect(self.addrs().1, line)?;
                self.stream_peers.insert(self.connection.clone(), peer);
                Ok(vec![summary])
            }
            "s.drop" => {
                self.stream_peers.remove(&self.connection);
                Ok(Vec::new())
            }
            "s.quiet" => {
                self.stream_peer()?.round_trip()?;
                self.linger();
                let peer = self.stream_peer()?;
                peer.round_trip()?;
                match peer.events.len() {
                    0 => Ok(vec!["nothing".into()]),
                    count => (0..count).map(|_| peer.next_event(line)).collect(),
                }
            }
            // Waits until a statistic has a value.
            "s.await" => {
                let (ask, (name, value)) =
                    (format!("s.stats {}", line.word(0)), line.pairs().next().unwrap());
                self.poll(|script| {
                    let stats = script.run_stream(&Line::new(&ask)).unwrap().concat();
                    if Line::new(&stats).text(name) == Some(value) { Ok(()) } else { Err(stats) }
                })
            }
            _ => self.stream_peer()?.run(line),
        }
    }
}
