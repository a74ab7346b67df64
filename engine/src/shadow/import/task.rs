//! A task of the original, read from its rows.

use std::sync::Arc;

use serde_json::Value;

use super::people::{Contractor, People};
use super::row::digest_start;
use super::{OldRow, OldTimes, OldWords};
use crate::actor::Caller;
use crate::ids::{RunId, TaskId};
use crate::run::Event;
use crate::shadow::{DEFAULT_PROJECT, Host};

const DEFAULT_PRIORITY: i64 = 5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OldStatus {
    Pending,
    Claimed,
    Submitted,
    Resumed,
    Failed,
    Cancelled,
    Orphaned,
}

impl OldStatus {
    fn of(word: &str) -> Option<Self> {
        use OldStatus::*;
        [Pending, Claimed, Submitted, Resumed, Failed, Cancelled, Orphaned]
            .into_iter()
            .find(|status| status.as_str() == word)
    }

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Claimed => "claimed",
            Self::Submitted => "submitted",
            Self::Resumed => "resumed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Orphaned => "orphaned",
        }
    }
}

pub(super) struct OldTask<'a> {
    pub(super) id: TaskId,
    old_id: &'a str,
    pub(super) status: OldStatus,
    pub(super) priority: i64,
    pub(super) contractor: Option<Contractor>,
    pub(super) times: Arc<OldTimes>,
    pub(super) words: Arc<OldWords>,
    /// Its audit rows, as events.
    pub(super) audit: Vec<Event>,
    pub(super) artifacts: Vec<&'a OldRow>,
    /// What could not be kept as it was.
    pub(super) remarks: Vec<String>,
}

impl<'a> OldTask<'a> {
    /// The original commits a task and its audit rows apart, so where they differ, the task's own row counts.
    pub(super) fn read(
        row: &'a OldRow,
        audit: Vec<&OldRow>,
        artifacts: Vec<&'a OldRow>,
        people: &People,
    ) -> Result<Self, String> {
        let word = row.text("status");
        let mut status = OldStatus::of(word).ok_or_else(|| format!("its status `{word}` is unknown"))?;
        let mut remarks = Vec::new();
        let id = TaskId(row.id("parked_at", &mut remarks));
        let contractor = people.named_in(row, "assigned_contractor_id");
        if status == OldStatus::Claimed {
            match &contractor {
                None => {
                    status = OldStatus::Pending;
                    remarks.push("it is claimed by nobody, so here it is pending".into());
                }
                Some(Contractor { name: None, .. }) => {
                    remarks.push("its claimant has no account; an admin can `engine task release` it".into());
                }
                Some(_) => {}
            }
        }
        let priority = match row.filled("priority").map(str::parse) {
            None | Some(Ok(0)) => DEFAULT_PRIORITY,
            Some(Ok(priority)) => priority,
            Some(Err(_)) => {
                remarks.push(format!("its priority is no whole number, so here it is {DEFAULT_PRIORITY}"));
                DEFAULT_PRIORITY
            }
        };
        let times = read_times(row, &mut remarks);
        let mut words = read_words(row, &mut remarks);
        words.old_id = (row.text("id") != id.to_string()).then(|| row.text("id").into());
        let audit = audit.into_iter().map(|entry| {
            let actor = people.named_in(entry, "actor_id");
            Event::TaskAuditImported {
                task: id,
                entry: entry.text("id").parse().unwrap_or_default(),
                action: entry.text("action").into(),
                at: entry.time("created_at", &mut remarks).unwrap_or(times.parked_at),
                details: Value::Object(entry.object("details_json", &mut remarks)).into(),
                name: actor.as_ref().and_then(|actor| actor.name.clone()),
                contractor: actor.map(|actor| actor.id),
            }
        });
        let (audit, old_id) = (audit.collect(), row.text("id"));
        let (times, words) = (times.into(), words.into());
        Ok(Self { id, old_id, status, priority, contractor, times, words, audit, artifacts, remarks })
    }

    pub(super) fn subject(&self) -> String {
        format!("task {}", self.old_id)
    }

    /// The same in every import, and in order among the ids of other runs.
    pub(super) fn run_id(&self) -> RunId {
        let milliseconds = u64::try_from(self.times.parked_at.timestamp_millis()).unwrap_or(0);
        let random = digest_start(&format!("imported\n{}", self.id));
        RunId(uuid::Builder::from_unix_timestamp_millis(milliseconds, &random).into_uuid())
    }

    /// The original's `failed` means that the host could not be told of a submission.
    pub(super) fn is_undelivered(&self) -> bool {
        let has_work = self.times.submitted_at.is_some()
            || self.words.deliverable_text.is_some()
            || !self.words.deliverable_files.is_empty();
        self.status == OldStatus::Submitted || (self.status == OldStatus::Failed && has_work)
    }

    fn is_awaited(&self) -> bool {
        !matches!(self.status, OldStatus::Resumed | OldStatus::Cancelled | OldStatus::Orphaned)
    }

    pub(super) fn host(&self) -> Host {
        let words = &*self.words;
        Host {
            opc_task_id: Some(words.opc_task_id.clone()),
            opc_session_id: words.opc_session_id.clone(),
            opc_project_id: Some(words.opc_project_id.clone()),
            opc_work_item_id: Some(words.opc_work_item_id.clone()),
            opc_metadata: words.opc_metadata.clone(),
            extra_metadata: words.extra_metadata.clone(),
            deliver: self.is_awaited(),
        }
    }

    pub(super) fn row_event(&self, importer: &Caller) -> Event {
        Event::TaskImported {
            task: self.id,
            status: self.status.as_str().into(),
            priority: self.priority,
            times: self.times.clone(),
            via: importer.via(),
            contractor: self.contractor.as_ref().map(|contractor| contractor.id.clone()),
            awaited: self.is_awaited(),
            undelivered: self.is_undelivered(),
            row: self.words.clone(),
            by: importer.by(),
        }
    }
}

fn read_times(row: &OldRow, remarks: &mut Vec<String>) -> OldTimes {
    let mut time = |column| row.time(column, remarks);
    let created_at = time("created_at");
    let parked_at = time("parked_at").or(created_at).unwrap_or_default();
    OldTimes {
        parked_at,
        claimed_at: time("claimed_at"),
        submitted_at: time("submitted_at"),
        resumed_at: time("resumed_at"),
        deadline: time("deadline"),
        created_at,
        updated_at: time("updated_at").unwrap_or(parked_at),
    }
}

fn read_words(row: &OldRow, remarks: &mut Vec<String>) -> OldWords {
    OldWords {
        old_id: None,
        opc_task_id: row.text("opc_task_id").into(),
        opc_session_id: row.optional("opc_session_id"),
        opc_project_id: row.filled("opc_project_id").unwrap_or(DEFAULT_PROJECT).into(),
        opc_work_item_id: row.text("opc_work_item_id").into(),
        opc_metadata: row.object("opc_metadata_json", remarks),
        title: row.text("title").into(),
        description: row.text("description").into(),
        assigned_role: row.text("assigned_role").into(),
        deliverable_text: row.optional("deliverable_text"),
        deliverable_files: row.list("deliverable_files_json", remarks),
        extra_metadata: row.object("extra_metadata_json", remarks),
    }
}
