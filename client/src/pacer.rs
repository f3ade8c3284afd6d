//! Giving the runtime a turn when a caller never has to wait.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

/// The first round polls sockets and timers, and the second runs the tasks that those woke.
const ROUNDS: u32 = 2;
/// A runtime finishes a round within 61 polls by default. One that has not after this many is not
/// being run at all, as inside another executor's `block_on`, and waiting for it would hang.
const MOST_POLLS: u32 = 256;

/// Keeps a caller whose every await is ready at once from starving the runtime.
///
/// Such a caller never gives other tasks a turn, so nothing is written and no heartbeat leaves.
/// Counting operations, as tokio's budget does, is no cure, because the time between them is the
/// caller's. So this goes by the system's coarse clock, which takes a few nanoseconds to read and
/// ticks every few milliseconds. It yields once for each tick, and not at all while the caller
/// waits for something else now and then.
///
/// This crate's operations pace themselves. A client on top needs a `Pacer` in those of its own
/// operations that can complete without one of ours, such as taking from a queue that a task fills.
///
/// ```
/// # async fn run(queue: &mut std::collections::VecDeque<u8>) {
/// let pacer = harewire_client::Pacer::new();
/// // Pace first: a future that is dropped here has then taken nothing.
/// pacer.pace().await;
/// let next = queue.pop_front();
/// # }
/// ```
#[derive(Debug)]
pub struct Pacer {
    /// The tick in which the runtime was last known to be running.
    tick: AtomicU64,
    /// The rounds still owed, and the polls spent waiting for them.
    rounds: AtomicU32,
    polls: AtomicU32,
    probe: Arc<Probe>,
}

/// A waker that the runtime calls when it next has control and has polled sockets and timers.
#[derive(Debug)]
struct Probe(AtomicBool);

impl Wake for Probe {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Pacer {
    /// A pacer that owes nothing yet.
    pub fn new() -> Self {
        let probe = Arc::new(Probe(true.into()));
        Self { tick: 0.into(), rounds: 0.into(), polls: 0.into(), probe }
    }

    /// Yields to the runtime if it has not had a turn for a few milliseconds.
    ///
    /// Safe to cancel: the turn stays owed.
    #[inline]
    pub async fn pace(&self) {
        std::future::poll_fn(|cx| self.poll_pace(cx)).await;
    }

    /// [`pace`](Self::pace), for use in another `poll` method.
    #[inline]
    pub fn poll_pace(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_tick(cx).map(drop)
    }

    #[inline]
    pub(crate) fn poll_tick(&self, cx: &mut Context<'_>) -> Poll<Tick> {
        let tick = coarsetime::Instant::now_without_cache_update().as_ticks();
        if tick == self.tick.load(Relaxed) {
            return Poll::Ready(Tick::Same);
        }
        self.poll_turn(tick, cx)
    }

    /// Tasks that share a pacer can race here, which costs at most a turn too many or one too late.
    #[cold]
    fn poll_turn(&self, tick: u64, cx: &mut Context<'_>) -> Poll<Tick> {
        let has_run = self.probe.0.swap(false, Relaxed);
        let (rounds, polls) = match (self.rounds.load(Relaxed), has_run) {
            (0, true) => (0, 0),
            (0, false) => (ROUNDS, 1),
            (rounds, _) => (rounds - u32::from(has_run), self.polls.load(Relaxed) + 1),
        };
        // While a round is awaited, the probe for it is in place already.
        if has_run || polls == 1 {
            defer(&Waker::from(self.probe.clone()));
        }
        if rounds > 0 && polls < MOST_POLLS {
            self.rounds.store(rounds, Relaxed);
            self.polls.store(polls, Relaxed);
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.rounds.store(0, Relaxed);
        self.tick.store(tick, Relaxed);
        Poll::Ready(if polls == 0 { Tick::Rested } else { Tick::Busy })
    }
}

impl Default for Pacer {
    fn default() -> Self {
        Self::new()
    }
}

/// What the clock said of the time since the operation before.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tick {
    /// It has not ticked.
    Same,
    /// It has ticked, and the runtime had a turn meanwhile.
    Rested,
    /// It has ticked while the caller kept the thread.
    Busy,
}

/// Has the runtime call `waker` after its other tasks, sockets and timers.
pub(crate) fn defer(waker: &Waker) {
    let _pending = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(waker));
}
