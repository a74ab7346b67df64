//! A YAML tree in which every scalar keeps its text, its quoting and its place.

use std::sync::Arc;

use serde_json::Value;

use super::problem::Place;
use super::scalar::{self, Numbers};
use crate::template::is_template;
use crate::text;

/// Cloning is O(1), so an alias costs no memory until it is converted.
#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) place: Place,
    pub(super) kind: Kind,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    /// An unquoted scalar, which may mean a number, a boolean or none.
    Plain(Arc<str>),
    Quoted(Arc<str>),
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
    /// Something that is already reported, about which nothing more is said.
    Broken,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) key: Arc<str>,
    pub(super) key_place: Place,
    pub(super) value: Node,
}

impl Node {
    /// A scalar as it was typed.
    pub(super) fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Plain(text) | Kind::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn plain(&self) -> Option<&str> {
        self.text().filter(|_| matches!(self.kind, Kind::Plain(_)))
    }

    pub(super) fn list(&self) -> Option<&[Node]> {
        if let Kind::List(items) = &self.kind { Some(items) } else { None }
    }

    pub(super) fn map(&self) -> Option<&[Entry]> {
        if let Kind::Map(entries) = &self.kind { Some(entries) } else { None }
    }

    /// The items of a list, or else this one value.
    pub(super) fn one_or_many(&self) -> &[Node] {
        self.list().unwrap_or(std::slice::from_ref(self))
    }

    pub(super) fn entry(&self, key: &str) -> Option<&Entry> {
        self.map()?.iter().find(|entry| &*entry.key == key)
    }

    /// The value under `key`, unless it is none.
    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value).filter(|value| !value.is_none())
    }

    pub(super) fn is_none(&self) -> bool {
        self.plain().is_some_and(scalar::is_none)
    }

    pub(super) fn is_broken(&self) -> bool {
        matches!(self.kind, Kind::Broken)
    }

    pub(super) fn is_template(&self) -> bool {
        self.text().is_some_and(is_template)
    }

    pub(super) fn holds_template(&self) -> bool {
        self.is_template() || self.children().any(Self::holds_template)
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Node> {
        let values = self.map().unwrap_or_default().iter().map(|entry| &entry.value);
        self.list().unwrap_or_default().iter().chain(values)
    }

    /// About how many bytes it takes when written out, aliases and all.
    pub(super) fn weight(&self) -> u64 {
        let keys: usize = self.map().unwrap_or_default().iter().map(|entry| entry.key.len() + 2).sum();
        (self.text().map_or(0, str::len) + keys + 2) as u64 + self.children().map(Self::weight).sum::<u64>()
    }

    pub(super) fn to_value(&self, numbers: Numbers) -> Value {
        self.convert(&|text| scalar::value(text, numbers))
    }

    /// With every scalar as it was typed.
    pub(super) fn to_texts(&self) -> Value {
        self.convert(&|text| text.into())
    }

    fn convert(&self, plain: &dyn Fn(&str) -> Value) -> Value {
        match &self.kind {
            Kind::Plain(text) => plain(text),
            Kind::Quoted(text) => Value::from(&**text),
            Kind::List(items) => items.iter().map(|item| item.convert(plain)).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|entry| (&*entry.key, entry.value.convert(plain))).collect()
            }
            Kind::Broken => Value::Null,
        }
    }

    /// As a JSON Schema, in which `type` decides what the members of `enum` and the `default` are.
    pub(super) fn to_schema(&self) -> Value {
        let keyword = |entry: &Entry| match &*entry.key {
            "type" | "title" | "description" | "pattern" | "format" => entry.value.to_texts(),
            "default" if entry.value.is_none() => Value::Null,
            "enum" | "const" | "default" | "examples" => {
                entry.value.to_typed(self.get("type").and_then(Self::text))
            }
            "properties" => entry.value.to_form(),
            _ => entry.value.to_schema(),
        };
        match &self.kind {
            Kind::Map(entries) => entries.iter().map(|entry| (&*entry.key, keyword(entry))).collect(),
            Kind::List(items) => items.iter().map(Self::to_schema).collect(),
            _ => self.to_value(Numbers::Usual),
        }
    }

    /// As a map of schemas. A field with nothing after its name takes any value.
    pub(super) fn to_form(&self) -> Value {
        let schema = |field: &Node| {
            if field.is_none() { Value::Object(Default::default()) } else { field.to_schema() }
        };
        match self.map() {
            Some(fields) => fields.iter().map(|field| (&*field.key, schema(&field.value))).collect(),
            None => self.to_value(Numbers::Usual),
        }
    }

    /// As a value of a JSON Schema type.
    pub(super) fn to_typed(&self, kind: Option<&str>) -> Value {
        match kind {
            Some("string") => self.to_texts(),
            Some("number" | "integer") => {
                self.convert(&|text| scalar::any_number(text).map_or_else(|| text.into(), Value::Number))
            }
            _ => self.to_value(Numbers::Exact),
        }
    }

    pub(super) fn describe(&self) -> String {
        match &self.kind {
            Kind::Plain(text) if text.is_empty() => "nothing".to_owned(),
            Kind::Plain(text) => text::quote(text),
            Kind::Quoted(text) => format!("the text {}", text::quote(text)),
            Kind::List(_) => "a list".to_owned(),
            Kind::Map(_) | Kind::Broken => "a map".to_owned(),
        }
    }
}
