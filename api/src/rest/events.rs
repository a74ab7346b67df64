//! A run's events, as a stream and as a list. Each reader pulls from the journal at its own pace, so a slow one
//! holds nobody up.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use shadow_core::view::{StoredEvent, TimelineEntry};
use shadow_core::{Error, RunId};
use tokio_stream::{Stream, StreamExt};

use super::extract::{Auth, Query, authenticate};
use super::{App, Problem, Reply, Route, Shared};

const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// How soon a stream ends after its reader has lost the right to it.
const RECHECK_EVERY: Duration = Duration::from_secs(2);

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/runs/{id}/events", follow, "Follow a run's events, from `Last-Event-ID` or `since`")
            .query::<Since>()
            .replies_as::<String>(200, "text/event-stream")
            .replies_nothing(),
        Route::get("/runs/{id}/timeline", timeline, "A run's events, as `engine timeline --json` lists them")
            .replies::<Vec<Value>>(200),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Since {
    /// Start after the event with this version.
    since: Option<u64>,
}

async fn follow(
    State(app): Shared,
    Auth(caller): Auth,
    Path(id): Path<String>,
    Query(asked): Query<Since>,
    headers: HeaderMap,
) -> Reply<Response> {
    let run = app.engine.find_run_for(&caller, &id).await?;
    // A browser that reconnects repeats its first address, so the header is the newer of the two.
    let last_seen = headers
        .get("last-event-id")
        .filter(|id| !id.is_empty())
        .map(|id| id.to_str().ok().and_then(|id| id.trim().parse().ok()));
    let last_seen = last_seen.map(|id| {
        id.ok_or_else(|| Problem::invalid("header.Last-Event-ID", "it must be an event's version"))
    });
    let since = last_seen.transpose()?.or(asked.since).unwrap_or(0);
    match app.engine.extent(run).await? {
        (version, true) if since >= version => Ok(StatusCode::NO_CONTENT.into_response()),
        (version, _) if since > version => {
            Err(Problem::invalid("query.since", format!("the run has only {version} events")))
        }
        (version, has_ended) => {
            let events = until_ended(app.clone(), run, since, has_ended.then_some(version));
            // A first line sends the headers off at once, and tells a browser how soon to come back.
            let events =
                tokio_stream::once(Ok(sse::Event::default().retry(Duration::from_secs(1)))).chain(events);
            let events = futures_util::StreamExt::take_until(events, until_dismissed(app, run, headers));
            Ok((
                [("x-accel-buffering", "no")],
                Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE)),
            )
                .into_response())
        }
    }
}

/// `end` is the version at which the run was last known to have ended. A failed run may have gone on since.
fn until_ended(
    app: Arc<App>,
    run: RunId,
    since: u64,
    end: Option<u64>,
) -> impl Stream<Item = Result<sse::Event, axum::BoxError>> {
    stream::try_unfold(
        (app.engine.events_after(run, since), since, end),
        move |(mut events, sent, mut end)| {
            let app = app.clone();
            async move {
                if end.is_some_and(|end| sent >= end) {
                    match app.engine.extent(run).await? {
                        (version, true) if sent >= version => return Ok(None),
                        (version, has_ended) => end = has_ended.then_some(version),
                    }
                }
                let Some(stored) = events.next().await.transpose()? else { return Ok(None) };
                let event = StoredEvent::try_from(stored)?;
                if matches!(event.kind.as_str(), "run.succeeded" | "run.failed" | "run.cancelled") {
                    end = end.max(Some(event.version));
                }
                let message = sse::Event::default()
                    .id(event.version.to_string())
                    .event(&event.kind)
                    .json_data(&event)?;
                Ok(Some((message, (events, event.version, end))))
            }
        },
    )
}

async fn until_dismissed(app: Arc<App>, run: RunId, headers: HeaderMap) {
    let is_welcome = async {
        loop {
            tokio::time::sleep(RECHECK_EVERY).await;
            let Ok(caller) = authenticate(&app, &headers).await else { return };
            if app.engine.find_run_for(&caller, &run.to_string()).await.is_err() {
                return;
            }
        }
    };
    app.supervisor.draining().run_until_cancelled(is_welcome).await;
}

async fn timeline(
    State(app): Shared,
    Auth(caller): Auth,
    Path(id): Path<String>,
) -> Reply<Json<Vec<TimelineEntry>>> {
    let mut entries = Vec::new();
    let collect = |entry| {
        entries.push(entry);
        Ok::<_, Error>(())
    };
    app.engine.timeline(app.engine.find_run_for(&caller, &id).await?, collect).await?;
    Ok(Json(entries))
}
