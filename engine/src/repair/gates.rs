//! What a repair does to gates: which approvals stand, what needs a reason, and what is never allowed.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use serde_json::Value;

use super::Kind;
use super::diff::{Diff, below, definition_name, is_same_step};
use super::standing::{Standing, holding_gates, standing};
use super::weakness::{Written, escape, levels, new_way_round, rules_of, weaker_terms};
use crate::action::read_params;
use crate::recipe::{Call, Step};
use crate::run::{Evaluation, Evaluator, Phase, Refusal, Role, Run, Site};
use crate::task::{Question, approval_of, question_of};
use crate::time::Time;

#[derive(Default)]
pub(super) struct Findings {
    /// Why the repair needs a reason.
    pub(super) guarded: IndexSet<String>,
    /// Gates whose signatures no longer count.
    pub(super) void: Vec<Site>,
    /// Open tasks that would now ask something else, and gates whose `when` no longer skips them.
    pub(super) to_ask: Vec<Site>,
    /// Gates that have asked, and have not been passed.
    pub(super) owed: Vec<Site>,
}

/// Refuses a repair that weakens a gate whose answer is still owed.
pub(super) fn review(
    kind: Kind,
    before: &Run,
    after: &Run,
    diff: &Diff,
    evaluator: &Evaluator,
    now: Time,
) -> Result<Findings, Refusal> {
    let (findings, weakened, signed, escapes) = Default::default();
    let mut review =
        Review { kind, before, after, diff, evaluator, now, findings, weakened, signed, escapes };
    review.inside(&before.root());
    if !review.weakened.is_empty() {
        return Err(Refusal::WeakensGate(review.weakened.into_iter().collect()));
    }
    for gate in std::mem::take(&mut review.signed) {
        review.below_signed(&gate);
    }
    Ok(review.findings)
}

/// A site called `old` is in the plan of `before`, and one called `new` is at the same path in that of `after`.
struct Review<'a> {
    kind: Kind,
    before: &'a Run,
    after: &'a Run,
    diff: &'a Diff,
    evaluator: &'a Evaluator,
    /// Both sides are rendered at this one time, so that only the repair makes them differ.
    now: Time,
    findings: Findings,
    weakened: IndexSet<String>,
    /// Gates that someone has signed.
    signed: IndexSet<String>,
    /// By gate: how a step gets out from below it. It is the same for every item.
    escapes: HashMap<String, Option<String>>,
}

