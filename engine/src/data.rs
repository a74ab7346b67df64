//! A JSON value that is shared, never copied, between state, events and templates.

use std::ops::Deref;
use std::sync::{Arc, LazyLock, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// An output, an item or the vars. Cloning is O(1), and templates convert it once.
#[derive(Clone, Debug)]
pub(crate) struct Data(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    json: Value,
    for_templates: OnceLock<minijinja::Value>,
}

impl Data {
    pub(crate) fn for_templates(&self, convert: impl FnOnce(&Value) -> minijinja::Value) -> minijinja::Value {
        self.0.for_templates.get_or_init(|| convert(&self.0.json)).clone()
    }
}

impl From<Value> for Data {
    fn from(json: Value) -> Self {
        Self(Arc::new(Shared { json, for_templates: OnceLock::new() }))
    }
}

impl Default for Data {
    fn default() -> Self {
        static NONE: LazyLock<Data> = LazyLock::new(|| Value::Null.into());
        NONE.clone()
    }
}

impl Deref for Data {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0.json
    }
}

impl PartialEq for Data {
    fn eq(&self, other: &Self) -> bool {
        self.0.json == other.0.json
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}
