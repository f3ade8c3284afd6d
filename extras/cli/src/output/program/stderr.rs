//! What a program writes to its standard error.

use tokio::io::{AsyncRead, AsyncReadExt};

/// How much is kept of each end. A database client prints the cause first, and Python last.
const KEPT: usize = 2048;

#[derive(Default)]
pub(super) struct Stderr {
    /// The start and the end, with `left_out` bytes missing after the first `KEPT`.
    text: Vec<u8>,
    left_out: usize,
}

impl Stderr {
    /// Reads to the end, so that the program never waits for room. Safe to cancel.
    pub(super) async fn read(&mut self, from: &mut (impl AsyncRead + Unpin)) {
        self.text.reserve(8 * KEPT);
        while let Ok(1..) = from.read_buf(&mut self.text).await {
            let excess = self.text.len().saturating_sub(2 * KEPT);
            if excess > 0 {
                self.text.drain(KEPT..KEPT + excess);
                self.left_out += excess;
            }
        }
    }

    /// What was kept, joined into one line. `None` if the program wrote nothing.
    pub(super) fn excerpt(&self) -> Option<String> {
        let mut text = self.text.clone();
        if self.left_out > 0 {
            text.splice(KEPT..KEPT, format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        let text = String::from_utf8_lossy(&text);
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        (!lines.is_empty()).then(|| lines.join(" | "))
    }
}
