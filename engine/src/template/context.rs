//! [`Bindings`] as minijinja sees them.

use std::sync::Arc;

use chrono::SecondsFormat;
use minijinja::Value;
use minijinja::value::{Enumerator, Object};

use super::convert::from_json;
use super::{Bindings, StepFacts};
use crate::data::Data;
use crate::secret;

pub(super) fn of(bindings: &Bindings) -> Value {
    let steps = bindings.steps.iter().map(|(id, facts)| (id.as_str(), step(facts)));
    let bindings = Bindings {
        steps: Vec::new(),
        vars: bindings.vars.clone(),
        item: bindings.item.clone(),
        feedback: bindings.feedback.clone(),
        previous: bindings.previous.clone(),
        output: bindings.output.clone(),
        run_id: bindings.run_id.clone(),
        run_error: bindings.run_error.clone(),
        secret_nonce: bindings.secret_nonce.clone(),
        ..*bindings
    };
    Value::from_object(Names { bindings, steps: Value::from_pairs(steps) })
}

fn converted(data: &Data) -> Value {
    data.for_templates(from_json)
}

fn step(facts: &StepFacts) -> Value {
    Value::from_object(Step(facts.clone()))
}

/// The top-level names. Each is converted only if a template asks for it.
#[derive(Debug)]
struct Names {
    bindings: Bindings,
    steps: Value,
}

impl Object for Names {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let bindings = &self.bindings;
        Some(match key.as_str()? {
            "steps" => self.steps.clone(),
            "vars" => converted(&bindings.vars),
            "secrets" => Value::from_object(SecretReferences { nonce: bindings.secret_nonce.clone() }),
            "run" => Value::from_pairs([
                ("id", Value::from(&bindings.run_id)),
                ("status", Value::from(bindings.run_status)),
                ("error", Value::from(bindings.run_error.as_deref())),
            ]),
            // A checked recipe uses a var named like one of the names below only where that name has no value.
            name if bindings.vars.get(name).is_some() => converted(&bindings.vars).get_item(key).ok()?,
            "item" => converted(bindings.item.as_ref()?),
            "output" => converted(bindings.output.as_ref()?),
            "previous" => converted(&bindings.previous),
            "feedback" => Value::from(&bindings.feedback),
            "now" => Value::from(bindings.now.to_rfc3339_opts(SecondsFormat::Secs, true)),
            _ => return None,
        })
    }
}

#[derive(Debug)]
struct Step(StepFacts);

impl Object for Step {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str()? {
            "status" => Some(self.0.status.into()),
            "output" => Some(converted(&self.0.output)),
            "error" => Some(self.0.error.as_deref().into()),
            "results" => self.0.results.as_ref().map(converted),
            _ => None,
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(match self.0.results {
            Some(_) => &["status", "output", "error", "results"],
            None => &["status", "output", "error"],
        })
    }
}

#[derive(Debug)]
struct SecretReferences {
    nonce: String,
}

impl Object for SecretReferences {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(secret::reference(key.as_str()?, &self.nonce).into())
    }
}
