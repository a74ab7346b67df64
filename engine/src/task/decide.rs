//! What claiming, releasing, assigning, submitting and rejecting do.

use serde_json::{Map, Value};

use super::access::{check_independent, check_may_act, check_may_assign};
use super::{Answer, Task, rework};
use crate::actor::Caller;
use crate::form;
use crate::ids::{ActorId, TaskId};
use crate::run::{Event, FileRef, Refusal, Run, Withdrawal};
use crate::status::TaskStatus;
use crate::time::Time;

#[derive(Clone, Debug)]
pub(crate) enum Act {
    Claim,
    Release,
    Assign {
        to: Assignee,
        text: String,
    },
    Submit(Submission),
    Reject {
        text: String,
    },
    Rework {
        to: Option<String>,
        text: String,
    },
    /// A claim that lapses unless it is renewed.
    Lease {
        lease_ms: u64,
    },
    Fail {
        error: String,
    },
    Cancel {
        reason: String,
    },
    Acknowledge,
    /// The act, but only for whoever holds the claim, admins included. With `claim`, only under that very claim.
    AsClaimant {
        claim: Option<u64>,
        act: Box<Act>,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum Assignee {
    /// With their actor, if they have ever acted.
    Person(String, Option<ActorId>),
    Role(String),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Submission {
    pub(crate) text: String,
    /// Fields as they were typed, which the form gives their types.
    pub(crate) fields: Vec<(String, String)>,
    /// Fields that came as JSON.
    pub(crate) data: Map<String, Value>,
    pub(crate) files: Vec<FileRef>,
}

pub(crate) fn decide(
    run: &Run,
    caller: &Caller,
    id: TaskId,
    act: &Act,
    now: Time,
) -> Result<Vec<Event>, Refusal> {
    let task = run.state.tasks.get(&id).ok_or_else(|| Refusal::UnknownTask(id.to_string()))?;
    if let Act::Acknowledge = act {
        return acknowledge(run, task, caller);
    }
    check_open(run, task, now)?;
    let holds_claim = task.claimant.as_ref().is_some_and(|(actor, _)| *actor == caller.actor);
    let decision = match act {
        Act::AsClaimant { claim, act } => {
            return task.check_claim(&caller.actor, *claim).and_then(|()| decide(run, caller, id, act, now));
        }
        Act::Release => return release(task, caller, holds_claim),
        Act::Assign { to, text } => return assign(run, task, caller, to, text),
        Act::Cancel { reason } => return cancel(run, task, caller, reason),
        _ => check_may_act(&run.state, task, caller).and_then(|()| answer(run, task, caller, act))?,
    };
    let only_claims = matches!(act, Act::Claim | Act::Lease { .. });
    if let (true, Some((_, name)), 1) = (only_claims, &task.claimant, task.terms.quorum) {
        return Err(Refusal::ClaimedBy(name.clone()));
    }
    let lease_ms = if let Act::Lease { lease_ms } = act { Some(*lease_ms) } else { None };
    let claimed = Event::TaskClaimed { task: id, via: caller.via(), lease_ms, by: caller.by() };
    let claims = only_claims || (!holds_claim && task.terms.quorum == 1);
    Ok(claims.then_some(claimed).into_iter().chain(decision).collect())
}

impl Task {
    fn check_claim(&self, actor: &ActorId, claim: Option<u64>) -> Result<(), Refusal> {
        match &self.claimant {
            None => Err(Refusal::NotClaimed),
            Some((holder, name)) if holder != actor => Err(Refusal::ClaimedBy(name.clone())),
            Some(_) if claim.is_some_and(|claim| claim != self.claim) => Err(Refusal::ClaimLapsed),
            Some(_) => Ok(()),
        }
    }

    /// Gives the task back, if that claim still stands.
    pub(crate) fn lapse(&self, claim: u64) -> Option<Event> {
        let stands = self.status == TaskStatus::Claimed && self.claim == claim;
        stands.then(|| Event::TaskReleased { task: self.id, via: None, by: Default::default() })
    }
}

/// A stand-alone task is its whole run. Any other fails its step, which a resume asks again.
fn cancel(run: &Run, task: &Task, caller: &Caller, reason: &str) -> Result<Vec<Event>, Refusal> {
    run.check_may_control(caller)?;
    let whole_run =
        Event::RunCancelRequested { via: caller.via(), force: false, reason: reason.into(), by: caller.by() };
    let withdrawn = Event::TaskCancelled { task: task.id, cause: Withdrawal::Stopped };
    Ok(run.state.is_task.then_some(whole_run).into_iter().chain([withdrawn]).collect())
}

fn acknowledge(run: &Run, task: &Task, caller: &Caller) -> Result<Vec<Event>, Refusal> {
    run.check_may_control(caller)?;
    if !task.status.has_ended() {
        return Err(Refusal::NoResultYet(task.status));
    }
    let acknowledged =
        Event::TaskAcknowledged { task: task.id, via: caller.via(), host_key: run.state.host_key };
    Ok(Vec::from_iter((!task.is_acknowledged).then_some(acknowledged)))
}

fn check_open(run: &Run, task: &Task, now: Time) -> Result<(), Refusal> {
    if task.is_void {
        return Err(Refusal::TaskVoid);
    }
    if task.at_deadline(now).is_some() || matches!(task.defeat, Some((crate::run::Cause::Expired, _))) {
        return Err(Refusal::TaskExpired);
    }
    if !task.status.is_open() {
        return Err(Refusal::TaskClosed(task.status));
    }
    // The owner withdraws such a task, but there may be no owner just now.
    let site = run.root().find(task.step.as_str()).ok_or(Refusal::TaskVoid)?;
    let mut exposed = site.outwards().take_while(|it| !it.is_cleanup()).filter_map(|it| it.parent());
    match run.state.abandoned || exposed.any(|group| run.state.instance(group.name()).closing.is_some()) {
        true => Err(Refusal::RunStopping),
        false => Ok(()),
    }
}

fn answer(run: &Run, task: &Task, caller: &Caller, act: &Act) -> Result<Vec<Event>, Refusal> {
    let (id, via, by, shown) = (task.id, caller.via(), caller.by(), task.shown());
    Ok(match act {
        Act::Submit(Submission { text, fields, data, files }) => {
            let answer =
                Answer { text: text.clone(), data: fill_in(task, fields, data)?, files: files.clone() };
            let approvals = task.signatures.len() as u32 + 1;
            let status =
                if approvals >= task.terms.quorum { TaskStatus::Submitted } else { TaskStatus::Pending };
            vec![Event::TaskSubmitted { task: id, status, approvals, via, shown, answer, by }]
        }
        Act::Reject { text } => vec![Event::TaskRejected { task: id, via, shown, text: text.clone(), by }],
        Act::Rework { to, text } => rework::decide(run, task, caller, to.as_deref(), text)?,
        Act::Fail { error } => vec![Event::TaskFailed { task: id, via, error: error.clone(), by }],
        _ => Vec::new(),
    })
}

/// A task without a form takes any fields.
fn fill_in(
    task: &Task,
    fields: &[(String, String)],
    data: &Map<String, Value>,
) -> Result<Map<String, Value>, Refusal> {
    let schemas = &task.wording.form;
    let typed = |(name, text): &(String, String)| {
        (name.clone(), form::from_text(schemas.get(name).unwrap_or(&Value::Bool(true)), text))
    };
    let given = data.clone().into_iter().chain(fields.iter().map(typed)).collect();
    if schemas.is_empty() { Ok(given) } else { form::validate(schemas, given).map_err(Refusal::Form) }
}

fn release(task: &Task, caller: &Caller, holds_claim: bool) -> Result<Vec<Event>, Refusal> {
    match &task.claimant {
        None => Err(Refusal::NotClaimed),
        Some((_, name)) if !holds_claim && !caller.is_admin() => Err(Refusal::ClaimedBy(name.clone())),
        Some(_) => Ok(vec![Event::TaskReleased { task: task.id, via: Some(caller.via()), by: caller.by() }]),
    }
}

fn assign(run: &Run, task: &Task, caller: &Caller, to: &Assignee, text: &str) -> Result<Vec<Event>, Refusal> {
    check_may_assign(task, caller)?;
    let (role, assignee) = match to {
        Assignee::Role(name) | Assignee::Person(name, _) if name.trim().is_empty() => {
            return Err(Refusal::Invalid("a task cannot be assigned to an empty name".into()));
        }
        Assignee::Role(role) => (Some(role.clone()), None),
        Assignee::Person(name, actor) => {
            actor.iter().try_for_each(|actor| check_independent(&run.state, task, actor, name))?;
            (task.role.clone(), Some(name.clone()))
        }
    };
    Ok(vec![Event::TaskAssigned {
        task: task.id,
        via: caller.via(),
        role,
        assignee,
        text: text.into(),
        by: caller.by(),
    }])
}
