//! Between JSON and minijinja's values, within the bounds on size and depth.

use std::borrow::Cow;
use std::io;

use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};
use serde_json::{Map, Number, Value as Json};

use super::invalid;
use crate::text;

/// A little more than any JSON that the engine reads, so that data can still be wrapped in a list or two.
const DEEPEST_VALUE: usize = 160;

pub(super) fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(truth) => Value::from(*truth),
        Json::Number(number) => number
            .as_i64()
            .map(Value::from)
            .or_else(|| number.as_u64().map(Value::from))
            .unwrap_or_else(|| Value::from(number.as_f64())),
        Json::String(text) => Value::from(text),
        Json::Array(items) => items.iter().map(from_json).collect(),
        Json::Object(map) => Value::from_pairs(map.iter().map(|(key, value)| (key, from_json(value)))),
    }
}

pub(super) fn to_json(state: &State, value: &Value, limit: u64) -> Result<Json, Error> {
    Export { state, limit, bytes: 0 }.value(value, 0)
}

/// A value as it prints inside text.
pub(super) fn to_text<'a>(state: &State, value: &'a Value, limit: u64) -> Result<Cow<'a, str>, Error> {
    match value.as_str() {
        Some(text) => Ok(Cow::Borrowed(text)),
        None => Ok(Cow::Owned(text::of(&to_json(state, value, limit)?).into_owned())),
    }
}

/// Fails with minijinja's own error, which names the expression. `x if false` passes, as it does in Jinja.
pub(super) fn require_defined(state: &State, value: &Value) -> Result<(), Error> {
    if value.is_undefined() { minijinja::filters::string(state, value).map(drop) } else { Ok(()) }
}

/// About the length of a value as JSON, and never more.
pub(super) fn size_of(json: &Json) -> u64 {
    match json {
        Json::String(text) => text.len() as u64,
        Json::Array(items) => items.iter().map(|item| size_of(item) + 1).sum(),
        Json::Object(map) => map.iter().map(|(key, value)| key.len() as u64 + size_of(value) + 4).sum(),
        _ => 1,
    }
}

pub(super) fn too_big(limit: u64) -> Error {
    invalid(format!("the result is over {} (`limits.output_bytes`)", text::size(limit)))
}

struct Export<'a, 'template, 'env> {
    state: &'a State<'template, 'env>,
    limit: u64,
    bytes: u64,
}

impl Export<'_, '_, '_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<Json, Error> {
        if depth > DEEPEST_VALUE {
            return Err(invalid(format!("the result is nested more than {DEEPEST_VALUE} levels deep")));
        }
        let length = value.as_str().map_or(1, str::len) as u64;
        self.bytes += length + u64::from(depth > 0);
        if self.bytes > self.limit {
            return Err(too_big(self.limit));
        }
        self.state.consume_fuel(1 + length / 64)?;
        Ok(match value.kind() {
            ValueKind::None | ValueKind::Undefined => {
                require_defined(self.state, value).map(|()| Json::Null)?
            }
            ValueKind::Bool => Json::Bool(value.is_true()),
            ValueKind::Number => number(value)?,
            ValueKind::String => Json::from(value.as_str()),
            ValueKind::Seq | ValueKind::Iterable => {
                let mut items = Vec::new();
                for item in value.try_iter()?.checked() {
                    items.push(self.value(&item?, depth + 1)?);
                }
                Json::Array(items)
            }
            ValueKind::Map => {
                let mut map = Map::new();
                for key in value.try_iter()? {
                    let name = text::of(&self.value(&key, depth + 1)?).into_owned();
                    map.insert(name, self.value(&value.get_item(&key)?, depth + 1)?);
                }
                Json::Object(map)
            }
            kind => return Err(invalid(format!("the result holds a {kind}, which is not data"))),
        })
    }
}

/// An integer too big for JSON's 64 bits becomes text, which keeps its digits.
fn number(value: &Value) -> Result<Json, Error> {
    if value.is_integer() {
        let number = i128::try_from(value.clone()).ok().and_then(Number::from_i128);
        return Ok(number.map_or_else(|| value.to_string().into(), Json::Number));
    }
    let number = Number::from_f64(f64::try_from(value.clone())?);
    number
        .map(Json::Number)
        .ok_or_else(|| invalid(format!("the result is {value}, which is not a finite number")))
}

/// Collects rendered text, and fails once there is too much.
pub(super) struct BoundedText {
    bytes: Vec<u8>,
    limit: u64,
}

impl BoundedText {
    pub(super) fn new(limit: u64) -> Self {
        Self { bytes: Vec::new(), limit }
    }

    pub(super) fn into_string(self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}

impl io::Write for BoundedText {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.bytes.len() + bytes.len()) as u64 > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
