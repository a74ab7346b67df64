//! CSV as spreadsheets and people save it. Where a file could mean two things, reading stops and says why.

mod delimiter;
mod rows;
mod table;
mod write;

use serde_json::Value;

pub(super) use delimiter::parse_delimiter;
pub(super) use write::write;

/// A list of maps of text, by header. `header_line` counts the file's lines from 1.
pub(super) fn read(
    text: &str,
    delimiter: Option<u8>,
    header_line: Option<usize>,
    max_bytes: u64,
) -> Result<Value, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // DOS programs end a file with Ctrl-Z.
    let text = text.trim_end_matches('\x1a');
    let declared = delimiter::declared(text);
    let first_line = header_line.unwrap_or(if declared.is_some() { 2 } else { 1 });
    let body = text.splitn(first_line, '\n').nth(first_line - 1).unwrap_or_default();
    let delimiter = delimiter.or(declared).map_or_else(|| delimiter::detect(body), Ok)?;
    table::read(rows::Rows::new(body, delimiter, first_line), header_line, max_bytes)
}

#[cfg(test)]
mod tests;
