//! The `--output` file, which is known by its name and may be rotated.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Framing, torn};

/// How often one batch is written again because the file moved. Without a limit, a file system with
/// unstable inode numbers would be filled with copies.
const MAX_MOVES: usize = 3;

pub(crate) struct NamedFile {
    path: PathBuf,
    framing: Framing,
    /// `None` while the file cannot be opened again.
    file: Option<Handles>,
}

/// Two handles of one file, because Windows does not let one that appends truncate.
struct Handles {
    appender: File,
    editor: File,
}

pub(super) enum WriteError {
    /// The output is as it was before the write.
    Undone(io::Error),
    Lasting(io::Error),
}

impl NamedFile {
    pub(super) fn open(path: &Path, framing: Framing) -> io::Result<Self> {
        let mut named = Self { path: path.into(), framing, file: None };
        named.reopen().map(|()| named)
    }

    pub(super) fn reopen(&mut self) -> io::Result<()> {
        // Closing and opening the same file would give up its lock for a moment.
        if self.is_current() {
            return Ok(());
        }
        self.file = None;
        let file = self.prepare().map_err(|error| cannot_open(&self.path, &error))?;
        self.file = Some(file);
        Ok(())
    }

    pub(super) fn append(
        &mut self,
        write: impl Fn(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), WriteError> {
        for _ in 0..MAX_MOVES {
            self.reopen().map_err(WriteError::Undone)?;
            let Handles { appender, editor } = self.file.as_ref().expect("it has just been opened");
            let mut file = appender;
            let before = file.metadata().map_err(WriteError::Undone)?.len();
            // A file that was moved during the write may have been compressed or removed without
            // these rows. They are then written to the new file too.
            let written = write(&mut file).map(|()| self.is_current());
            match written.and_then(|is_current| file.sync_data().map(|()| is_current)) {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(error) => {
                    // Someone may have emptied it meanwhile, and it must not grow by zeros.
                    let undone =
                        file.metadata().and_then(|now| editor.set_len(before.min(now.len())));
                    return Err(if undone.is_ok() {
                        WriteError::Undone(error)
                    } else {
                        WriteError::Lasting(error)
                    });
                }
            }
        }
        Err(WriteError::Lasting(io::Error::other(
            "the file is moved or removed during every write",
        )))
    }

    fn prepare(&self) -> io::Result<Handles> {
        let appender = File::options().create(true).append(true).open(&self.path)?;
        lock(&appender, &self.path)?;
        let editor = File::options().read(true).write(true).open(&self.path)?;
        if !is_same(&appender.metadata()?, &editor.metadata()?) {
            return Err(io::Error::other("it was replaced while it was being opened"));
        }
        torn::repair(&editor, &self.path, self.framing)?;
        // A new file outlives a power cut only once its directory has been synced.
        if let (true, Some(directory)) = (cfg!(unix), fs::canonicalize(&self.path)?.parent()) {
            File::open(directory)?.sync_all()?;
        }
        Ok(Handles { appender, editor })
    }

    /// Whether the name still leads to the file that is open.
    fn is_current(&self) -> bool {
        match (self.file.as_ref().map(|it| it.appender.metadata()), fs::metadata(&self.path)) {
            (Some(Ok(open)), Ok(named)) => is_same(&open, &named),
            _ => false,
        }
    }
}

#[cfg(unix)]
fn is_same(a: &Metadata, b: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;

    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// std has no stable way to learn a file's identity here.
#[cfg(not(unix))]
fn is_same(a: &Metadata, b: &Metadata) -> bool {
    (a.created().ok(), a.len()) == (b.created().ok(), b.len())
}

/// Keeps other runs out until the file is closed. Repairing its last line and undoing a write
/// both cut the file short, which would remove rows that another run has acknowledged.
#[cfg(unix)]
fn lock(file: &File, path: &Path) -> io::Result<()> {
    use rustix::fs::{FlockOperation, flock};

    use crate::report::say;

    match flock(file, FlockOperation::NonBlockingLockExclusive).map_err(io::Error::from) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            return Err(io::Error::other("another process is writing it; give each its own file"));
        }
        // Some network file systems have no locks, and one run at a time is safe on them too.
        Err(error) => say(format_args!("warning: cannot lock {}: {error}", path.display())),
        Ok(()) => {}
    }
    Ok(())
}

/// A lock on Windows would shut out the file's readers too.
#[cfg(not(unix))]
fn lock(_: &File, _: &Path) -> io::Result<()> {
    Ok(())
}

pub(super) fn cannot_open(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("cannot open {}: {error}", path.display()))
}
