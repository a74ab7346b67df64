//! Finds the header among a file's rows, and names every cell below it.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value};
use shadow_core::text;

use super::rows::{Row, Rows};

const MAX_TITLE_ROWS: usize = 10;
const SET_HEADER_ROW: &str = "set `header_row` to the header's line";

pub(super) fn read(mut rows: Rows<'_>, header_line: Option<usize>, max_bytes: u64) -> Result<Value, String> {
    let header = match header_line {
        None => find_header(&mut rows)?,
        Some(line) => {
            let header = rows.next().transpose()?.filter(|row| row.line == line);
            Some(header.ok_or_else(|| format!("`header_row` is {line}, but that line is empty"))?)
        }
    };
    let Some(header) = header else { return Ok(Value::Array(Vec::new())) };
    let columns = name_columns(&header, rows.clone(), header_line.is_some())?;

    let mut records = Vec::new();
    let mut json_bytes = 0;
    for row in rows {
        let row = row?;
        if row.cells.len() == 1 && columns.len() > 2 {
            let (line, columns) = (row.line, columns.len());
            return Err(format!(
                "line {line} has one cell, but the header has {columns}; if it is a note, remove it"
            ));
        }
        let mut record = Map::with_capacity(columns.len());
        for (column, name) in &columns {
            // Some programs leave out the empty cells at the end of a row.
            let cell = row.cells.get(*column).map_or("", |cell| cell);
            json_bytes += (name.len() + cell.len() + r#""":"","#.len()) as u64;
            record.insert(name.clone(), cell.into());
        }
        if json_bytes > max_bytes {
            let limit = text::size(max_bytes);
            return Err(format!(
                "by line {}, its rows are over {limit} as JSON (limits.output_bytes)",
                row.line
            ));
        }
        records.push(Value::Object(record));
    }
    Ok(Value::Array(records))
}

/// Takes the header and any title above it. A title is a row with one cell, above a table that has more.
fn find_header<'a>(rows: &mut Rows<'a>) -> Result<Option<Row<'a>>, String> {
    let mut below = rows.clone();
    for titles in 0..=MAX_TITLE_ROWS {
        let Some(row) = below.next().transpose()? else { break };
        if row.filled().count() == 1 {
            continue;
        }
        let looks_like_data =
            row.cells.iter().any(|cell| is_number(cell)) || (titles > 1 && below.clone().next().is_none());
        if titles > 0 && looks_like_data {
            return Err(format!(
                "line {} could be the header below a title, or a row with more cells than its header; {SET_HEADER_ROW}",
                row.line
            ));
        }
        *rows = below;
        return Ok(Some(row));
    }
    rows.next().transpose()
}

fn is_number(cell: &str) -> bool {
    cell.parse::<f64>().is_ok_and(f64::is_finite)
}

/// The columns that have a name or a value, with their names.
fn name_columns(header: &Row<'_>, rows: Rows<'_>, is_certain: bool) -> Result<Vec<(usize, String)>, String> {
    let name_of = |column: usize| header.cells.get(column).map_or("", |name| name.trim());
    let mut used: BTreeSet<usize> = header.filled().collect();
    for row in rows {
        let row = row?;
        for column in row.filled().filter(|&column| name_of(column).is_empty()) {
            // Data frames are saved with row labels in a first column that has no name.
            let may_be_unnamed = column == 0 || (is_certain && column < header.cells.len());
            if !may_be_unnamed {
                return Err(format!(
                    "line {} has a value in column {}, which the header on line {} does not name; \
                     quote any cell that holds the delimiter, or {SET_HEADER_ROW}",
                    row.line,
                    column + 1,
                    header.line
                ));
            }
            used.insert(column);
        }
    }

    let name = |column| match name_of(column) {
        "" => format!("column_{}", column + 1),
        name => name.to_owned(),
    };
    let columns: Vec<_> = used.into_iter().map(|column| (column, name(column))).collect();
    let mut seen = HashMap::new();
    for (column, name) in &columns {
        if let Some(first) = seen.insert(name, column) {
            let (line, first, second) = (header.line, first + 1, column + 1);
            return Err(format!(
                "the header on line {line} has `{name}` twice, in columns {first} and {second}"
            ));
        }
    }
    Ok(columns)
}
