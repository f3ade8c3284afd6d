//! When the driver has to run, and whether it does.

use std::task::Waker;
use std::thread::{self, ThreadId};
use std::time::Instant;

use tokio::runtime::{Handle, RuntimeFlavor};

use crate::io::{socket::later, tokio::now};

pub(crate) struct Schedule {
    /// Wakes the driver, on its own runtime and on the watchdog's if that is standing in.
    driver: Waker,
    /// Whether the driver has been woken and has not run since.
    pub(super) is_woken: bool,
    /// The driver's next timeout, by its runtime's clock and by the real one. Tests can pause the first.
    pub(super) due: Instant,
    pub(super) real_due: Instant,
    /// How often the driver has run on its own runtime.
    pub(super) turns: u64,
    /// Set while the watchdog's task for this connection sleeps.
    pub(super) watchdog: Option<Waker>,
    pub(super) has_stand_in: bool,
    /// The thread of the driver's runtime, if that has only one.
    home_thread: Option<ThreadId>,
    /// Whether a receiver has waited outside the driver's runtime, which may be blocked meanwhile.
    pub(super) has_outside_receiver: bool,
    pub(super) is_stopped: bool,
}

impl Schedule {
    pub(super) fn new(driver: Waker) -> Self {
        let is_single = Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread;
        Self {
            driver,
            is_woken: true,
            due: now(),
            real_due: Instant::now(),
            turns: 0,
            watchdog: None,
            has_stand_in: false,
            home_thread: is_single.then(|| thread::current().id()),
            has_outside_receiver: false,
            is_stopped: false,
        }
    }

    #[inline]
    pub(crate) fn wake_driver(&mut self) {
        if !self.is_woken {
            self.is_woken = true;
            self.driver.wake_by_ref();
            self.wake_watchdog();
        }
    }

    pub(super) fn wake_watchdog(&mut self) {
        self.watchdog.take().into_iter().for_each(Waker::wake);
    }

    /// Notes that a receiver waits on the current thread.
    pub(super) fn note_receiver(&mut self) {
        let is_elsewhere = || self.home_thread.is_some_and(|home| home != thread::current().id());
        if !self.has_outside_receiver && (is_elsewhere() || Handle::try_current().is_err()) {
            self.has_outside_receiver = true;
            self.wake_watchdog();
        }
    }

    pub(super) fn set_due(&mut self, due: Instant, now: Instant) {
        self.due = due;
        self.real_due = later(Instant::now(), due.saturating_duration_since(now));
        self.wake_watchdog();
    }

    /// Has the driver run at `at`, or sooner.
    pub(super) fn add_deadline(&mut self, at: Instant) {
        if at < self.due {
            self.set_due(at, now());
            self.wake_driver();
        }
        self.wake_watchdog();
    }
}
