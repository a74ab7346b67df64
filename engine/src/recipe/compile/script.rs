//! Scripts are never templates. This finds the vars that one reads, and the templates written in it by mistake.

use std::collections::HashSet;

use super::Compiler;
use super::scope::{BUILT_INS, Scope};
use crate::recipe::env_name;
use crate::recipe::node::Node;
use crate::recipe::problem::Place;
use crate::template::Use;
use crate::text::{self, quote};

impl Compiler<'_, '_> {
    /// Records each `VAR_NAME` and `FEEDBACK` in a parameter.
    pub(super) fn note_environment(&mut self, node: &Node, scope: &mut Scope) {
        node.children().for_each(|child| self.note_environment(child, scope));
        let Some(script) = node.text() else { return };
        scope.reads_feedback |= script.contains("FEEDBACK");
        let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let mut seen = HashSet::new();
        for (start, _) in
            script.match_indices("VAR_").filter(|&(start, _)| !script[..start].ends_with(is_word))
        {
            let word = script[start..].split(|letter| !is_word(letter)).next().unwrap_or_default();
            if seen.insert(word) {
                let is_expanded = script[..start].ends_with('$') || script[..start].ends_with("${");
                self.note_var(word, is_expanded, node.place, scope);
            }
        }
    }

    fn note_var(&mut self, word: &str, is_expanded: bool, place: Place, scope: &mut Scope) {
        match self.env_names.get(word).map(Vec::as_slice) {
            Some([var]) => scope.reads.vars.extend([(*var).to_owned()]),
            Some(vars) => {
                let message =
                    format!("`{word}` could be any of the vars {}", text::quote_all(vars.iter().copied()));
                self.error_at(place, word, message, "rename one, or pass it through `env`");
            }
            // A shell expands it to nothing without a word.
            None if is_expanded && !scope.own_environment.contains(word) => {
                let help = self.loader.report.suggest(word, self.env_names.keys().map(String::as_str));
                let place = self.report().narrow(place, word);
                let message = format!("no var gives {} a value", quote(word));
                self.report().warn(place, message, help.as_deref().unwrap_or("declare it under `vars`"));
            }
            None => {}
        }
    }

    /// Refuses a `{{ }}` that names something of ours. Others, such as Docker's `{{.Id}}`, are the script's own.
    pub(super) fn refuse_templates(&mut self, key: &str, node: &Node) {
        let starts = node.text().unwrap_or_default().split("{{").skip(1);
        for (inside, _) in starts.filter_map(|rest| rest.split_once("}}")) {
            let tag = ["{{", inside, "}}"].concat();
            let Ok(lowered) = self.lower(&tag).1 else { continue };
            let Some(used) = lowered.uses.iter().find(|used| self.is_ours(used)) else { continue };
            let name = self.environment_name(used);
            let line = format!(
                "env: {{{name}: {}}}",
                serde_json::Value::from(format!("{{{{ {} }}}}", inside.trim()))
            );
            let help = match key {
                "run" => format!("add `{line}` to the step, and write \"${name}\" here"),
                _ => "write the value itself".to_owned(),
            };
            let message = format!("`{key}` is never a template, so {} would stay as it is", quote(&tag));
            self.error_at(node.place, &tag, message, help);
        }
    }

    fn is_ours(&self, used: &Use) -> bool {
        let name = used.name.as_str();
        let is_step = self.find_step(name).is_some() && used.keys.first().is_some_and(|key| key == "output");
        is_step
            || self.vars.contains_key(name)
            || (BUILT_INS.contains(&name) && !matches!(name, "now" | "output"))
    }

    /// A name for the `env` line that will not replace one such as `PATH` or `HOME`.
    fn environment_name(&self, used: &Use) -> String {
        let word = match (used.name.as_str(), used.keys.first()) {
            ("steps" | "vars" | "secrets" | "item", Some(key)) => key,
            _ => &used.name,
        };
        match env_name(word).trim_start_matches("VAR_") {
            name if !name.is_ascii() || !name.starts_with(|first: char| first.is_ascii_alphabetic()) => {
                "VALUE".into()
            }
            name @ ("PATH" | "HOME" | "USER" | "SHELL" | "LANG" | "PWD" | "IFS" | "ENV") => {
                format!("THE_{name}")
            }
            name => name.to_owned(),
        }
    }
}
