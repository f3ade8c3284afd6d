//! Running the driver: on the caller's runtime, and on the watchdog's while that one is blocked.
//!
//! A driver on a thread of its own would nearly double the CPU time, so it normally runs on the
//! runtime that connected. A task on the watchdog's thread checks that it does whenever work is due,
//! and otherwise polls the same driver in its place.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use tokio::net::TcpStream;
use tokio::runtime;
use tokio::time::{Sleep, sleep};
use tracing::Instrument;

use super::driver::Driver;
use super::state::{Router, State};
use super::wait::Shared;
use super::watchdog::{self, TICK, lock};
use crate::error::Result;
use crate::io::connect::{Opened, open};
use crate::io::socket::BoxSocket;
use crate::io::tokio::{Tokio, now, tcp};
use crate::{Error, Options};

/// After this many ticks without a turn, a caller's reply may be lying unread in the socket.
const TICKS_FOR_A_REPLY: u32 = 10;

/// Connects, logs in and starts the driver.
pub(super) async fn start<P: Router>(
    socket: Option<BoxSocket>,
    options: &Options<P::Handshake>,
) -> Result<(Arc<Shared<P>>, P::Negotiated)> {
    let watchdog = watchdog::runtime().map_err(|e| Error::io("cannot start the watchdog", e))?;
    let runtime = Tokio { read_interval: options.read_interval };
    let Opened::<P> { connection, transport, epoch } =
        open(&runtime, socket, options, true).await?;
    let negotiated = connection.negotiated().clone();
    let wakers = Arc::new(Wakers::default());
    let waker = Waker::from(wakers.clone());
    let shared = Arc::new(Shared(Mutex::new(State::new(connection, waker.clone(), options))));
    let task = Arc::new(Task {
        shared: shared.clone(),
        driver: Mutex::new(Some(Driver::new(transport, epoch))),
        home: runtime::Handle::current(),
        wakers,
        waker,
    });
    let span = tracing::debug_span!("connection", host = options.host, port = options.port);
    tokio::spawn(Home(task.clone()).run().instrument(span.clone()));
    watchdog.spawn(task.watch().instrument(span));
    Ok((shared, negotiated))
}

struct Task<P: Router> {
    shared: Arc<Shared<P>>,
    /// Locked before the state. It is taken away, which closes the socket, when it has finished.
    driver: Mutex<Option<Driver>>,
    home: runtime::Handle,
    wakers: Arc<Wakers>,
    /// Calls `wakers`. The driver is always polled with it, so neither task takes the other's wake-ups.
    waker: Waker,
}

#[derive(Default)]
struct Wakers {
    home: Mutex<Option<Waker>>,
    stand_in: Mutex<Option<Waker>>,
}

impl Wake for Wakers {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        for slot in [&self.home, &self.stand_in] {
            let waker = lock(slot).take();
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

/// The driver's task on the runtime that connected. Dropping it ends the connection.
struct Home<P: Router>(Arc<Task<P>>);

impl<P: Router> Home<P> {
    async fn run(self) {
        let (task, mut timer) = (&*self.0, pin!(sleep(Duration::ZERO)));
        poll_fn(|cx| {
            *lock(&task.wakers.home) = Some(cx.waker().clone());
            if task.poll_driver(None, true).is_ready() {
                return Poll::Ready(());
            }
            let mut state = task.shared.lock();
            state.schedule.turns += 1;
            if !state.is_flushed() {
                state.schedule.wake_watchdog();
            } else if mem::take(&mut state.schedule.has_stand_in) {
                lock(&task.wakers.stand_in).take().into_iter().for_each(Waker::wake);
            }
            let due = state.schedule.due;
            drop(state);
            wake_at(timer.as_mut(), due, cx);
            Poll::Pending
        })
        .await;
    }
}

impl<P: Router> Drop for Home<P> {
    fn drop(&mut self) {
        let driver = &mut *lock(&self.0.driver);
        driver.iter_mut().for_each(|driver| driver.abort(&self.0.shared));
        self.0.stop(driver);
    }
}

impl<P: Router> Task<P> {
    /// Polls the driver, over another handle to its socket if there is one.
    fn poll_driver(&self, mut socket: Option<&mut BoxSocket>, can_listen: bool) -> Poll<()> {
        let slot = &mut *lock(&self.driver);
        let Some(driver) = slot else { return Poll::Ready(()) };
        let mut swap = |driver: &mut Driver| {
            if let Some(other) = &mut socket {
                mem::swap(*other, &mut driver.transport.stream.raw().socket);
            }
        };
        let cx = &mut Context::from_waker(&self.waker);
        swap(driver);
        let outcome = driver.poll(&self.shared, cx, || self.now(), can_listen);
        swap(driver);
        outcome.map(|()| self.stop(slot))
    }

