//! Files named by the SHA-256 of their bytes. They are in the home, or with PostgreSQL where every node reaches them.

mod shared;
mod shared_pins;
mod store;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;

pub(crate) use self::shared_pins::{SharedPin, SharedPins};
pub(crate) use self::store::{Link, Stores};
use crate::pins::{Pins, Scope};
use crate::stall::{Failure, Stall};
use crate::{Cluster, Digest, Error, folder};

/// What the name of a blob that is still being written starts with. Its process's id follows.
pub(crate) const DRAFT: &str = "draft-";
pub(crate) const BLOBS_FOLDER: &str = "blobs";
const PINS_FOLDER: &str = "pins";
const BUFFER_BYTES: usize = 64 * 1024;

/// A journal's blobs. Writes are durable when they return, and wait out a full disk.
#[derive(Clone)]
pub struct Blobs {
    root: Arc<Path>,
    stall: Stall,
    pins: Arc<Pins>,
    scope: Option<Arc<Scope>>,
    cluster: Option<Arc<Cluster>>,
}

impl Blobs {
    pub(crate) fn new(home: &Path, cluster: Option<Arc<Cluster>>, stall: Stall) -> Self {
        let pins = Arc::new(Pins::new(home.join(PINS_FOLDER)));
        Self { root: home.join(BLOBS_FOLDER).into(), stall, pins, scope: None, cluster }
    }

    /// In a cluster, the id under which this handle's blobs are pinned, or else that of the process.
    pub(crate) fn holder(&self) -> Option<Arc<str>> {
        let pinned_by = self.scope.as_ref().and_then(|scope| scope.holder());
        pinned_by.or_else(|| Some(self.cluster.as_ref()?.current()?.shared_id()))
    }

