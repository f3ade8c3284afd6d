//! What `produce --name` has sent, so that a later run can check that its input continues that.
//!
//! It is kept as two stored offsets, which later releases must read. Both have their top bit set, so
//! that retention never drops them.

use std::time::Duration;

use anyhow::{bail, ensure};
use crc32fast::Hasher;
use harewire_streams::Environment;

use super::{lines::Line, lock::Lock};
use crate::report::say;

const KEEP: u64 = 1 << 63;
const COUNT_BITS: u32 = 40;

pub(super) struct Checkpoint<'a> {
    environment: &'a Environment,
    stream: &'a str,
    name: &'a str,
    pub(super) lock: Lock,
    /// The lines that need not be sent again.
    pub(super) confirmed: u64,
    /// What is added to a line's number to make its id. It grows when a line is sent a second time.
    pub(super) shift: u64,
    /// The number of lines that an earlier run began to send, and their hash.
    pub(super) earlier: (u64, u64),
    /// The number of lines that have been added, and their hash.
    added: (u64, Hasher),
    /// The stored count and hash, as this run last read or wrote them.
    sent: Option<u64>,
}

impl<'a> Checkpoint<'a> {
    /// Takes the name's lock, waiting for it up to `timeout`, and reads what was sent.
    pub(super) async fn load(
        environment: &'a Environment,
        stream: &'a str,
        name: &'a str,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        let mut lock = Lock::new(environment, stream, &side_name("lock", name), timeout);
        lock.hold().await?;
        let load = async |what| environment.stored_offset(&side_name(what, name), stream).await;
        let (confirmed, sent) = (load("confirmed").await?.unwrap_or(0), load("sent").await?);
        let (shift, confirmed) = ((confirmed & !KEEP) >> COUNT_BITS, confirmed % (1 << COUNT_BITS));
        let earlier = sent.map_or((0, 0), |sent| {
            // Only the count's low 32 bits are stored, and it is close to the confirmed one.
            let ahead = (sent as u32).wrapping_sub(confirmed as u32) as i32;
            (confirmed.saturating_add_signed(ahead.into()), (sent & !KEEP) >> 32)
        });
        let (confirmed, added) = (confirmed.min(earlier.0), (0, Hasher::new()));
        Ok(Self { environment, stream, name, lock, confirmed, shift, earlier, added, sent })
    }

    pub(super) fn add(&mut self, line: &Line) {
        self.added.0 = line.number;
        self.added.1.update(&line.text);
        self.added.1.update(if line.is_ended { b"\n" } else { b"" });
    }

    /// Checks `line`, the last one of the earlier run, after those before it have been added.
    /// Returns whether that run had only the beginning of it.
    pub(super) fn check(&self, line: Option<&Line>) -> anyhow::Result<bool> {
        let Some(Line { text, number, .. }) = line else { return self.refuse(self.earlier.0) };
        let (mut hasher, mut rest, mut len) = (self.added.1.clone(), text.iter().chain(b"\n"), 0);
        while hash(&hasher) != self.earlier.1 {
            let Some(&byte) = rest.next() else { return self.refuse(self.earlier.0) };
            hasher.update(&[byte]);
            len += 1;
        }
        if len < text.len() {
            say(format_args!(
                "warning: line {number} was stored before it was complete, and is sent again in full"
            ));
            ensure!(self.shift < (KEEP >> COUNT_BITS) - 1, "use a new --name");
        }
        Ok(len < text.len())
    }

    pub(super) fn refuse<T>(&self, lines: u64) -> anyhow::Result<T> {
        bail!(
            "the input does not begin with the {lines} lines that were sent under the name {:?}, so \
             nothing is added; use a different name for each file",
            self.name
        )
    }

    /// Stores the count of confirmed lines, and the count and hash of those added and `coming`.
    ///
    /// It fails if another run has stored its own while this one had lost the lock, since the broker
    /// would silently discard our lines under the ids that the other has used.
    pub(super) async fn store(&mut self, coming: &[Line]) -> anyhow::Result<()> {
        self.lock.hold().await?;
        let found =
            self.environment.stored_offset(&side_name("sent", self.name), self.stream).await?;
        ensure!(
            found == self.sent,
            "another run has sent lines under the name {:?} meanwhile",
            self.name
        );
        let added = self.added.clone();
        coming.iter().for_each(|line| self.add(line));
        let (count, hasher) = std::mem::replace(&mut self.added, added);
        let confirmed = self.shift << COUNT_BITS | self.confirmed;
        let sent = hash(&hasher) << 32 | u64::from(count as u32);
        for (what, value) in [("confirmed", confirmed), ("sent", sent)] {
            let name = side_name(what, self.name);
            self.environment.store_offset(&name, self.stream, KEEP | value).await?;
        }
        self.sent = Some(KEEP | sent);
        Ok(())
    }
}

fn hash(hasher: &Hasher) -> u64 {
    (hasher.clone().finalize() >> 1).into()
}

/// A name that would be too long is replaced by its hash.
fn side_name(what: &str, name: &str) -> String {
    match name.len() {
        ..=230 => format!("harewire.{what}.{name}"),
        _ => format!("harewire.{what}#{:08x}", crc32fast::hash(name.as_bytes())),
    }
}
