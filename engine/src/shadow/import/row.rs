//! A row of the old database, and the spellings that Python gave its values.

use std::collections::HashMap;

use chrono::{DateTime, Datelike, NaiveDateTime};
use serde_json::{Map, Value};
use shadow_journal::Digest;
use uuid::Uuid;

use crate::time::Time;

/// The columns that are not null, as text. SQLite holds a column to no type, so none is assumed.
#[derive(Debug, Default)]
pub struct OldRow(HashMap<&'static str, String>);

impl FromIterator<(&'static str, String)> for OldRow {
    fn from_iter<Cells: IntoIterator<Item = (&'static str, String)>>(cells: Cells) -> Self {
        Self(cells.into_iter().collect())
    }
}

/// The readers that take `remarks` add one there for a value that they cannot keep as it is.
impl OldRow {
    pub(super) fn optional(&self, column: &str) -> Option<String> {
        self.0.get(column).cloned()
    }

    pub(super) fn text(&self, column: &str) -> &str {
        self.0.get(column).map_or("", String::as_str)
    }

    pub(super) fn filled(&self, column: &str) -> Option<&str> {
        Some(self.text(column)).filter(|text| !text.is_empty())
    }

    /// Its own id if that is a UUID, and otherwise one that follows from it. `beside` tells it from a row of
    /// another database that has the same.
    pub(super) fn id(&self, beside: &str, remarks: &mut Vec<String>) -> Uuid {
        self.text("id").parse().unwrap_or_else(|_| {
            let id = derived_id(&format!("{}\n{}", self.text("id"), self.text(beside)));
            remarks.push(format!("its id is not a UUID, so here it is {id}"));
            id
        })
    }

    pub(super) fn time(&self, column: &str, remarks: &mut Vec<String>) -> Option<Time> {
        let text = self.filled(column)?;
        let time = parse_time(text);
        if time.is_none() {
            remarks.push(format!("`{column}` is `{text}`, which is no time and is dropped"));
        }
        time
    }

    /// What is no JSON object is kept as text, under the key `unreadable`.
    pub(super) fn object(&self, column: &str, remarks: &mut Vec<String>) -> Map<String, Value> {
        let Some(text) = self.filled(column) else { return Map::new() };
        let strict = without_non_finite(text);
        match serde_json::from_str::<Option<Map<String, Value>>>(&strict) {
            Ok(object) => {
                if strict != text {
                    remarks.push(format!("NaN and Infinity in `{column}` are null here"));
                }
                object.unwrap_or_default()
            }
            Err(_) => {
                remarks
                    .push(format!("`{column}` is no JSON object, so it is kept as text under `unreadable`"));
                Map::from_iter([("unreadable".into(), text.into())])
            }
        }
    }

    pub(super) fn list(&self, column: &str, remarks: &mut Vec<String>) -> Vec<String> {
        let Some(text) = self.filled(column) else { return Vec::new() };
        let list = serde_json::from_str::<Option<Vec<String>>>(text);
        if list.is_err() {
            remarks.push(format!("`{column}` is `{text}`, which is no list of texts and is dropped"));
        }
        list.ok().flatten().unwrap_or_default()
    }
}

pub(super) fn derived_id(seed: &str) -> Uuid {
    uuid::Builder::from_custom_bytes(digest_start(seed)).into_uuid()
}

pub(super) fn digest_start<const LENGTH: usize>(seed: &str) -> [u8; LENGTH] {
    let digest = Digest::of(seed.as_bytes());
    std::array::from_fn(|index| digest.as_bytes()[index])
}

/// Python's `isoformat`, or SQLite's `CURRENT_TIMESTAMP`. With no offset, it is UTC.
fn parse_time(text: &str) -> Option<Time> {
    let text = text.trim().replacen(' ', "T", 1);
    let in_utc = |_| NaiveDateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M:%S%.f").map(|time| time.and_utc());
    let time = DateTime::parse_from_rfc3339(&text).map(|time| time.to_utc()).or_else(in_utc);
    time.ok().filter(|time| (0..=9999).contains(&time.year()))
}

/// Python writes numbers that JSON has no words for.
fn without_non_finite(json: &str) -> String {
    let (mut strict, mut rest) = (String::with_capacity(json.len()), json);
    let (mut is_in_string, mut is_escaped) = (false, false);
    while let Some(letter) = rest.chars().next() {
        let after_word = ["NaN", "Infinity", "-Infinity"].iter().find_map(|word| rest.strip_prefix(word));
        if let Some(after) = after_word.filter(|_| !is_in_string) {
            strict.push_str("null");
            rest = after;
            continue;
        }
        is_in_string ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        strict.push(letter);
        rest = &rest[letter.len_utf8()..];
    }
    strict
}