    /// No erasure removes what is stored through the new handle, until it and its clones are dropped.
    pub(crate) fn pinning(&self) -> Self {
        Self { scope: Some(Arc::new(Scope::new(Arc::clone(&self.pins)))), ..self.clone() }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn pins(&self) -> &Pins {
        &self.pins
    }

    /// Where the blob is, or would be, unless the journal is a cluster's.
    pub fn path(&self, digest: &Digest) -> PathBuf {
        self.shard(digest).join(digest.to_string())
    }

    pub async fn contains(&self, digest: &Digest) -> Result<bool, Error> {
        match &self.cluster {
            Some(cluster) => Box::pin(cluster.has_blob(digest)).await,
            None => Ok(self.path(digest).exists()),
        }
    }

    pub async fn put(&self, bytes: Vec<u8>) -> Result<Digest, Error> {
        if let Some(cluster) = &self.cluster {
            let digest = Digest::of(&bytes);
            let open = move || Ok(io::Cursor::new(bytes.clone()));
            return Ok(Box::pin(self.share(cluster, (digest, 0), self.root.to_path_buf(), open)).await?.0);
        }
        self.run(move |blobs| {
            let digest = Digest::of(&bytes);
            let _pinned = blobs.pin(&digest)?;
            if !blobs.has(&digest, bytes.len() as u64) {
                let mut draft = blobs.draft()?;
                draft.write_all(&bytes).map_err(|cause| Failure::io("write to", &blobs.root, cause))?;
                blobs.publish(draft, &digest)?;
            }
            Ok(digest)
        })
        .await
    }

    /// Copies a file in, and returns its digest and its size in bytes.
    pub async fn put_file(&self, path: &Path) -> Result<(Digest, u64), Error> {
        let source = path.to_owned();
        if let Some(cluster) = &self.cluster {
            let (first, again) = (source.clone(), source.clone());
            let found =
                self.run(move |blobs| copy_hashing(open_regular(&first)?, &first, io::sink(), &blobs.root));
            return Box::pin(self.share(cluster, found.await?, source, move || open_regular(&again))).await;
        }
        self.run(move |blobs| {
            let (digest, size) = copy_hashing(open_regular(&source)?, &source, io::sink(), &blobs.root)?;
            let _pinned = blobs.pin(&digest)?;
            if blobs.has(&digest, size) {
                return Ok((digest, size));
            }
            // The file may be changing, so the name comes from the bytes that were copied.
            let draft = blobs.draft()?;
            let (digest, size) = copy_hashing(open_regular(&source)?, &source, draft.as_file(), &blobs.root)?;
            let _pinned = blobs.pin(&digest)?;
            blobs.publish(draft, &digest)?;
            Ok((digest, size))
        })
        .await
    }

    /// Stores what `open` reads, unless the cluster has what it was `found` to be.
    async fn share<R: Read>(
        &self,
        cluster: &Cluster,
        found: (Digest, u64),
        source: PathBuf,
        open: impl Fn() -> Result<R, Error> + Send + Sync + 'static,
    ) -> Result<(Digest, u64), Error> {
        let (mut pin, mut stored) = (cluster.pin(found.0).await?, found);
        if !pin.is_stored() && !cluster.has_blob(&found.0).await? {
            let snapshot = move |blobs: &Self| {
                let draft = blobs.nameless_file()?;
                Ok((copy_hashing(open()?, &source, &draft, &blobs.root)?, draft))
            };
            // A file may be changing, so the name comes from the bytes that were copied.
            let (copied, draft) = self.run(snapshot).await?;
            (pin, stored) = (cluster.pin(copied.0).await?, copied);
            let add = || async {
                cluster.stores.add((&copied.0, &draft), &pin.holder, &mut Link::Pool(&cluster.pool)).await
            };
            self.stall.retry(add).await?;
        }
        pin.note_stored();
        if let Some(scope) = &self.scope {
            scope.hold(pin);
        }
        Ok(stored)
    }

    /// Opens a blob to read. A cluster's is fetched into a file that has no name, so no node keeps a copy.
    pub async fn open(&self, digest: &Digest) -> Result<File, Error> {
        let Some(cluster) = &self.cluster else {
            let (digest, path) = (*digest, self.path(digest));
            return self.run(move |blobs| blobs.open_here(&digest, &path).map_err(Into::into)).await;
        };
        let file = self.run(Self::nameless_file).await?;
        Box::pin(cluster.download(digest, &file)).await.map(|()| file)
    }

    /// Reads a blob, and checks it against its name.
    pub async fn get(&self, digest: &Digest) -> Result<Vec<u8>, Error> {
        let (digest, fetched) = (*digest, self.fetch_if_shared(digest).await?);
        self.run(move |blobs| {
            let mut bytes = Vec::new();
            blobs.copy_checked(&digest, fetched.as_ref(), &mut bytes, &blobs.root).map(|()| bytes)
        })
        .await
    }

    /// Writes a blob out as an ordinary file, which appears whole and checked, or not at all.
    pub async fn copy_to(&self, digest: &Digest, dest: &Path) -> Result<(), Error> {
        let (digest, fetched) = (*digest, self.fetch_if_shared(digest).await?);
        let dest = std::path::absolute(dest).map_err(|cause| Error::io("write", dest, cause))?;
        self.run(move |blobs| {
            let unwritable = |cause| Failure::io("write", &dest, cause);
            let draft = draft_beside(&dest).map_err(unwritable)?;
            blobs.copy_checked(&digest, fetched.as_ref(), draft.as_file(), &dest)?;
            persist(draft, &dest).map(drop).map_err(unwritable)
        })
        .await
    }

    /// Copies a cluster's blob into the home.
    pub(crate) async fn bring_home(&self, digest: &Digest) -> Result<(), Error> {
        let (digest, fetched) = (*digest, self.fetch_if_shared(digest).await?);
        self.run(move |blobs| {
            let draft = blobs.draft()?;
            blobs.copy_checked(&digest, fetched.as_ref(), draft.as_file(), &blobs.root)?;
            blobs.publish(draft, &digest)
        })
        .await
    }

    pub(crate) async fn fetch_if_shared(&self, digest: &Digest) -> Result<Option<File>, Error> {
        if self.cluster.is_some() { self.open(digest).await.map(Some) } else { Ok(None) }
    }

    /// Fails at the end if the bytes were not those of the name. It blocks.
    pub(crate) fn copy_checked(
        &self,
        digest: &Digest,
        fetched: Option<&File>,
        to: impl Write,
        dest: &Path,
    ) -> Result<(), Failure> {
        let path = self.path(digest);
        let (found, _) = match fetched {
            Some(mut file) => {
                io::Seek::rewind(&mut file).map_err(|cause| Error::io("read", &path, cause))?;
                copy_hashing(file, &path, to, dest)?
            }
            None => copy_hashing(self.open_here(digest, &path)?, &path, to, dest)?,
        };
        if found == *digest { Ok(()) } else { Err(Error::BlobAltered { digest: *digest, path }.into()) }
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&Self) -> Result<T, Failure> + Send + Sync + 'static,
    ) -> Result<T, Error> {
        let blobs = self.clone();
        self.stall.retry_blocking(move || work(&blobs)).await
    }

