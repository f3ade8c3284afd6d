//! One end of a connection, with the input that it was left to keep and its clock.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use harewire_codec::{SendBuffer, amqp, stream};

use super::brief::Brief;
use crate::support::{amqp_frames, stream_frames};

/// What the four connections have in common.
pub(super) trait Connection {
    type Event<'a>: Brief;
    type Error: Brief + std::fmt::Debug;

    fn next<'a>(
        &mut self,
        input: &mut &'a [u8],
        now: Duration,
    ) -> Result<Option<Self::Event<'a>>, Self::Error>;
    fn out(&mut self) -> &mut SendBuffer;
    fn due(&self) -> Option<Duration>;
    fn tick(&mut self, now: Duration);
    fn read(&mut self, is_reading: bool, now: Duration);
    fn eof(&mut self);
    fn close_normally(&mut self);
    /// Describes the frames that this end has written.
    fn frames(wire: &[u8]) -> Vec<String>;
}

macro_rules! connection {
    ($protocol:ident::$name:ident, $event:ident, $frames:expr) => {
        impl Connection for $protocol::$name {
            type Event<'a> = $protocol::$event<'a>;
            type Error = $protocol::ConnectionError;

            fn next<'a>(
                &mut self,
                input: &mut &'a [u8],
                now: Duration,
            ) -> Result<Option<Self::Event<'a>>, Self::Error> {
                self.handle_input(input, now)
            }

            fn out(&mut self) -> &mut SendBuffer {
                self.output()
            }

            fn due(&self) -> Option<Duration> {
                self.poll_timeout()
            }

            fn tick(&mut self, now: Duration) {
                self.handle_timeout(now);
            }

            fn read(&mut self, is_reading: bool, now: Duration) {
                self.set_reading(is_reading, now);
            }

            fn eof(&mut self) {
                self.handle_eof();
            }

            fn close_normally(&mut self) {
                self.close(&Default::default()).unwrap();
            }

            fn frames(wire: &[u8]) -> Vec<String> {
                $frames(wire).iter().map(Brief::brief).collect()
            }
        }
    };
}

connection!(amqp::ClientConnection, ClientEvent, amqp_frames);
connection!(amqp::ServerConnection, ServerEvent, amqp_frames);
connection!(stream::ClientConnection, ClientEvent, |w| stream_frames(w, stream::Side::Client));
connection!(stream::ServerConnection, ServerEvent, |w| stream_frames(w, stream::Side::Server));

pub(super) struct End<C> {
    connection: C,
    pub(super) kept: Vec<u8>,
    pub(super) now: Duration,
}

impl<C: Connection> End<C> {
    pub(super) fn new(connection: C) -> Self {
        Self { connection, kept: Vec::new(), now: Duration::ZERO }
    }

    /// Handles one read, and returns each event to `handler`.
    pub(super) fn handle(
        &mut self,
        read: &[u8],
        mut handler: impl FnMut(&mut C, C::Event<'_>),
    ) -> Result<(), C::Error> {
        self.kept.extend_from_slice(read);
        let mut input = &self.kept[..];
        while let Some(event) = self.connection.next(&mut input, self.now)? {
            handler(&mut self.connection, event);
        }
        self.kept.drain(..self.kept.len() - input.len());
        Ok(())
    }

    /// Handles one read, and describes its events and any error.
    pub(super) fn feed(&mut self, read: &[u8]) -> Vec<String> {
        let mut seen = Vec::new();
        let outcome = self.handle(read, |_, event| seen.push(event.brief()));
        seen.extend(outcome.err().map(|error| error.brief()));
        seen
    }

    /// Reads all that `peer` has written.
    pub(super) fn hear(&mut self, peer: &mut End<impl Connection>) -> Vec<String> {
        self.feed(&peer.written())
    }

    /// Lets time pass with nothing to read.
    pub(super) fn wait(&mut self, seconds: u64) -> Vec<String> {
        self.now += Duration::from_secs(seconds);
        self.feed(&[])
    }

    pub(super) fn hang_up(&mut self) -> Vec<String> {
        self.connection.eof();
        self.feed(&[])
    }

    /// Takes the output.
    pub(super) fn written(&mut self) -> Vec<u8> {
        let mut wire = Vec::new();
        self.connection.out().write_to(&mut wire).unwrap();
        wire
    }

    /// Takes the output, and describes it.
    pub(super) fn sent(&mut self) -> Vec<String> {
        C::frames(&self.written())
    }

    /// Moves up to `most` bytes of `peer`'s output here, without handling them.
    pub(super) fn receive(&mut self, peer: &mut End<impl Connection>, most: usize) {
        use bytes::{Buf, BufMut};
        self.kept.put(peer.connection.out().take(most));
    }
}

impl<C> Deref for End<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.connection
    }
}

impl<C> DerefMut for End<C> {
    fn deref_mut(&mut self) -> &mut C {
        &mut self.connection
    }
}
