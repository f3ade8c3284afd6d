//! How far a server's application has let its client in, for either protocol.

use std::time::Duration;

use super::Mode;

/// The kinds of call that are the same on both servers.
pub(super) const ACCEPT: u8 = 0;
pub(super) const CHALLENGE: u8 = 4;

pub(super) struct Admission {
    /// When input was last handled.
    pub(super) now: Duration,
    is_eager: bool,
    is_wary: bool,
    question: Option<Question>,
    has_logged_in: bool,
    has_entered: bool,
    /// Whether the client's close awaits its answer.
    is_close_requested: bool,
    is_closing: bool,
    has_ended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Question {
    Login,
    VirtualHost,
}

impl Admission {
    pub(super) fn new(mode: Mode) -> Self {
        Self {
            now: Duration::ZERO,
            is_eager: mode.is_eager(),
            is_wary: mode.is_wary(),
            question: None,
            has_logged_in: false,
            has_entered: false,
            is_close_requested: false,
            is_closing: false,
            has_ended: false,
        }
    }

    /// Whether the client may be heard.
    pub(super) fn is_serving(&self) -> bool {
        self.can_send() && self.question.is_none() && !self.is_close_requested
    }

    pub(super) fn can_send(&self) -> bool {
        self.has_entered && !self.is_closing
    }

    pub(super) fn has_question(&self) -> bool {
        self.question.is_some()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The kind of call that answers the question at once. A renewal always waits for a step.
    pub(super) fn answer(&mut self) -> Option<u8> {
        let is_due = self.is_eager && self.question.is_some() && !self.has_entered;
        is_due.then(|| if std::mem::take(&mut self.is_wary) { CHALLENGE } else { ACCEPT })
    }

    /// Picks the bound on kept input that holds now, if the connection is taking any.
    pub(super) fn most_kept(&self, of_a_stranger: usize, of_a_client: usize) -> Option<usize> {
        let most = if self.has_entered { of_a_client } else { of_a_stranger };
        (self.question.is_none() && !self.has_ended).then_some(most)
    }

    pub(super) fn handle_input(&mut self, now: Duration, has_failed: bool) {
        self.now = now;
        if has_failed {
            (self.question, self.is_closing, self.has_ended) = (None, true, true);
        }
    }

    pub(super) fn handle_login(&mut self) {
        assert!(self.question.replace(Question::Login).is_none() && !self.is_closing);
    }

    pub(super) fn handle_open(&mut self) {
        assert!(self.has_logged_in && !self.has_entered && !self.is_closing);
        assert_eq!(self.question.replace(Question::VirtualHost), None);
    }

    pub(super) fn handle_accept(&mut self, is_taken: bool) {
        assert_eq!(is_taken, self.question.is_some());
        self.has_logged_in |= is_taken;
        self.has_entered |= self.question.take() == Some(Question::VirtualHost);
    }

    pub(super) fn handle_challenge(&mut self, is_taken: bool) {
        assert_eq!(is_taken, self.question.take_if(|q| *q == Question::Login).is_some());
    }

    pub(super) fn handle_close(&mut self, is_taken: bool) {
        assert_eq!(is_taken, !self.is_closing);
        (self.question, self.is_closing) = (None, true);
    }

    pub(super) fn handle_close_requested(&mut self) {
        assert!(self.is_serving());
        self.is_close_requested = true;
    }

    pub(super) fn handle_accept_close(&mut self, is_taken: bool) {
        assert_eq!(is_taken, self.is_close_requested && !self.is_closing);
        self.is_closing |= is_taken;
    }

    pub(super) fn handle_end(&mut self) {
        assert!(!self.has_ended);
        self.handle_input(self.now, true);
    }
}
