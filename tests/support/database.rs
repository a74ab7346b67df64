//! The journal as an outside program sees it.

use std::collections::BTreeMap;

use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{AssertSqlSafe, Connection, Row};

use super::Desk;

impl Desk {
    /// Runs statements on `journal.db`, and returns the first column of each row, which must be text.
    pub(crate) fn sql(&self, statements: &str) -> Vec<String> {
        let options = SqliteConnectOptions::new().filename(self.home().join("journal.db"));
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let mut database = SqliteConnection::connect_with(&options).await.unwrap();
            let rows = sqlx::raw_sql(AssertSqlSafe(statements)).fetch_all(&mut database).await.unwrap();
            database.close().await.unwrap();
            rows.iter().map(|row| row.get(0)).collect()
        })
    }

    /// The rows of every table but the events.
    pub(super) fn projections(&self) -> BTreeMap<String, Vec<String>> {
        let queries = self.sql(
            "SELECT 'SELECT json_array(' || (SELECT group_concat('hex(\"' || name || '\"), typeof(\"' || name || '\")') \
             FROM pragma_table_info(it.name)) || ') FROM ' || it.name || ' ORDER BY 1' \
             FROM sqlite_master it WHERE type = 'table' AND name <> 'events'",
        );
        queries.into_iter().map(|query| (query.clone(), self.sql(&query))).collect()
    }
}
