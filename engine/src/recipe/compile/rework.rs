//! Warns when sending work back can repeat an act outside the run.

use std::collections::HashSet;

use super::Effect;
use super::outline::{Outline, Viewer};
use crate::recipe::problem::{Place, Report};
use crate::text::quote;

/// How many steps the searches in one list may visit. Past this there are no more warnings, and time stays linear.
const MOST_VISITS: usize = 2_000_000;

/// One target of a task's `rework`.
pub(super) struct Rework {
    /// The task, or the group that holds it.
    pub(super) from: usize,
    /// The target's list, counted from the outermost, and its index there.
    pub(super) level: usize,
    pub(super) target: usize,
    pub(super) place: Place,
    /// What would be repeated inside the groups around the task.
    pub(super) repeated: Option<Effect>,
}

/// Judges the reworks whose target is in this list, and hands the others on to the list around it.
pub(super) fn check(
    outline: &mut Outline,
    effects: &[Option<Effect>],
    outer: &mut [Outline],
    report: &mut Report,
) {
    let mut visits = if effects.iter().any(Option::is_some) { 0 } else { MOST_VISITS };
    for mut rework in std::mem::take(&mut outline.reworks) {
        let is_here = rework.level == outer.len();
        if rework.repeated.is_none() && visits < MOST_VISITS {
            let unreached = with_descendants(outline, rework.from, &HashSet::new());
            let redone = match is_here {
                true => with_descendants(outline, rework.target, &unreached),
                false => (0..effects.len()).filter(|index| !unreached.contains(index)).collect(),
            };
            visits += unreached.len() + redone.len();
            let first = redone.into_iter().filter(|&index| effects[index].is_some()).min();
            rework.repeated = first.and_then(|index| effects[index].clone());
        }
        match (outer.last_mut(), &rework.repeated) {
            (Some(around), _) if !is_here => {
                if let Viewer::Step(from) = around.viewer {
                    around.reworks.push(Rework { from, ..rework });
                }
            }
            (_, Some(effect)) => {
                let (target, step) = (quote(&outline.steps[rework.target].id), quote(&effect.step));
                let risk = if effect.is_script { "whose script may act" } else { "which acts" };
                let message = format!("sending {target} back runs {step} again, {risk} outside the run");
                let help = "if that must not happen twice, give it `once` or put it after this task";
                report.warn(rework.place, message, help);
            }
            _ => {}
        }
    }
}

fn with_descendants(outline: &Outline, start: usize, except: &HashSet<usize>) -> HashSet<usize> {
    let mut found = HashSet::new();
    let mut next = vec![start];
    while let Some(index) = next.pop() {
        if !except.contains(&index) && found.insert(index) {
            next.extend(&outline.children[index]);
        }
    }
    found
}
