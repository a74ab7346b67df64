//! The file that holds the end of a running attempt's log. Every call here may be repeated after an error.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::{Kept, partial_character_bytes};
use crate::text;

pub(super) struct Spool {
    path: PathBuf,
    keep_bytes: u64,
    file: Option<File>,
    unwritten: Vec<u8>,
    /// The bytes of log in the file, not counting the line about the cut.
    held_bytes: u64,
    cut_bytes: u64,
    failure: Option<io::Error>,
}

impl Spool {
    pub(super) fn new(path: PathBuf, keep_bytes: u64) -> Self {
        Self {
            path,
            keep_bytes,
            file: None,
            unwritten: Vec::new(),
            held_bytes: 0,
            cut_bytes: 0,
            failure: None,
        }
    }

    pub(super) fn append(&mut self, mut bytes: Vec<u8>) -> io::Result<()> {
        if self.failure.is_some() {
            return Ok(());
        }
        self.unwritten.append(&mut bytes);
        while !self.unwritten.is_empty() {
            let file = match &mut self.file {
                Some(file) => file,
                None => self.file.insert(create(&self.path)?),
            };
            match file.write(&self.unwritten) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    self.unwritten.drain(..written);
                    self.held_bytes += written as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        // Cutting only at twice the limit copies each byte at most once.
        self.cut_if_over(self.keep_bytes.saturating_mul(2))
    }

    /// Drops all further output, so that the step can end; closing then reports the error.
    pub(super) fn give_up(&mut self, error: io::Error) {
        let message = format!("cannot write the log {}: {error}", self.path.display());
        self.failure.get_or_insert(io::Error::new(error.kind(), message));
        self.unwritten = Vec::new();
    }

    pub(super) fn close(&mut self, inline_bytes: u64) -> io::Result<Kept> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        self.cut_if_over(self.keep_bytes)?;
        self.file = None;
        if fs::metadata(&self.path)?.len() <= inline_bytes
            && let Ok(text) = String::from_utf8(fs::read(&self.path)?)
        {
            fs::remove_file(&self.path)?;
            return Ok(Kept::Text(text));
        }
        Ok(Kept::File(self.path.clone()))
    }

    /// Replaces the file with its end, in one rename, so that a reader or a crash always finds a whole log.
    fn cut_if_over(&mut self, bytes: u64) -> io::Result<()> {
        if self.file.is_none() || self.held_bytes <= bytes {
            return Ok(());
        }
        let draft = self.path.with_added_extension("cut");
        let (file, kept) = self.copy_end(&draft).inspect_err(|_| drop(fs::remove_file(&draft)))?;
        fs::rename(&draft, &self.path)?;
        self.file = Some(file);
        self.cut_bytes += self.held_bytes - kept;
        self.held_bytes = kept;
        Ok(())
    }

    /// Returns the new file, and how many bytes of log it holds.
    fn copy_end(&self, draft: &Path) -> io::Result<(File, u64)> {
        let mut old = File::open(&self.path)?;
        let start = old.metadata()?.len().saturating_sub(self.keep_bytes);
        let mut first_bytes = Vec::new();
        old.seek(SeekFrom::Start(start))?;
        (&mut old).take(3).read_to_end(&mut first_bytes)?;
        let skipped = partial_character_bytes(&first_bytes) as u64;
        old.seek(SeekFrom::Start(start + skipped))?;

        let kept = self.keep_bytes - skipped;
        let cut = self.cut_bytes + self.held_bytes - kept;
        let limit = text::size(self.keep_bytes);
        let mut file = File::create(draft)?;
        writeln!(
            file,
            "[the first {cut} bytes of this log were cut: limits.log_bytes keeps the last {limit}]"
        )?;
        io::copy(&mut old, &mut file)?;
        Ok((file, kept))
    }
}

fn create(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::create(path)
}
