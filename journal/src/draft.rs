//! Files that appear whole, or not at all. The other crates share this, and it is no part of the API.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::NamedTempFile;

/// It is made as any new file is, so the umask decides its permissions.
pub fn create_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".draft-").make_in(folder, |path| File::create_new(path))
}

/// Unlike `persist`, this also replaces a file that is open on Windows. It syncs nothing.
pub fn put_in_place(draft: NamedTempFile, path: &Path) -> io::Result<File> {
    fs::rename(draft.path(), path).map(|()| draft.into_file())
}
