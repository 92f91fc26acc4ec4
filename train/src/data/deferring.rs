//! A writer that keeps its first error for later.

use std::io::{self, Seek, SeekFrom, Write};

/// Acts as if all writes succeeded, since a `ZipWriter` prints to standard error if it cannot finish.
pub struct Deferring<W> {
    /// The writer, until it fails.
    inner: io::Result<W>,
    position: u64,
    len: u64,
}

impl<W> Deferring<W> {
    /// `inner` must be empty.
    pub fn new(inner: W) -> Self {
        Self { inner: Ok(inner), position: 0, len: 0 }
    }

    /// The first error, if there was one.
    pub fn finish(self) -> io::Result<()> {
        self.inner.map(drop)
    }

    fn attempt(&mut self, action: impl FnOnce(&mut W) -> io::Result<()>) {
        if let Ok(Err(error)) = self.inner.as_mut().map(action) {
            self.inner = Err(error);
        }
    }
}

impl<W: Write> Write for Deferring<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|inner| inner.write_all(bytes));
        self.position += bytes.len() as u64;
        self.len = self.len.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(Write::flush);
        Ok(())
    }
}

impl<W: Seek> Seek for Deferring<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.attempt(|inner| inner.seek(to).map(drop));
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.len.saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}
