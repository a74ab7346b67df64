//! What unquoted text means. Only `true` and `false` are booleans, and no number may lose how it was typed.

use serde_json::{Number, Value};

use super::problem::Report;
use super::yaml;
use crate::Limits;

/// Which unquoted scalars count as numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Numbers {
    /// Those that print back as typed, so `3.10` and `1e3` are text. For vars and items.
    Exact,
    /// All but those with leading zeros and integers beyond 64 bits. For data that is sent on as JSON.
    Usual,
}

pub(crate) fn is_none(text: &str) -> bool {
    matches!(text, "" | "~" | "null")
}

pub(super) fn value(text: &str, numbers: Numbers) -> Value {
    let number = match numbers {
        Numbers::Exact => exact_number(text),
        Numbers::Usual => usual_number(text),
    };
    match text {
        "true" => Value::Bool(true),
        "false" => Value::Bool(false),
        _ if is_none(text) => Value::Null,
        _ => number.map_or_else(|| text.into(), Value::Number),
    }
}

pub(crate) fn any_number(text: &str) -> Option<Number> {
    if text.contains(['.', 'e', 'E']) {
        text.parse().ok().and_then(Number::from_f64)
    } else {
        text.parse().ok().and_then(Number::from_i128)
    }
}

pub(crate) fn exact_number(text: &str) -> Option<Number> {
    any_number(text).filter(|number| number.to_string() == text)
}

/// A leading `+` marks a telephone number more often than a quantity.
pub(super) fn usual_number(text: &str) -> Option<Number> {
    let is_code = matches!(text.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]);
    any_number(text).filter(|_| !is_code)
}

/// A command-line value of no declared type. It is never none: `--var dir=~` means what it says.
pub(crate) fn from_argument(text: &str) -> Value {
    match json_collection(text) {
        Some(collection) => collection,
        None if is_none(text) => text.into(),
        None => value(text, Numbers::Exact),
    }
}

/// A list or a map, in JSON or in YAML's flow style.
pub(crate) fn collection(text: &str) -> Option<Value> {
    if !starts_collection(text) {
        return None;
    }
    json_collection(text).or_else(|| {
        let mut report = Report::default();
        let file = report.add_file("", text);
        let document = yaml::parse(file, &Limits::default(), &mut 0, &mut report)?;
        (!report.has_errors()).then(|| document.to_value(Numbers::Exact))
    })
}

fn json_collection(text: &str) -> Option<Value> {
    starts_collection(text).then(|| serde_json::from_str(text).ok())?
}

fn starts_collection(text: &str) -> bool {
    text.trim_start().starts_with(['[', '{'])
}
