//! Requests about a run that exists. Each becomes a command for the core to decide.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::actor::Caller;
use crate::ids::{RunId, TaskId};
use crate::run::{Command, FileRef, Refusal, Run, Verdict};
use crate::store::LoadedRun;
use crate::task::{self, Act, Assignee};
use crate::{Engine, Error, text, time};

/// What someone does with a task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum TaskAct {
    Claim,
    Release,
    Assign {
        to: Assignment,
        text: String,
    },
    /// Approving is submitting with nothing attached.
    Submit(Submission),
    Reject {
        text: String,
    },
    /// `to` may be left out when the task can send back only one step.
    Rework {
        to: Option<String>,
        text: String,
    },
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Assignment {
    Person(String),
    Role(String),
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Submission {
    pub text: String,
    /// Fields as they were typed. The task's form gives them their types.
    pub fields: Vec<(String, String)>,
    pub files: Vec<PathBuf>,
}

impl Engine {
    pub async fn act_on_task(
        &self,
        run: &mut LoadedRun,
        caller: &Caller,
        task: TaskId,
        act: &TaskAct,
    ) -> Result<(), Error> {
        let act = match act.clone() {
            TaskAct::Claim => Act::Claim,
            TaskAct::Release => Act::Release,
            TaskAct::Assign { to: Assignment::Role(role), text } => {
                Act::Assign { to: Assignee::Role(role), text }
            }
            TaskAct::Assign { to: Assignment::Person(name), text } => {
                let actor = self.actor_named(&name).await?;
                Act::Assign { to: Assignee::Person(name.trim().into(), actor), text }
            }
            TaskAct::Submit(Submission { text, fields, files }) => {
                let mut submission = task::Submission { text, fields, files: Vec::new() };
                if !files.is_empty() {
                    // A submission that will be refused should leave no files behind.
                    run.run.decide(
                        caller,
                        &Command::Task(task, Act::Submit(submission.clone())),
                        time::now(),
                    )?;
                    submission.files = self.attach(run.id(), &files).await?;
                }
                Act::Submit(submission)
            }
            TaskAct::Reject { text } => Act::Reject { text },
            TaskAct::Rework { to, text } => Act::Rework { to, text },
        };
        self.command(run, caller, Command::Task(task, act)).await
    }

    /// Settles a step whose outcome is unknown, or one that failed. `output` counts with [`Verdict::Done`].
    pub async fn resolve(
        &self,
        run: &mut LoadedRun,
        caller: &Caller,
        step: &str,
        (verdict, output): (Verdict, Value),
        reason: &str,
    ) -> Result<(), Error> {
        crate::driver::check_output(&output, &self.shared.limits).map_err(Refusal::Invalid)?;
        let command =
            Command::Resolve { step: step.into(), verdict, output: output.into(), reason: reason.into() };
        self.command(run, caller, command).await
    }

    /// With `force`, the run's undos and `always` steps are given up too.
    pub async fn cancel(
        &self,
        run: &mut LoadedRun,
        caller: &Caller,
        force: bool,
        reason: &str,
    ) -> Result<(), Error> {
        self.command(run, caller, Command::Cancel { force, reason: reason.into() }).await
    }

    /// Lets a failed run go on from its errors.
    pub async fn retry(&self, run: &mut LoadedRun, caller: &Caller, reason: &str) -> Result<(), Error> {
        self.check_can_drive(&run.run)?;
        self.command(run, caller, Command::Retry { reason: reason.into() }).await
    }

    /// Expires or escalates the run's tasks whose deadline has passed, and says whether there were any.
    pub async fn fire_deadlines(&self, run: &mut LoadedRun) -> Result<bool, Error> {
        let fire = |run: &Run, now| {
            let records = run.due_deadlines(now);
            let any = !records.is_empty();
            Ok((records.into(), any))
        };
        self.commit(run, fire).await
    }

    async fn command(&self, run: &mut LoadedRun, caller: &Caller, command: Command) -> Result<(), Error> {
        self.commit(run, |run, now| Ok((run.decide(caller, &command, now)?.into(), ()))).await
    }

    async fn attach(&self, run: RunId, paths: &[PathBuf]) -> Result<Vec<FileRef>, Error> {
        let names = self.check_attachments(paths).map_err(Refusal::Attachment)?;
        let folder = std::path::absolute(self.journal.folder()).map_err(Error::io("find the home"))?;
        let mut files = Vec::new();
        for (path, name) in paths.iter().zip(names) {
            let (sha256, size) = self.journal.blobs().put_file(path).await?;
            let copy =
                folder.join("attachments").join(run.to_string()).join(&sha256.to_string()[..16]).join(&name);
            files.push(FileRef { name, sha256, size, path: Some(copy.to_string_lossy().into()) });
        }
        Ok(files)
    }

    /// Their names, if they are within the limits.
    fn check_attachments(&self, paths: &[PathBuf]) -> Result<Vec<String>, String> {
        let limits = &self.shared.limits;
        if paths.len() > limits.submission_files {
            let (count, most) = (paths.len(), limits.submission_files);
            return Err(format!(
                "{count} files are attached, and the limit is {most} (`limits.submission_files`)"
            ));
        }
        let mut total = 0;
        let check = |path: &PathBuf| {
            let (name, size) = name_and_size(path)?;
            let allowed = &limits.submission_extensions;
            if !allowed.iter().any(|ending| name.to_lowercase().ends_with(&ending.to_lowercase())) {
                let allowed = allowed.join(" ");
                return Err(format!(
                    "`{name}` has none of the allowed extensions: {allowed} (`limits.submission_extensions`)"
                ));
            }
            if size > limits.submission_file_bytes {
                let most = text::size(limits.submission_file_bytes);
                return Err(format!(
                    "`{name}` is larger than the limit of {most} (`limits.submission_file_bytes`)"
                ));
            }
            total += size;
            if total > limits.submission_bytes {
                let most = text::size(limits.submission_bytes);
                return Err(format!(
                    "the files together are larger than the limit of {most} (`limits.submission_bytes`)"
                ));
            }
            Ok(name)
        };
        paths.iter().map(check).collect()
    }
}

fn name_and_size(path: &Path) -> Result<(String, u64), String> {
    let metadata = path.metadata().map_err(|error| format!("cannot attach {}: {error}", path.display()))?;
    match path.file_name().filter(|_| metadata.is_file()) {
        Some(name) => Ok((name.to_string_lossy().into(), metadata.len())),
        None => Err(format!("cannot attach {}: it is not a file", path.display())),
    }
}
