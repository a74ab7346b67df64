//! Writes CSV that a spreadsheet opens as it was meant.
//!
//! The `csv` crate cannot be told to quote just the cells that hold padding or another locale's delimiter.

use std::borrow::Cow;

use indexmap::IndexSet;
use serde_json::Value;
use shadow_core::text;

const SHAPE: &str = "for CSV, `content` is a list of maps or a list of lists";

/// A list of maps gets a header of every key, in the order of first appearance.
pub(in crate::file) fn write(content: &Value) -> Result<String, String> {
    let rows = content.as_array().ok_or(SHAPE)?;
    let header: IndexSet<&String> =
        rows.iter().filter_map(Value::as_object).flat_map(|row| row.keys()).collect();
    let has_maps = rows.first().is_some_and(Value::is_object);

    let mut csv = String::new();
    if has_maps {
        push_row(&mut csv, header.iter().map(|name| Cow::from(name.as_str())));
    }
    for (at, row) in rows.iter().enumerate() {
        match row {
            Value::Object(row) if has_maps => {
                push_row(
                    &mut csv,
                    header.iter().map(|&name| row.get(name).map(text::of).unwrap_or_default()),
                );
            }
            Value::Array(cells) if !has_maps => push_row(&mut csv, cells.iter().map(text::of)),
            _ => return Err(format!("{SHAPE}, and item {} does not fit", at + 1)),
        }
    }
    // Without the mark, Excel reads the file in the machine's legacy encoding.
    if !csv.is_ascii() {
        csv.insert(0, '\u{feff}');
    }
    Ok(csv)
}

fn push_row<'a>(csv: &mut String, cells: impl Iterator<Item = Cow<'a, str>>) {
    for (column, cell) in cells.enumerate() {
        if column > 0 {
            csv.push(',');
        }
        let guard = if would_be_formula(&cell) { "'" } else { "" };
        // Where the list separator is `;`, an unquoted one would start a new cell, perhaps with a formula.
        if cell.contains([',', ';', '\t', '|', '"', '\n', '\r']) || cell.trim() != cell {
            csv.extend(["\"", guard, &cell.replace('"', "\"\""), "\""]);
        } else {
            csv.extend([guard, &cell]);
        }
    }
    csv.push_str("\r\n");
}

fn would_be_formula(cell: &str) -> bool {
    let cell = cell.trim_start();
    let is_number = |unsigned: &str| {
        let is_grouped =
            unsigned.bytes().all(|byte| byte.is_ascii_digit() || matches!(byte, b'.' | b',' | b'%'));
        is_grouped || unsigned.parse::<f64>().is_ok_and(f64::is_finite)
    };
    cell.starts_with(['=', '@']) || cell.strip_prefix(['+', '-']).is_some_and(|unsigned| !is_number(unsigned))
}
