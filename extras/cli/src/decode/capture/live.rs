//! Connections that are shown as they happen, as if they had been captured.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::SocketAddr;
use std::time::{Duration, Instant, SystemTime};

use harewire_codec::stream::Side;

use super::conversation::Conversation;
use super::framer::{Framer, Shared};
use super::reassembly::{End, Event};
use crate::decode::detect;
use crate::decode::frame::{Protocol, title};
use crate::decode::output::{Options, Output};
use crate::escape;

/// No method but [`finish`](Self::finish) waits for the output's reader. A failure to write comes
/// from that and from [`check`](Self::check), so those who feed it have nothing to handle.
pub(crate) struct Live {
    output: Output,
    shared: Shared,
    /// Those that are open, by number. Direction 0 is the client's.
    conversations: BTreeMap<u64, Conversation>,
    started: Instant,
}

impl Live {
    pub(crate) fn start(options: &Options) -> anyhow::Result<Self> {
        let start = Some(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        Ok(Self {
            output: Output::spooled(options)?,
            shared: Shared { start, ..Shared::default() },
            conversations: BTreeMap::new(),
            started: Instant::now(),
        })
    }

    /// Introduces a connection, and returns its number.
    pub(crate) fn open(
        &mut self,
        client: SocketAddr,
        server: SocketAddr,
        protocol: Protocol,
    ) -> u64 {
        let mut conversation = Conversation::new([client, server]);
        conversation.handle_syn(0, false);
        conversation.handle_syn(1, true);
        let number = self.shared.found + 1;
        self.conversations.insert(number, conversation);
        self.with_framer(number, Side::Client, |mut framer| framer.identify(protocol));
        number
    }

    pub(crate) fn data(&mut self, connection: u64, from: Side, bytes: &[u8]) {
        self.with_framer(connection, from, |framer| {
            let is_first = framer.conversation.directions[framer.from].is_at_start();
            let protocol = framer.conversation.protocol().filter(|_| is_first);
            match protocol.and_then(|protocol| misfit(bytes, protocol)) {
                Some(theirs) => {
                    let label = framer.conversation.label(framer.from);
                    framer.conversation.stop_reading();
                    let cure = match from {
                        Side::Client => {
                            "the client must speak the protocol of UPSTREAM's scheme, without TLS"
                        }
                        Side::Server => "check the scheme and port of UPSTREAM",
                    };
                    framer
                        .output
                        .warn(&format!("{label}: this is {theirs}, which passes unread; {cure}"))
                }
                None => framer.handle(Event::Data(bytes)),
            }
        });
    }

    pub(crate) fn hang_up(&mut self, connection: u64, from: Side, is_reset: bool) {
        let how = if is_reset { End::Reset } else { End::Closed };
        self.with_framer(connection, from, |framer| framer.handle(Event::End(how)));
    }

    pub(crate) fn close(&mut self, connection: u64) {
        if let Some(mut conversation) = self.conversations.remove(&connection) {
            let outcome = conversation.finish("it has ended", &mut self.output);
            self.settle(outcome);
        }
    }

    pub(crate) fn note(&mut self, text: impl Display) {
        self.output.note(&escape::controls(&text.to_string())).ok();
    }

    pub(crate) fn warn(&mut self, text: impl Display) {
        self.output.warn(&escape::controls(&text.to_string())).ok();
    }

    pub(crate) fn error(&mut self, text: impl Display) {
        self.output.fault(&escape::controls(&text.to_string())).ok();
    }

    /// Tells the user of dropped lines, and fails if the output has.
    pub(crate) fn check(&mut self) -> anyhow::Result<()> {
        self.output.report_drops()
    }

    /// Ends the connections that are still open, and waits for the output to be read.
    pub(crate) fn finish(mut self) -> anyhow::Result<()> {
        self.output.keep_the_rest();
        let closed = (self.conversations.values_mut())
            .try_for_each(|conversation| conversation.finish("the proxy ends", &mut self.output));
        closed.and(self.output.finish())
    }

    fn with_framer(
        &mut self,
        connection: u64,
        from: Side,
        act: impl FnOnce(Framer<'_>) -> anyhow::Result<()>,
    ) {
        let time: Duration = self.shared.start.unwrap_or_default() + self.started.elapsed();
        let Some(conversation) = self.conversations.get_mut(&connection) else { return };
        let (from, shared, output) =
            (usize::from(from == Side::Server), &mut self.shared, &mut self.output);
        let outcome = act(Framer { conversation, from, time, shared, output });
        self.settle(outcome);
    }

    fn settle(&mut self, outcome: anyhow::Result<()>) {
        if let (Ok(()), Err(error)) = (self.output.flush(), outcome) {
            self.error(format_args!("{error:#}"));
        }
    }
}

/// What a side's first bytes are, if they are clearly not of `protocol`.
fn misfit(bytes: &[u8], protocol: Protocol) -> Option<&'static str> {
    match detect::protocol(bytes) {
        Some(theirs) => (theirs != protocol).then(|| title(theirs)),
        None => detect::is_tls(bytes).then_some("TLS"),
    }
}
