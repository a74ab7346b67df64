//! SQLite, through sqlx.

mod connection;
mod files;
mod page;
mod schema;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use sqlx::{AssertSqlSafe, SqlSafeStr, SqlStr};
use tokio::sync::{Mutex, MutexGuard, OwnedMutexGuard};

pub(crate) use self::connection::Connection;
use self::connection::{Params, Role};
pub(crate) use self::page::Packed;
pub(crate) use self::schema::snapshot;
use crate::schema::Found;
use crate::stall::{Failure, Stall};
use crate::{Error, Projection, Row, Value};

const READERS_MAX: usize = 4;
const BEGIN: &str = "BEGIN IMMEDIATE";

/// The connections to one database. They are kept by hand, because a sqlx pool costs extra round
/// trips to its worker thread for each use.
pub(crate) struct Database {
    /// `None` in memory, where the writer's connection is the database and serves readers too.
    file: Option<Arc<Path>>,
    /// Empty once closed.
    writer: Arc<Mutex<Option<Connection>>>,
    /// Each is empty until it is first needed.
    readers: [Mutex<Option<Connection>>; READERS_MAX],
    next_reader: AtomicUsize,
    closed: AtomicBool,
    stall: Stall,
}

impl Database {
    pub(crate) async fn open(
        file: Option<PathBuf>,
        projection: &dyn Projection,
        stall: Stall,
    ) -> Result<(Self, Found), Error> {
        let file: Option<Arc<Path>> = file.map(Into::into);
        let (writer, found) = stall
            .retry(|| async {
                let mut writer = Connection::open(file.clone(), Role::Writer).await?;
                match schema::adopt(&mut writer, projection).await {
                    Ok(found) => Ok((writer, found)),
                    Err(failure) => {
                        writer.close().await;
                        Err(failure)
                    }
                }
            })
            .await?;
        let database = Self {
            file,
            writer: Arc::new(Mutex::new(Some(writer))),
            readers: Default::default(),
            next_reader: AtomicUsize::new(0),
            closed: AtomicBool::new(false),
            stall,
        };
        Ok((database, found))
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.file.is_none()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::SeqCst)
    }

    /// Closes one by one, so that the last knows that it is, and folds the log into the database.
    pub(crate) async fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        for slot in self.readers.iter().chain([&*self.writer]) {
            if let Some(connection) = slot.lock().await.take() {
                connection.close().await;
            }
        }
    }

    /// Passes over the connections that are in use.
    pub(crate) async fn release_memory(&self) {
        let [first, others @ ..] = &self.readers;
        for slot in others {
            if let Ok(mut slot) = slot.try_lock()
                && let Some(connection) = slot.take()
            {
                connection.close().await;
            }
        }
        for slot in [first, &*self.writer] {
            if let Ok(mut slot) = slot.try_lock()
                && let Some(connection) = slot.as_mut()
            {
                connection.execute("PRAGMA shrink_memory", Params::default()).await.ok();
            }
        }
    }

    /// Takes the write lock.
    pub(crate) async fn begin(&self) -> Result<Transaction, Failure> {
        let mut transaction = self.begin_with_first_use().await;
        transaction.connection().await?;
        Ok(transaction)
    }

    pub(crate) async fn begin_with_first_use(&self) -> Transaction {
        let unsent = Some((BEGIN.to_owned(), Params::default()));
        Transaction { slot: Some(Arc::clone(&self.writer).lock_owned().await), unsent }
    }

    pub(crate) async fn fetch(&self, sql: impl SqlSafeStr, params: &[Value]) -> Result<Vec<Row>, Error> {
        let sql: SqlStr = sql.into_sql_str();
        self.stall
            .retry(|| async {
                let mut slot = self.reader().await?;
                slot.as_mut().ok_or(Error::Closed)?.select(sql.clone(), params).await
            })
            .await
    }

    /// A slot that holds a connection to read with, unless the database is closed.
    async fn reader(&self) -> Result<MutexGuard<'_, Option<Connection>>, Failure> {
        if self.is_in_memory() {
            return Ok(self.writer.lock().await);
        }
        let mut slot = match self.readers.iter().find_map(|slot| slot.try_lock().ok()) {
            Some(idle) => idle,
            None => self.readers[self.next_reader.fetch_add(1, Ordering::Relaxed) % READERS_MAX].lock().await,
        };
        if slot.is_none() && !self.is_closed() {
            *slot = Some(Connection::open(self.file.clone(), Role::Reader).await?);
        }
        Ok(slot)
    }
}

/// The write lock, and what has been written under it. Dropping it rolls back.
pub(crate) struct Transaction {
    /// Empty once committed.
    slot: Option<OwnedMutexGuard<Option<Connection>>>,
    /// Each trip to the connection's thread costs two wake-ups. So `BEGIN` goes with the first read, and the last write
    /// with `COMMIT`. sqlx runs no statement after one that has failed.
    unsent: Option<Statement>,
}

type Statement = (String, Params);

impl Transaction {
    pub(crate) async fn commit(mut self) -> Result<(), Failure> {
        let (last, params) = self.unsent.take().unwrap_or_default();
        let sql = if last.is_empty() { "COMMIT".into() } else { last + "; COMMIT" };
        self.connection().await?.execute(AssertSqlSafe(sql), params).await?;
        self.slot = None;
        Ok(())
    }

    pub(crate) async fn fetch(&mut self, sql: SqlStr, params: &[Value]) -> Result<Vec<Row>, Failure> {
        self.connection().await?.select(sql, params).await
    }

    async fn read(&mut self, (mut sql, params): Statement) -> Result<Vec<Row>, Failure> {
        if self.unsent.take_if(|(unsent, _)| unsent == BEGIN).is_some() {
            sql = format!("{BEGIN}; {sql}");
        }
        self.connection().await?.fetch(AssertSqlSafe(sql), params).await
    }

    /// An error of the last statement shows at the transaction's next use.
    async fn write(&mut self, statements: Vec<Statement>) -> Result<(), Failure> {
        for statement in statements {
            self.connection().await?;
            self.unsent = Some(statement);
        }
        Ok(())
    }

    /// With nothing left unsent.
    async fn connection(&mut self) -> Result<&mut Connection, Failure> {
        let connection = self.slot.as_mut().and_then(|slot| slot.as_mut()).ok_or(Error::Closed)?;
        if let Some((sql, params)) = self.unsent.take() {
            connection.execute(AssertSqlSafe(sql), params).await?;
        }
        Ok(connection)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // The connection leaves its slot until it is clean. If no runtime is left to clean it, it
        // is dropped, which rolls back too.
        let Some(mut slot) = self.slot.take() else { return };
        let Some(mut connection) = slot.take() else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        runtime.spawn(async move {
            // This fails when there is nothing to undo: SQLite rolls back by itself on some errors.
            connection.execute("ROLLBACK", Default::default()).await.ok();
            *slot = Some(connection);
        });
    }
}

#[cfg(test)]
impl Database {
    /// Makes SQLite answer as it does on a full disk once the database would pass this size.
    pub(crate) async fn limit_pages(&self, pages: u32) {
        let sql = AssertSqlSafe(format!("PRAGMA max_page_count = {pages}"));
        self.writer.lock().await.as_mut().unwrap().execute(sql, Default::default()).await.unwrap();
    }
}
