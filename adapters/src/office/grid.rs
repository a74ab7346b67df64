//! The cells that a read keeps of a sheet. Only filled ones are held, so a sparse sheet costs little.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use shadow_core::text;

use super::address::{Area, At, LAST_COLUMN, LAST_ROW};

/// What a cell is counted as against the limit, beside its text.
const CELL_BYTES: u64 = 8;
const CELLS_NAMED: usize = 10;

pub(super) type Row = BTreeMap<u32, Value>;
pub(super) type Reading = (Value, Option<Doubt>);

/// Why a cell's value may not be what its reader expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    Uncalculated,
    Error,
    LongNumber,
    NoDate,
    Merged,
    NumberAsText,
    TextAmongNumbers,
    Total,
}

pub(super) struct Grid {
    area: Area,
    /// The first `kept_rows` filled rows in the area.
    pub(super) rows: BTreeMap<u32, Row>,
    kept_rows: usize,
    /// The last filled row of the area, or 0.
    pub(super) last_row: u32,
    /// The last filled row and column of the whole sheet.
    extent: At,
    doubts: BTreeMap<Doubt, BTreeSet<At>>,
    bytes: u64,
    max_bytes: u64,
}

impl Grid {
    pub(super) fn new(area: Area, kept_rows: usize, max_bytes: u64) -> Self {
        let (rows, doubts, extent) = (BTreeMap::new(), BTreeMap::new(), At { row: 0, column: 0 });
        Self { area, rows, kept_rows, last_row: 0, extent, doubts, bytes: 0, max_bytes }
    }

    /// Notes a filled cell, and reads it if it is wanted. Rows must come in order.
    pub(super) fn put(&mut self, at: At, read: impl FnOnce() -> Reading) -> Result<(), String> {
        self.reach(at);
        if !self.area.contains(at) {
            return Ok(());
        }
        self.last_row = self.last_row.max(at.row);
        if self.rows.len() >= self.kept_rows && !self.rows.contains_key(&at.row) {
            return Ok(());
        }
        let (value, doubt) = read();
        self.bytes += CELL_BYTES + value.as_str().map_or(0, str::len) as u64;
        self.check_size(self.bytes)?;
        if let Some(doubt) = doubt {
            self.doubt(at, doubt);
        }
        self.rows.entry(at.row).or_default().insert(at.column, value);
        Ok(())
    }

    fn reach(&mut self, at: At) {
        self.extent = At { row: self.extent.row.max(at.row), column: self.extent.column.max(at.column) };
    }

    pub(super) fn doubt(&mut self, at: At, doubt: Doubt) {
        self.doubts.entry(doubt).or_default().insert(at);
    }

    pub(super) fn is_in_doubt(&self, at: At) -> bool {
        self.doubts.values().any(|cells| cells.contains(&at))
    }

    /// Notes merged cells, once the first of them has been put.
    pub(super) fn merge(&mut self, Area { first, last }: Area) {
        if last.row > first.row
            && self.rows.get(&first.row).is_some_and(|row| row.contains_key(&first.column))
        {
            self.doubt(first, Doubt::Merged);
        }
    }

    /// [`Grid::put`] for an area whose cells are all alike, in a time that does not grow with what is left out.
    pub(super) fn fill(&mut self, area: Area, reading: &Reading) -> Result<(), String> {
        self.reach(area.last);
        let (first, wanted) = (self.area.first, self.area.last);
        let last = At { row: area.last.row.min(wanted.row), column: area.last.column.min(wanted.column) };
        for row in area.first.row.max(first.row)..=last.row {
            let is_past = self.rows.len() >= self.kept_rows && !self.rows.contains_key(&row);
            let columns = area.first.column.max(first.column)..=last.column;
            if columns.is_empty() {
                break;
            } else if is_past {
                return self.put(last, || reading.clone());
            }
            columns.into_iter().try_for_each(|column| self.put(At { row, column }, || reading.clone()))?;
        }
        Ok(())
    }

    pub(super) fn check_cells(&self, count: u64, text_bytes: u64) -> Result<(), String> {
        self.check_size(count.saturating_mul(CELL_BYTES).saturating_add(text_bytes))
    }

    fn check_size(&self, bytes: u64) -> Result<(), String> {
        if bytes > self.max_bytes {
            let limit = text::size(self.max_bytes);
            return Err(format!(
                "its cells are over {limit} (limits.output_bytes); narrow `range` or `max_rows`"
            ));
        }
        Ok(())
    }

    /// Up to `max_rows` rows of equal length from the area's first cell, and the number of the last.
    pub(super) fn rectangle(&self, max_rows: usize) -> Result<(Vec<Value>, u32), String> {
        let Area { first, last } = self.area;
        // A range that names its end keeps its empty cells, as far as the sheet goes.
        let end = if last.row < LAST_ROW { last.row.min(self.extent.row) } else { self.last_row };
        let last_row = end.min((first.row - 1).saturating_add(max_rows.try_into().unwrap_or(u32::MAX)));
        let ends = self.rows.range(..=last_row).filter_map(|(_, row)| row.keys().next_back().copied());
        let named_end = (last.column < LAST_COLUMN).then(|| last.column.min(self.extent.column));
        let last_column = ends.chain(named_end).fold(first.column, u32::max);
        let height = u64::from((last_row + 1).saturating_sub(first.row));
        self.check_cells(height * u64::from(last_column + 1 - first.column), 0)?;
        let row = |number| {
            (first.column..=last_column).map(|column| cell(self.rows.get(&number), column)).collect()
        };
        Ok(((first.row..=last_row).map(row).collect(), last_row))
    }

    /// A sentence for each kind of doubt about the rows up to `last_row`.
    pub(super) fn warnings(&self, last_row: u32) -> Vec<String> {
        let warning = |(doubt, cells): (&Doubt, &BTreeSet<At>)| {
            let cells: Vec<_> = cells.iter().copied().take_while(|at| at.row <= last_row).collect();
            let mut names = cells.iter().take(CELLS_NAMED).map(At::to_string).collect::<Vec<_>>().join(", ");
            if cells.len() > CELLS_NAMED {
                names += &format!(" and {} more", cells.len() - CELLS_NAMED);
            }
            let what = match doubt {
                Doubt::Uncalculated => {
                    "a formula with no saved result, given as its text; a spreadsheet program calculates it on saving"
                }
                Doubt::Error => "an error, given as its text",
                Doubt::LongNumber => {
                    "a number of over 15 digits, given as text; its last digits may have been lost"
                }
                Doubt::Merged => "merged with the cells below, which are given as empty",
                Doubt::NumberAsText => "a number that the sheet has as text, given as text",
                Doubt::TextAmongNumbers => "text in a column of numbers, such as a unit or a remark",
                Doubt::Total => "looks like a row of totals, and is given as a record",
                Doubt::NoDate => "formatted as a date, but no date has this number",
            };
            (!cells.is_empty()).then(|| format!("{names}: {what}"))
        };
        self.doubts.iter().filter_map(warning).collect()
    }
}

/// An empty cell is empty text.
pub(super) fn cell(row: Option<&Row>, column: u32) -> Value {
    row.and_then(|row| row.get(&column)).cloned().unwrap_or_else(|| "".into())
}
