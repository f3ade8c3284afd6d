//! Where `harewire ingest` puts its rows, unless a program takes them.

mod file;
mod stream;
mod torn;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use self::file::NamedFile;
use self::stream::Stream;
use super::emit::Framing;

pub(super) enum Output {
    File(NamedFile),
    Stream(Stream),
    /// A failed write may have left half a row, and no other batch may go on from there.
    Broken(String),
}

enum Failure {
    /// The output is as it was before the write.
    Undone(io::Error),
    Lasting(io::Error),
}

impl Output {
    /// Opens `path`, or standard output. For a named pipe, it waits for a reader.
    pub(super) fn open(path: Option<&Path>, framing: Framing) -> io::Result<Self> {
        match path {
            None => Stream::stdout().map(Self::Stream),
            Some(path) if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) => {
                let opened = File::options().append(true).open(path).and_then(Stream::new);
                opened.map(Self::Stream).map_err(|error| cannot_open(path, &error))
            }
            Some(path) => NamedFile::open(path, framing).map(Self::File),
        }
    }

    /// Whether a failed write can be taken back.
    pub(super) fn can_retry(&self) -> bool {
        matches!(self, Self::File(_))
    }

    /// Lets go of a file that has been rotated, without waiting for the next batch.
    pub(super) fn reopen(&mut self) -> io::Result<()> {
        if let Self::File(file) = self { file.reopen() } else { Ok(()) }
    }

    /// Returns once what `write` gives is as durable as this output can make it.
    pub(super) fn append(
        &mut self,
        write: impl Fn(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let written = match self {
            Self::File(file) => file.append(write),
            Self::Stream(stream) => stream.append(write).map_err(Failure::Lasting),
            Self::Broken(why) => return Err(io::Error::other(why.clone())),
        };
        written.map_err(|failure| {
            let (Failure::Undone(error) | Failure::Lasting(error)) = &failure;
            let why = format!("cannot write the output: {error}");
            if let Failure::Lasting(_) = failure {
                *self = Self::Broken(why.clone());
            }
            io::Error::other(why)
        })
    }
}

fn cannot_open(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("cannot open {}: {error}", path.display()))
}
