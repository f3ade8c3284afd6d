//! Where `harewire ingest` puts its lines.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use serde::de::IgnoredAny;

use crate::report::say;

pub(super) struct Output {
    /// `None` for standard output.
    file: Option<File>,
    /// Pipes and devices cannot be synced.
    can_sync: bool,
    /// A failed write may have left half a line, and no other batch may go on from there.
    failure: Option<String>,
}

impl Output {
    pub(super) fn stdout() -> Self {
        Self { file: None, can_sync: false, failure: None }
    }

    pub(super) fn file(path: &Path) -> io::Result<Self> {
        let file = File::options().create(true).append(true).open(path)?;
        let can_sync = file.metadata()?.is_file();
        if can_sync {
            lock(&file, path)?;
            mend_last_line(path)?;
            // A new file outlives a power cut only once its directory has been synced.
            if let (true, Some(directory)) = (cfg!(unix), fs::canonicalize(path)?.parent()) {
                File::open(directory)?.sync_all()?;
            }
        }
        Ok(Self { file: Some(file), can_sync, failure: None })
    }

    /// Whether a failed write can be taken back.
    pub(super) fn can_retry(&self) -> bool {
        self.can_sync
    }

    /// Returns once `lines` are as durable as this output can make them.
    pub(super) fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        if let Some(failure) = &self.failure {
            return Err(io::Error::other(failure.clone()));
        }
        let written = match &mut self.file {
            Some(file) if self.can_sync => {
                let before = file.metadata()?.len();
                match file.write_all(lines).and_then(|()| file.sync_data()) {
                    Err(error) if file.set_len(before).is_ok() => {
                        return Err(io::Error::other(explain(&error)));
                    }
                    written => written,
                }
            }
            Some(file) => file.write_all(lines),
            None => io::stdout().write_all(lines).and_then(|()| io::stdout().flush()),
        };
        written.map_err(|error| io::Error::other(self.failure.insert(explain(&error)).clone()))
    }
}

/// Keeps other runs out until the file is closed. Mending its last line and taking a write back
/// both cut the file short, which would remove rows that another run has acknowledged.
#[cfg(unix)]
fn lock(file: &File, path: &Path) -> io::Result<()> {
    use rustix::fs::{FlockOperation, flock};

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

fn explain(error: &io::Error) -> String {
    format!("cannot write the output: {error}")
}

/// Makes the file end with a whole line. The start of a row, as a crash leaves it, is removed: that
/// row was never acknowledged. Anything else is someone's data, and only gets its line break.
fn mend_last_line(path: &Path) -> io::Result<()> {
    let mut file = File::options().read(true).write(true).open(path)?;
    let len = file.metadata()?.len();
    let (mut tail, mut window) = (Vec::new(), 4096);
    let last = loop {
        let start = file.seek(SeekFrom::Start(len.saturating_sub(window)))?;
        tail.clear();
        file.read_to_end(&mut tail)?;
        match tail.iter().rposition(|&byte| byte == b'\n') {
            Some(end) => break &tail[end + 1..],
            None if start == 0 => break &tail[..],
            None => window *= 4,
        }
    };
    if last.is_empty() {
        return Ok(());
    }
    // The parser takes a number that is cut short for a bad one, so that gets a digit.
    let is_cut =
        |text: &[u8]| serde_json::from_slice::<IgnoredAny>(text).is_err_and(|e| e.is_eof());
    if matches!(last[0], b'{' | b'[' | b'"') && (is_cut(last) || is_cut(&[last, b"0"].concat())) {
        say(format_args!("warning: removing an unfinished row from the end of {}", path.display()));
        file.set_len(len.saturating_sub(last.len() as u64))
    } else {
        file.write_all(b"\n")
    }
}
