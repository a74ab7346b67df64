//! `task …`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde_json::{Value, json};
use shadow_core::view::{TaskSummary, TaskView};
use shadow_core::{
    Assignment, Attachment, LoadedRun, Refusal, RunId, Status, Submission, TaskAct, TaskFilter, TaskId,
};

use super::args::{Answer, Comment, TaskCommand};
use super::context::Context;
use super::{Exit, Failure, REFUSED, output, run, task_view};

/// What a command asks for, of a home or of a server.
pub(super) enum Wish {
    List {
        run: Option<String>,
        mine: bool,
        all: bool,
    },
    /// With no act, the tasks are shown.
    Each {
        ids: Vec<String>,
        act: Option<TaskAct>,
    },
}

impl From<TaskCommand> for Wish {
    fn from(command: TaskCommand) -> Self {
        let (tasks, act) = match command {
            TaskCommand::List { run, mine, all } => return Self::List { run, mine, all },
            TaskCommand::Show(tasks) => (tasks, None),
            TaskCommand::Claim(tasks) => (tasks, Some(TaskAct::Claim)),
            TaskCommand::Release(tasks) => (tasks, Some(TaskAct::Release)),
            TaskCommand::Assign { comment: Comment { tasks, text }, to, to_role } => {
                let to = to.map_or_else(|| Assignment::Role(to_role.unwrap_or_default()), Assignment::Person);
                (tasks, Some(TaskAct::Assign { to, text }))
            }
            TaskCommand::Submit(answer) | TaskCommand::Approve(answer) => {
                let Answer { comment: Comment { tasks, text }, fields, files } = answer;
                let mut submission = Submission::default();
                (submission.text, submission.fields, submission.files) =
                    (text, fields, files.into_iter().map(Attachment::of_file).collect());
                (tasks, Some(TaskAct::Submit(submission)))
            }
            TaskCommand::Reject(Comment { tasks, text }) => (tasks, Some(TaskAct::Reject { text })),
            TaskCommand::Rework { comment: Comment { tasks, text }, to } => {
                (tasks, Some(TaskAct::Rework { to, text }))
            }
        };
        Self::Each { ids: tasks.ids, act }
    }
}

pub(super) async fn dispatch(context: &Context, command: TaskCommand) -> Exit {
    match Wish::from(command) {
        Wish::List { run, mine, all } => list(context, run, mine, all).await,
        Wish::Each { ids, act } => act_on_each(context, &ids, act.as_ref()).await,
    }
}

async fn list(context: &Context, run: Option<String>, mine: bool, all: bool) -> Exit {
    let engine = context.engine().await?;
    let mut filter = TaskFilter::default();
    filter.all = all;
    if let Some(run) = run {
        filter.run = Some(engine.find_run(&run).await?);
    }
    if mine {
        filter.open_to = Some(context.onlooker().await?);
    }
    for id in engine.overdue_runs().await?.into_iter().filter(|id| filter.run.is_none_or(|only| only == *id))
    {
        let mut run = engine.load(id).await?;
        engine.fire_deadlines(&mut run).await?;
        run::carry_on(context, run, false).await?;
    }
    print_list(context, &engine.tasks(&filter).await?)
}

pub(super) fn print_list(context: &Context, tasks: &[TaskSummary]) -> Exit {
    match (context.flags.json, tasks.is_empty()) {
        (true, _) => output::json(&tasks)?,
        (false, true) => output::note("No open tasks."),
        (false, false) => output::print(&task_view::list(tasks))?,
    }
    Ok(0)
}

/// The runs that a command has touched, each folded once, and whether anything was appended to it.
type Touched = BTreeMap<RunId, (LoadedRun, bool)>;

/// Each task is its own act, so one refusal does not stop the others.
async fn act_on_each(context: &Context, ids: &[String], act: Option<&TaskAct>) -> Exit {
    let (mut touched, mut outcomes) = (Touched::new(), Vec::new());
    for id in ids {
        outcomes.push(act_on(context, &mut touched, id, act).await);
    }
    let mut runs = BTreeMap::new();
    for (id, (run, has_changed)) in touched {
        runs.insert(id, if has_changed { run::carry_on(context, run, false).await? } else { run });
    }
    let view = |(task, run): (TaskId, RunId)| {
        let viewed = runs.get(&run).and_then(|run| Some((run.task(task)?, run.status())));
        viewed.ok_or_else(|| Failure::Engine(Refusal::UnknownTask(task.to_string()).into()))
    };
    let outcomes = outcomes.into_iter().map(|outcome| outcome.and_then(view)).collect();
    print_each(context, ids, outcomes, act.is_none())
}

/// For each id, the task and its run's status, or why there is none.
pub(super) fn print_each(
    context: &Context,
    ids: &[String],
    outcomes: Vec<Result<(TaskView, Status), Failure>>,
    describes: bool,
) -> Exit {
    let (mut printed, mut code) = (Vec::new(), 0);
    for (id, outcome) in ids.iter().zip(outcomes) {
        match outcome {
            Err(failure) if ids.len() == 1 => return Err(failure),
            Err(failure) => {
                output::error(&format!("task {id}: {failure}"));
                printed.push(json!({"id": id, "error": failure.to_string()}));
                code = REFUSED;
            }
            Ok((task, run_status)) if context.flags.json => {
                let mut task = json!(task);
                task["run_status"] = json!(run_status);
                printed.push(task);
            }
            Ok((task, _)) if describes => output::print(&task_view::describe(context, &task))?,
            Ok(_) => {}
        }
    }
    if context.flags.json {
        output::json(&if ids.len() == 1 {
            printed.pop().unwrap_or_default()
        } else {
            Value::Array(printed)
        })?;
    }
    Ok(code)
}

async fn act_on(
    context: &Context,
    touched: &mut Touched,
    id: &str,
    act: Option<&TaskAct>,
) -> Result<(TaskId, RunId), Failure> {
    let engine = context.engine().await?;
    let (task, run_id) = engine.find_task(None, id).await?;
    let (run, has_changed) = match touched.entry(run_id) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => {
            let mut run = engine.load(run_id).await?;
            let has_fired = engine.fire_deadlines(&mut run).await?;
            unknown.insert((run, has_fired))
        }
    };
    if let Some(act) = act {
        engine.act_on_task(run, &context.caller().await?, task, act).await?;
        *has_changed = true;
        run.task(task).inspect(|task| confirm(context, task, act));
    }
    Ok((task, run_id))
}

pub(super) fn confirm(context: &Context, task: &TaskView, act: &TaskAct) {
    let task = &task.summary;
    let what = match act {
        TaskAct::Claim => "Claimed".into(),
        TaskAct::Release => "Released".into(),
        TaskAct::Assign { .. } => format!("Assigned ({})", task_view::addressee(task).unwrap_or_default()),
        TaskAct::Submit(_) if task.quorum > 1 => format!("Approved ({} of {})", task.approvals, task.quorum),
        TaskAct::Submit(_) => "Approved".into(),
        TaskAct::Reject { .. } => "Rejected".into(),
        _ => "Sent back".into(),
    };
    let done = format!("{what}: {}", output::one_line(&task.title, 100));
    if context.flags.json { output::note(&done) } else { _ = output::print(&done) }
}
