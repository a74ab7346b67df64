//! The handle through which everything else is reached.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use chrono::{DateTime, Utc};
use futures_util::Stream;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::batch::Batch;
use crate::blob::BLOBS_FOLDER;
use crate::commit::Store;
use crate::database::Database;
use crate::event::StoredEvent;
use crate::schema::Found;
use crate::sqlite::{self, Packed};
use crate::stall::Stall;
use crate::writer::Writer;
use crate::{
    Append, Blobs, Cluster, Error, Event, EventRef, Exclusive, Head, Liveness, Location, Notes, Options,
    Presence, Row, Value, binding, folder, presence, subscribe,
};

pub(crate) const DATABASE_FILE: &str = "journal.db";
pub(crate) const OWNERS_FOLDER: &str = "owners";
const SCAN_EVENTS: u32 = 512;

/// An open journal. Clones share one writer, so their appends commit in groups.
#[derive(Clone)]
pub struct Journal(Arc<Shared>, Option<Arc<Blobs>>);

struct Shared {
    store: Arc<Store>,
    writer: Writer,
    folder: PathBuf,
    notes: Notes,
    /// A cluster has its own.
    presence: OnceCell<Arc<Presence>>,
    temporary: Mutex<Option<TempDir>>,
}

impl Journal {
    /// Opens the journal, making it if need be. One that is up to date is opened without a write.
    pub async fn open(options: Options) -> Result<Self, Error> {
        let (journal, found) = Self::open_even_if_moved(options).await?;
        if found == Found::Moved {
            let moved = journal.store().database.moved().await;
            journal.close().await;
            return Err(Error::Moved { place: moved?.place });
        }
        Ok(journal)
    }

