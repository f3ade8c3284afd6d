//! Connections that are shown as they happen, as if they had been captured.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Instant, SystemTime};

use harewire_codec::stream::Side;

use super::conversation::Conversation;
use super::framer::Framer;
use super::reassembly::{End, Event};
use crate::decode::detect;
use crate::decode::frame::{Protocol, title};
use crate::decode::output::{Options, Output, Spool};
use crate::decode::session::Session;

/// No method but [`finish`](Self::finish) waits for the output's reader.
pub(crate) struct Live {
    session: Session,
    /// Those that are open, by number. Direction 0 is the client's.
    conversations: BTreeMap<u64, Conversation>,
    started: Instant,
    /// For standard output and standard error.
    spools: [Spool; 2],
    reported_drops: usize,
}

impl Live {
    pub(crate) fn start(options: Options) -> anyhow::Result<Self> {
        let mut session = Session::new(Output::new(options));
        session.start = Some(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        let (spools, started) = (session.output.start_spools()?, Instant::now());
        Ok(Self { session, conversations: BTreeMap::new(), started, spools, reported_drops: 0 })
    }

    pub(crate) fn output(&mut self) -> &mut Output {
        &mut self.session.output
    }

    /// Introduces a connection between a client and a server, and returns its number.
    pub(crate) fn open(&mut self, ends: [SocketAddr; 2], protocol: Protocol) -> u64 {
        let mut conversation = Conversation::new(ends);
        conversation.handle_syn(0, false);
        conversation.handle_syn(1, true);
        let number = self.session.found + 1;
        self.conversations.insert(number, conversation);
        self.with_framer(number, Side::Client, |mut framer| framer.identify(protocol));
        number
    }

    pub(crate) fn data(&mut self, connection: u64, from: Side, bytes: &[u8]) {
        self.with_framer(connection, from, |framer| {
            let is_first = framer.conversation.directions[framer.from].is_at_start();
            let protocol = framer.conversation.protocol().filter(|_| is_first);
            let Some(theirs) = protocol.and_then(|protocol| other_protocol(bytes, protocol)) else {
                return framer.handle(Event::Data(bytes));
            };
            framer.conversation.stop_reading();
            let hint = match from {
                Side::Client => {
                    "the client must speak the protocol of UPSTREAM's scheme, without TLS"
                }
                Side::Server => "check the scheme and port of UPSTREAM",
            };
            let (label, output) =
                (framer.conversation.label(framer.from), &mut framer.session.output);
            output.warn(format!("{label}: this is {theirs}, which passes unread; {hint}"));
        });
    }

    pub(crate) fn hang_up(&mut self, connection: u64, from: Side, is_reset: bool) {
        let how = if is_reset { End::Reset } else { End::Closed };
        self.with_framer(connection, from, |framer| framer.handle(Event::End(how)));
    }

    pub(crate) fn close(&mut self, connection: u64) {
        if let Some(mut conversation) = self.conversations.remove(&connection) {
            conversation.finish("it has ended", self.output());
            self.output().flush();
        }
    }

    /// Reports newly dropped lines, and returns any error from writing the output.
    pub(crate) fn check(&mut self) -> anyhow::Result<()> {
        self.output().flush();
        let dropped = self.spools.iter().map(|spool| spool.lock().dropped).sum();
        if dropped > self.reported_drops && !self.spools[1].lock().is_full() {
            self.reported_drops = dropped;
            self.output()
                .warn(format!("the output cannot keep up: {dropped} lines dropped in all"));
        }
        self.output().status()
    }

    /// Ends the connections that are still open, and waits for the output to be read.
    pub(crate) fn finish(mut self) -> anyhow::Result<()> {
        // Little output remains, so none of it is dropped.
        self.spools.iter().for_each(|spool| spool.lock().room = usize::MAX);
        for conversation in self.conversations.values_mut() {
            conversation.finish("the proxy ends", &mut self.session.output);
        }
        self.output().finish();
        self.spools[0].finish();
        let outcome = self.check();
        self.spools[1].finish();
        outcome
    }

    fn with_framer(&mut self, connection: u64, from: Side, act: impl FnOnce(Framer<'_>)) {
        let time = self.session.start.unwrap_or_default() + self.started.elapsed();
        let Some(conversation) = self.conversations.get_mut(&connection) else { return };
        let from = usize::from(from == Side::Server);
        act(Framer { conversation, from, time, session: &mut self.session });
        self.output().flush();
    }
}

/// Names the protocol of a side's first bytes, if it is clearly not `protocol`.
fn other_protocol(bytes: &[u8], protocol: Protocol) -> Option<&'static str> {
    match detect::protocol(bytes) {
        Some(theirs) => (theirs != protocol).then(|| title(theirs)),
        None => detect::is_tls(bytes).then_some("TLS"),
    }
}
