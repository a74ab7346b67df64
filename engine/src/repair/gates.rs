//! What a repair does to gates: which approvals stand, what needs a reason, and what is never allowed.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use serde_json::Value;

use super::diff::{Diff, below, definition_name, has_gate, is_same_step};
use crate::action::{TaskKind, read_params};
use crate::form;
use crate::recipe::{OnError, Step};
use crate::run::{Cause, Evaluator, Phase, Role, Run, Shape, Site, State};
use crate::status::TaskStatus;
use crate::task::{Question, approval_of, question_of};
use crate::time::Time;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Unreached,
    /// Asked, and not passed.
    Open,
    Rejected,
    Passed,
    /// The recipe's own `when`, `optional` or `once` went round it.
    Bypassed,
}

pub(super) fn standing(state: &State, gate: &Site) -> Standing {
    let instance = state.instance(gate.name());
    let task = state.task_of(instance);
    let is_answered =
        task.is_some_and(|task| matches!(task.status, TaskStatus::Submitted | TaskStatus::Resumed));
    let is_task = gate.step().is_some_and(|step| step.is_task());
    match &instance.phase {
        _ if instance.approved.is_some() => Standing::Passed,
        Phase::Succeeded if is_task => Standing::Passed,
        Phase::Asking if is_answered => Standing::Passed,
        phase if phase.is_done() => Standing::Bypassed,
        _ if task.is_some_and(|task| matches!(task.defeat, Some((Cause::Rejected, _)))) => Standing::Rejected,
        _ if task.is_some() => Standing::Open,
        _ => Standing::Unreached,
    }
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) weakened: IndexSet<String>,
    pub(super) guarded: IndexSet<String>,
    /// Approvals that no longer count.
    pub(super) void: Vec<Site>,
    /// Open tasks that would now ask something else, and gates whose `when` no longer skips them.
    pub(super) to_ask: Vec<Site>,
}

pub(super) fn review(before: &Run, after: &Run, diff: &Diff, evaluator: &Evaluator, now: Time) -> Findings {
    let (findings, passed, escapes) = Default::default();
    let mut review = Review { before, after, diff, evaluator, now, findings, passed, escapes };
    review.inside(&before.root());
    for gate in std::mem::take(&mut review.passed) {
        review.below_passed(&gate);
    }
    review.findings
}

struct Review<'a> {
    before: &'a Run,
    after: &'a Run,
    diff: &'a Diff,
    evaluator: &'a Evaluator,
    now: Time,
    findings: Findings,
    passed: IndexSet<String>,
    /// By gate: how a step gets out from below it. It is the same for every item.
    escapes: HashMap<String, Option<String>>,
}

