//! One connection: parameters in, rows out, and errors sorted into those that pass and the rest.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteConnection, SqliteRow};
use sqlx::{
    Arguments, ConnectOptions, Connection as _, Encode, Row as _, SqlSafeStr, Sqlite, Type, TypeInfo,
    ValueRef,
};

use crate::stall::{Failure, is_out_of_space};
use crate::{Error, Row, Value};

/// Short, because SQLite's own waits grow to 100 ms and would miss a busy process's gaps.
const BUSY_TIMEOUT: Duration = Duration::from_millis(8);
const CACHED_STATEMENTS_MAX: usize = 256;
const WRITER_CACHE_KIB: i64 = 4 * 1024;
/// How long the write-ahead log grows before a commit copies it into the database. That commit is slow, and a page that
/// many have changed is copied once.
const LOG_PAGES: i64 = 6_000;
/// What the write-ahead log shrinks to after a large transaction.
const LOG_BYTES_KEPT: i64 = 32 * 1024 * 1024;

/// SQLite's result codes. An extended code has its primary code in the low byte.
mod code {
    pub(super) const BUSY: i32 = 5;
    pub(super) const LOCKED: i32 = 6;
    pub(super) const CORRUPT: i32 = 11;
    pub(super) const FULL: i32 = 13;
    pub(super) const CANTOPEN: i32 = 14;
    pub(super) const PROTOCOL: i32 = 15;
    pub(super) const NOTADB: i32 = 26;
    /// `IOERR_WRITE`, `_FSYNC`, `_DIR_FSYNC`, `_TRUNCATE`, `_SHMOPEN` and `_SHMSIZE`: how a quota
    /// or a file size limit shows.
    pub(super) const WRITE_ERRORS: [i32; 6] = [778, 1034, 1290, 1546, 4618, 4874];
}

pub(super) enum Role {
    Reader,
    Writer,
}

pub(crate) struct Connection {
    driver: SqliteConnection,
    file: Option<Arc<Path>>,
}

impl Connection {
    pub(super) async fn open(file: Option<Arc<Path>>, role: Role) -> Result<Self, Failure> {
        let options = SqliteConnectOptions::new()
            .filename(name(file.as_deref()))
            .busy_timeout(BUSY_TIMEOUT)
            .statement_cache_capacity(CACHED_STATEMENTS_MAX)
            .disable_statement_logging()
            .pragma("synchronous", "FULL")
            .pragma("fullfsync", "ON");
        let options = match role {
            Role::Reader => options.pragma("query_only", "ON"),
            Role::Writer => options
                .create_if_missing(true)
                .pragma("cache_size", (-WRITER_CACHE_KIB).to_string())
                .pragma("wal_autocheckpoint", LOG_PAGES.to_string())
                .pragma("journal_size_limit", LOG_BYTES_KEPT.to_string()),
        };
        let driver = options.connect().await.map_err(|error| classify(file.as_deref(), &error))?;
        Ok(Self { driver, file })
    }

    pub(crate) async fn close(self) {
        // Everything committed is already durable, so a failure here loses nothing.
        self.driver.close().await.ok();
    }

    pub(super) fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// What to call the database in a message.
    pub(super) fn name(&self) -> &Path {
        name(self.file())
    }

    pub(super) async fn execute(&mut self, sql: impl SqlSafeStr, params: Params) -> Result<(), Failure> {
        let outcome = sqlx::query_with(sql, params.0).execute(&mut self.driver).await;
        outcome.map(drop).map_err(|error| classify(self.file(), &error))
    }

    pub(crate) async fn select(
        &mut self,
        sql: impl SqlSafeStr,
        params: &[Value],
    ) -> Result<Vec<Row>, Failure> {
        self.fetch(sql, Params::of(params.to_vec())).await
    }

    pub(super) async fn fetch(&mut self, sql: impl SqlSafeStr, params: Params) -> Result<Vec<Row>, Failure> {
        let rows = sqlx::query_with(sql, params.0).fetch_all(&mut self.driver).await;
        rows.and_then(|rows| rows.iter().map(decode).collect()).map_err(|error| classify(self.file(), &error))
    }
}

/// The values for a statement's `?` marks, in order. Marks left over are null.
#[derive(Default)]
pub(super) struct Params(SqliteArguments);

impl Params {
    pub(super) fn of(values: impl IntoIterator<Item = Value>) -> Self {
        let mut params = Self::default();
        values.into_iter().for_each(|value| params.value(value));
        params
    }

    pub(super) fn with_room_for(values: usize) -> Self {
        let mut params = Self::default();
        params.0.reserve(values, 0);
        params
    }

    pub(super) fn value(&mut self, value: Value) {
        match value {
            Value::Null => self.add(None::<i64>),
            Value::Integer(number) => self.add(number),
            Value::Text(text) => self.add(text),
            Value::Bytes(bytes) => self.add(bytes),
        }
    }

    pub(super) fn shared_text(&mut self, text: Option<&Arc<str>>) {
        self.add(text.cloned());
    }

    pub(super) fn bytes(&mut self, bytes: Option<&[u8]>) {
        self.add(bytes);
    }

    fn add<'a>(&mut self, value: impl Encode<'a, Sqlite> + Type<Sqlite>) {
        self.0.add(value).expect("integers, text and bytes always encode");
    }
}

fn name(file: Option<&Path>) -> &Path {
    file.unwrap_or(Path::new(":memory:"))
}

fn decode(row: &SqliteRow) -> Result<Row, sqlx::Error> {
    let cell = |column: usize| {
        let raw = row.try_get_raw(column)?;
        if raw.is_null() {
            return Ok(Value::Null);
        }
        match raw.type_info().name() {
            "TEXT" => row.try_get_unchecked(column).map(Value::Text),
            "BLOB" => row.try_get_unchecked(column).map(Value::Bytes),
            _ => row.try_get(column).map(Value::Integer),
        }
    };
    (0..row.len()).map(cell).collect::<Result<_, _>>().map(Row)
}

fn classify(file: Option<&Path>, error: &sqlx::Error) -> Failure {
    let path = name(file).to_owned();
    let Some(error) = error.as_database_error() else {
        return Error::Database { path, message: error.to_string() }.into();
    };
    let (place, message) = (path.display(), error.message().to_owned());
    let extended: i32 = error.code().and_then(|code| code.parse().ok()).unwrap_or(0);
    match extended & 0xff {
        code::BUSY | code::LOCKED | code::PROTOCOL => {
            Failure::Blocked(format!("waiting for another process to release its lock on {place}"))
        }
        code::FULL => {
            Failure::Blocked(format!("waiting for disk space: cannot write {place}: the disk is full"))
        }
        code::CANTOPEN if file.is_some_and(has_no_room_beside) => {
            Failure::Blocked(format!("waiting for disk space: cannot create a file beside {place}"))
        }
        _ if code::WRITE_ERRORS.contains(&extended) => Failure::Blocked(format!(
            "waiting for disk space: cannot write {place}: the disk is full or failing, or a quota or file size limit is reached"
        )),
        code::NOTADB => Error::NotAJournal { path }.into(),
        code::CORRUPT => Error::Damaged { what: format!("{place}: {message}") }.into(),
        _ => Error::Database { path, message }.into(),
    }
}

/// SQLite does not say why it could not open a file, so this asks the file system.
fn has_no_room_beside(file: &Path) -> bool {
    file.parent()
        .is_some_and(|folder| tempfile::tempfile_in(folder).is_err_and(|error| is_out_of_space(&error)))
}
