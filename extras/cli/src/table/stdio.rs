//! Noticing a standard input or output that std would pass off as empty or as written.

use std::io;

/// std's `Stdin` reports the end of the input on a descriptor that is not open for reading, which
/// is what `nohup` puts in the place of a terminal.
pub(super) fn check_input() -> io::Result<()> {
    #[cfg(unix)]
    {
        use rustix::fs::{OFlags, fcntl_getfl};

        if fcntl_getfl(io::stdin())? & OFlags::ACCMODE == OFlags::WRONLY {
            return Err(io::Error::other("standard input is not open for reading"));
        }
    }
    Ok(())
}

pub(super) fn check_output() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if at_start::was_stdout_closed() {
        return Err(io::Error::other("standard output is closed"));
    }
    Ok(())
}

/// Before `main`, Rust puts `/dev/null` in the place of a closed standard output. From then on it
/// looks like a wish to discard the rows, so it has to be seen earlier.
#[cfg(target_os = "linux")]
mod at_start {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    static WAS_CLOSED: AtomicBool = AtomicBool::new(false);

    #[expect(
        unsafe_code,
        reason = "`look` makes one system call, and needs nothing of the runtime"
    )]
    #[unsafe(link_section = ".init_array")]
    #[used]
    static LOOK: extern "C" fn() = look;

    extern "C" fn look() {
        WAS_CLOSED.store(rustix::io::fcntl_getfd(rustix::stdio::stdout()).is_err(), Relaxed);
    }

    pub(super) fn was_stdout_closed() -> bool {
        WAS_CLOSED.load(Relaxed)
    }
}