impl Review<'_> {
    fn inside(&mut self, group: &Site) {
        let state = &self.before.state;
        let mut sites = group.children(state);
        // The gates of a `for_each` that has no items yet are still gates.
        sites.extend(group.item(0).filter(|_| sites.is_empty()));
        for old in sites.iter().filter(|site| site.step().is_some_and(|step| has_gate(step))) {
            let new = self.after.root().find(old.name());
            if state.instance(old.name()).phase == Phase::Skipped(None) {
                let is_due = |new: &Site| self.condition(self.after, new) != self.condition(self.before, old);
                self.findings.to_ask.extend(new.filter(is_due));
                continue;
            }
            if old.is_gate() {
                self.gate(old, new.filter(Site::is_gate));
            }
            self.inside(old);
        }
    }

    fn gate(&mut self, old: &Site, new: Option<Site>) {
        let name = definition_name(old);
        let standing = standing(&self.before.state, old);
        if matches!(standing, Standing::Unreached | Standing::Bypassed) {
            if standing == Standing::Unreached && self.is_altered(old, new.as_ref()) {
                self.findings.guarded.insert(format!("the gate `{name}`, not yet reached, changes"));
            }
            return;
        }
        let was = self.question(self.before, old);
        let is = new.as_ref().map(|new| self.question(self.after, new));
        let shows_the_same = match (&was, &is) {
            (Ok(was), Some(Ok(is))) => was.shows_the_same_as(is),
            (was, is) => is.as_ref().is_none_or(|is| is == was),
        };
        if standing == Standing::Passed {
            self.passed.insert(name.clone());
            if self.is_altered(old, new.as_ref()) {
                self.findings.guarded.insert(format!("the gate `{name}`, already passed, changes"));
            }
            if shows_the_same {
                return;
            }
        }
        let weakness = match (&new, &was, &is) {
            (Some(new), Ok(was), Some(Ok(is))) => weaker_terms(was, is).or_else(|| self.way_round(old, new)),
            (Some(_), Ok(_), Some(Err(error))) => Some(format!("could no longer be asked ({error})")),
            (Some(new), ..) => self.way_round(old, new),
            (None, ..) => Some("would be removed".into()),
        };
        self.findings.weakened.extend(weakness.map(|how| format!("`{name}` {how}")));
        match standing {
            Standing::Passed => self.findings.void.extend(new),
            Standing::Open if Some(was) != is => self.findings.to_ask.extend(new),
            _ => {}
        }
    }

    fn condition(&self, run: &Run, site: &Site) -> Result<bool, String> {
        self.evaluator.at(&run.state, site, self.now).condition()
    }

    /// Both sides are rendered at the same `now`, so that only the repair makes them differ.
    fn question(&self, run: &Run, gate: &Site) -> Result<Question, String> {
        let evaluation = self.evaluator.at(&run.state, gate, self.now);
        match gate.shape() {
            Shape::Call(call) if gate.step().is_some_and(|step| step.is_task()) => {
                let params =
                    read_params(evaluation.params(call)?.into()).map_err(|failure| failure.message)?;
                question_of(&run.state, gate, params, self.now)
            }
            _ => approval_of(&run.state, gate, &evaluation),
        }
    }

    /// Whether the gate, what decides that it is asked, or what it guards is written differently.
    fn is_altered(&mut self, old: &Site, new: Option<&Site>) -> bool {
        let Some(new) = new else { return true };
        let is_rewritten = old.step().zip(new.step()).is_some_and(|(old, new)| !is_same_step(old, new));
        let reads_changed_var = |step: &&std::sync::Arc<Step>| {
            let rules = ["role", "assignee", "quorum", "deadline", "on_deadline"]
                .map(|key| step.call()?.params.get(key));
            let rules = format!("{:?}", (&step.when, &step.for_each, &step.once, rules, include_vars(step)));
            self.diff.vars.iter().any(|var| step.reads.vars.contains(var) && rules.contains(var))
        };
        let is_steered = old.outwards().filter_map(Site::step).any(|step| reads_changed_var(&step));
        let is_relisted = pairs(old, new)
            .any(|(old, new)| (&old.for_each, include_vars(old)) != (&new.for_each, include_vars(new)));
        is_rewritten
            || is_steered
            || is_relisted
            || rewritten_round(old, new).is_some()
            || self.escape(old).is_some()
    }

    /// How the revised run could get past the gate without its answer.
    fn way_round(&mut self, old: &Site, new: &Site) -> Option<String> {
        let is_skipped = |site: &Site| self.condition(self.after, site) == Ok(false);
        let is_dropped = |site: &Site| {
            let (Role::Item(_, index), Some(each)) = (site.role(), site.parent()) else { return false };
            let item = |run: &Run| run.state.instance(each.name()).inputs.as_ref()?.get(*index).cloned();
            item(self.before) != item(self.after)
        };
        if new.outwards().any(|site| is_skipped(site) || is_dropped(site)) {
            return Some("would be skipped".into());
        }
        rewritten_round(old, new).or_else(|| self.escape(old))
    }

    fn escape(&mut self, gate: &Site) -> Option<String> {
        if self.diff.steps.is_empty() {
            return None;
        }
        let (diff, before, after) = (self.diff, self.before, self.after);
        let find = |name: &String| {
            let (was, is) = (below(&before.plan, name), below(&after.plan, name));
            let is_guarded = |name: &String| is.get(name) == Some(&false);
            let lost = || diff.old.keys().filter(|name| was.get(*name) == Some(&false) && !is_guarded(name));
            if let Some(step) = lost().find(|name| diff.new.contains_key(*name)) {
                return Some(format!("would no longer hold back `{step}`"));
            }
            // The same work under a new name would get past just as well.
            let mut added = diff.steps.iter().filter(|(name, what)| **what == "added" && !is_guarded(name));
            let (lost, (added, _)) = lost().next().zip(added.next())?;
            Some(format!("holds back `{lost}`, which is removed while `{added}` is added outside it"))
        };
        self.escapes.entry(definition_name(gate)).or_insert_with_key(find).clone()
    }

    fn below_passed(&mut self, gate: &str) {
        let diff = self.diff;
        let below = [self.before, self.after].into_iter().flat_map(|run| below(&run.plan, gate).into_keys());
        let itself = diff.old.get(gate).filter(|step| step.hitl).map(|_| gate.to_string());
        let below: HashSet<String> = below.chain(itself).collect();
        let steps = diff.steps.iter().filter(|(name, _)| below.contains(*name));
        self.findings
            .guarded
            .extend(steps.map(|(name, what)| format!("`{name}`, below the passed gate `{gate}`, is {what}")));
        // A script may read any var from its environment.
        let may_read = |step: &Step, var: &String| {
            step.reads.vars.contains(var) || step.call().is_some_and(|call| call.action == "shell")
        };
        let is_read = |var: &&String| {
            below.iter().filter_map(|name| diff.new.get(name)).any(|step| may_read(step, var))
        };
        let vars = diff.vars.iter().filter(is_read);
        self.findings
            .guarded
            .extend(vars.map(|var| format!("the var `{var}` changes below the passed gate `{gate}`")));
    }
}

fn include_vars(step: &Step) -> Option<&Value> {
    if let crate::recipe::Body::Include(include) = &step.body { Some(&include.vars) } else { None }
}

/// The gate's step and the groups around it, as they were and as they would be.
fn pairs<'a>(old: &'a Site, new: &'a Site) -> impl Iterator<Item = (&'a Step, &'a Step)> {
    old.outwards().zip(new.outwards()).filter_map(|(old, new)| Some((&**old.step()?, &**new.step()?)))
}

/// A key, on the gate or a group around it, that newly lets the run go round.
fn rewritten_round(old: &Site, new: &Site) -> Option<String> {
    pairs(old, new).find_map(|(old, new)| {
        let key = match new {
            Step { when: Some(_), .. } if new.when != old.when => "when",
            Step { once: Some(_), .. } if new.once != old.once => "once",
            Step { on_error: OnError::Skip, .. } if old.on_error != OnError::Skip && new.call().is_none() => {
                "on_error"
            }
            _ => return None,
        };
        Some(format!("could be gone round by the new `{key}` of `{}`", new.id))
    })
}

fn weaker_terms(was: &Question, is: &Question) -> Option<String> {
    let (old, new) = (&was.terms, &is.terms);
    let who = |question: &Question| (question.wording.role.clone(), question.wording.assignee.clone());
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
        (!was.wording.form.iter().all(is_still_asked), "would lose a required field of its form"),
        (
            ends_by_itself
                && (new.deadline, &is.wording.escalate_to) != (old.deadline, &was.wording.escalate_to),
            "would end differently at its deadline",
        ),
    ];
    weaknesses.into_iter().find(|(applies, _)| *applies).map(|(_, how)| how.into())
}
