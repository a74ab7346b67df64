//! The shadow view: tasks in the tables, fields and status words of OpenOPC Shadow Adapter.

mod context;
mod import;
mod projection;
mod query;
mod stand_alone;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use import::{ImportCount, ImportNote, ImportReport, OldData, OldRow};
pub use query::ShadowFilter;
pub use stand_alone::NewTask;

pub(crate) use import::{OldTimes, OldWords, precise};
pub(crate) use projection::{ARTIFACTS, AUDIT_LOG, CONTRACTORS, TASKS, project, project_contractor};

use crate::ids::{RunId, TaskId};

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ShadowTask {
    pub id: TaskId,
    /// The asking system's own id for the task; for a recipe's task, its run and step.
    pub opc_task_id: String,
    pub opc_session_id: Option<String>,
    pub opc_project_id: String,
    pub opc_work_item_id: String,
    pub opc_metadata: Map<String, Value>,
    pub title: String,
    pub description: String,
    /// Empty if it is for anyone.
    pub assigned_role: String,
    pub priority: i64,
    /// `pending`, `claimed`, `submitted`, `resumed`, `failed` (also when rejected), `cancelled` or `orphaned`.
    pub status: String,
    pub assigned_contractor_id: Option<String>,
    pub deliverable_text: Option<String>,
    pub deliverable_files: Vec<String>,
    pub parked_at: String,
    pub claimed_at: Option<String>,
    pub submitted_at: Option<String>,
    pub resumed_at: Option<String>,
    pub deadline: Option<String>,
    /// For a failed task, with its `failure_reason`.
    pub extra_metadata: Map<String, Value>,
    pub run_id: RunId,
    pub step: String,
    /// `human`, `shadow` or `hitl`.
    pub kind: String,
    /// The files that were submitted.
    pub artifacts: Vec<Artifact>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct AuditEntry {
    pub id: i64,
    pub shadow_task_id: TaskId,
    pub actor_id: Option<String>,
    pub action: String,
    pub details: Map<String, Value>,
    pub created_at: String,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Artifact {
    pub id: String,
    pub shadow_task_id: TaskId,
    pub opc_task_id: String,
    pub opc_work_item_id: Option<String>,
    pub creator_role: String,
    pub creator_contractor_id: Option<String>,
    pub original_filename: String,
    pub storage_path: String,
    pub file_size_bytes: u64,
    pub mime_type: &'static str,
    #[schemars(with = "String")]
    pub sha256_hash: shadow_journal::Digest,
    pub tags: Vec<String>,
    pub metadata: Map<String, Value>,
    pub download_url: String,
    pub created_at: Option<String>,
}

/// A task whose work the target task builds on.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Ancestor {
    pub shadow_task_id: TaskId,
    pub opc_task_id: String,
    pub role: String,
    pub title: String,
    pub deliverable_text: Option<String>,
    pub artifacts: Vec<Artifact>,
}

/// What the system that asks for a stand-alone task knows it by.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Host {
    pub opc_task_id: Option<String>,
    pub opc_session_id: Option<String>,
    pub opc_project_id: Option<String>,
    pub opc_work_item_id: Option<String>,
    /// `parent_task_ids` in it names the `opc_task_id`s of the tasks that this one builds on.
    pub opc_metadata: Map<String, Value>,
    pub extra_metadata: Map<String, Value>,
    /// The result is listed under `/deliveries` until it is acknowledged. Until then, asking again for the same
    /// project and `opc_task_id` gives the same task.
    pub deliver: bool,
}

const DEFAULT_PROJECT: &str = "default";
