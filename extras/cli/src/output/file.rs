//! The `--output` file, which is known by its name and may be rotated.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

use super::torn::{self, Framing};

/// How often one batch is written again because the file moved. Without a limit, a file system with
/// unstable inode numbers would be filled with copies.
const MAX_MOVES: usize = 3;

pub(crate) struct NamedFile {
    path: PathBuf,
    framing: Framing,
    /// One handle appends and the other truncates, because Windows does not let one do both.
    handles: Option<(Handle, Handle)>,
}

impl NamedFile {
    pub(super) fn new(path: PathBuf, framing: Framing) -> Self {
        Self { path, framing, handles: None }
    }

    /// Opens the file that has the name now, and releases one that has been rotated.
    pub(super) fn open(&mut self) -> io::Result<()> {
        // Closing and opening the same file would give up its lock for a moment.
        if !self.is_current() {
            self.handles = None;
            self.handles = Some(self.prepare().map_err(|error| cannot_open(&self.path, &error))?);
        }
        Ok(())
    }

    /// A write that fails is undone.
    pub(super) fn append(
        &mut self,
        write: impl Fn(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        for _ in 0..MAX_MOVES {
            self.open()?;
            let (appender, editor) = self.handles.as_ref().expect("it has just been opened");
            let (mut file, editor) = (appender.as_file(), editor.as_file());
            let before = file.metadata()?.len();
            // A file that was moved during the write may have been compressed or removed without
            // these rows. They are then written to the new file too.
            let written = write(&mut file).map(|()| self.is_current());
            let synced = written.and_then(|is_current| file.sync_data().map(|()| is_current));
            // Someone may have emptied it meanwhile, and it must not grow by zeros.
            let undo = || editor.set_len(before.min(file.metadata()?.len()));
            if synced.is_err() && undo().is_err() {
                // Opening it again repairs its end, as after a crash.
                self.handles = None;
            }
            if synced? {
                return Ok(());
            }
        }
        Err(io::Error::other("the file is moved or removed during every write"))
    }

    fn prepare(&self) -> io::Result<(Handle, Handle)> {
        let appender = File::options().create(true).append(true).open(&self.path)?;
        // A lock on Windows would shut out the file's readers too.
        #[cfg(unix)]
        lock(&appender, &self.path)?;
        let editor = File::options().read(true).write(true).open(&self.path)?;
        let (appender, editor) = (Handle::from_file(appender)?, Handle::from_file(editor)?);
        if appender != editor {
            return Err(io::Error::other("it was replaced while it was being opened"));
        }
        torn::repair(editor.as_file(), &self.path, self.framing)?;
        // A new file outlives a power cut only once its directory has been synced.
        if let (true, Some(directory)) = (cfg!(unix), fs::canonicalize(&self.path)?.parent()) {
            File::open(directory)?.sync_all()?;
        }
        Ok((appender, editor))
    }

    /// Whether the name still leads to the file that is open.
    fn is_current(&self) -> bool {
        let is_named = |open: &Handle| Handle::from_path(&self.path).is_ok_and(|it| it == *open);
        self.handles.as_ref().is_some_and(|(appender, _)| is_named(appender))
    }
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

pub(super) fn cannot_open(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("cannot open {}: {error}", path.display()))
}
