//! Giving the runtime a turn when a caller never has to wait.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

/// The first round polls sockets and timers, and the second runs the tasks that those woke.
const ROUNDS: u64 = 2;
/// A runtime finishes a round within 61 polls by default. One that has not after this many is not
/// being run at all, as inside another executor's `block_on`, and waiting for it would hang.
const MOST_POLLS: u32 = 256;

// It is a thread that a busy caller keeps, whichever tasks and connections it is shared by.
thread_local! {
    /// The tick of the coarse clock in which the runtime last had a turn.
    static LAST_TURN: Cell<u64> = const { Cell::new(0) };
    /// The polls that have waited for a turn since the runtime was last seen to run.
    static FRUITLESS_POLLS: Cell<u32> = const { Cell::new(0) };
}

/// A waker that counts how often the runtime has had control and polled sockets and timers.
#[derive(Debug, Default)]
struct Rounds(AtomicU64);

impl Wake for Rounds {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// Yields to the runtime if it has not had a turn on this thread for a few milliseconds.
///
/// A caller whose every await is ready at once never gives other tasks a turn, so nothing is
/// written and no heartbeat leaves. Counting operations, as tokio's budget does, is no cure, because
/// the time between them is the caller's. So this goes by the system's coarse clock, which takes a
/// few nanoseconds to read and ticks every few milliseconds, and yields at most once for each tick.
///
/// This crate's operations pace themselves. A client on top needs this in those of its own
/// operations that can complete without one of ours, such as taking from a queue that a task fills.
///
/// Safe to cancel: the turn stays owed to the runtime.
///
/// ```
/// # async fn run(queue: &mut std::collections::VecDeque<u8>) {
/// // Pace first: a future that is dropped here has then taken nothing.
/// harewire_client::pace().await;
/// let next = queue.pop_front();
/// # }
/// ```
#[inline]
pub fn pace() -> Pace {
    Pace { owed: None }
}

/// The future of [`pace`]. It can be polled again after it has completed, so a type with a `poll`
/// method of its own can keep one for all its operations.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are polled"]
pub struct Pace {
    owed: Option<Owed>,
}

/// A turn that the runtime is being given. Each waiter counts its own rounds: with one count for
/// the thread, the task that is polled first would take every turn.
#[derive(Debug, Default)]
struct Owed {
    rounds: Arc<Rounds>,
    asked: u64,
}

impl Pace {
    /// Paces, and gives the tick.
    #[inline]
    pub(crate) fn poll_tick(&mut self, cx: &mut Context<'_>) -> Poll<u64> {
        let tick = now();
        if tick == LAST_TURN.get() && self.owed.is_none() {
            return Poll::Ready(tick);
        }
        self.poll_turn(tick, cx)
    }

    /// Returning `Pending` once would not do: in a `select!`, the task goes on with another branch.
    #[cold]
    fn poll_turn(&mut self, tick: u64, cx: &mut Context<'_>) -> Poll<u64> {
        let Owed { rounds, asked } = self.owed.get_or_insert_default();
        let passed = rounds.0.load(Relaxed);
        let fruitless = if passed == *asked && passed > 0 { 0 } else { FRUITLESS_POLLS.get() + 1 };
        if passed >= ROUNDS || fruitless > MOST_POLLS {
            self.owed = None;
            FRUITLESS_POLLS.set(0);
            LAST_TURN.set(tick);
            return Poll::Ready(tick);
        }
        FRUITLESS_POLLS.set(fruitless);
        if passed == *asked {
            *asked += 1;
            defer(&Waker::from(rounds.clone()));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl Future for Pace {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.get_mut().poll_tick(cx).map(drop)
    }
}

/// The tick of the coarse clock, if the runtime has had its turn in it.
#[inline]
pub(crate) fn paced_tick() -> Option<u64> {
    Some(now()).filter(|&tick| tick == LAST_TURN.get())
}

/// Notes that the runtime has just had a turn on this thread, since a socket has been read.
pub(crate) fn note_turn() {
    LAST_TURN.set(now());
}

/// Has the runtime call `waker` after its other tasks, sockets and timers.
pub(crate) fn defer(waker: &Waker) {
    let _pending = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(waker));
}

#[inline]
fn now() -> u64 {
    coarsetime::Instant::now_without_cache_update().as_ticks()
}
