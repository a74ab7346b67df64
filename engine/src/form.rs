//! Forms: a JSON Schema for each var of a recipe, or for each field of a task.

use indexmap::IndexMap;
use jsonschema::Validator;
use serde_json::{Map, Value};

use crate::recipe::scalar;
use crate::text;

/// Whether every field's schema can be used.
pub(crate) fn check(form: &IndexMap<String, Value>) -> Result<(), String> {
    let faults = form.iter().filter_map(|(name, schema)| check_field(name, schema).err());
    all_or_nothing((), faults.collect())
}

pub(crate) fn check_field(name: &str, schema: &Value) -> Result<(), String> {
    let name = text::quote(name);
    compile(schema).map_err(|fault| format!("the schema of {name} is not valid: {fault}"))?;
    let default = schema.get("default").filter(|default| !default.is_null());
    let fit = default.map_or(Ok(()), |default| check_value(schema, default));
    fit.map_err(|fault| format!("the default of {name} does not fit its schema: {fault}"))
}

pub(crate) fn is_required(schema: &Value) -> bool {
    schema.get("default").is_none() && schema.get("required") != Some(&Value::Bool(false))
}

/// What `--field K=V` means for this field. Text that does not fit stays text, for [`validate`] to refuse.
pub(crate) fn from_text(schema: &Value, text: &str) -> Value {
    if let Some(member) = members(schema).find(|member| text::of(member) == text) {
        return member.clone();
    }
    let types = types(schema);
    if types.is_empty() {
        return scalar::from_argument(text);
    }
    let read_as = |kind: &&str| match *kind {
        "integer" | "number" if types.contains(&"string") => scalar::exact_number(text).map(Value::Number),
        "integer" | "number" => scalar::any_number(text.trim()).map(Value::Number),
        "boolean" => text.parse().ok().map(Value::Bool),
        "array" => scalar::collection(text).filter(Value::is_array),
        "object" => scalar::collection(text).filter(Value::is_object),
        "null" => scalar::is_none(text).then_some(Value::Null),
        _ => None,
    };
    types.iter().find_map(read_as).unwrap_or_else(|| text.into())
}

/// The given fields and the defaults of the others, in the form's order; or everything that is wrong with them.
pub(crate) fn validate(
    form: &IndexMap<String, Value>,
    mut given: Map<String, Value>,
) -> Result<Map<String, Value>, String> {
    let mut faults = unknown_names("field", given.keys(), form);
    let mut fields = Map::new();
    for (name, schema) in form {
        let value =
            given.swap_remove(name).filter(|value| !value.is_null() || types(schema).contains(&"null"));
        match value {
            Some(value) => match check_value(schema, &value) {
                Ok(()) => drop(fields.insert(name.clone(), value)),
                Err(fault) => faults.push(format!("field {}: {fault}", text::quote(name))),
            },
            None if is_required(schema) => faults.push(format!("field {} is required", text::quote(name))),
            None => fields.extend(schema.get("default").map(|default| (name.clone(), default.clone()))),
        }
    }
    all_or_nothing(fields, faults)
}

pub(crate) fn check_value(schema: &Value, value: &Value) -> Result<(), String> {
    let validator = compile(schema)?;
    let describe = |error: jsonschema::ValidationError<'_>| {
        let fault = error.masked_with(text::quote(&text::of(error.instance()))).to_string();
        match error.instance_path().as_str() {
            "" => fault,
            path => format!("at {path}, {fault}"),
        }
    };
    let faults: Vec<_> = validator.iter_errors(value).take(5).map(describe).collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
}

/// The types that a schema names.
pub(crate) fn types(schema: &Value) -> Vec<&str> {
    match &schema["type"] {
        Value::Array(types) => types.iter().filter_map(Value::as_str).collect(),
        one => one.as_str().into_iter().collect(),
    }
}

/// The values that a schema lists.
pub(crate) fn members(schema: &Value) -> impl Iterator<Item = &Value> {
    schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"))
}

/// A message for each given name that is not declared.
pub(crate) fn unknown_names<'a, T>(
    noun: &str,
    given: impl Iterator<Item = &'a String>,
    declared: &IndexMap<String, T>,
) -> Vec<String> {
    let names = || declared.keys().map(String::as_str);
    let describe = |name: &String| {
        let help = match text::closest(name, names()) {
            Some(meant) => format!("did you mean {}?", text::quote(meant)),
            None if declared.is_empty() => format!("no {noun}s are declared"),
            None => format!("the {noun}s are {}", text::quote_all(names())),
        };
        format!("there is no {noun} {}; {help}", text::quote(name))
    };
    given.filter(|name| !declared.contains_key(*name)).take(50).map(describe).collect()
}

pub(crate) fn all_or_nothing<T>(value: T, faults: Vec<String>) -> Result<T, String> {
    if faults.is_empty() { Ok(value) } else { Err(faults.join("\n")) }
}

fn compile(schema: &Value) -> Result<Validator, String> {
    let Value::Object(keywords) = schema else {
        return Err("write a map, such as `{type: string}` or `{enum: [low, high]}`".to_owned());
    };
    // On a field, `required: true` and `required: false` are ours; JSON Schema's own takes a list.
    let mut keywords = keywords.clone();
    keywords.retain(|keyword, value| keyword != "required" || !value.is_boolean());
    let options = jsonschema::options().should_validate_formats(true);
    options.build(&Value::Object(keywords)).map_err(|error| match error.instance_path().as_str() {
        "/type" => "`type` is string, number, integer, boolean, array, object or null".to_owned(),
        _ => error.to_string(),
    })
}
