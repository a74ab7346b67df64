//! Finds the header below any title, and names the cells under it. Where two rows could be it, reading stops.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Number, Value};
use shadow_core::text::{self, quote};

use super::address::{At, column_name};
use super::grid::{self, Doubt, Grid, Row};

/// The filled rows that may lie above the first record.
pub(super) const TOP_ROWS: usize = 12;
const TOTALS: [&str; 11] =
    ["total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "合计", "总计", "小计", "合計"];
const SET_HEADER_ROW: &str = "set `header_row` to the header's row number";

pub(super) struct Header {
    pub(super) row: u32,
    /// By column.
    pub(super) names: BTreeMap<u32, String>,
}

impl Header {
    /// None if the sheet is empty.
    pub(super) fn find(grid: &Grid, named: Option<u32>) -> Result<Option<Self>, String> {
        let found = match named {
            Some(row) if !grid.rows.contains_key(&row) => {
                return Err(format!("`header_row` is {row}, but that row is empty or outside `range`"));
            }
            Some(row) => Some(row),
            None => below_titles(grid)?,
        };
        let Some(row) = found else { return Ok(None) };
        let name = |(column, value): (&u32, &Value)| (*column, text::of(value).trim().to_owned());
        let mut names: BTreeMap<_, _> = filled(&grid.rows[&row]).map(name).collect();
        let first_named = names.keys().next().copied().unwrap_or_default();
        for (&below, cells) in grid.rows.range(row + 1..) {
            for (&column, _) in filled(cells) {
                // Data frames are saved with row labels in a first column that has no name.
                if !names.contains_key(&column) && named.is_none() && column + 1 != first_named {
                    let at = At { row: below, column };
                    return Err(format!(
                        "{at} has a value, but row {row} names no such column; {SET_HEADER_ROW}"
                    ));
                }
                names.entry(column).or_insert_with(|| format!("column_{column}"));
            }
        }
        let mut seen = HashMap::new();
        for (&column, name) in &names {
            if let Some(first) = seen.insert(name, column) {
                let (name, first, second) = (quote(name), column_name(first), column_name(column));
                return Err(format!(
                    "the header in row {row} has {name} twice, in columns {first} and {second}"
                ));
            }
        }
        Ok(Some(Self { row, names }))
    }

    /// Marks what would make a sum over the records wrong. In a format that `has_numbers`, text is not one.
    pub(super) fn note_doubts(&self, grid: &mut Grid, has_numbers: bool) {
        let is_total = |text: &str| {
            let label = text.trim().trim_end_matches([':', '：']).to_lowercase();
            TOTALS.contains(&&*label) || TOTALS.contains(&&*label.replace(char::is_whitespace, ""))
        };
        let (mut doubts, columns_of_numbers) = (Vec::new(), self.columns_of_numbers(grid));
        for (&row, cells) in grid.rows.range(self.row + 1..) {
            for (position, (&column, value)) in filled(cells).enumerate() {
                let at = At { row, column };
                let doubt = match value.as_str() {
                    Some(text) if position == 0 && is_total(text) => Doubt::Total,
                    Some(text) if is_amount(text) && has_numbers => Doubt::NumberAsText,
                    Some(text) if is_amount(text) || is_id(text) || grid.is_in_doubt(at) => continue,
                    Some(_) if columns_of_numbers.contains(&column) => Doubt::TextAmongNumbers,
                    _ => continue,
                };
                doubts.push((at, doubt));
            }
        }
        doubts.into_iter().for_each(|(at, doubt)| grid.doubt(at, doubt));
    }

    /// Those in which most cells are, or spell, a number.
    fn columns_of_numbers(&self, grid: &Grid) -> BTreeSet<u32> {
        let mut leads = BTreeMap::<u32, i64>::new();
        for (&column, value) in grid.rows.range(self.row + 1..).flat_map(|(_, cells)| filled(cells)) {
            let is_number = value.is_number() || value.as_str().is_some_and(is_amount);
            *leads.entry(column).or_default() += if is_number { 1 } else { -1 };
        }
        leads.into_iter().filter(|(_, lead)| *lead > 0).map(|(column, _)| column).collect()
    }

    /// Up to `most` records, and the number of the last row that was looked at.
    pub(super) fn records(&self, grid: &Grid, most: usize) -> Result<(Vec<Value>, u32), String> {
        let rows: Vec<_> = grid.rows.range(self.row + 1..).take(most).collect();
        let (count, name_bytes) = (rows.len() as u64, self.names.values().map(String::len).sum::<usize>());
        grid.check_cells(count * self.names.len() as u64, count * name_bytes as u64)?;
        let record = |row: &Row| {
            let fields =
                self.names.iter().map(|(&column, name)| (name.clone(), grid::cell(Some(row), column)));
            Value::Object(fields.collect::<Map<_, _>>())
        };
        let records = rows.iter().filter(|(_, row)| filled(row).next().is_some()).map(|(_, row)| record(row));
        Ok((records.collect(), rows.last().map_or(self.row, |(number, _)| **number)))
    }
}

/// Also `1,234.5`, `1.234,5` and `1,5`. Leading zeros or many digits mark an id, which is rightly text.
fn is_amount(text: &str) -> bool {
    static AS_PEOPLE_WRITE: LazyLock<Regex> = LazyLock::new(|| {
        let grouped = r"[1-9]\d{0,2}((,\d{3})+(\.\d+)?|(\.\d{3})+,\d+|([\s'’]\d{3})+[.,]\d+)";
        Regex::new(&format!(r"^-?({grouped}|(0|[1-9]\d*),\d+)$")).expect("it is a valid pattern")
    });
    (text.len() < 11 && text.trim().parse::<Number>().is_ok()) || AS_PEOPLE_WRITE.is_match(text.trim())
}

fn is_id(text: &str) -> bool {
    text.trim().bytes().all(|byte| byte.is_ascii_digit())
}

fn filled(row: &Row) -> impl Iterator<Item = (&u32, &Value)> {
    row.iter().filter(|(_, value)| value.as_str().is_none_or(|text| !text.trim().is_empty()))
}

/// A title is a row with one cell, above a table that has more.
fn below_titles(grid: &Grid) -> Result<Option<u32>, String> {
    let mut top =
        grid.rows.iter().take(TOP_ROWS - 1).filter(|(_, row)| filled(row).next().is_some()).peekable();
    let first = top.peek().map(|(number, _)| **number);
    let Some((&number, row)) = top.find(|(_, row)| filled(row).count() > 1) else { return Ok(first) };
    let texts = || filled(row).map(|(_, value)| text::of(value));
    let is_figure =
        |text: &str| text.starts_with(|it: char| it.is_ascii_digit()) && !text.contains(char::is_alphabetic);
    if first != Some(number) && texts().any(|text| is_figure(text.trim_start_matches('-'))) {
        return Err(format!("row {number} could be the header below a title, or data; {SET_HEADER_ROW}"));
    }
    if texts().any(|text| text.trim_end().ends_with(':') || text.contains('：')) {
        return Err(format!("row {number} could be the header, or a note above it; {SET_HEADER_ROW}"));
    }
    Ok(Some(number))
}
