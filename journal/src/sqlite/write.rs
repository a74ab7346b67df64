//! What a commit reads and writes, many rows to a statement.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::connection::Params;
use super::{Statement, Transaction};
use crate::batch::HashedEvent;
use crate::hold::Ledger;
use crate::projection::TableChanges;
use crate::schema::{check_format, check_projection, quoted};
use crate::stall::Failure;
use crate::{Digest, Error, Head, Row, Table, Value};

/// A statement has room for one of these numbers of rows, so few statements are ever prepared.
const STATEMENT_ROWS: [usize; 4] = [1, 8, 32, STATEMENT_ROWS_MAX];
const STATEMENT_ROWS_MAX: usize = 256;

/// The first statement notices a newer program that has upgraded the database since we opened it.
const HEADS: &str = "
SELECT (SELECT max(position) FROM events), user_version, (SELECT max(version) FROM projections)
FROM pragma_user_version;
SELECT stream, version, hash FROM ({rows}) CROSS JOIN events
ON position = (SELECT position FROM events WHERE stream = column1 ORDER BY version DESC LIMIT 1)";

/// `OR ROLLBACK` spares SQLite a journal for undoing the one statement.
const INSERT_EVENTS: &str = "INSERT OR ROLLBACK INTO events
(position, stream, version, type, time, actor, data, content, hash, commitment, salt, blob) {rows}";

impl Transaction {
    pub(crate) async fn heads(
        &mut self,
        streams: Vec<&Arc<str>>,
        projection_version: u32,
    ) -> Result<(u64, HashMap<Arc<str>, Head>), Failure> {
        let (mut last_position, mut heads) = (0, HashMap::new());
        for statement in statements(HEADS, 1, streams, |params, stream| params.shared_text(Some(stream))) {
            let rows = self.read(statement).await?;
            let connection = self.connection().await?;
            let Some((marks, rows)) = rows.split_first() else { continue };
            last_position = marks.unsigned(0).unwrap_or(0);
            check_format(connection.name(), marks.unsigned(1).unwrap_or(0))?;
            check_projection(connection.name(), marks.unsigned(2).unwrap_or(0), projection_version)?;
            for row in rows {
                let (stream, version) = (row.text(0).unwrap_or_default(), row.unsigned(1).unwrap_or(0));
                let hash = row.bytes(2).and_then(Digest::from_slice);
                let hash =
                    hash.ok_or_else(|| Error::damaged_event(stream, version, "has a malformed hash"))?;
                heads.insert(stream.into(), Head { version, hash });
            }
        }
        Ok((last_position, heads))
    }

    pub(crate) async fn places(&mut self, names: Vec<&str>) -> Result<Vec<Row>, Failure> {
        let template = "SELECT name, holder, expires FROM ({rows}) CROSS JOIN holds ON name = column1";
        let mut places = Vec::new();
        for statement in statements(template, 1, names, |params, name| params.value(name.into())) {
            places.extend(self.read(statement).await?);
        }
        Ok(places)
    }

    pub(crate) async fn insert_events(
        &mut self,
        last_position: u64,
        events: &[&HashedEvent],
    ) -> Result<(), Failure> {
        // A chunk at a time, so that a huge append is never held a second time as parameters.
        let (mut position, mut kinds) = (last_position, BTreeMap::new());
        for chunk in events.chunks(STATEMENT_ROWS_MAX) {
            let insert = statements(INSERT_EVENTS, 12, chunk.to_vec(), |params, event| {
                position += 1;
                bind_event(
                    params,
                    position,
                    kinds.entry(event.kind).or_insert_with(|| event.kind.into()),
                    event,
                );
            });
            self.write(insert).await?;
        }
        Ok(())
    }

    pub(crate) async fn copy_events(&mut self, rows: Vec<Row>) -> Result<(), Failure> {
        let bind = |params: &mut Params, row: Row| row.0.into_iter().for_each(|value| params.value(value));
        self.write(statements(INSERT_EVENTS, 12, rows, bind)).await
    }

