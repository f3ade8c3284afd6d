//! Matching confirms and errors to published entries.

confirm_tracker! {
    /// The unconfirmed entries of one publisher, each with a value of the caller's.
    ///
    /// Confirms come in any order, and an id that was sent twice is confirmed twice; each entry is
    /// settled exactly once. After a break, send [`iter`](Self::iter) again before anything new.
}

impl<T> ConfirmTracker<T> {
    /// Takes an id from a confirm or an error, and gives its value unless it is settled already.
    pub fn handle_confirm(&mut self, publishing_id: u64) -> Option<T> {
        self.0.remove(publishing_id)
    }
}
