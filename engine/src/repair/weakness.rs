//! The ways in which a gate can be written to ask for less, or to be gone round.

use serde_json::{Value, json};

use super::diff::{Diff, below};
use crate::action::TaskKind;
use crate::form;
use crate::recipe::{Body, Call, OnError, Plan, Step};
use crate::run::Site;
use crate::task::Question;

/// How the revised task would take less to pass.
pub(super) fn weaker_terms(was: &Question, is: &Question) -> Option<String> {
    let (old, new) = (&was.terms, &is.terms);
    let who = |question: &Question| (question.wording.role.clone(), question.wording.assignee.clone());
    let ending = |question: &Question| (question.terms.deadline, question.wording.escalate_to.clone());
    let ends_by_itself = new.optional || is.wording.escalate_to.is_some();
    let is_still_asked = |(name, schema): (&String, &Value)| {
        !form::is_required(schema) || is.wording.form.get(name) == Some(schema)
    };
    let weaknesses = [
        (new.quorum < old.quorum, "would need fewer approvals"),
        (new.optional && !old.optional, "would be optional"),
        (who(was) != (None, None) && who(was) != who(is), "would be open to other people"),
        (new.kind != old.kind && new.kind != TaskKind::Human, "would be another kind of gate"),
        (old.exclude_starter && !new.exclude_starter, "would no longer exclude the starter"),
        (old.exclude.iter().any(|step| !new.exclude.contains(step)), "would exclude fewer people"),
        (!was.wording.form.iter().all(is_still_asked), "would lose or change a required field of its form"),
        (ends_by_itself && ending(was) != ending(is), "would end differently at its deadline"),
    ];
    weaknesses.into_iter().find(|(applies, _)| *applies).map(|(_, how)| how.into())
}

/// A key, on the gate or a group around it, that newly lets the run go round.
pub(super) fn new_way_round(old: &Site, new: &Site) -> Option<String> {
    let mut steps = levels(old, new).filter_map(|(old, new)| old.step().zip(new.step()));
    steps.find_map(|(old, new)| {
        let key = if new.when.is_some() && new.when != old.when {
            "when"
        } else if new.once.is_some() && new.once != old.once {
            "once"
        } else if new.on_error == OnError::Skip && old.on_error != OnError::Skip && new.call().is_none() {
            "on_error"
        } else {
            return None;
        };
        Some(format!("could be gone round by the new `{key}` of `{}`", new.id))
    })
}

/// How a step that waited for `gate` would get out from below it.
pub(super) fn escape(gate: &str, before: &Plan, after: &Plan, diff: &Diff) -> Option<String> {
    let (was, is) = (below(before, gate), below(after, gate));
    let is_guarded = |name: &String| is.get(name) == Some(&false);
    let lost = || diff.old.keys().filter(|name| was.get(*name) == Some(&false) && !is_guarded(name));
    if let Some(step) = lost().find(|name| diff.new.contains_key(*name)) {
        return Some(format!("would no longer hold back `{step}`"));
    }
    // The same work under a new name would get past just as well.
    let lost = lost().next()?;
    let added = diff.steps.keys().find(|name| !diff.old.contains_key(*name) && !is_guarded(name))?;
    Some(format!("holds back `{lost}`, which is removed while `{added}` is added outside it"))
}

/// The gate and the groups around it, as they were and as they would be.
pub(super) fn levels<'a>(old: &'a Site, new: &'a Site) -> impl Iterator<Item = (&'a Site, &'a Site)> {
    old.outwards().zip(new.outwards())
}

/// A task without the parameters that only describe it.
pub(super) fn rules_of(task: &Call) -> Call {
    let mut rules = task.clone();
    rules.params.retain(|key, _| !["title", "brief", "priority"].contains(&key.as_str()));
    rules
}

/// Some keys of a step as they are written, for when what they will come to is not known.
#[derive(PartialEq)]
pub(super) struct Written(String);

impl Written {
    /// What decides whether the step runs.
    pub(super) fn conditions(step: &Step) -> Self {
        Self(json!([step.when, step.once]).to_string())
    }

    /// The list of a `for_each`, and the vars of an included recipe.
    pub(super) fn inputs(step: &Step) -> Self {
        let vars = match &step.body {
            Body::Include(include) => Some((&include.vars, &include.plan.vars)),
            _ => None,
        };
        Self(json!([step.for_each, vars]).to_string())
    }

    /// Who may answer the step's task, and how.
    pub(super) fn rules(step: &Step) -> Self {
        Self(json!(step.call().filter(|_| step.is_task()).map(rules_of)).to_string())
    }

    pub(super) const ALL: [fn(&Step) -> Self; 3] = [Self::conditions, Self::inputs, Self::rules];

    /// This errs towards yes, as does [`Self::reads_changed_var`].
    pub(super) fn reads_results(&self) -> bool {
        self.0.contains("steps")
    }

    pub(super) fn reads_changed_var(&self, step: &Step, diff: &Diff) -> bool {
        diff.vars.iter().any(|var| step.reads.vars.contains(var) && self.0.contains(var))
    }
}
