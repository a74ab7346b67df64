//! What a run's attempts printed.

use std::path::PathBuf;

use indexmap::IndexMap;
use shadow_journal::{EventRef, Head};

use crate::driver::spool_path;
use crate::run::{Event, LogRef, StepPath};
use crate::store::{LoadedRun, decode};
use crate::{Engine, Error};

#[derive(Clone, Debug)]
pub struct AttemptLog {
    pub step: String,
    pub attempt: u32,
    pub body: LogBody,
}

/// Standard output and standard error, in the order that they arrived, with secrets masked.
#[derive(Clone, Debug)]
pub enum LogBody {
    Text(String),
    /// Any bytes, and possibly many. The file of a running attempt still grows.
    File(PathBuf),
}

impl Engine {
    /// The logs of the run, or of one step and all inside it, in the order that the attempts started.
    pub async fn logs(&self, run: &LoadedRun, step: Option<&str>) -> Result<Vec<AttemptLog>, Error> {
        let is_meant = |path: &StepPath| {
            step.is_none_or(|step| {
                path.is_within(step) || path.as_str().rsplit_once('/').is_some_and(|(_, id)| id == step)
            })
        };
        if let Some(step) = step.filter(|_| !run.run.state.instances.keys().any(is_meant)) {
            run.run.site_named(step)?;
        }
        let (stream, mut attempts) = (run.id().to_string(), IndexMap::new());
        let collect = |stored: EventRef<'_>| {
            let event = decode(run.id(), stored)?.event;
            match (event.step().filter(|path| is_meant(path)), &event, event.log()) {
                (Some(path), Event::StepStarted { attempt, on_crash: Some(_), .. }, _) => {
                    attempts.insert((path.clone(), *attempt), None);
                }
                (Some(path), _, Some((attempt, log))) => {
                    _ = attempts.insert((path.clone(), attempt), Some(log.clone()))
                }
                _ => {}
            }
            Ok::<_, Error>(())
        };
        self.journal.scan(&stream, Head::EMPTY, collect).await?;
        let logs = attempts.into_iter().filter_map(|((step, attempt), log)| {
            let body = match log {
                Some(LogRef::Text(text)) => LogBody::Text(text),
                Some(LogRef::Blob(blob)) => LogBody::File(self.journal.blobs().path(&blob)),
                None => LogBody::File(
                    Some(spool_path(self.journal.folder(), &stream, &step, attempt))
                        .filter(|it| it.exists())?,
                ),
            };
            Some(AttemptLog { step: step.to_string(), attempt, body })
        });
        Ok(logs.collect())
    }
}