    fn stop(&self, driver: &mut Option<Driver>) {
        *driver = None;
        let schedule = &mut self.shared.lock().schedule;
        schedule.is_stopped = true;
        schedule.wake_watchdog();
        self.waker.wake_by_ref();
    }

    /// The watchdog's task for this connection.
    async fn watch(self: Arc<Self>) {
        let mut timer = pin!(sleep(Duration::ZERO));
        while let Some(mut turns) = poll_fn(|cx| self.poll_work(timer.as_mut(), cx)).await {
            let mut idle_ticks = 0;
            loop {
                sleep(TICK).await;
                let (new_turns, has_work, has_waiters) = {
                    let state = &mut *self.shared.lock();
                    let new_turns =
                        state.schedule.turns - mem::replace(&mut turns, state.schedule.turns);
                    (new_turns, has_work(state), has_waiters(state))
                };
                idle_ticks = if new_turns == 0 { idle_ticks + 1 } else { 0 };
                if has_work && idle_ticks > 0 || has_waiters && idle_ticks >= TICKS_FOR_A_REPLY {
                    break self.stand_in(timer.as_mut()).await;
                }
                // Staying awake for a busy connection is cheaper than being woken again.
                if !has_work && !has_waiters && new_turns <= 2 {
                    break;
                }
            }
        }
    }

    /// Waits until the driver has work, and returns its count of turns, or `None` once it has stopped.
    fn poll_work(&self, timer: Pin<&mut Sleep>, cx: &mut Context<'_>) -> Poll<Option<u64>> {
        let state = &mut *self.shared.lock();
        if state.schedule.is_stopped {
            return Poll::Ready(None);
        }
        if has_work(state) || has_waiters(state) {
            return Poll::Ready(Some(state.schedule.turns));
        }
        state.schedule.watchdog = Some(cx.waker().clone());
        wake_at(timer, state.schedule.real_due, cx);
        Poll::Pending
    }

    /// Polls the driver until its own task has run and found everything written.
    async fn stand_in(&self, mut timer: Pin<&mut Sleep>) {
        // A blocked runtime does not report readiness, so the socket is registered here as well. A
        // caller's transport cannot be, and may not show what has arrived.
        let duplicate = lock(&self.driver).as_ref().and_then(|driver| driver.transport.duplicate());
        let socket = duplicate.and_then(|socket| TcpStream::from_std(socket).ok());
        let mut socket = socket.map(|socket| tcp(socket, Duration::ZERO));
        self.shared.lock().schedule.has_stand_in = true;
        poll_fn(|cx| {
            *lock(&self.wakers.stand_in) = Some(cx.waker().clone());
            let (can_listen, is_needed) =
                (socket.is_some(), self.shared.lock().schedule.has_stand_in);
            if !is_needed || self.poll_driver(socket.as_mut(), can_listen).is_ready() {
                return Poll::Ready(());
            }
            let due = self.shared.lock().schedule.due;
            wake_at(timer.as_mut(), Instant::now() + due.saturating_duration_since(self.now()), cx);
            Poll::Pending
        })
        .await;
        *lock(&self.wakers.stand_in) = None;
    }

    /// The time on the driver's own runtime.
    fn now(&self) -> Instant {
        let _home = self.home.enter();
        now()
    }
}

fn has_work<P: Router>(state: &mut State<P>) -> bool {
    state.schedule.is_woken || !state.is_flushed() || state.schedule.real_due <= Instant::now()
}

/// Whether a caller may be waiting for what lies unread in the socket.
fn has_waiters<P: Router>(state: &State<P>) -> bool {
    state.schedule.has_outside_receiver || state.waiters.next_deadline().is_some()
}

fn wake_at(mut timer: Pin<&mut Sleep>, at: Instant, cx: &mut Context<'_>) {
    if timer.deadline() != at.into() {
        timer.as_mut().reset(at.into());
    }
    if timer.poll(cx).is_ready() {
        cx.waker().wake_by_ref();
    }
}
