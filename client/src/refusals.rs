//! The broker's refusals, kept until a caller has seen them.

use std::fmt::Write;

use crate::Error;
use crate::error::Result;

/// How many refusals a close quotes. The others are counted.
const QUOTED: usize = 8;

/// The refusals that a close has to report, unless they are [seen](Error::seen) before.
#[derive(Debug, Default)]
pub(crate) struct Refusals {
    errors: Vec<Error>,
    /// How many more there were that nobody can see any longer.
    dropped: usize,
    prune_at: usize,
}

impl Refusals {
    pub(crate) fn add(&mut self, refusal: Option<&Error>) {
        let Some(refusal) = refusal else { return };
        if self.errors.len() >= self.prune_at {
            let mut kept = 0;
            self.errors.retain(|error| {
                let is_unreachable = error.is_last_clone();
                if error.is_seen() {
                    return false;
                }
                kept += usize::from(is_unreachable);
                let is_dropped = is_unreachable && kept > QUOTED;
                self.dropped += usize::from(is_dropped);
                !is_dropped
            });
            self.prune_at = 2 * self.errors.len().max(QUOTED);
            self.errors.shrink_to(self.prune_at);
        }
        self.errors.push(refusal.clone());
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn append(&mut self, other: Self) {
        other.errors.into_iter().for_each(|error| self.add(Some(&error)));
        self.dropped += other.dropped;
    }

    /// Fails with every unseen refusal. The error has the kind and code of the first.
    pub(crate) fn report(self) -> Result<()> {
        let Self { mut errors, dropped, .. } = self;
        errors.retain(|error| !error.is_seen());
        errors.iter().for_each(|error| drop(error.seen()));
        let Some((first, others)) = errors.split_first() else { return Ok(()) };
        let (quoted, counted) = others.split_at(others.len().min(QUOTED - 1));
        let mut more: String = quoted.iter().flat_map(|e| ["; ".into(), e.to_string()]).collect();
        if counted.len() + dropped > 0 {
            write!(more, "; and {} more refusals", counted.len() + dropped).ok();
        }
        Err(if more.is_empty() { first.clone() } else { first.followed_by(&more) })
    }
}
