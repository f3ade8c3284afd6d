//! A handle for [`pace`](crate::pace()).

use std::task::{Context, Poll};

/// Calls [`pace`](crate::pace()).
#[derive(Debug)]
pub struct Pacer(std::sync::Mutex<crate::Pace>);

impl Default for Pacer {
    fn default() -> Self {
        Self::new()
    }
}

impl Pacer {
    /// A pacer.
    pub fn new() -> Self {
        Self(crate::pace().into())
    }

    /// See [`pace`](crate::pace()).
    #[inline]
    pub async fn pace(&self) {
        crate::pace().await;
    }

    /// See [`Pace`](crate::Pace).
    #[inline]
    pub fn poll_pace(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.0.lock().map_or(Poll::Ready(()), |mut pace| pace.poll_tick(cx).map(drop))
    }
}
