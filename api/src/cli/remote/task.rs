//! `task …`.

use std::collections::BTreeMap;

use reqwest::header::CONTENT_TYPE;
use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::json;
use shadow_core::view::{TaskSummary, TaskView};
use shadow_core::{Assignment, Attachment, Status, Submission, TaskAct, TaskId};

use super::Client;
use super::client::REPLY_TIMEOUT;
use crate::cli::args::TaskCommand;
use crate::cli::context::Context;
use crate::cli::task::{self, Wish};
use crate::cli::{Exit, Failure, run};

const TASKS_A_PAGE: usize = 100;
const OUR_VIEW: (&str, &str) = ("view", "engine");

#[derive(Deserialize)]
struct Decided {
    #[serde(flatten)]
    task: TaskView,
    run_status: Status,
}

pub(super) async fn dispatch(context: &Context, server: &Client, command: TaskCommand) -> Exit {
    match Wish::from(command) {
        Wish::List { run, mine, all } => {
            let mut query = vec![OUR_VIEW];
            query.extend(run.as_deref().map(|run| ("run", run)));
            query.extend(mine.then_some(("assigned_to_me", "true")));
            query.extend(all.then_some(("status", "all")));
            let tasks =
                server.list(("tasks", TASKS_A_PAGE), &query, None, |task: &TaskSummary| task.id).await?;
            task::print_list(context, &tasks)
        }
        Wish::Each { ids, act } => act_on_each(context, server, &ids, act.as_ref()).await,
    }
}

async fn act_on_each(context: &Context, server: &Client, ids: &[String], act: Option<&TaskAct>) -> Exit {
    let (mut outcomes, mut changed_runs) = (Vec::new(), BTreeMap::new());
    for id in ids {
        let outcome = match act {
            Some(act) => act_on(server, id, act).await.inspect(|Decided { task, run_status }| {
                task::confirm(context, task, act);
                changed_runs.insert(task.summary.run_id, *run_status);
            }),
            None => server.get(&["tasks", id], &[OUR_VIEW]).await,
        };
        outcomes.push(outcome.map(|Decided { task, run_status }| (task, run_status)));
    }
    changed_runs.retain(|_, status| *status == Status::Running);
    changed_runs.into_keys().for_each(run::note_left_to_server);
    task::print_each(context, ids, outcomes, act.is_none())
}

async fn act_on(server: &Client, id: &str, act: &TaskAct) -> Result<Decided, Failure> {
    let to = |verb| server.request(Method::POST, &["tasks", id, verb]);
    let request = match act {
        TaskAct::Claim => {
            // This route is the Shadow Adapter's, and answers in its shape.
            #[derive(Deserialize)]
            struct Claimed {
                id: TaskId,
            }
            let Claimed { id } = server.act(to("claim")?.timeout(REPLY_TIMEOUT)).await?;
            return server.get(&["tasks", &id.to_string()], &[OUR_VIEW]).await;
        }
        TaskAct::Submit(answer) => return server.act(with_answer(to("approve")?, answer).await?).await,
        TaskAct::Release => to("release")?,
        TaskAct::Assign { to: Assignment::Person(name), text } => {
            to("assign")?.json(&json!({"to": name, "text": text}))
        }
        TaskAct::Assign { to: Assignment::Role(role), text } => {
            to("assign")?.json(&json!({"to_role": role, "text": text}))
        }
        TaskAct::Reject { text } => to("reject")?.json(&json!({"text": text})),
        TaskAct::Rework { to: step, text } => to("rework")?.json(&json!({"to": step, "text": text})),
        _ => return Err("this act cannot go with --server".to_string().into()),
    };
    server.act(request.timeout(REPLY_TIMEOUT)).await
}

/// As a form, in which fields stay as they were typed. An upload takes as long as it needs.
async fn with_answer(request: RequestBuilder, answer: &Submission) -> Result<RequestBuilder, Failure> {
    let fields = answer.fields.iter().map(|(name, value)| (format!("field.{name}"), value.clone()));
    let texts = [("text".to_string(), answer.text.clone())].into_iter().chain(fields);
    if answer.files.is_empty() {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(texts).finish();
        return Ok(request
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(body)
            .timeout(REPLY_TIMEOUT));
    }
    let mut form =
        texts.fold(Form::new().percent_encode_noop(), |form, (name, value)| form.text(name, value));
    for file in &answer.files {
        let unreadable = |error| format!("cannot attach {}: {error}", file.bytes_at().display());
        form = form.part("files", part(file).await.map_err(unreadable)?);
    }
    Ok(request.multipart(form))
}

async fn part(file: &Attachment) -> std::io::Result<Part> {
    // Opening a pipe would wait for ever.
    if !file.bytes_at().metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a file"));
    }
    Ok(Part::file(file.bytes_at()).await?.file_name(file.name().to_owned()))
}
