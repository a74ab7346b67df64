//! An imported task as its events carry it, and as the shadow view shows it.

use chrono::SecondsFormat;
use serde::{Deserialize, Serialize};
use serde_json::{Map, json};
use shadow_journal::{Changes, EventRef, Value};

use crate::ids::TaskId;
use crate::run::Event;
use crate::shadow::{ARTIFACTS, AUDIT_LOG, TASKS};
use crate::time::Time;

/// The times of a task's row: permanent facts.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OldTimes {
    pub(super) parked_at: Time,
    pub(super) claimed_at: Option<Time>,
    pub(super) submitted_at: Option<Time>,
    pub(super) resumed_at: Option<Time>,
    /// Only shown, as the original never enforced one.
    pub(super) deadline: Option<Time>,
    pub(super) created_at: Option<Time>,
    pub(super) updated_at: Time,
}

/// The words of a task's row: erasable content.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OldWords {
    /// Its id, if that could not be kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) old_id: Option<String>,
    pub(super) opc_task_id: String,
    pub(super) opc_session_id: Option<String>,
    pub(super) opc_project_id: String,
    pub(super) opc_work_item_id: String,
    pub(super) opc_metadata: Map<String, serde_json::Value>,
    pub(super) title: String,
    pub(super) description: String,
    pub(super) assigned_role: String,
    pub(super) deliverable_text: Option<String>,
    pub(super) deliverable_files: Vec<String>,
    pub(super) extra_metadata: Map<String, serde_json::Value>,
}

/// With the original's microseconds, and of a fixed width so that text order is time order.
pub(crate) fn precise(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, true)
}

/// The view shows the original's rows, and nothing of the events that only bring the run to the same state.
pub(in crate::shadow) fn project(task: TaskId, event: &Event, stored: EventRef<'_>, changes: &mut Changes) {
    let id = task.to_string();
    match event {
        Event::TaskImported { status, priority, times, contractor, awaited, row, .. } => {
            let state = [
                ("status", status.as_str().into()),
                ("priority", (*priority).into()),
                ("assigned_contractor_id", contractor.clone().into()),
                ("delivery", awaited.then_some("awaited").into()),
            ];
            changes.upsert(&TASKS, &id, state.into_iter().chain(times.columns()).chain(row.columns()));
        }
        Event::TaskAuditImported { entry, action, at, contractor, details, .. } => {
            let details = if details.is_null() { "{}".into() } else { details.to_string() };
            let columns = [
                ("shadow_task_id", id.into()),
                ("run_id", stored.stream.into()),
                ("version", stored.version.into()),
                ("imported_id", (*entry).into()),
                ("actor_id", contractor.clone().into()),
                ("action", action.as_str().into()),
                ("details_json", details.into()),
                ("created_at", precise(*at).into()),
            ];
            changes.upsert(&AUDIT_LOG, &format!("{}/{}", stored.stream, stored.version), columns);
        }
        Event::TaskFileImported { artifact, sha256, size, at, contractor, name, storage_path, .. } => {
            let columns = [
                ("shadow_task_id", id.into()),
                ("creator_contractor_id", contractor.clone().into()),
                ("original_filename", name.as_str().into()),
                ("storage_path", storage_path.as_str().into()),
                ("file_size_bytes", (*size).into()),
                ("sha256_hash", sha256.to_string().into()),
                ("created_at", precise(*at).into()),
            ];
            changes.upsert(&ARTIFACTS, artifact, columns);
        }
        _ => {}
    }
}

impl OldTimes {
    fn columns(&self) -> [(&'static str, Value); 6] {
        let times = [
            ("parked_at", Some(self.parked_at)),
            ("claimed_at", self.claimed_at),
            ("submitted_at", self.submitted_at),
            ("resumed_at", self.resumed_at),
            ("deadline", self.deadline),
            ("updated_at", Some(self.updated_at)),
        ];
        times.map(|(column, time)| (column, time.map(precise).into()))
    }
}

impl OldWords {
    pub(super) fn failure_reason(&self) -> Option<&str> {
        self.extra_metadata.get("failure_reason")?.as_str()
    }

    fn columns(&self) -> [(&'static str, Value); 12] {
        // The reason has a column of its own, so that a delivery can clear it.
        let mut extra_metadata = self.extra_metadata.clone();
        extra_metadata.retain(|key, value| key != "failure_reason" || !value.is_string());
        [
            ("opc_task_id", self.opc_task_id.as_str().into()),
            ("opc_session_id", self.opc_session_id.clone().into()),
            ("opc_project_id", self.opc_project_id.as_str().into()),
            ("opc_work_item_id", self.opc_work_item_id.as_str().into()),
            ("opc_metadata_json", json!(self.opc_metadata).to_string().into()),
            ("title", self.title.as_str().into()),
            ("description", self.description.as_str().into()),
            ("assigned_role", self.assigned_role.as_str().into()),
            ("deliverable_text", self.deliverable_text.clone().into()),
            ("deliverable_files_json", json!(self.deliverable_files).to_string().into()),
            ("extra_metadata_json", json!(extra_metadata).to_string().into()),
            ("failure_reason", self.failure_reason().into()),
        ]
    }
}
