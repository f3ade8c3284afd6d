//! What a connection's handles and its task share under one lock.

use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use crate::deadline::{Deadline, Progress};
use crate::error::{Result, closed_here};
use crate::inbox::Inbox;
use crate::protocol::Protocol;
use crate::{Error, ErrorKind, Options};

/// A caller writes what has gathered once it is this much, while it is still in the cache.
const WRITE_SIZE: usize = 128 * 1024;
/// A caller who sends no more than this in a tick of the coarse clock gains little by gathering.
const FEW_SENDS: u32 = 8;

pub(crate) struct State<P: Protocol> {
    pub(crate) protocol: P,
    pub(crate) inbox: Inbox<P::Event>,
    pub(crate) progress: Progress,
    /// The bytes that have been taken from the output and not yet written.
    pub(crate) writing: usize,
    /// The position in the output up to which the transport has been flushed.
    pub(crate) flushed: u64,
    write_buffer: usize,
    /// The latest tick with a send, its sends, and how many of them are written at once.
    tick: u64,
    sends: u32,
    prompt_sends: u32,
    driver: Option<Waker>,
    timeout: Duration,
    /// Set once our close has been written. The task keeps it, so that it holds for a close that
    /// nobody awaits too.
    closing: Option<Deadline>,
    pub(crate) ended: Option<Error>,
}

impl<P: Protocol> State<P> {
    pub(crate) fn new(protocol: P, options: &Options<P::Handshake>) -> Self {
        Self {
            protocol,
            inbox: Inbox::new(options.event_buffer),
            progress: Progress::default(),
            writing: 0,
            flushed: 0,
            write_buffer: options.write_buffer.max(1),
            tick: 0,
            sends: 0,
            prompt_sends: 0,
            driver: None,
            timeout: options.timeout,
            closing: None,
            ended: None,
        }
    }

    /// Fails unless more may be sent.
    #[inline]
    pub(crate) fn check_open(&self) -> Result<()> {
        match &self.ended {
            None if self.protocol.is_open() => Ok(()),
            None => Err(closed_here("connection")),
            Some(cause) => Err(cause.clone()),
        }
    }

    #[inline]
    pub(crate) fn has_room(&mut self) -> bool {
        self.writing + self.protocol.output().len() < self.write_buffer
    }

    /// How many bytes have ever been given to the output.
    pub(crate) fn gathered(&mut self) -> u64 {
        self.progress.written + (self.writing + self.protocol.output().len()) as u64
    }

    /// Counts a send, and says whether its caller should write the output.
    ///
    /// The first send of a tick is written at once, since the caller may keep the thread for long
    /// afterwards. So are the first few if the tick before had no more.
    #[inline]
    pub(crate) fn count_send(&mut self, tick: u64) -> bool {
        if tick != self.tick {
            self.prompt_sends = if self.sends <= FEW_SENDS { FEW_SENDS } else { 1 };
            (self.tick, self.sends) = (tick, 0);
        }
        self.sends = self.sends.saturating_add(1);
        self.sends <= self.prompt_sends || self.protocol.output().len() >= WRITE_SIZE
    }

    /// Has the task come for what was sent. It needs no call while it waits on the transport.
    #[inline]
    pub(crate) fn hand_to_driver(&mut self) {
        if !self.protocol.is_open() {
            self.note_close();
        } else if self.writing == 0 {
            self.wake_driver();
        }
    }

    #[cold]
    fn note_close(&mut self) {
        if self.closing.is_none() {
            let mut deadline = Deadline::new("closing the connection");
            self.start(&mut deadline, None);
            self.closing = Some(deadline);
            self.inbox.begin_close();
            self.wake_driver();
        }
    }

    #[inline]
    pub(crate) fn wake_driver(&mut self) {
        if let Some(waker) = self.driver.take() {
            waker.wake();
        }
    }

    pub(crate) fn register_driver(&mut self, waker: &Waker) {
        self.driver.get_or_insert_with(|| waker.clone()).clone_from(waker);
    }

    pub(crate) fn begin_close(&mut self) {
        if self.check_open().is_ok() {
            self.protocol.close();
            self.hand_to_driver();
        }
    }

    /// When the task has to look at the deadline of our close again, if that has been sent.
    pub(crate) fn close_deadline(&self) -> Option<Instant> {
        self.closing.as_ref()?.at()
    }

    /// Fails if our close is overdue.
    pub(crate) fn check_close(&mut self, now: Instant) -> Result<()> {
        let Some(mut deadline) = self.closing.take_if(|close| close.at() <= Some(now)) else {
            return Ok(());
        };
        let outcome = self.extend(&mut deadline);
        self.closing = Some(deadline);
        outcome.map(drop)
    }

    /// Begins a wait behind the output up to `target`, or behind all that has gathered.
    pub(crate) fn start(&mut self, deadline: &mut Deadline, target: Option<u64>) -> Instant {
        let target = target.unwrap_or_else(|| self.gathered());
        deadline.start(self.timeout, target, &self.progress)
    }

    /// Gives a deadline whose time has come a later one, or else the error with the likely cause.
    pub(crate) fn extend(&mut self, deadline: &mut Deadline) -> Result<Instant> {
        if let Some(later) = deadline.extend(self.timeout, &self.progress) {
            return Ok(later);
        }
        let is_stuck = self.gathered() > self.flushed;
        let cause = match self.protocol.blocked() {
            _ if self.inbox.is_full() => {
                "reading is paused because events are not being read".into()
            }
            Some(reason) => format!("the broker has blocked the connection ({reason})"),
            None if is_stuck => "the broker is not reading".into(),
            None => "the broker has not answered".into(),
        };
        let (what, timeout) = (deadline.what, self.timeout);
        Err(Error::new(
            ErrorKind::TimedOut,
            format_args!("{what} timed out after {timeout:?}: {cause}"),
        ))
    }

    /// Only the first cause counts.
    pub(crate) fn end(&mut self, cause: &Error) {
        if self.ended.is_some() {
            return;
        }
        let mut cause = cause.clone();
        if cause.kind() != ErrorKind::ClosedLocally {
            tracing::warn!(%cause, "connection ended");
        } else {
            tracing::debug!("connection closed");
            if self.inbox.has_overflowed() {
                let message = format!("{cause}, and events beyond the budget were dropped");
                cause = Error::new(ErrorKind::ClosedLocally, message);
            }
        }
        self.protocol.abandon(&cause);
        self.inbox.finish_all(&cause);
        self.ended = Some(cause);
    }
}