impl Review<'_> {
    fn inside(&mut self, group: &Site) {
        let state = &self.before.state;
        for old in &holding_gates(state, group) {
            let new = self.after.root().find(old.name());
            if state.instance(old.name()).phase == Phase::Skipped(None) {
                let was = self.at(self.before, old).condition();
                let due = new.clone().filter(|new| self.at(self.after, new).condition() != was);
                self.findings.to_ask.extend(due);
            }
            if old.is_gate() {
                self.gate(old, new.as_ref());
            }
            self.inside(old);
        }
    }

    fn gate(&mut self, old: &Site, in_its_place: Option<&Site>) {
        let new = in_its_place.filter(|site| site.is_gate());
        match standing(&self.before.state, old) {
            Standing::Unreached if self.is_altered(old, new) => self.guard(old, "not yet reached"),
            Standing::Bypassed if self.is_rewritten(old, new) => self.guard(old, "which was skipped"),
            Standing::Unreached | Standing::Bypassed => {}
            Standing::Passed => self.passed(old, in_its_place),
            Standing::Open => {
                self.owed(old, new, self.kind == Kind::Fork);
                self.open(old, new);
            }
            Standing::Rejected => self.owed(old, new, self.kind == Kind::Fork),
            Standing::Recalled => self.owed(old, new, true),
        }
    }

    fn guard(&mut self, gate: &Site, how_it_stands: &str) {
        self.findings
            .guarded
            .insert(format!("the gate `{}`, {how_it_stands}, changes", definition_name(gate)));
    }

    fn passed(&mut self, old: &Site, in_its_place: Option<&Site>) {
        let new = in_its_place.filter(|site| site.is_gate());
        self.signed.insert(definition_name(old));
        if self.is_altered(old, new) {
            self.guard(old, "already passed");
        }
        // Removing a gate must not hide that it would have shown something else.
        let showing = new.or(in_its_place.filter(|_| task_call(old).is_none())).unwrap_or(old);
        let shows_the_same = match (self.question(self.before, old), self.question(self.after, showing)) {
            (Ok(was), Ok(is)) => was.shows_the_same_as(&is),
            (was, is) => was == is,
        };
        if !shows_the_same {
            self.forbid_weakening(old, new);
            self.findings.void.extend(new.cloned());
        }
    }

    fn open(&mut self, old: &Site, new: Option<&Site>) {
        let Some(new) = new else { return };
        let state = &self.before.state;
        let task = state.task_of(state.instance(old.name()));
        let is_partly_signed = task.is_some_and(|task| task.status.is_open() && !task.signatures.is_empty());
        let is_replaced = self.question(self.before, old) != self.question(self.after, new);
        match (is_replaced, is_partly_signed) {
            (true, true) => self.findings.void.push(new.clone()),
            (true, false) => self.findings.to_ask.push(new.clone()),
            (false, true) => _ = self.signed.insert(definition_name(old)),
            (false, false) => {}
        }
    }

    fn owed(&mut self, old: &Site, new: Option<&Site>, may_rerun_steps_above: bool) {
        self.forbid_weakening(old, new);
        self.findings.owed.extend(new.cloned());
        if may_rerun_steps_above && self.rests_on_changed_results(old) {
            let name = definition_name(old);
            self.findings.guarded.insert(format!("the results that steer the gate `{name}` may change"));
        }
    }

    fn forbid_weakening(&mut self, old: &Site, new: Option<&Site>) {
        let weakness = match new {
            None => Some("would be removed".into()),
            Some(new) => (self.weaker_rules(old, new))
                .or_else(|| self.way_round(old, new))
                .or_else(|| new_way_round(old, new))
                .or_else(|| self.escape(old)),
        };
        self.weakened.extend(weakness.map(|how| format!("`{}` {how}", definition_name(old))));
    }

    fn weaker_rules(&self, old: &Site, new: &Site) -> Option<String> {
        // A recalled gate waits for steps above it, so what it makes of their results is not known yet.
        let is_recalled = standing(&self.before.state, old) == Standing::Recalled;
        let is_known = !(is_recalled && Written::rules(old.step()?).reads_results());
        let rules = |run, gate| match task_call(gate) {
            Some(task) if is_recalled => self.task_question(run, gate, &rules_of(task)),
            _ => self.question(run, gate),
        };
        match (rules(self.before, old), rules(self.after, new)) {
            (Ok(was), Ok(is)) if is_known => weaker_terms(&was, &is),
            (Ok(_), Err(error)) if is_known => Some(format!("could no longer be asked ({error})")),
            _ => self.differs(Written::rules, old, new).then(|| "would have other rules".into()),
        }
    }

    /// How other values would take the run round the gate.
    fn way_round(&self, old: &Site, new: &Site) -> Option<String> {
        levels(old, new).find_map(|(old, new)| {
            let (was, is) = (self.at(self.before, old), self.at(self.after, new));
            let key = |evaluation: &Evaluation, site: &Site| {
                Some(evaluation.value("once", &Value::String(site.acting_step()?.once.clone()?)))
            };
            let has_inputs = self.before.state.instance(old.name()).inputs.is_some();
            if (is.condition() == Ok(false) && was.condition() != Ok(false)) || self.is_item_replaced(old) {
                Some("would be skipped".into())
            } else if key(&is, new).is_some_and(|is| Some(is) != key(&was, old)) {
                Some(format!("could be gone round by another `once` key of `{}`", definition_name(old)))
            } else if !has_inputs
                && !matches!(old.role(), Role::Item(..))
                && self.differs(Written::inputs, old, new)
            {
                Some(format!("could be gone round by other inputs to `{}`", definition_name(old)))
            } else {
                None
            }
        })
    }

    fn is_item_replaced(&self, site: &Site) -> bool {
        let (Role::Item(_, index), Some(each)) = (site.role(), site.parent()) else { return false };
        let item = |run: &Run| run.state.instance(each.name()).inputs.as_ref()?.get(*index).cloned();
        item(self.before) != item(self.after)
    }

    fn escape(&mut self, gate: &Site) -> Option<String> {
        if self.diff.steps.is_empty() {
            return None;
        }
        let find = |name: &String| escape(name, &self.before.plan, &self.after.plan, self.diff);
        self.escapes.entry(definition_name(gate)).or_insert_with_key(find).clone()
    }

    /// Whether the gate, what decides that it is asked, or what it holds back is written differently.
    fn is_rewritten(&mut self, old: &Site, new: Option<&Site>) -> bool {
        let Some(new) = new else { return true };
        let inputs = |site: &Site| site.step().map(|step| Written::inputs(step));
        old.step().zip(new.step()).is_some_and(|(old, new)| !is_same_step(old, new))
            || levels(old, new).any(|(old, new)| inputs(old) != inputs(new))
            || new_way_round(old, new).is_some()
            || self.escape(old).is_some()
    }

    /// Whether it is rewritten, or steered by a var that changes.
    fn is_altered(&mut self, old: &Site, new: Option<&Site>) -> bool {
        let is_steered =
            |step: &Step| Written::ALL.iter().any(|keys| keys(step).reads_changed_var(step, self.diff));
        old.outwards().filter_map(Site::step).any(|step| is_steered(step)) || self.is_rewritten(old, new)
    }

    /// Whether some keys of a step are written differently, or read a var that changes.
    fn differs(&self, keys: fn(&Step) -> Written, old: &Site, new: &Site) -> bool {
        let steps = old.step().zip(new.step());
        steps.is_some_and(|(old, new)| keys(old) != keys(new) || keys(old).reads_changed_var(old, self.diff))
    }

    /// Whether the gate is steered by the results of steps above it, which the repair may change.
    fn rests_on_changed_results(&self, gate: &Site) -> bool {
        let reads_results = |step: &Step| Written::ALL.iter().any(|keys| keys(step).reads_results());
        let is_changed = |above: Site| {
            let name = definition_name(&above);
            let inside = format!("{name}/");
            self.diff.steps.keys().any(|changed| *changed == name || changed.starts_with(&inside))
        };
        gate.outwards().filter_map(Site::step).any(|step| reads_results(step))
            && (!self.diff.vars.is_empty() || gate.outwards().flat_map(Site::needed).any(is_changed))
    }

    fn below_signed(&mut self, gate: &str) {
        let (diff, guarded) = (self.diff, &mut self.findings.guarded);
        let below = [self.before, self.after].into_iter().flat_map(|run| below(&run.plan, gate).into_keys());
        let itself = diff.old.get(gate).filter(|step| step.hitl).map(|_| gate.to_string());
        let below: HashSet<String> = below.chain(itself).collect();
        for (name, what) in diff.steps.iter().filter(|(name, _)| below.contains(*name)) {
            guarded.insert(format!("`{name}`, below the signed gate `{gate}`, is {what}"));
        }
        // A script may read any var from its environment.
        let may_read = |step: &Step, var: &String| {
            step.reads.vars.contains(var) || step.call().is_some_and(|call| call.action == "shell")
        };
        for var in &diff.vars {
            if below.iter().filter_map(|name| diff.new.get(name)).any(|step| may_read(step, var)) {
                guarded.insert(format!("the var `{var}` changes below the signed gate `{gate}`"));
            }
        }
    }

    fn at<'a>(&'a self, run: &Run, site: &'a Site) -> Evaluation<'a> {
        self.evaluator.at(&run.state, site, self.now)
    }

    fn question(&self, run: &Run, gate: &Site) -> Result<Question, String> {
        match task_call(gate) {
            Some(task) => self.task_question(run, gate, task),
            None => approval_of(&run.state, gate, &self.at(run, gate)),
        }
    }

    fn task_question(&self, run: &Run, gate: &Site, task: &Call) -> Result<Question, String> {
        let params =
            read_params(self.at(run, gate).params(task)?.into()).map_err(|failure| failure.message)?;
        question_of(&run.state, gate, params, self.now)
    }
}

/// The parameters of a `human` or `shadow` step.
fn task_call(gate: &Site) -> Option<&Call> {
    gate.step().filter(|step| step.is_task())?.call()
}
