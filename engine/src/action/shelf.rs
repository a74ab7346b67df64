//! Where an attempt's files and its long log are put.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use shadow_journal::{Blobs, Digest};

use crate::driver::copy_hashing;

#[derive(Clone)]
pub(crate) enum Shelf {
    Blobs(Blobs),
    /// On a worker: a folder in which each waits to be sent, named by its hash.
    Outbox(Arc<Path>),
}

impl Shelf {
    pub(crate) async fn put(&self, bytes: Vec<u8>) -> io::Result<Digest> {
        match self {
            Self::Blobs(blobs) => blobs.put(bytes).await.map_err(io::Error::other),
            Self::Outbox(folder) => {
                let digest = Digest::of(&bytes);
                tokio::fs::write(folder.join(digest.to_string()), bytes).await.map(|()| digest)
            }
        }
    }

    /// Returns the file's hash and its size.
    pub(crate) async fn put_file(&self, path: &Path) -> io::Result<(Digest, u64)> {
        let (folder, path) = match self {
            Self::Blobs(blobs) => return blobs.put_file(path).await.map_err(io::Error::other),
            Self::Outbox(folder) => (folder.clone(), path.to_owned()),
        };
        let copy = move || {
            if !path.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            let draft = tempfile::NamedTempFile::new_in(&folder)?;
            let digest = Digest::from(copy_hashing(File::open(path)?, draft.as_file())?);
            let kept = crate::draft::put_in_place(draft, &folder.join(digest.to_string()))?;
            Ok((digest, kept.metadata()?.len()))
        };
        tokio::task::spawn_blocking(copy).await?
    }
}
