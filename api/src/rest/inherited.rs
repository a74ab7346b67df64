//! The Shadow Adapter's task routes, with its fields, status words and status codes.

use std::time::Duration;

use axum::Json;
use axum::extract::{OriginalUri, Path, Request, State};
use axum::response::{IntoResponse, Redirect, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use shadow_core::shadow::{AuditEntry, ShadowFilter, ShadowTask};
use shadow_core::{Error, Refusal, TaskAct, TaskFilter, TaskId, TaskStatus};

use super::extract::{Auth, Query, flag, page};
use super::upload::{Answer, FormAnswer, Upload};
use super::{Problem, Reply, Route, Shared};

/// How long a submission's reply waits for its run to take the answer in.
pub(super) const RESUMING: Duration = Duration::from_secs(10);

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/health", health, "Whether the server is up").public().replies::<Health>(200),
        Route::get("/tasks", list, "List tasks, by priority")
            .query::<Filter>()
            .replies::<Vec<ShadowTask>>(200),
        Route::get("/tasks/{id}", show, "One task").query::<Shape>().replies::<ShadowTask>(200),
        Route::get("/tasks/{id}/audit", audit, "A task's history").replies::<Vec<AuditEntry>>(200),
        Route::post("/tasks/{id}/claim", claim, "Claim a pending task").replies::<ShadowTask>(200),
        Route::post("/tasks/{id}/unclaim", unclaim, "Give back a task that the caller has claimed")
            .query::<Claim>()
            .replies::<ShadowTask>(200),
        Route::post(
            "/tasks/{id}/submit",
            submit,
            "Submit text and files for a task that the caller has claimed",
        )
        .query::<Claim>()
        .body_as::<FormAnswer>("multipart/form-data")
        .body_as::<FormAnswer>("application/x-www-form-urlencoded")
        .body::<Answer>()
        .replies::<Receipt>(200),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
    db: &'static str,
    pending_tasks: i64,
    version: &'static str,
}

