//! Notes: the small things that are no events, such as keys, logins and heartbeats. Each has a path for its name.
//! It is that file of the home, or with PostgreSQL a row that every node sees.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

use crate::cluster::SessionLock;
use crate::stall::Failure;
use crate::{Cluster, Error, Row, Value, folder};

pub(crate) const PUT: &str = "INSERT INTO cluster_notes VALUES (?, ?, clock_timestamp())
    ON CONFLICT (name) DO UPDATE SET bytes = excluded.bytes, written = excluded.written";
const PUT_IF_NEW: &str = "INSERT INTO cluster_notes VALUES (?, ?, clock_timestamp()) ON CONFLICT DO NOTHING";
const AGES: &str =
    "SELECT name, (extract(epoch FROM clock_timestamp() - written) * 1000)::bigint FROM cluster_notes";
/// `0` is the character after `/`.
const IN_FOLDER: &str = "name > ? || '/' AND name < ? || '0'";

/// A name is the caller's own text, never a user's.
#[derive(Clone)]
pub struct Notes {
    home: Arc<Path>,
    cluster: Option<Arc<Cluster>>,
    lock: Option<SessionLock>,
}

#[derive(Clone, Copy, PartialEq)]
enum Care {
    Fleeting,
    Lasting,
    LastingIfNew,
}

impl Notes {
    pub(crate) fn new(home: &Path, cluster: Option<Arc<Cluster>>) -> Self {
        Self { home: home.into(), cluster, lock: None }
    }

    pub(crate) fn cluster(&self) -> Option<&Cluster> {
        self.cluster.as_deref()
    }

    /// Notes that can be used only for as long as the lock is held.
    pub(crate) fn under(&self, lock: SessionLock) -> Self {
        Self { lock: Some(lock), ..self.clone() }
    }

    /// What to call a note in a message.
    pub fn place(&self, name: &str) -> PathBuf {
        match &self.cluster {
            Some(cluster) => format!("`{name}` in {}", cluster.pool.url()).into(),
            None => self.home.join(name),
        }
    }

