//! An output that this process writes itself.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::Framing;
use super::file::{NamedFile, WriteError, cannot_open};
use super::stream::Stream;

pub(crate) enum Destination {
    File(NamedFile),
    Stream(Stream),
    /// A failed write may have left half a row, so nothing more may be appended.
    Broken(io::ErrorKind, String),
}

impl Destination {
    /// Opens `path`, or standard output. For a named pipe, it waits for a reader.
    pub(super) fn open(path: Option<&Path>, framing: Framing, syncs: bool) -> io::Result<Self> {
        match path {
            None => Stream::new(super::stream::stdout()?, syncs).map(Self::Stream),
            Some(path) if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) => {
                let opened = File::options().append(true).open(path);
                let stream = opened.and_then(|file| Stream::new(file, syncs));
                stream.map(Self::Stream).map_err(|error| cannot_open(path, &error))
            }
            Some(path) => NamedFile::open(path, framing).map(Self::File),
        }
    }

    pub(super) fn is_terminal(&self) -> bool {
        matches!(self, Self::Stream(stream) if stream.is_terminal)
    }

    /// Releases a file that has been rotated, without waiting for the next batch.
    pub(super) fn reopen(&mut self) -> io::Result<()> {
        if let Self::File(file) = self { file.reopen() } else { Ok(()) }
    }

    pub(super) fn append(
        &mut self,
        write: impl Fn(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let written = match self {
            Self::File(file) => file.append(write),
            Self::Stream(stream) => stream.append(write).map_err(WriteError::Lasting),
            Self::Broken(kind, why) => return Err(io::Error::new(*kind, why.clone())),
        };
        written.map_err(|error| match error {
            WriteError::Undone(error) => error,
            WriteError::Lasting(error) => {
                *self = Self::Broken(error.kind(), error.to_string());
                error
            }
        })
    }
}
