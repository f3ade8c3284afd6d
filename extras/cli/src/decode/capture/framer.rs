//! Finding and showing the frames in the ordered bytes of a conversation.

use std::fmt::Display;
use std::mem;
use std::time::Duration;

use harewire_codec::stream::Side;

use super::conversation::{BROKER_PORTS, Conversation, State};
use super::direction::{Direction, MAX_REPORTS, Reader};
use super::reassembly::{End, Event};
use super::search::{Outcome, Search};
use crate::decode::detect;
use crate::decode::frame::{Frame, Protocol};
use crate::decode::output::{Moment, Place};
use crate::decode::session::{Content, Session};
use crate::decode::splitter::Splitter;

/// Finds the frames in one event of the direction `from`.
pub(super) struct Framer<'a> {
    pub(super) conversation: &'a mut Conversation,
    pub(super) from: usize,
    pub(super) time: Duration,
    pub(super) session: &'a mut Session,
}

impl Framer<'_> {
    pub(super) fn handle(mut self, event: Event<'_>) {
        match event {
            Event::Data(bytes) => self.data(bytes),
            Event::Gap(len) => self.loss(len, "a gap", "are in no packet of the capture"),
            Event::CutOff(len) => {
                self.loss(len, "a cut-off packet", "were not captured (use tcpdump -s 0)")
            }
            Event::End(how) => self.end(how),
        }
    }

    fn direction(&mut self) -> &mut Direction {
        &mut self.conversation.directions[self.from]
    }

    fn data(&mut self, bytes: &[u8]) {
        let is_first = self.direction().is_at_start();
        self.direction().at += bytes.len() as u64;
        match self.conversation.state {
            State::Ignored => return,
            State::Unknown if detect::is_tls(bytes) && (is_first || bytes[..3] == [23, 3, 3]) => {
                return self.encrypted();
            }
            State::Shown { protocol, .. } if is_first => {
                let side = self.conversation.side(self.from);
                self.direction().reader = Reader::Splitting(Splitter::new(protocol, Some(side), 0));
            }
            _ => {}
        }
        let mut again = self.read(bytes);
        while let Some(bytes) = again {
            again = self.read(&bytes);
        }
    }

    /// Returns the bytes to read again, if the direction has changed its reader.
    fn read(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        match mem::replace(&mut self.direction().reader, Reader::Stopped) {
            Reader::Splitting(splitter) => self.split(splitter, bytes),
            Reader::Searching(search) => self.search(search, bytes),
            idle => {
                self.direction().reader = idle;
                None
            }
        }
    }

    fn search(&mut self, mut search: Search, bytes: &[u8]) -> Option<Vec<u8>> {
        let known = self.conversation.protocol();
        let is_first_search = search.origin() == 0;
        let from_start = is_first_search && self.direction().has_syn;
        let (protocol, at, bytes) = match search.feed(bytes, known, from_start) {
            Outcome::Found { protocol, at, bytes } => (protocol, at, bytes),
            Outcome::Pending => {
                self.direction().reader = Reader::Searching(search);
                return None;
            }
            Outcome::Foreign => {
                self.foreign();
                return None;
            }
        };

        let is_greeting = at == 0 && is_greeting(&bytes, protocol);
        if self.conversation.client.is_none() {
            let is_header = bytes.starts_with(b"AMQP").then_some(Side::Client);
            let sender = is_header.or_else(|| detect::sender(&bytes, protocol));
            self.conversation.client = sender.map(|side| self.client_if(side));
        }
        self.identify(protocol);
        if !self.conversation.is_shown() {
            return None;
        }
        let skipped = at - search.origin();
        if is_first_search && !from_start && !is_greeting {
            let is_noted = mem::replace(&mut self.conversation.is_late_start_noted, true);
            if skipped > 0 || !is_noted {
                self.note(format!(
                    "the capture starts in mid-connection; picked up at the frame at byte {at}"
                ));
            }
        } else if from_start && skipped > 0 {
            self.note(format!("skipped a PROXY header of {skipped} bytes"));
        } else if !is_first_search && self.direction().gaps <= MAX_REPORTS {
            self.note(format!("picked up again at the frame at byte {at}"));
        }
        let side = self.conversation.client.map(|_| self.conversation.side(self.from));
        self.direction().reader = Reader::Splitting(Splitter::new(protocol, side, at));
        Some(bytes)
    }

    fn split(&mut self, mut splitter: Splitter, bytes: &[u8]) -> Option<Vec<u8>> {
        let fault = match (self.conversation.client, self.shown_side(), self.moment()) {
            // Once the sides are known, all the frames of one event have these in common.
            (Some(_), from @ Some(_), moment) => splitter.feed(bytes, |at, len, frame| {
                self.session.output.frame(&Place { at, len, from, moment }, frame)
            }),
            _ => splitter.feed(bytes, |at, len, frame| self.frame(at, len, frame)),
        };
        let Some(fault) = fault else {
            self.direction().reader = Reader::Splitting(splitter);
            return None;
        };
        let fault = fault.revealing(self.session.output.shows_secrets());
        if fault.is_other_version() {
            self.note(fault);
            return None;
        }
        self.fault(fault);
        self.direction().broken += 1;
        if self.direction().broken == MAX_REPORTS {
            self.fault("too many broken frames, so the rest is not read");
            return None;
        }
        let (at, mut rest) = splitter.into_rest();
        rest.remove(0);
        self.direction().reader = Reader::Searching(Search::new(at + 1));
        Some(rest)
    }

    fn frame(&mut self, at: u64, len: usize, frame: &Frame<'_>) {
        if self.conversation.client.is_none()
            && let Some(sender) = frame.sender()
        {
            let was_wrong = self.conversation.side(self.from) != sender;
            self.conversation.client = Some(self.client_if(sender));
            if was_wrong {
                let route = self.conversation.route();
                self.note(format!("the sides were guessed wrongly so far: it is {route}"));
            }
        }
        let Some(from) = self.shown_side() else { return };
        self.session
            .output
            .frame(&Place { at, len, from: Some(from), moment: self.moment() }, frame)
    }

    fn loss(&mut self, len: u64, what: &str, why: &str) {
        // A client's first frame names the protocol, even if it is not all there.
        if let Reader::Searching(search) = &self.direction().reader {
            match search.start() {
                [b'A', b'M', b'Q', b'P'] | [b'A', b'M', b'Q', b'P', 0, ..] => {
                    self.identify(Protocol::Amqp)
                }
                [0, 0, _, _, 0, 0x11, 0, 1, ..] => self.identify(Protocol::Stream),
                _ => {}
            }
        }
        let direction = self.direction();
        let at = direction.at;
        direction.at += len;
        if matches!(direction.reader, Reader::Foreign | Reader::Stopped) {
            return;
        }
        direction.reader = Reader::Searching(Search::new(direction.at));
        direction.gaps += 1;
        if direction.gaps <= MAX_REPORTS {
            self.fault(format!("{what}: {len} bytes from byte {at} on {why}"));
        }
    }

    fn end(&mut self, how: End) {
        let (Some(from), Some(moment)) = (self.shown_side(), self.moment()) else { return };
        let leftover = self.direction().leftover();
        match (mem::replace(&mut self.direction().reader, Reader::Stopped), leftover) {
            (Reader::Splitting(_), Some(leftover)) => self.fault(leftover),
            (_, Some(leftover)) => self.note(leftover),
            (_, None) => {}
        }
        self.session.output.hang_up(moment, from, how == End::Reset)
    }

    /// Starts showing the connection, unless that has been decided.
    pub(super) fn identify(&mut self, protocol: Protocol) {
        if !matches!(self.conversation.state, State::Unknown) {
            return;
        }
        self.session.found += 1;
        let content = if protocol == Protocol::Amqp { Content::Amqp } else { Content::Stream };
        if self.session.content.is_some_and(|wanted| wanted != content) {
            self.conversation.ignore();
            return;
        }
        self.session.shown += 1;
        self.conversation.state = State::Shown { connection: self.session.found, protocol };
        if let Some(peers) = self.conversation.peers() {
            self.session.output.open(&peers, protocol, self.time);
        }
        for (from, direction) in self.conversation.directions.iter().enumerate() {
            let why = match direction.reader {
                Reader::Foreign => "no known frame starts at byte 0",
                _ if direction.gaps > 0 => "a gap or a cut-off packet hides its start",
                _ => continue,
            };
            self.session.output.fault(format!("{}: {why}", self.conversation.label(from)));
        }
    }

    fn foreign(&mut self) {
        self.direction().reader = Reader::Foreign;
        if self.conversation.directions.iter().all(|it| matches!(it.reader, Reader::Foreign)) {
            self.conversation.ignore();
        }
        self.fault("no known frame starts at byte 0")
    }

    fn encrypted(&mut self) {
        self.conversation.ignore();
        self.session.encrypted += 1;
        let is_broker =
            self.conversation.addresses.iter().any(|it| BROKER_PORTS.contains(&it.port()));
        if is_broker || self.session.encrypted <= MAX_REPORTS {
            self.session
                .output
                .note(format!("{} is TLS, which cannot be read", self.conversation.route()));
        }
    }

    /// Returns the client's direction, if `sender` sends this one.
    fn client_if(&self, sender: Side) -> usize {
        if sender == Side::Client { self.from } else { 1 - self.from }
    }

    /// The sender of this direction, if the user wants to see it.
    fn shown_side(&self) -> Option<Side> {
        let side = self.conversation.side(self.from);
        let is_wanted = self.session.from.is_none_or(|wanted| wanted == side);
        (is_wanted && self.conversation.is_shown()).then_some(side)
    }

    fn moment(&self) -> Option<Moment> {
        let State::Shown { connection, .. } = self.conversation.state else { return None };
        let elapsed = self.time.saturating_sub(self.session.start?);
        Some(Moment { connection, time: self.time, elapsed })
    }

    fn note(&mut self, text: impl Display) {
        if self.shown_side().is_some() {
            self.session.output.note(format!("{}: {text}", self.conversation.label(self.from)));
        }
    }

    fn fault(&mut self, text: impl Display) {
        if self.shown_side().is_some() {
            self.session.output.fault(format!("{}: {text}", self.conversation.label(self.from)));
        }
    }
}

/// Whether `bytes` start with the frame that a side sends first.
fn is_greeting(bytes: &[u8], protocol: Protocol) -> bool {
    let greetings =
        ["protocol-header", "connection.start", "peer-properties", "peer-properties-response"];
    matches!(Frame::skim(bytes, protocol, None), Ok(Some((frame, _))) if greetings.contains(&frame.name()))
}
