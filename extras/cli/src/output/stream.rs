//! Standard output, a pipe or a device: an output that is opened once and cannot undo a write.

use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Write};
use std::path::Path;

pub(crate) struct Stream {
    file: File,
    pub(super) is_terminal: bool,
    /// Set for a file that had a name at the start. A temporary file never has one, and its owner
    /// reads it through a descriptor.
    syncs: bool,
}

impl Stream {
    pub(super) fn new(file: File, syncs: bool) -> io::Result<Self> {
        let syncs = syncs && !is_open_pipe(&file) && file.metadata().is_ok_and(|it| is_named(&it));
        Ok(Self { is_terminal: file.is_terminal(), syncs, file })
    }

    pub(super) fn append(
        &mut self,
        write: impl Fn(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        // A Windows console needs the conversion to UTF-16 that `Stdout` does.
        if cfg!(windows) && self.is_terminal {
            return write(&mut io::stdout()).and_then(|()| io::stdout().flush());
        }
        write(&mut self.file)?;
        if self.syncs {
            if !is_named(&self.file.metadata()?) {
                return Err(io::Error::other("the file has been removed"));
            }
            self.file.sync_data()?;
        }
        Ok(())
    }
}

/// Standard output as a file, because `Stdout` ignores that a descriptor is not open for writing.
pub(super) fn stdout() -> io::Result<File> {
    #[cfg(unix)]
    let owned = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let owned = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
    owned.map(File::from)
}

/// Whether standard output may have been closed when the command started. Rust then puts `/dev/null`
/// in its place, open for reading too, while a shell's `>/dev/null` opens it only for writing.
pub(super) fn is_stdout_closed() -> bool {
    #[cfg(unix)]
    {
        use rustix::fs::{OFlags, fcntl_getfl, fstat, stat};

        let identity = |it: rustix::fs::Stat| (it.st_dev, it.st_ino);
        fcntl_getfl(io::stdout()).is_ok_and(|flags| flags & OFlags::ACCMODE == OFlags::RDWR)
            && fstat(io::stdout()).map(identity) == stat("/dev/null").map(identity)
    }
    #[cfg(not(unix))]
    false
}

/// Whether `path`, or else standard output, is a pipe or a socket. The path is not opened, since
/// that would wait for a reader.
pub(super) fn is_pipe(path: Option<&Path>) -> bool {
    match path {
        None => stdout().is_ok_and(|file| is_open_pipe(&file)),
        #[cfg(unix)]
        Some(path) => path.metadata().is_ok_and(is_fifo_or_socket),
        #[cfg(windows)]
        Some(path) => path.starts_with(r"\\.\pipe"),
    }
}

fn is_open_pipe(file: &File) -> bool {
    #[cfg(unix)]
    return file.metadata().is_ok_and(is_fifo_or_socket);
    // The terminal of MSYS and Cygwin is a pipe underneath.
    #[cfg(windows)]
    return !file.is_terminal() && winapi_util::file::typ(file).is_ok_and(|kind| kind.is_pipe());
}

#[cfg(unix)]
fn is_fifo_or_socket(metadata: Metadata) -> bool {
    use std::os::unix::fs::FileTypeExt;

    metadata.file_type().is_fifo() || metadata.file_type().is_socket()
}

fn is_named(metadata: &Metadata) -> bool {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::nlink(metadata) == 0 {
        return false;
    }
    metadata.is_file()
}
