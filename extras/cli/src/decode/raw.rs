//! One direction of a connection, from a frame boundary on.

use anyhow::bail;
use harewire_codec::stream::Side;

use super::detect;
use super::frame::Protocol;
use super::output::{Output, Place};
use super::splitter::Splitter;

pub(super) struct Raw {
    splitter: Splitter,
    from: Option<Side>,
}

impl Raw {
    /// `start` is as much of the input as has been read, and is still to be fed.
    pub(super) fn new(protocol: Protocol, from: Option<Side>, start: &[u8]) -> Self {
        // A server that refuses a client also sends a protocol header, but nothing after it.
        let greets = start.starts_with(b"AMQP") && start.len() > detect::ENOUGH;
        let from = from.or(greets.then_some(Side::Client));
        let from = from.or_else(|| detect::sender(start, protocol));
        Self { splitter: Splitter::new(protocol, from, 0), from }
    }

    pub(super) fn feed(&mut self, bytes: &[u8], output: &mut Output) -> anyhow::Result<()> {
        let fault = self.splitter.feed(bytes, |at, len, frame| {
            self.from = self.from.or_else(|| frame.sender());
            output.frame(&Place { at, len, from: self.from, moment: None }, frame)
        })?;
        match fault {
            Some(fault) => bail!("{}", fault.revealing(output.shows_secrets())),
            None => Ok(()),
        }
    }

    pub(super) fn finish(&self) -> anyhow::Result<()> {
        match self.splitter.unfinished() {
            Some(fault) => bail!("{fault}"),
            None => Ok(()),
        }
    }
}