    pub(crate) async fn write_holds(&mut self, ledger: &Ledger) -> Result<(), Failure> {
        let template = "DELETE FROM holds WHERE (name, holder) IN ({rows})";
        let mut all = statements(template, 2, ledger.removed(), |params, place| {
            params.value(place.name.into());
            params.value(place.holder.into());
        });
        all.extend(statements("INSERT OR ROLLBACK INTO holds {rows}", 3, ledger.added(), |params, place| {
            params.value(place.name.into());
            params.value(place.holder.into());
            params.value(place.expires_ms.into());
        }));
        self.write(all).await
    }

    pub(crate) async fn write_table(&mut self, table: TableChanges) -> Result<(), Failure> {
        self.write(row_statements(table)).await
    }
}

/// Runs the template over all the items, `{rows}` standing for a SELECT of `width` columns. Room that
/// a statement has left over stays null, and is filtered out.
fn statements<T>(
    template: &str,
    width: usize,
    items: Vec<T>,
    mut bind: impl FnMut(&mut Params, T),
) -> Vec<Statement> {
    let mut statements = Vec::new();
    let mut items = items.into_iter();
    while items.len() > 0 {
        let room = STATEMENT_ROWS.into_iter().find(|room| *room >= items.len()).unwrap_or(STATEMENT_ROWS_MAX);
        let row = format!("(?{})", ",?".repeat(width - 1));
        let others = format!(",{row}").repeat(room - 1);
        let select = format!("SELECT * FROM (VALUES {row}{others}) WHERE column1 IS NOT NULL");
        let mut params = Params::with_room_for(width * room.min(items.len()));
        items.by_ref().take(room).for_each(|item| bind(&mut params, item));
        statements.push((template.replace("{rows}", &select), params));
    }
    statements
}

fn bind_event(params: &mut Params, position: u64, kind: &Arc<str>, event: &HashedEvent) {
    params.value(position.into());
    params.shared_text(Some(&event.stream));
    params.value(event.version.into());
    params.shared_text(Some(kind));
    params.shared_text(Some(&event.time));
    params.shared_text(Some(&event.actor));
    params.shared_text(Some(&event.data));
    params.shared_text(event.content.as_ref());
    params.bytes(Some(event.hash.as_bytes()));
    params.bytes(event.commitment.as_ref().map(|commitment| commitment.as_bytes().as_slice()));
    params.bytes(event.salt.as_ref().map(|salt| salt.as_slice()));
    params.value(event.blob.map(|blob| blob.to_string()).into());
}

/// The deletes, then one upsert for each set of columns that some rows change.
fn row_statements(TableChanges { table, rows }: TableChanges) -> Vec<Statement> {
    let mut deletes = Vec::new();
    let mut upserts: BTreeMap<Vec<&str>, Vec<Vec<Value>>> = BTreeMap::new();
    for (key, change) in rows {
        if change.delete {
            deletes.push(Value::from(key.as_str()));
        }
        if let Some(cells) = change.upsert {
            let set = table.columns.iter().zip(&cells).filter(|(_, cell)| cell.is_some());
            let columns = set.map(|((name, _), _)| *name).collect();
            upserts
                .entry(columns)
                .or_default()
                .push([key.into()].into_iter().chain(cells.into_iter().flatten()).collect());
        }
    }
    let delete = format!("DELETE FROM {} WHERE {} IN ({{rows}})", quoted(table.name), quoted(table.key));
    let mut all = statements(&delete, 1, deletes, Params::value);
    for (columns, rows) in upserts {
        all.extend(statements(&upsert(table, &columns), columns.len() + 1, rows, |params, row| {
            row.into_iter().for_each(|value| params.value(value));
        }));
    }
    all
}

fn upsert(table: &Table, columns: &[&str]) -> String {
    let (name, key) = (quoted(table.name), quoted(table.key));
    let columns: Vec<String> = columns.iter().map(|column| quoted(column)).collect();
    let names: String = columns.iter().flat_map(|column| [", ", column]).collect();
    let updates: Vec<String> = columns.iter().map(|column| format!("{column} = excluded.{column}")).collect();
    let action =
        if updates.is_empty() { "NOTHING".to_owned() } else { format!("UPDATE SET {}", updates.join(", ")) };
    format!("INSERT OR ROLLBACK INTO {name} ({key}{names}) {{rows}} ON CONFLICT ({key}) DO {action}")
}
