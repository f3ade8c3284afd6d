//! Standard output, a pipe or a device: something that was opened once, and takes nothing back.

use std::fs::{File, Metadata};
use std::io::{self, Write};

pub(in crate::table) struct Stream {
    /// `None` is std's `Stdout`, which a Windows console needs.
    file: Option<File>,
    /// Whether it was a file in a directory at the start. A temporary file never has a name, and
    /// its owner reads it through a descriptor.
    was_named: bool,
}

impl Stream {
    pub(super) fn new(file: File) -> io::Result<Self> {
        Ok(Self { was_named: is_named(&file.metadata()?), file: Some(file) })
    }

    /// std's `Stdout` reports success on a descriptor that is not open for writing.
    #[cfg(unix)]
    pub(super) fn stdout() -> io::Result<Self> {
        use std::os::fd::AsFd;

        Self::new(io::stdout().as_fd().try_clone_to_owned()?.into())
    }

    #[cfg(not(unix))]
    pub(super) fn stdout() -> io::Result<Self> {
        Ok(Self { file: None, was_named: false })
    }

    pub(super) fn append(
        &mut self,
        write: impl Fn(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(file) = &mut self.file else { return write(&mut io::stdout()) };
        write(file)?;
        if self.was_named {
            if !is_named(&file.metadata()?) {
                return Err(io::Error::other("the file has been removed"));
            }
            file.sync_data()?;
        }
        Ok(())
    }
}

fn is_named(metadata: &Metadata) -> bool {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::nlink(metadata) == 0 {
        return false;
    }
    metadata.is_file()
}