    /// Pins the blob for as long as the result lives, and for the life of a handle that is pinning.
    fn pin(&self, digest: &Digest) -> Result<Arc<Scope>, Failure> {
        let scope = self.scope.clone().unwrap_or_else(|| Arc::new(Scope::new(Arc::clone(&self.pins))));
        scope.pin(digest).map(|()| scope)
    }

    fn shard(&self, digest: &Digest) -> PathBuf {
        self.root.join(format!("{:02x}", digest.0[0]))
    }

    /// A blob turns read-only once it is durable, so finding one costs no sync.
    fn has(&self, digest: &Digest, size: u64) -> bool {
        fs::metadata(self.path(digest))
            .is_ok_and(|found| found.len() == size && found.permissions().readonly())
    }

    fn draft(&self) -> Result<NamedTempFile, Failure> {
        NamedTempFile::with_prefix_in(format!("{DRAFT}{}-", self.pins.id()), &self.root)
            .map_err(|cause| Failure::io("write to", &self.root, cause))
    }

    fn publish(&self, draft: NamedTempFile, digest: &Digest) -> Result<(), Failure> {
        let (shard, path) = (self.shard(digest), self.path(digest));
        let unwritable = |cause| Failure::io("write", &path, cause);
        fs::create_dir_all(&shard).map_err(unwritable)?;
        let size = draft.as_file().metadata().map_err(unwritable)?.len();
        // Windows replaces no read-only file: neither a damaged blob, nor one that was stored just now.
        if cfg!(windows) && path.metadata().is_ok_and(|found| found.len() != size) {
            folder::remove_file(&path).map_err(unwritable)?;
        }
        let blob = match persist(draft, &path) {
            Err(_) if self.has(digest, size) => return Ok(()),
            persisted => persisted.map_err(unwritable)?,
        };
        folder::sync(&shard)?;
        folder::sync(&self.root)?;
        let mut permissions = blob.metadata().map_err(unwritable)?.permissions();
        permissions.set_readonly(true);
        // On a file system without permissions, storing the blob again merely repeats the work.
        blob.set_permissions(permissions).ok();
        Ok(())
    }

    /// An inspection makes no folder in the home.
    fn nameless_file(&self) -> Result<File, Failure> {
        let made = tempfile::tempfile_in(&self.root).or_else(|_| tempfile::tempfile());
        made.map_err(|cause| Failure::io("write to", &self.root, cause))
    }

    fn open_here(&self, digest: &Digest, path: &Path) -> Result<File, Error> {
        open_regular(path).map_err(|error| match error {
            Error::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound => {
                Error::BlobMissing { digest: *digest, path: path.into() }
            }
            error => error,
        })
    }
}

/// Refuses pipes and devices, which could block or never end.
fn open_regular(path: &Path) -> Result<File, Error> {
    let open = |found: fs::Metadata| {
        if found.is_file() { File::open(path) } else { Err(io::Error::other("it is not a regular file")) }
    };
    fs::metadata(path).and_then(open).map_err(|cause| Error::io("read", path, cause))
}

fn draft_beside(dest: &Path) -> io::Result<NamedTempFile> {
    let parent = dest.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(parent)?;
    crate::draft::create_in(parent)
}

fn persist(draft: NamedTempFile, path: &Path) -> io::Result<File> {
    draft.as_file().sync_all()?;
    crate::draft::put_in_place(draft, path)
}

fn copy_hashing(
    mut from: impl Read,
    source: &Path,
    to: impl Write,
    dest: &Path,
) -> Result<(Digest, u64), Failure> {
    let (mut buffer, mut to) = (vec![0; BUFFER_BYTES], Hashing::new(to));
    loop {
        let chunk = match from.read(&mut buffer) {
            Ok(0) => return Ok(to.finish()),
            Ok(count) => &buffer[..count],
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            Err(cause) => return Err(Error::io("read", source, cause).into()),
        };
        to.write_all(chunk).map_err(|cause| Failure::io("write to", dest, cause))?;
    }
}

/// Hashes and counts what is written through it.
struct Hashing<W> {
    to: W,
    hasher: Sha256,
    size: u64,
}

impl<W> Hashing<W> {
    fn new(to: W) -> Self {
        Self { to, hasher: Sha256::new(), size: 0 }
    }

    fn finish(self) -> (Digest, u64) {
        (Digest::finish(self.hasher), self.size)
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.to.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        self.size += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}
