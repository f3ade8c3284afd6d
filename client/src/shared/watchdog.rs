//! The one background thread of the process, which no caller can block.

use std::future::pending;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use tokio::runtime::{Builder, Handle};

/// How long a runtime may leave due work undone before it counts as blocked.
pub(super) const TICK: Duration = Duration::from_millis(5);

/// Returns the runtime of the watchdog's thread, which the first call starts. The thread sleeps while
/// none of its tasks is due.
pub(super) fn runtime() -> io::Result<Handle> {
    static RUNTIME: Mutex<Option<Handle>> = Mutex::new(None);
    let mut started = lock(&RUNTIME);
    if let Some(handle) = &*started {
        return Ok(handle.clone());
    }
    // The runtime is built on its own thread, since it cannot be dropped inside another.
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().name("harewire-watchdog".into()).spawn(move || {
        match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                sender.send(Ok(runtime.handle().clone())).ok();
                runtime.block_on(pending())
            }
            Err(error) => _ = sender.send(Err(error)),
        }
    })?;
    Ok(started.insert(receiver.recv().map_err(io::Error::other)??).clone())
}

/// Ignores poisoning. The foreign code that runs under our locks is a caller's filling of frames, its
/// transport, wakers and the `tracing` subscriber, and a panic in those leaves whole frames behind.
#[inline]
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
