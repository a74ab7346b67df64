//! Reading the Shadow Adapter's database.

mod snapshot;

use std::path::Path;

use shadow_core::shadow::{OldData, OldRow};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteRow};
use sqlx::{AssertSqlSafe, Connection, Row};

use self::snapshot::Snapshot;

const SCHEMA_VERSION: i64 = 1;

const CONTRACTORS: &str = "id username email password_hash display_name roles_json is_active created_at";
const TASKS: &str = "id opc_task_id opc_session_id opc_project_id opc_work_item_id opc_metadata_json title \
    description assigned_role priority status assigned_contractor_id deliverable_text deliverable_files_json \
    parked_at claimed_at submitted_at resumed_at deadline extra_metadata_json created_at updated_at";
const AUDIT_LOG: &str = "id shadow_task_id actor_id action details_json created_at";
const ARTIFACTS: &str =
    "id shadow_task_id creator_contractor_id original_filename storage_path sha256_hash created_at";

/// Every row of the database, read from a copy.
pub(crate) async fn read(database: &Path) -> Result<OldData, String> {
    let shown = database.display();
    let snapshot = Snapshot::of(database).map_err(|error| format!("cannot read {shown}: {error}"))?;
    let unreadable = |error: sqlx::Error| {
        let why = error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().into());
        format!("{shown} is not a Shadow Adapter database, or is damaged: {why}")
    };
    let options = SqliteConnectOptions::new().filename(snapshot.path());
    let mut connection = SqliteConnection::connect_with(&options).await.map_err(unreadable)?;
    let data = match schema_version(&mut connection).await {
        Ok(Some(version)) if version > SCHEMA_VERSION => Err(format!(
            "{shown} has schema version {version}, and only version {SCHEMA_VERSION} can be imported"
        )),
        Ok(_) => tables(&mut connection).await.map_err(unreadable),
        Err(error) => Err(unreadable(error)),
    };
    // Windows deletes no file that is open. The copy is only ever read, so a failure here loses nothing.
    _ = connection.close().await;
    data
}

async fn schema_version(connection: &mut SqliteConnection) -> sqlx::Result<Option<i64>> {
    sqlx::query_scalar("SELECT max(version) FROM schema_version").fetch_one(connection).await
}

async fn tables(connection: &mut SqliteConnection) -> sqlx::Result<OldData> {
    let mut data = OldData::default();
    data.contractors = rows(connection, "shadow_contractors", CONTRACTORS).await?;
    data.tasks = rows(connection, "shadow_tasks", TASKS).await?;
    data.audit_log = rows(connection, "shadow_audit_log", AUDIT_LOG).await?;
    // The original makes this table only when it first needs it.
    let exists = sqlx::query("SELECT 1 FROM sqlite_master WHERE name = 'corporate_artifacts'");
    if exists.fetch_optional(&mut *connection).await?.is_some() {
        data.artifacts = rows(connection, "corporate_artifacts", ARTIFACTS).await?;
    }
    Ok(data)
}

/// In the order of their insertion. Cells are read as bytes, so that no odd value fails the whole table.
async fn rows(
    connection: &mut SqliteConnection,
    table: &str,
    columns: &'static str,
) -> sqlx::Result<Vec<OldRow>> {
    let casts: Vec<_> = columns.split_whitespace().map(|column| format!("CAST({column} AS BLOB)")).collect();
    let sql = format!("SELECT {} FROM {table} ORDER BY rowid", casts.join(", "));
    let read = |row: SqliteRow| {
        let cell = |(index, column)| {
            let bytes = row.try_get::<Option<Vec<u8>>, usize>(index).transpose()?;
            Some(bytes.map(|bytes| (column, String::from_utf8_lossy(&bytes).into_owned())))
        };
        columns.split_whitespace().enumerate().filter_map(cell).collect::<sqlx::Result<OldRow>>()
    };
    sqlx::query(AssertSqlSafe(sql)).try_map(read).fetch_all(connection).await
}