    pub async fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        match self.fetch("SELECT bytes FROM cluster_notes WHERE name = ?", &[name.into()]).await? {
            Some(rows) => Ok(rows.first().and_then(|row| row.bytes(0)).map(Vec::from)),
            None => self.unless_missing("read", name, fs::read(self.home.join(name))),
        }
    }

    /// It appears whole, and may not outlast a power loss.
    pub async fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        self.put(name, bytes, Care::Fleeting).await
    }

    /// It appears whole and durable.
    pub async fn keep(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        self.put(name, bytes, Care::Lasting).await
    }

    /// Of several processes that make the note at once, all get the first one's.
    pub async fn read_or_keep(&self, name: &str, make: impl Fn() -> Vec<u8>) -> Result<Vec<u8>, Error> {
        loop {
            match self.read(name).await? {
                Some(bytes) => return Ok(bytes),
                None => self.put(name, &make(), Care::LastingIfNew).await?,
            }
        }
    }

    pub async fn remove(&self, name: &str) -> Result<(), Error> {
        match self.fetch("DELETE FROM cluster_notes WHERE name = ?", &[name.into()]).await? {
            Some(_) => Ok(()),
            None => self.unless_missing("remove", name, fs::remove_file(self.home.join(name))).map(drop),
        }
    }

    /// Removes the folder's notes that have not been written for so long.
    pub async fn remove_older(&self, folder: &str, age: Duration) -> Result<(), Error> {
        for (name, written) in self.list(folder).await? {
            if written.elapsed().is_ok_and(|elapsed| elapsed > age) {
                self.remove(&format!("{folder}/{name}")).await?;
            }
        }
        Ok(())
    }

    /// When it was last written, by this machine's clock.
    pub async fn written(&self, name: &str) -> Result<Option<SystemTime>, Error> {
        match self.fetch(&format!("{AGES} WHERE name = ?"), &[name.into()]).await? {
            Some(rows) => Ok(rows.first().map(written)),
            None => self.unless_missing(
                "read",
                name,
                self.home.join(name).metadata().and_then(|it| it.modified()),
            ),
        }
    }

    /// The notes in a folder, each with its name there and when it was last written.
    pub async fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>, Error> {
        if let Some(rows) =
            self.fetch(&format!("{AGES} WHERE {IN_FOLDER}"), &[folder.into(), folder.into()]).await?
        {
            let named = |row: &Row| Some((row.text(0)?.get(folder.len() + 1..)?.into(), written(row)));
            return Ok(rows.iter().filter_map(named).collect());
        }
        let files = self.unless_missing("read", folder, fs::read_dir(self.home.join(folder)))?;
        let named = |file: fs::DirEntry| {
            let found = file.metadata().ok().filter(fs::Metadata::is_file)?;
            Some((file.file_name().into_string().ok()?, found.modified().ok()?))
        };
        Ok(files.into_iter().flatten().flatten().filter_map(named).collect())
    }

    /// Those notes that exist, with their bytes. A name that ends in `/` stands for all in that folder.
    pub async fn collect(&self, names: &[&str]) -> Result<Vec<(String, Vec<u8>)>, Error> {
        let mut found = Vec::new();
        for name in names {
            let names = match name.strip_suffix('/') {
                Some(folder) => {
                    self.list(folder).await?.iter().map(|(it, _)| format!("{name}{it}")).collect()
                }
                None => vec![name.to_string()],
            };
            for name in names {
                found.extend(self.read(&name).await?.map(|bytes| (name, bytes)));
            }
        }
        Ok(found)
    }

    async fn put(&self, name: &str, bytes: &[u8], care: Care) -> Result<(), Error> {
        let sql = if care == Care::LastingIfNew { PUT_IF_NEW } else { PUT };
        if self.fetch(sql, &[name.into(), Value::Bytes(bytes.into())]).await?.is_some() {
            return Ok(());
        }
        let path = self.home.join(name);
        self.put_file(&path, bytes, care).map_err(|failure| match failure {
            Failure::Fatal(error) => error,
            Failure::Blocked(_) => Error::io("write", &path, ErrorKind::StorageFull.into()),
        })
    }

    fn put_file(&self, path: &Path, bytes: &[u8], care: Care) -> Result<(), Failure> {
        let parent = path.parent().unwrap_or(&self.home);
        if !parent.is_dir() {
            folder::create_private(parent)?;
        }
        let write = || -> io::Result<()> {
            let mut draft = NamedTempFile::with_prefix_in("draft-", &self.home)?;
            draft.write_all(bytes)?;
            if care != Care::Fleeting {
                draft.as_file().sync_all()?;
            }
            if care != Care::LastingIfNew {
                return crate::draft::put_in_place(draft, path).map(drop);
            }
            match draft.persist_noclobber(path) {
                Err(lost) if !path.exists() => Err(lost.error),
                _ => Ok(()),
            }
        };
        write().map_err(|cause| Error::io("write", path, cause))?;
        if care == Care::Fleeting { Ok(()) } else { folder::sync(parent) }
    }

    /// None if the notes are files.
    async fn fetch(&self, sql: &str, params: &[Value]) -> Result<Option<Vec<Row>>, Error> {
        match (&self.lock, &self.cluster) {
            (Some(lock), _) => Box::pin(lock.fetch(sql, params)).await.map(Some),
            (None, Some(cluster)) => Box::pin(cluster.pool.fetch(sql, params)).await.map(Some),
            (None, None) => Ok(None),
        }
    }

    fn unless_missing<T>(
        &self,
        action: &'static str,
        name: &str,
        done: io::Result<T>,
    ) -> Result<Option<T>, Error> {
        match done {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            done => done.map(Some).map_err(|cause| Error::io(action, &self.home.join(name), cause)),
        }
    }
}

fn written(row: &Row) -> SystemTime {
    SystemTime::now() - Duration::from_millis(row.unsigned(1).unwrap_or(0))
}