    pub(crate) async fn open_even_if_moved(options: Options) -> Result<(Self, Found), Error> {
        let Options { location, projection, on_stall, membership } = options;
        let stall = Stall::new(on_stall);
        let (home, temporary) = match &location {
            Location::Folder(home) | Location::Postgres { home, .. } => (folder::absolute(home)?, None),
            Location::Memory => {
                let temporary = folder::create_temporary()?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        let (database, found) = if let Location::Postgres { url, .. } = &location {
            let (database, found) = Box::pin(binding::open(&home, url, &*projection, &stall)).await?;
            (Database::Postgres(database), found)
        } else {
            binding::check_sqlite(&home)?;
            create_folder(&stall, home.clone()).await?;
            let file = temporary.is_none().then(|| home.join(DATABASE_FILE));
            let (database, found) = sqlite::Database::open(file, &*projection, stall.clone()).await?;
            (Database::Sqlite(database.into()), found)
        };
        create_folder(&stall, home.join(BLOBS_FOLDER)).await?;
        create_folder(&stall, home.join(OWNERS_FOLDER)).await?;

        let cluster = database.postgres().map(|it| Cluster::new(Arc::clone(&it.pool), &home, &membership));
        let cluster = cluster.transpose()?.map(Arc::new);
        let (blobs, notes) = (Blobs::new(&home, cluster.clone(), stall.clone()), Notes::new(&home, cluster));
        let store = Arc::new(Store::new(database, blobs, projection, stall));
        if matches!(found, Found::Nothing | Found::OutdatedProjections)
            && let Err(error) = store.upgrade().await
        {
            store.database.close().await;
            return Err(error);
        }
        let shared = Shared {
            writer: Writer::spawn(Arc::clone(&store)),
            store,
            folder: home,
            notes,
            presence: OnceCell::new(),
            temporary: Mutex::new(temporary),
        };
        Ok((Self(Arc::new(shared), None), found))
    }

    /// The same journal, but no erasure removes a blob that is stored through it until it and its clones are
    /// dropped. Keep it until the event that names the blob has committed.
    #[must_use]
    pub fn pinning_blobs(&self) -> Self {
        Self(Arc::clone(&self.0), Some(Arc::new(self.blobs().pinning())))
    }

    /// For other files in the home to wait out a full disk as the journal does.
    pub fn stall(&self) -> &Stall {
        &self.store().stall
    }

    /// Finishes the appends under way, then closes the journal for every clone.
    pub async fn close(self) {
        self.0.writer.flush().await;
        if let Some(cluster) = self.cluster() {
            Box::pin(cluster.leave()).await;
        }
        self.store().database.close().await;
        if let Some(presence) = self.0.presence.get() {
            presence.withdraw();
        }
        self.blobs().pins().withdraw();
        self.0.temporary.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// Frees what the database keeps for speed, for a process that has gone quiet.
    pub async fn release_memory(&self) {
        if let Some(database) = self.store().database.sqlite() {
            database.release_memory().await;
        }
    }

    /// The home, as an absolute path.
    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    pub fn is_in_memory(&self) -> bool {
        self.store().database.is_in_memory()
    }

    /// Those who share the journal, if it is in PostgreSQL.
    pub fn cluster(&self) -> Option<&Cluster> {
        self.0.notes.cluster()
    }

    pub fn notes(&self) -> &Notes {
        &self.0.notes
    }

    pub fn blobs(&self) -> &Blobs {
        self.1.as_deref().unwrap_or(&self.store().blobs)
    }

    /// Commits all the appends durably, or none, and returns the new head of each.
    ///
    /// Waits for as long as the disk is full, the lock is busy or the database is away. If the future is dropped, the
    /// appends may still commit.
    pub async fn append(&self, appends: Vec<Append>) -> Result<Vec<Head>, Error> {
        if appends.is_empty() {
            return Ok(Vec::new());
        }
        let batch = Batch::prepare(appends, &*self.store().projection, self.blobs()).await?;
        let heads = batch.heads();
        self.0.writer.commit(batch).await?;
        Ok(heads)
    }

    /// How many of this process's appends are waiting to commit.
    pub fn backlog(&self) -> usize {
        self.0.writer.backlog()
    }

    /// Visits the stream's events after `after`, in order, and returns its head. This is the fast
    /// way to fold a stream of any length.
    pub async fn scan<E: From<Error>>(
        &self,
        stream: &str,
        after: Head,
        mut visit: impl FnMut(EventRef<'_>) -> Result<(), E> + Send,
    ) -> Result<Head, E> {
        let Some(database) = self.store().database.sqlite() else {
            return Box::pin(self.scan_by_rows(stream, after, visit)).await;
        };
        let mut head = after;
        loop {
            let Some(page) = database.page(stream, head.version).await? else { return Ok(head) };
            for packed in page.events(stream, head.version) {
                match packed? {
                    Packed::Whole(event) => visit(event)?,
                    Packed::TooLarge { version } => {
                        let found = self.read(stream, version - 1, 1).await?;
                        found.iter().try_for_each(|event| visit(event.as_ref()))?;
                    }
                }
            }
            head = page.head;
            if page.is_last {
                return Ok(head);
            }
        }
    }

    async fn scan_by_rows<E: From<Error>>(
        &self,
        stream: &str,
        mut head: Head,
        mut visit: impl FnMut(EventRef<'_>) -> Result<(), E> + Send,
    ) -> Result<Head, E> {
        loop {
            let page = self.store().database.stream_after(stream, head.version, SCAN_EVENTS).await?;
            let is_last = page.len() < SCAN_EVENTS as usize;
            for stored in page {
                let event = stored.load(self.blobs()).await?;
                if event.version != head.version + 1 {
                    return Err(
                        Error::damaged_event(stream, head.version + 1, "is missing or malformed").into()
                    );
                }
                visit(event.as_ref())?;
                head = Head { version: event.version, hash: event.hash };
            }
            if is_last {
                return Ok(head);
            }
        }
    }

    /// Up to `limit` of the stream's events after a version.
    pub async fn read(&self, stream: &str, after_version: u64, limit: u32) -> Result<Vec<Event>, Error> {
        self.load(self.store().database.stream_after(stream, after_version, limit).await?).await
    }

    /// Up to `limit` events of all streams after a position, in commit order.
    pub async fn read_all(&self, after_position: u64, limit: u32) -> Result<Vec<Event>, Error> {
        self.load(self.store().database.events_after(after_position, limit).await?).await
    }

    /// The stream's events after a version, then each new one as any process commits it. It ends
    /// only after an error, such as [`Error::Closed`].
    pub fn subscribe(
        &self,
        stream: &str,
        after_version: u64,
    ) -> impl Stream<Item = Result<Event, Error>> + Send + Unpin + use<> {
        subscribe::follow(self.clone(), stream.to_owned(), after_version)
    }

    /// Runs one SELECT, with a `?` for each parameter. It must be SQL that both SQLite and PostgreSQL take, with two
    /// exceptions: `instr(text, part)` finds plain text, and `a CROSS JOIN b ON …` is a join that SQLite makes in that
    /// order. The databases differ in the order of ties and of nulls, and in whether `LIKE` minds case.
    pub async fn query(&self, sql: &str, params: &[Value]) -> Result<Vec<Row>, Error> {
        tracing::trace!(sql, "querying the journal");
        self.store().database.select(sql, params).await
    }

    /// Who holds `name` at `now`, in order of their names.
    pub async fn holders(&self, name: &str, now: DateTime<Utc>) -> Result<Vec<String>, Error> {
        self.store().database.holders(name, now.timestamp_millis()).await
    }

    /// Takes the write lock, for a decider that keeps losing the race to a busy stream.
    pub async fn exclusive(&self) -> Result<Exclusive, Error> {
        Exclusive::acquire(self).await
    }

    /// Drops and refills every projection and the holds, and returns the number of events. On an
    /// error nothing changes.
    pub async fn rebuild(&self) -> Result<u64, Error> {
        self.store().rebuild().await
    }

    /// This journal's proof of life, made on first use and again after an eviction.
    pub async fn presence(&self) -> Result<Arc<Presence>, Error> {
        if self.store().database.is_closed() {
            return Err(Error::Closed);
        }
        if let Some(cluster) = self.cluster() {
            return Box::pin(cluster.presence()).await;
        }
        let announce = || {
            let (owners, id) = (self.folder().join(OWNERS_FOLDER), uuid::Uuid::now_v7().to_string());
            self.store().stall.retry_blocking(move || Presence::announce(&owners, id.clone()).map(Arc::new))
        };
        self.0.presence.get_or_try_init(announce).await.cloned()
    }

    /// What is left of the owner whose [`Presence::id`] this is.
    pub async fn liveness(&self, owner: &str) -> Result<Liveness, Error> {
        match self.cluster() {
            Some(cluster) => Box::pin(cluster.liveness(owner)).await,
            None => presence::probe(&self.folder().join(OWNERS_FOLDER), owner),
        }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    async fn load(&self, page: Vec<StoredEvent>) -> Result<Vec<Event>, Error> {
        let mut events = Vec::with_capacity(page.len());
        for stored in page {
            events.push(stored.load(self.blobs()).await?);
        }
        Ok(events)
    }
}

async fn create_folder(stall: &Stall, path: PathBuf) -> Result<(), Error> {
    if path.is_dir() {
        return Ok(());
    }
    stall.retry_blocking(move || folder::create_private(&path)).await
}
