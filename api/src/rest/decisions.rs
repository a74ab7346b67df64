//! Our own task routes. They answer with a task as `engine task show --json` prints it.

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use shadow_core::shadow::{NewTask, ShadowFilter, ShadowTask};
use shadow_core::view::TaskView;
use shadow_core::{Assignment, Caller, LoadedRun, Status, TaskAct, TaskId, TaskStatus};

use super::extract::{Auth, Body, Query, page};
use super::inherited::{Claim, RESUMING};
use super::upload::{Answer, FormAnswer, Upload};
use super::{App, Problem, Reply, Route, Shared};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/tasks", create, "Open a stand-alone `shadow` task")
            .idempotent()
            .body::<NewTask>()
            .replies::<ShadowTask>(201),
        Route::post("/tasks/{id}/approve", approve, "Approve a task, claiming it if need be")
            .query::<Claim>()
            .body::<Answer>()
            .body_as::<FormAnswer>("multipart/form-data")
            .replies::<Decided>(200),
        Route::post("/tasks/{id}/reject", reject, "Reject a task").body::<Comment>().replies::<Decided>(200),
        Route::post("/tasks/{id}/rework", rework, "Send the work back")
            .body::<Directed>()
            .replies::<Decided>(200),
        Route::post("/tasks/{id}/assign", assign, "Hand a task to a person or a role")
            .body::<Directed>()
            .replies::<Decided>(200),
        Route::post("/tasks/{id}/release", release, "Give back a claim, which an admin may do for anyone")
            .replies::<Decided>(200),
        Route::post("/tasks/{id}/cancel", cancel, "Withdraw an open task")
            .body::<Comment>()
            .replies::<Decided>(200),
        Route::get("/deliveries", deliveries, "Ended tasks whose results await acknowledgement")
            .query::<Undelivered>()
            .replies::<Vec<ShadowTask>>(200),
        Route::post("/tasks/{id}/acknowledge", acknowledge, "Confirm that a result has been delivered")
            .replies::<Decided>(200),
    ]
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Decided {
    #[serde(flatten)]
    task: TaskView,
    run_status: Status,
}

pub(super) fn decided(run: &LoadedRun, task: TaskId) -> Reply<Json<Decided>> {
    let task = run.task(task).ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "there is no such task"))?;
    Ok(Json(Decided { task, run_status: run.status() }))
}

pub(super) async fn decide(app: &App, caller: &Caller, id: &str, act: TaskAct) -> Reply<Json<Decided>> {
    let (task, mut run) = app.task(caller, id).await?;
    app.act(&mut run, caller, task, act).await?;
    app.wait(&mut run, RESUMING, |run| run.task_status(task) != Some(TaskStatus::Submitted)).await?;
    decided(&run, task)
}

async fn create(
    State(app): Shared,
    Auth(caller): Auth,
    Body(task, key): Body<NewTask>,
) -> Reply<(StatusCode, Json<ShadowTask>)> {
    let mut run = app.engine.start_task(&caller, &task, key.request(&app, caller.id())).await?;
    app.supervisor.carry_on(&run);
    app.wait(&mut run, RESUMING, |run| run.first_task().is_some() || run.status().has_ended()).await?;
    match (run.first_task(), run.view().error) {
        (Some(task), _) => Ok((StatusCode::CREATED, Json(app.engine.shadow_task(task).await?))),
        (None, Some(error)) => Err(Problem::invalid("body", error)),
        (None, None) => Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the task is recorded, but has yet to open; repeat the request with its Idempotency-Key",
        )),
    }
}

async fn approve(
    State(app): Shared,
    Auth(caller): Auth,
    Path(id): Path<String>,
    Query(claim): Query<Claim>,
    request: Request,
) -> Reply<Json<Decided>> {
    let refusal = app.engine.find_task(Some(&caller), &id).await.err().map(Problem::from);
    let mut upload = Upload::read(&app, request, refusal).await?;
    let act = TaskAct::Submit(std::mem::take(&mut upload.submission));
    decide(&app, &caller, &id, if claim.claim.is_some() { claim.over(act) } else { act }).await
}

#[derive(Deserialize, JsonSchema)]
struct Comment {
    #[serde(default, alias = "comment", alias = "reason")]
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Directed {
    #[serde(default, alias = "comment", alias = "reason", alias = "feedback")]
    text: String,
    /// The step to send back, or the person to assign to.
    #[serde(alias = "assignee", alias = "step")]
    to: Option<String>,
    /// The role to assign to.
    #[serde(alias = "role")]
    to_role: Option<String>,
}

async fn reject(
    State(app): Shared,
    Auth(caller): Auth,
    Path(id): Path<String>,
    Body(body, _): Body<Comment>,
) -> Reply<Json<Decided>> {
    decide(&app, &caller, &id, TaskAct::Reject { text: body.text }).await
}

async fn rework(
    State(app): Shared,
    Auth(caller): Auth,
    Path(id): Path<String>,
    Body(body, _): Body<Directed>,
) -> Reply<Json<Decided>> {
    decide(&app, &caller, &id, TaskAct::Rework { to: body.to, text: body.text }).await
}

async fn assign(
    State(app): Shared,
    Auth(caller): Auth,
    Path(id): Path<String>,
    Body(body, _): Body<Directed>,
) -> Reply<Json<Decided>> {
    app.engine.find_task(Some(&caller), &id).await?;
    let to = match (body.to, body.to_role) {
        (Some(person), None) => Assignment::Person(person),
        (None, Some(role)) => Assignment::Role(role),
        _ => return Err(Problem::invalid("body.to", "give either `to` or `to_role`")),
    };
    decide(&app, &caller, &id, TaskAct::Assign { to, text: body.text }).await
}

async fn release(State(app): Shared, Auth(caller): Auth, Path(id): Path<String>) -> Reply<Json<Decided>> {
    decide(&app, &caller, &id, TaskAct::Release).await
}

async fn cancel(
    State(app): Shared,
    Auth(caller): Auth,
    Path(id): Path<String>,
    Body(body, _): Body<Comment>,
) -> Reply<Json<Decided>> {
    decide(&app, &caller, &id, TaskAct::Cancel { reason: body.text }).await
}

async fn acknowledge(State(app): Shared, Auth(caller): Auth, Path(id): Path<String>) -> Reply<Json<Decided>> {
    decide(&app, &caller, &id, TaskAct::Acknowledge).await
}

#[derive(Deserialize, JsonSchema)]
struct Undelivered {
    /// Only those with this `opc_project_id`.
    project: Option<String>,
    limit: Option<u32>,
    offset: Option<u32>,
}

async fn deliveries(
    State(app): Shared,
    Auth(caller): Auth,
    Query(asked): Query<Undelivered>,
) -> Reply<Json<Vec<ShadowTask>>> {
    let mut filter = ShadowFilter::default();
    (filter.limit, filter.offset) = page(asked.limit, asked.offset, 100)?;
    (filter.undelivered, filter.project) = (true, asked.project);
    Ok(Json(app.engine.shadow_tasks(&caller, &filter).await?))
}
