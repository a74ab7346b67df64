//! The journal as an outside program sees it.

use std::fs;

use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{AssertSqlSafe, Connection, Row};

use super::{Desk, Schema};

impl Desk {
    /// `None` on SQLite.
    pub(crate) fn database_url(&self) -> Option<&str> {
        self.schema.as_ref().map(Schema::url)
    }

    /// Runs statements on the journal, and returns the first column of each row, which must be text.
    pub(crate) fn sql(&self, statements: &str) -> Vec<String> {
        if let Some(schema) = &self.schema {
            return schema.sql(statements).unwrap();
        }
        self.sqlite_column(statements, 0)
    }

    /// How SQLite would answer the query, a line for each step of its plan.
    pub(crate) fn plan_of(&self, query: &str) -> Vec<String> {
        self.sqlite_column(&format!("EXPLAIN QUERY PLAN {query}"), 3)
    }

    fn sqlite_column(&self, statements: &str, column: usize) -> Vec<String> {
        let options = SqliteConnectOptions::new().filename(self.home().join("journal.db"));
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let mut database = SqliteConnection::connect_with(&options).await.unwrap();
            let rows = sqlx::raw_sql(AssertSqlSafe(statements)).fetch_all(&mut database).await.unwrap();
            database.close().await.unwrap();
            rows.iter().map(|row| row.get(column)).collect()
        })
    }

    /// Runs the statements of whichever database has the journal.
    pub(crate) fn either_sql(&self, sqlite: &str, postgres: &str) -> Vec<String> {
        self.sql(if self.schema.is_some() { postgres } else { sqlite })
    }

    /// Lets events be changed and deleted.
    pub(crate) fn drop_triggers(&self) {
        self.either_sql(
            "DROP TRIGGER IF EXISTS events_are_only_erased; DROP TRIGGER IF EXISTS events_are_never_deleted",
            "DROP FUNCTION IF EXISTS journal_refuses CASCADE",
        );
    }

    /// Makes each insert of a row that meets the condition fail, until [`Self::mend`].
    pub(crate) fn break_inserts(&self, table: &str, condition: &str, message: &str) {
        let trigger =
            format!("CREATE TRIGGER fault BEFORE INSERT ON {table} FOR EACH ROW WHEN ({condition})");
        self.either_sql(
            &format!("{trigger} BEGIN SELECT RAISE(ABORT, '{message}'); END"),
            &format!("{trigger} EXECUTE FUNCTION journal_refuses('{message}')"),
        );
    }

    pub(crate) fn mend(&self, table: &str) {
        self.either_sql("DROP TRIGGER fault", &format!("DROP TRIGGER fault ON {table}"));
    }

    /// A key, a checkpoint or the like: a file of the home, or a row of a cluster.
    pub(crate) fn note(&self, name: &str) -> Option<Vec<u8>> {
        if self.schema.is_none() {
            return fs::read(self.home().join(name)).ok();
        }
        let found =
            self.sql(&format!("SELECT encode(bytes, 'hex') FROM cluster_notes WHERE name = '{name}'"));
        found.first().map(|bytes| hex::decode(bytes).unwrap())
    }

    pub(crate) fn set_note(&self, name: &str, bytes: &[u8]) {
        self.remove_notes(name);
        match self.schema {
            None => fs::write(self.home().join(name), bytes).unwrap(),
            _ => {
                _ = self.sql(&format!(
                    "INSERT INTO cluster_notes VALUES ('{name}', '\\x{}', now())",
                    hex::encode(bytes)
                ))
            }
        }
    }

    /// One, or all in a folder.
    pub(crate) fn remove_notes(&self, name: &str) {
        let path = self.home().join(name);
        _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        if self.schema.is_some() {
            self.sql(&format!("DELETE FROM cluster_notes WHERE name = '{name}' OR name LIKE '{name}/%'"));
        }
    }

    /// Loses the blob, or with `text` alters it.
    pub(crate) fn damage_blob(&self, blob: impl ToString, text: Option<&str>) {
        let blob = blob.to_string();
        if self.schema.is_some() {
            let put =
                text.map(|text| format!("INSERT INTO cluster_blob_parts VALUES ('{blob}', 0, '{text}')"));
            self.sql(&format!(
                "DELETE FROM cluster_blob_parts WHERE digest = '{blob}'; {}",
                put.unwrap_or_default()
            ));
            return;
        }
        let path = self.home().join("blobs").join(&blob[..2]).join(&blob);
        _ = fs::remove_file(&path);
        text.into_iter().for_each(|text| fs::write(&path, text).unwrap());
    }

    /// Whether any table has the text, in any letter case, or a blob or a note in one.
    pub(crate) fn is_in_postgres(&self, text: &str) -> bool {
        if self.schema.is_none() {
            return false;
        }
        let tables = "SELECT format('SELECT it::text FROM %I it;', tablename) FROM pg_tables WHERE schemaname = current_schema()";
        let bytes = "SELECT encode(bytes, 'hex') FROM cluster_blob_parts UNION ALL SELECT encode(bytes, 'hex') FROM cluster_notes";
        let files = self
            .sql(bytes)
            .into_iter()
            .map(|it| String::from_utf8_lossy(&hex::decode(it).unwrap()).into_owned());
        self.sql(&self.sql(tables).concat())
            .into_iter()
            .chain(files)
            .any(|it| it.to_lowercase().contains(&text.to_lowercase()))
    }

    /// The rows of every table but the events.
    pub(super) fn projections(&self) -> Vec<String> {
        let queries = self.either_sql(
            "SELECT 'SELECT json_array(' || (SELECT group_concat('hex(\"' || name || '\"), typeof(\"' || name || '\")') \
             FROM pragma_table_info(it.name)) || ') FROM ' || it.name || ' ORDER BY 1' \
             FROM sqlite_master it WHERE type = 'table' AND name <> 'events' ORDER BY 1",
            "SELECT format('SELECT it::text FROM %I it ORDER BY 1', tablename) FROM pg_tables \
             WHERE schemaname = current_schema() AND tablename <> 'events' AND tablename NOT LIKE 'cluster%' ORDER BY 1",
        );
        // Over one connection, each table's rows after the text of its query.
        let titled = |query: &String| format!("SELECT '{}'; {query};", query.replace('\'', ""));
        self.sql(&queries.iter().map(titled).collect::<String>())
    }
}
