//! A step's action and its parameters.

use serde_json::{Map, Value};

use super::Compiler;
use super::params::{self, Slot};
use super::scope::Scope;
use super::settings::{Settings, Work};
use crate::action::Registered;
use crate::form;
use crate::recipe::Call;
use crate::recipe::node::Node;

impl Compiler<'_, '_> {
    pub(super) fn call(&mut self, action: &Registered, settings: &Settings<'_>, scope: &mut Scope) -> Call {
        let name = action.about().name;
        let is_task = matches!(settings.work, Work::Task(_));
        let mut call = Call { action: name.to_owned(), params: Map::new(), literal: Map::new() };
        let mut is_sound = !settings.has_unknown_keys;
        let required = || params::required(action.schema());
        let environment = settings.get("env").and_then(Node::map).unwrap_or_default();
        scope.own_environment = environment.iter().map(|entry| entry.key.clone()).collect();
        for entry in &settings.params {
            let key = &*entry.key;
            let schema = &action.schema()["properties"][key];
            let is_literal = schema["x-literal"] == true;
            let is_left_empty = entry.value.plain() == Some("") && !form::types(schema).is_empty();
            if is_left_empty || (entry.value.is_none() && !required().any(|required| required == key)) {
                continue;
            }
            self.note_environment(&entry.value, scope);
            let node = if is_literal { entry.value.clone() } else { self.templates(&entry.value, scope) };
            let converted = match params::convert(&node, Slot { name: key, schema, is_literal }) {
                Ok(_) if is_task && key == "form" => node.to_form(),
                Ok(value) => value,
                Err(mismatches) => {
                    is_sound = false;
                    mismatches.into_iter().for_each(|mismatch| mismatch.report(self.report()));
                    continue;
                }
            };
            if is_literal && !is_task {
                self.refuse_templates(key, &node);
            }
            if is_literal { &mut call.literal } else { &mut call.params }.insert(key.to_owned(), converted);
        }
        if is_sound {
            self.check_whole_call(action, &call.written(), settings);
        }
        if is_task {
            self.check_task(settings);
        }
        call
    }

    /// These checks would only echo a parameter that is misspelt or of the wrong type, so they come last.
    fn check_whole_call(
        &mut self,
        action: &Registered,
        written: &Map<String, Value>,
        settings: &Settings<'_>,
    ) {
        let name = action.about().name;
        let see = format!("`engine actions {name}` describes the parameters");
        let missing: Vec<&str> =
            params::required(action.schema()).filter(|&key| !written.contains_key(key)).collect();
        for key in &missing {
            self.error(settings.place, format!("a `{name}` step needs `{key}`"), &see);
        }
        if missing.is_empty() {
            for problem in action.action.check(written) {
                let place = settings.get(problem.param).map_or(settings.place, |node| node.place);
                self.error(place, problem.message, &see);
            }
        }
    }
}

impl Call {
    /// All the parameters, still holding their templates.
    pub(super) fn written(&self) -> Map<String, Value> {
        self.params.clone().into_iter().chain(self.literal.clone()).collect()
    }
}
