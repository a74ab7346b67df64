//! `new`, `check`, `actions` and `schema`.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use console::style;
use serde_json::{Value, json};
use shadow_core::action::Registered;
use shadow_core::recipe::{self, Recipe};
use shadow_core::{Limits, text};

use super::context::Context;
use super::{Exit, Failure, REFUSED, output};
use crate::examples::EXAMPLES;

pub(super) fn new(context: &Context, example: Option<&str>, list: bool) -> Exit {
    if list {
        return list_examples(context);
    }
    let wanted = example.map(|name| name.trim_end_matches(".yaml"));
    let found = EXAMPLES.iter().find(|(name, _)| wanted.is_none_or(|wanted| wanted == *name));
    let (name, source) = found
        .ok_or_else(|| unknown("example", wanted.unwrap_or(""), EXAMPLES.iter().map(|(name, _)| *name)))?;
    let path = format!("{name}.yaml");
    match std::fs::File::create_new(&path).and_then(|mut file| file.write_all(source.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(format!("{path} is already here, and is left as it is"))?
        }
        Err(error) => Err(format!("cannot write {path}: {error}"))?,
        Ok(()) if context.flags.json => output::json(&json!({"path": path}))?,
        Ok(()) => output::print(&format!("Wrote {path}. To run it: {}", context.command(&["run", &path])))?,
    }
    Ok(0)
}

fn list_examples(context: &Context) -> Exit {
    let describe = |(name, source): &(&str, &str)| {
        let recipe = Recipe::parse(name, source, &shadow_adapters::actions(), &Limits::default())?;
        Ok(vec![name.to_string(), recipe.plan().description().trim().to_string()])
    };
    let rows = EXAMPLES.iter().map(describe).collect::<Result<Vec<_>, Failure>>()?;
    match context.flags.json {
        true => output::json(
            &rows.iter().map(|row| json!({"name": row[0], "description": row[1]})).collect::<Value>(),
        )?,
        false => output::print(&output::table(rows))?,
    }
    Ok(0)
}

fn unknown<'a>(what: &str, given: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.collect();
    let hint = text::closest(given, known.iter().copied())
        .map(|name| format!(" Did you mean `{name}`?"))
        .unwrap_or_default();
    format!("there is no {what} `{given}`.{hint} The {what}s are: {}", known.join(", "))
}

pub(super) fn check(context: &Context, paths: &[PathBuf]) -> Exit {
    let (mut verdicts, mut code) = (Vec::new(), 0);
    for path in paths {
        let checked = context.check_recipe(path);
        let problems = checked.as_ref().map_or_else(|problems| problems, Recipe::warnings);
        output::problems(problems);
        verdicts.push(json!({"file": path.to_string_lossy(), "ok": checked.is_ok(), "problems": problems}));
        match &checked {
            Err(_) => code = REFUSED,
            Ok(_) if context.flags.json => {}
            Ok(recipe) => {
                let steps = output::count(recipe.plan().steps().steps().len(), "step");
                output::print(&format!("{}: ok, {steps}", output::plain(&path.to_string_lossy())))?;
            }
        }
    }
    if context.flags.json {
        output::json(&verdicts)?;
    }
    Ok(code)
}

pub(super) fn schema() -> Exit {
    output::print(&format!("{:#}", recipe::schema(&shadow_adapters::actions())))?;
    Ok(0)
}

pub(super) fn actions(context: &Context, name: Option<&str>) -> Exit {
    let actions = shadow_adapters::actions();
    let as_json = |action: &Registered| {
        let about = action.about();
        json!({"name": about.name, "summary": about.summary, "output": about.output, "parameters": action.schema()})
    };
    let names = || actions.iter().map(|action| action.about().name);
    match name.map(|name| actions.get(name).ok_or_else(|| unknown("action", name, names()))).transpose()? {
        Some(action) if context.flags.json => output::json(&as_json(action))?,
        Some(action) => output::print(&describe(action))?,
        None if context.flags.json => output::json(&actions.iter().map(as_json).collect::<Value>())?,
        None => output::print(&output::table(
            actions.iter().map(|it| vec![it.about().name.into(), it.about().summary.into()]),
        ))?,
    }
    Ok(0)
}

fn describe(action: &Registered) -> String {
    let (about, schema) = (action.about(), action.schema());
    let row = |(name, parameter): (&String, &Value)| {
        let is_required =
            schema["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
        let about = text::of(&parameter["description"]).replace('\n', " ");
        vec![format!("  {name}"), if is_required { "required".into() } else { String::new() }, about]
    };
    let parameters = output::table(schema["properties"].as_object().into_iter().flatten().map(row));
    format!(
        "{}: {}\n\nParameters\n{parameters}\nOutput\n  {}",
        style(about.name).bold(),
        about.summary,
        about.output
    )
}
