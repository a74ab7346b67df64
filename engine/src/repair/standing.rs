//! Where each gate of a run stands.

use super::diff::has_gate;
use crate::run::{Cause, Phase, Run, Site, State};
use crate::status::TaskStatus;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Unreached,
    /// Asked, and not passed.
    Open,
    /// Reached in an earlier round, or in the run that this one was forked from, and yet to ask again.
    Recalled,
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
    // A fork takes over how a step ended, but not its task.
    let defeat =
        task.and_then(|task| task.defeat.as_ref()).map(|(cause, _)| *cause).or(instance.phase.cause());
    match &instance.phase {
        _ if instance.approved.is_some() => Standing::Passed,
        Phase::Succeeded if is_task => Standing::Passed,
        Phase::Asking if is_answered => Standing::Passed,
        _ if defeat == Some(Cause::Rejected) => Standing::Rejected,
        phase if phase.is_done() => Standing::Bypassed,
        _ if task.is_some() => Standing::Open,
        _ if instance.past_rounds > 0 => Standing::Recalled,
        _ => Standing::Unreached,
    }
}

/// The gates that had been passed, and no longer are.
pub(super) fn lost_approvals(before: &State, after: &Run) -> Vec<String> {
    let root = after.root();
    let gates = before.instances.keys().filter_map(|path| root.find(path.as_str())).filter(Site::is_gate);
    let is_passed = |state, gate: &Site| standing(state, gate) == Standing::Passed;
    let lost = gates.filter(|gate| is_passed(before, gate) && !is_passed(&after.state, gate));
    lost.map(|gate| gate.name().into()).collect()
}

/// The steps or items directly inside `group` that are gates or hold one.
pub(super) fn holding_gates(state: &State, group: &Site) -> Vec<Site> {
    let mut sites = group.children(state);
    // A `for_each` that has no list yet still has gates: those of its earlier items, or of any item.
    if sites.is_empty() {
        let root = group.outwards().last().unwrap_or(group);
        let earlier =
            state.instance(group.name()).children.iter().filter_map(|path| root.find(path.as_str()));
        sites.extend(earlier.filter(|site| !site.is_undo()));
    }
    if sites.is_empty() {
        sites.extend(group.item(0));
    }
    sites.retain(|site| site.step().is_some_and(|step| has_gate(step)));
    sites
}

/// A gate that still holds `step` back.
pub(super) fn unpassed_gate_above(state: &State, step: &Site) -> Option<Site> {
    let around = step.outwards().skip(1).find(|group| is_unpassed(state, group)).cloned();
    around.or_else(|| step.outwards().flat_map(Site::needed).find_map(|it| unpassed_gate_in(state, &it)))
}

fn unpassed_gate_in(state: &State, site: &Site) -> Option<Site> {
    if state.instance(site.name()).phase.is_done() {
        return None;
    }
    if is_unpassed(state, site) {
        return Some(site.clone());
    }
    holding_gates(state, site).iter().find_map(|inner| unpassed_gate_in(state, inner))
}

fn is_unpassed(state: &State, site: &Site) -> bool {
    site.is_gate() && !matches!(standing(state, site), Standing::Passed | Standing::Bypassed)
}
