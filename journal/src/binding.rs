//! Which database a home belongs to. It opens no other, so that a wrong URL or a lost database starts no new history.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use uuid::Uuid;

use crate::journal::DATABASE_FILE;
use crate::postgres::{self, Pool};
use crate::schema::Found;
use crate::stall::{Failure, Stall};
use crate::{Error, PostgresUrl, Projection, folder};

pub(crate) const BINDING_FILE: &str = "journal.postgres";

/// The file by which a home says that its journal is in PostgreSQL.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Binding {
    pub(crate) id: String,
    /// Without its password, and only for messages: a journal may change its address.
    pub(crate) url: String,
}

impl Binding {
    pub(crate) fn read(home: &Path) -> Result<Option<Self>, Error> {
        let path = home.join(BINDING_FILE);
        match std::fs::read(&path) {
            Ok(bytes) => {
                serde_json::from_slice(&bytes).map_err(|cause| Error::io("read", &path, cause.into()))
            }
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(cause) => Err(Error::io("read", &path, cause)),
        }
    }

    pub(crate) async fn write(self, home: &Path, stall: &Stall) -> Result<(), Error> {
        let (home, path) = (home.to_owned(), home.join(BINDING_FILE));
        let write = move || {
            folder::create_private(&home)?;
            let draft = || -> std::io::Result<()> {
                let mut draft = NamedTempFile::with_prefix_in("draft-", &home)?;
                writeln!(draft, "{}", serde_json::to_string(&self)?)?;
                draft.as_file().sync_all()?;
                crate::draft::put_in_place(draft, &path).map(drop)
            };
            draft().map_err(|cause| Failure::io("write", &path, cause))?;
            folder::sync(&home)
        };
        stall.retry_blocking(write).await
    }
}

/// Whether the folder has a journal, in SQLite or in PostgreSQL.
pub fn has_journal(home: &Path) -> bool {
    [DATABASE_FILE, BINDING_FILE].iter().any(|name| home.join(name).exists())
}

pub(crate) fn check_sqlite(home: &Path) -> Result<(), Error> {
    let Some(Binding { url, .. }) = Binding::read(home)? else { return Ok(()) };
    Err(wrong(home, format!("is in {url}; name that with --database or ENGINE_DATABASE")))
}

/// Connects, and makes sure that the database holds the home's journal, if the home has one. It writes nothing.
pub(crate) async fn connect(
    home: &Path,
    url: &PostgresUrl,
    projection: &dyn Projection,
    stall: &Stall,
) -> Result<(Arc<Pool>, Found, Option<String>), Error> {
    let binding = Binding::read(home)?;
    if binding.is_none() && home.join(DATABASE_FILE).exists() {
        let advice = "move it with `engine migrate --to URL`, or use another home with PostgreSQL";
        return Err(wrong(home, format!("is its own {DATABASE_FILE}; {advice}")));
    }
    let pool = Pool::connect(url, stall.clone()).await?;
    let contents = pool.inspect(projection).await?;
    if let Some(binding) = binding.filter(|binding| Some(&binding.id) != contents.id.as_ref()) {
        pool.close().await;
        let holds = if contents.id.is_some() { "another one" } else { "none" };
        let advice = "name the right database, restore it, or use another home";
        return Err(wrong(home, format!("was last in {}, and {url} holds {holds}; {advice}", binding.url)));
    }
    Ok((pool, contents.found, contents.id))
}

/// Makes the journal if there is none, and binds the home to it.
pub(crate) async fn open(
    home: &Path,
    url: &PostgresUrl,
    projection: &dyn Projection,
    stall: &Stall,
) -> Result<(postgres::Database, Found), Error> {
    let (pool, mut found, mut id) = connect(home, url, projection, stall).await?;
    let id = loop {
        if let Some(id) = id {
            break id;
        }
        let create = || async {
            match pool.begin_journal(&new_id(), projection).await? {
                Some(transaction) => transaction.commit().await,
                None => Ok(()),
            }
        };
        stall.retry(create).await?;
        let contents = pool.inspect(projection).await?;
        (found, id) = (contents.found, contents.id);
    };
    if found != Found::Moved && !home.join(BINDING_FILE).exists() {
        Binding { id: id.clone(), url: url.to_string() }.write(home, stall).await?;
    }
    Ok((postgres::Database::new(pool, id), found))
}

pub(crate) fn new_id() -> String {
    Uuid::new_v4().simple().to_string()
}

fn wrong(home: &Path, whereabouts: String) -> Error {
    Error::WrongDatabase { home: home.to_owned(), whereabouts }
}