async fn health(State(app): Shared) -> Reply<Json<Health>> {
    let pending_tasks = app.engine.pending_task_count().await?;
    Ok(Json(Health { status: "ok", db: "connected", pending_tasks, version: env!("CARGO_PKG_VERSION") }))
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum View {
    #[default]
    Shadow,
    /// The fields and status words of `engine task … --json`.
    Engine,
}

#[derive(Deserialize, JsonSchema)]
struct Shape {
    #[serde(default)]
    view: View,
}

#[derive(Deserialize, JsonSchema)]
struct Filter {
    /// With `view=engine`: `all`, or else only open tasks are listed.
    status: Option<String>,
    /// With `view=engine`: only those that the caller may answer.
    #[serde(default, deserialize_with = "flag")]
    assigned_to_me: bool,
    /// From 1 to 100. Default: 50.
    limit: Option<u32>,
    offset: Option<u32>,
    /// With `view=engine`: only those of this run.
    run: Option<String>,
    #[serde(default)]
    view: View,
}

async fn list(
    State(app): Shared,
    Auth(caller): Auth,
    OriginalUri(uri): OriginalUri,
    Query(asked): Query<Filter>,
) -> Reply<Response> {
    let (limit, offset) = page(asked.limit, asked.offset, 100)?;
    if asked.view == View::Engine {
        let mut filter = TaskFilter::default();
        if let Some(run) = &asked.run {
            filter.run = Some(app.engine.find_run_for(&caller, run).await?);
        }
        (filter.all, filter.limit, filter.offset) =
            (asked.status.as_deref() == Some("all"), Some(limit), offset);
        (filter.open_to, filter.seen_by) = (asked.assigned_to_me.then(|| caller.clone()), Some(caller));
        return Ok(Json(app.engine.tasks(&filter).await?).into_response());
    }
    let mut filter = ShadowFilter::default();
    (filter.status, filter.assigned_to_me) =
        (asked.status.filter(|status| !status.is_empty()), asked.assigned_to_me);
    (filter.limit, filter.offset) = (limit, offset);
    let mut tasks = app.engine.shadow_tasks(&caller, &filter).await?;
    // `shadow-worker` asks exactly this, never reads a second page, and looks for its own role in the first.
    if tasks.len() == limit as usize
        && uri.path_and_query().is_some_and(|asked| asked == "/api/tasks?status=pending")
    {
        let mut beyond = app.engine.first_pending_of_each_role(&caller).await?;
        beyond.retain(|first| tasks.iter().all(|listed| listed.id != first.id));
        beyond.sort_by(|one, other| (one.priority, &one.parked_at).cmp(&(other.priority, &other.parked_at)));
        tasks.extend(beyond);
    }
    Ok(Json(tasks).into_response())
}

pub(super) async fn without_slash(OriginalUri(uri): OriginalUri) -> Redirect {
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Redirect::temporary(&format!("{}{query}", uri.path().trim_end_matches('/')))
}

async fn show(
    State(app): Shared,
    Auth(caller): Auth,
    Path(id): Path<String>,
    Query(shape): Query<Shape>,
) -> Reply<Response> {
    let (task, run) = app.engine.find_task(Some(&caller), &id).await?;
    Ok(match shape.view {
        View::Shadow => Json(app.engine.shadow_task(task).await?).into_response(),
        View::Engine => super::decisions::decided(&app.engine.load(run).await?, task)?.into_response(),
    })
}

async fn audit(
    State(app): Shared,
    Auth(caller): Auth,
    Path(id): Path<String>,
) -> Reply<Json<Vec<AuditEntry>>> {
    Ok(Json(app.engine.audit_trail(app.engine.find_task(Some(&caller), &id).await?.0).await?))
}

async fn claim(State(app): Shared, Auth(caller): Auth, Path(id): Path<String>) -> Reply<Json<ShadowTask>> {
    let (task, mut run) = app.task(&caller, &id).await?;
    app.act(&mut run, &caller, task, TaskAct::Claim).await.map_err(|error| match error {
        Error::Refused(Refusal::ClaimedBy(_)) => Problem::bad_request(error.to_string()),
        other => Problem::inherited(other),
    })?;
    Ok(Json(app.engine.shadow_task(task).await?))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Claim {
    /// The `claim` of the task as it was leased. With it, an act under a claim that has lapsed is refused.
    pub(super) claim: Option<u64>,
}

impl Claim {
    pub(super) fn over(&self, act: TaskAct) -> TaskAct {
        TaskAct::AsClaimant { claim: self.claim, act: Box::new(act) }
    }
}

async fn unclaim(
    State(app): Shared,
    Auth(caller): Auth,
    Path(id): Path<String>,
    Query(claim): Query<Claim>,
) -> Reply<Json<ShadowTask>> {
    let (task, mut run) = app.task(&caller, &id).await?;
    app.act(&mut run, &caller, task, claim.over(TaskAct::Release)).await.map_err(Problem::inherited)?;
    Ok(Json(app.engine.shadow_task(task).await?))
}

#[derive(Serialize, JsonSchema)]
struct Receipt {
    shadow_task_id: TaskId,
    /// `resumed`; `pending` while a quorum is not met; `submitted` if the run has yet to go on; `failed` if a file
    /// that was shown has changed.
    status: &'static str,
    opc_resume_status: &'static str,
    message: &'static str,
}

async fn submit(
    State(app): Shared,
    Auth(caller): Auth,
    Path(id): Path<String>,
    Query(claim): Query<Claim>,
    request: Request,
) -> Reply<Json<Receipt>> {
    let (task, mut run) = app.task(&caller, &id).await?;
    let refusal = app.engine.check_claimant(&run, &caller, task, claim.claim).err().map(Problem::inherited);
    let mut upload = Upload::read(&app, request, refusal).await?;
    if upload.is_empty() {
        return Err(Problem::bad_request("the submission is empty; send `deliverable_text` or a file"));
    }
    let submission = TaskAct::Submit(std::mem::take(&mut upload.submission));
    app.act(&mut run, &caller, task, claim.over(submission)).await.map_err(Problem::inherited)?;
    app.wait(&mut run, RESUMING, |run| run.task_status(task) != Some(TaskStatus::Submitted)).await?;
    let (status, opc_resume_status, message) = match run.task_status(task) {
        Some(TaskStatus::Pending | TaskStatus::Claimed) => {
            ("pending", "pending", "Recorded. The task needs more approvals.")
        }
        Some(TaskStatus::Submitted) => ("submitted", "pending", "Recorded. The run has yet to go on."),
        Some(TaskStatus::Cancelled) => {
            ("failed", "failed", "Recorded, but the task is void: what it showed has changed.")
        }
        _ => ("resumed", "success", "Recorded, and the run has gone on."),
    };
    Ok(Json(Receipt { shadow_task_id: task, status, opc_resume_status, message }))
}
