//! When to grant credit to a subscription.

/// The credit of one subscription, where one credit is one chunk.
///
/// A broker starts sending only while a subscription's credit is above half of its initial credit,
/// so a client that waits for the credit to run out can wait forever. This window grants the credit
/// of all finished chunks once the broker's remaining credit falls to that threshold. The
/// application never holds more chunks than the initial credit.
///
/// ```
/// let mut window = harewire_codec::stream::CreditWindow::new(4);
/// for expected in [None, Some(2), None, Some(2)] {
///     window.handle_delivered();
///     window.handle_finished();
///     assert_eq!(window.poll_credit(), expected);
/// }
/// ```
#[derive(Clone, Debug)]
pub struct CreditWindow {
    initial: u16,
    /// What the broker has left, once every chunk on its way has arrived.
    granted: u64,
    /// Chunks that were delivered and are not finished.
    held: u64,
}

impl CreditWindow {
    /// Creates a window of `initial` chunks. 0 is treated as 1.
    pub fn new(initial: u16) -> Self {
        let initial = initial.max(1);
        Self { initial, granted: initial.into(), held: 0 }
    }

    /// Returns the credit to subscribe with.
    pub fn initial(&self) -> u16 {
        self.initial
    }

    /// Records that a chunk has arrived.
    #[inline]
    pub fn handle_delivered(&mut self) {
        self.granted = self.granted.saturating_sub(1);
        self.held += 1;
    }

    /// Records that the application has finished a chunk, even if it skipped every record.
    #[inline]
    pub fn handle_finished(&mut self) {
        self.held = self.held.saturating_sub(1);
    }

    /// Returns the credit to send now, and counts it as sent. Call it after `handle_delivered` or
    /// `handle_finished` until it returns `None`, because one frame holds at most 32,767.
    #[inline]
    pub fn poll_credit(&mut self) -> Option<i16> {
        let initial = u64::from(self.initial);
        // Above half of the initial credit the broker goes on by itself, so credit can gather. At
        // half, an idle subscription stops (spec/stream.md, "Credit").
        if self.granted > initial / 2 {
            return None;
        }
        // The field is signed, so more than this would be read as negative
        // (spec/stream.md, "Credit").
        let credit = initial.saturating_sub(self.granted + self.held).min(i16::MAX as u64);
        self.granted += credit;
        (credit > 0).then_some(credit as i16)
    }
}
