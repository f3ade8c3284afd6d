//! Yielding to the runtime when a caller never has to wait.

use std::cell::Cell;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

use super::watchdog::{self, TICK, lock};

/// A clock that costs one load to read. The watchdog advances it while callers are pacing.
static TICKS: AtomicU64 = AtomicU64::new(1);
static TICKER: Mutex<Ticker> =
    Mutex::new(Ticker { is_running: false, is_wanted: false, yielded: Vec::new() });

thread_local! {
    /// The tick of the last yield. Thread-local, because a busy caller blocks every task on its thread.
    static LAST_YIELD: Cell<u64> = const { Cell::new(0) };
}

struct Ticker {
    is_running: bool,
    is_wanted: bool,
    /// Woken at the next tick, in case their runtime is not being run at all.
    yielded: Vec<Waker>,
}

/// Yields to the runtime, at most once every few milliseconds per thread.
///
/// A caller whose every await is ready at once starves the other tasks on its thread. Connections do
/// not depend on this, but the tasks of a client on top do. Such a client calls it in operations that
/// can complete without waiting, such as taking from a queue that one of its tasks fills. Publishing
/// and receiving in this crate do so already.
///
/// It costs about a nanosecond when it does not yield, and is safe to cancel.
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
    Pace { has_yielded: false }
}

/// The future of [`pace`]. It can be polled again after it has completed, so a type with a `poll`
/// method of its own can keep one for all its operations.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are polled"]
pub struct Pace {
    has_yielded: bool,
}

impl Pace {
    #[inline]
    pub(crate) fn poll_pace(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if TICKS.load(Relaxed) == LAST_YIELD.get() && !self.has_yielded {
            return Poll::Ready(());
        }
        self.poll_yield(cx)
    }

    #[cold]
    fn poll_yield(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut ticker = lock(&TICKER);
        ticker.is_wanted = true;
        if !ticker.is_running {
            ticker.is_running = watchdog::runtime().map(|runtime| runtime.spawn(tick())).is_ok();
        }
        self.has_yielded = !self.has_yielded;
        if !self.has_yielded {
            LAST_YIELD.set(TICKS.load(Relaxed));
            return Poll::Ready(());
        }
        if ticker.is_running {
            ticker.yielded.push(cx.waker().clone());
        }
        drop(ticker);
        defer(cx.waker());
        Poll::Pending
    }
}

impl Future for Pace {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.get_mut().poll_pace(cx)
    }
}

async fn tick() {
    let mut is_running = true;
    while is_running {
        tokio::time::sleep(TICK).await;
        let mut ticker = lock(&TICKER);
        TICKS.fetch_add(1, Relaxed);
        is_running = mem::take(&mut ticker.is_wanted);
        ticker.is_running = is_running;
        let yielded = mem::take(&mut ticker.yielded);
        drop(ticker);
        yielded.into_iter().for_each(Waker::wake);
    }
}

/// Has tokio call `waker` after its other tasks, sockets and timers. Outside tokio it is called at once.
pub(super) fn defer(waker: &Waker) {
    let _pending = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(waker));
}
