//! An export on disk, which appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use shadow_core::audit::BundleSink;
use shadow_core::{Error, draft};

use super::export::BUFFER_BYTES;
use super::{Format, Job};

impl Job {
    /// A bundle is saved as a folder. This blocks, and returns the number of events.
    pub(crate) fn save(&self, out: &Path) -> Result<u64, Error> {
        let unwritable = |cause| Error::Io { action: format!("write {}", out.display()), cause };
        let refuse = |why: &str| Err(unwritable(io::Error::other(why)));
        match (self.format, out.metadata()) {
            (Format::Bundle, Ok(_))
                if out.read_dir().map_or(true, |mut entries| entries.next().is_some()) =>
            {
                return refuse("a bundle needs a folder that is new or empty");
            }
            (Format::Bundle, _) | (_, Err(_)) => {}
            (_, Ok(there)) if there.is_dir() => return refuse("it is a folder"),
            // A pipe, a device or a link cannot be replaced, only written to.
            (_, Ok(there)) if !there.is_file() || out.is_symlink() => {
                return self.write(File::create(out).map_err(unwritable)?);
            }
            (_, Ok(_)) => {}
        }
        let path = std::path::absolute(out).map_err(unwritable)?;
        let parent = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
        fs::create_dir_all(parent).map_err(unwritable)?;
        if self.format != Format::Bundle {
            let draft = tempfile::NamedTempFile::with_prefix_in(".draft-", parent).map_err(unwritable)?;
            let count = self.write(draft.as_file())?;
            return draft::put_in_place(draft, &path).map(|_| count).map_err(unwritable);
        }
        let draft = tempfile::TempDir::with_prefix_in(".draft-", parent).map_err(unwritable)?;
        let mut folder = Folder { root: draft.path(), file: None };
        let count = self.export.bundle(&self.earlier, &mut folder)?;
        folder.flush().map_err(unwritable)?;
        drop(folder);
        publish(draft.path(), &path).map(|()| count).map_err(unwritable)
    }
}

/// An empty folder that is already there stays the same folder: it may be a mount, or someone's working folder.
fn publish(draft: &Path, path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        return fs::rename(draft, path);
    }
    draft
        .read_dir()?
        .try_for_each(|entry| entry.and_then(|entry| fs::rename(entry.path(), path.join(entry.file_name()))))
}

struct Folder<'a> {
    root: &'a Path,
    file: Option<BufWriter<File>>,
}

impl BundleSink for Folder<'_> {
    fn begin(&mut self, name: &str) -> io::Result<()> {
        self.flush()?;
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.root))?;
        self.file = Some(BufWriter::with_capacity(BUFFER_BYTES, File::create_new(path)?));
        Ok(())
    }
}

impl Write for Folder<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_mut().ok_or(io::ErrorKind::NotFound)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.as_mut().map_or(Ok(()), Write::flush)
    }
}
