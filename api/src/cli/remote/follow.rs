//! Staying with a run on a server, and showing its progress.

use chrono::Utc;
use reqwest::Method;
use shadow_core::Status;
use shadow_core::view::{RunView, StoredEvent};

use super::client::{Client, FIRST_PAUSE, REPLY_TIMEOUT};
use crate::cli::context::Context;
use crate::cli::progress::Progress;
use crate::cli::report::{self, Standing};
use crate::cli::{Exit, Failure, INTERRUPTED, output};

/// Follows the run from the event after `shown` until it ends or parks, and reports as `run` does.
pub(super) async fn to_outcome(
    context: &Context,
    server: &Client,
    run: RunView,
    shown: u64,
    waits: bool,
) -> Exit {
    let (id, progress) = (run.summary.id.to_string(), Progress::start());
    let mut follower = Follower { server, progress: &progress, run, shown };
    let followed = context.interrupt().run_until_cancelled(async {
        follower.until_at_rest(waits).await?;
        standing(server, follower.run.clone()).await
    });
    let followed = followed.await;
    progress.finish();
    match followed {
        Some(Ok(standing)) => report::outcome(context, &standing),
        Some(Err(failure)) => {
            Err(format!("{failure}\n  To follow the run again: {}", context.command(&["resume", &id])).into())
        }
        None => {
            output::note(&format!(
                "Run {id} goes on in the server. To stop it: {}",
                context.command(&["cancel", &id])
            ));
            if context.flags.json {
                output::json(&follower.run)?;
            }
            Ok(INTERRUPTED)
        }
    }
}

/// A task that the caller may not see is left out.
pub(super) async fn standing(server: &Client, view: RunView) -> Result<Standing, Failure> {
    let mut tasks = Vec::new();
    for id in Standing::tasks_to_show(&view) {
        tasks.extend(server.get(&["tasks", &id.to_string()], &[("view", "engine")]).await.ok());
    }
    Ok(Standing { view, tasks })
}

struct Follower<'a> {
    server: &'a Client,
    progress: &'a Progress,
    run: RunView,
    /// The version of the last event that was shown.
    shown: u64,
}

impl Follower<'_> {
    async fn until_at_rest(&mut self, waits: bool) -> Result<(), Failure> {
        let id = self.run.summary.id.to_string();
        loop {
            let is_at_rest = is_at_rest(&self.run, waits);
            if is_at_rest && self.shown >= self.run.version {
                return Ok(());
            }
            let was_cut = self.show_events(&id, is_at_rest).await.is_none();
            // The outcome is known, and is not worth holding up for lines of progress.
            if is_at_rest {
                return Ok(());
            }
            if was_cut {
                tokio::time::sleep(FIRST_PAUSE * 3).await;
            }
            self.run = self.server.get(&["runs", &id], &[]).await?;
        }
    }

    /// Shows events until the run may have a new status. None if the stream broke off before that.
    async fn show_events(&mut self, id: &str, is_at_rest: bool) -> Option<()> {
        let request = self.server.request(Method::GET, &["runs", id, "events"]).ok()?;
        let mut stream = self.server.open(request.query(&[("since", self.shown)])).await?;
        let mut line = Vec::new();
        loop {
            // The server's keep-alives come far more often than this.
            let chunk = tokio::time::timeout(REPLY_TIMEOUT, stream.chunk()).await.ok()?.ok()??;
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if !line.ends_with(b"\n") {
                    continue;
                }
                if let Some(data) = std::mem::take(&mut line).strip_prefix(b"data:") {
                    let event: StoredEvent = serde_json::from_slice(data).ok()?;
                    event.announce(self.run.summary.id, self.progress);
                    self.shown = event.version;
                    let is_news = event.version > self.run.version && event.kind.starts_with("run.");
                    if is_news || (is_at_rest && event.version >= self.run.version) {
                        return Some(());
                    }
                }
            }
        }
    }
}

pub(super) fn is_at_rest(run: &RunView, waits: bool) -> bool {
    match run.summary.status {
        status if status.is_parked() => !waits && run.summary.wake_at.is_none_or(|due| due > Utc::now()),
        status => status != Status::Running,
    }
}
