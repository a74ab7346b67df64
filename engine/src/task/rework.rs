//! Sending work back.

use super::Task;
use crate::actor::Caller;
use crate::run::{Event, Refusal, Run, Site, StepPath, Withdrawal};

pub(super) fn decide(
    run: &Run,
    task: &Task,
    caller: &Caller,
    to: Option<&str>,
    text: &str,
) -> Result<Vec<Event>, Refusal> {
    let state = &run.state;
    let target = target(run, task, to)?;
    if state.instance(task.step.as_str()).reworks_asked >= task.terms.max_rework {
        return Err(Refusal::ReworkLimit(task.terms.max_rework));
    }
    if target.outwards().skip(1).any(|group| state.instance(group.name()).closing.is_some()) {
        return Err(Refusal::RunStopping);
    }
    let resets: Vec<StepPath> = below(&target).filter(|path| state.instances.contains_key(path)).collect();
    let is_task = target.acting_step().is_some_and(|step| step.is_task());
    let reopens = state.instance(target.name()).task.filter(|_| is_task);

    let going_back = std::iter::once(target.path()).chain(&resets).flat_map(|path| state.subtree(path));
    let void = going_back.filter_map(|path| state.task_of(state.instance(path.as_str())));
    let withdrawn = void.filter(|void| !void.status.has_ended() && Some(void.id) != reopens);
    let withdrawn: Vec<_> =
        withdrawn.map(|void| Event::TaskCancelled { task: void.id, cause: Withdrawal::Reworked }).collect();
    let requested = Event::TaskReworkRequested {
        task: task.id,
        target: target.path().clone(),
        via: caller.via(),
        shown: task.shown(),
        resets,
        text: text.into(),
        by: caller.by(),
    };
    let sent_back = reopens.map(|task| Event::TaskSentBack { task });
    Ok(std::iter::once(requested).chain(sent_back).chain(withdrawn).collect())
}

fn target(run: &Run, task: &Task, to: Option<&str>) -> Result<Site, Refusal> {
    let root = run.root();
    let mut allowed: Vec<Site> =
        task.terms.rework.iter().filter_map(|path| root.find(path.as_str())).collect();
    let id = |site: &Site| site.step().map(|step| step.id.clone()).unwrap_or_default();
    let chosen = match to {
        Some(name) => allowed.iter().position(|site| site.name() == name || id(site) == name),
        None => (allowed.len() == 1).then_some(0),
    };
    match chosen {
        Some(index) => Ok(allowed.swap_remove(index)),
        None if allowed.is_empty() => Err(Refusal::NoRework),
        None => Err(Refusal::ReworkTarget(allowed.iter().map(id).collect())),
    }
}

/// The steps of the same graph that need `target`, directly or not.
fn below(target: &Site) -> impl Iterator<Item = StepPath> {
    let place = target.parent().zip(target.position());
    place.into_iter().flat_map(|(group, (graph, index))| {
        graph.descendants(index).into_iter().map(|at| group.path().step(graph.steps()[at].id()))
    })
}
