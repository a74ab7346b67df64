//! The work that a task builds on, and who may download it.

use super::{Ancestor, Artifact, ShadowTask};
use crate::actor::Caller;
use crate::ids::TaskId;
use crate::run::Site;
use crate::store::Condition;
use crate::{Engine, Error};

const MOST_ANCESTORS: usize = 1_000;

impl Engine {
    /// The ancestors of a task that the caller sees. Seeing a task includes seeing their deliverables, though
    /// not the answers to `human` tasks unless the caller is a person.
    pub async fn ancestors(&self, caller: &Caller, task: &ShadowTask) -> Result<Vec<Ancestor>, Error> {
        let run = self.load(task.run_id).await?.run;
        let related = match run.state.is_task {
            true => related_by_host(caller, task),
            false => {
                let site = run.root().find(&task.step);
                let above = site.iter().flat_map(Site::outwards).flat_map(Site::needed);
                let inside = above.flat_map(|needed| run.state.subtree(needed.path()));
                let tasks = inside.filter_map(|path| run.state.instance(path.as_str()).task);
                Condition::one_of(
                    "s.id",
                    &tasks.take(MOST_ANCESTORS).map(|id| id.to_string()).collect::<Vec<_>>(),
                )
            }
        };
        let related = if caller.is_person() { related } else { related.and("t.kind = 'shadow'", []) };
        let related = related.and("s.id <> ?", [task.id.to_string().into()]);
        let mut ancestors = Vec::new();
        for mut ancestor in self.shadow_tasks_where(related, &format!("LIMIT {MOST_ANCESTORS}")).await? {
            if !ancestor.artifacts.is_empty() && !self.sees(caller, ancestor.id).await? {
                ancestor
                    .artifacts
                    .iter_mut()
                    .for_each(|artifact| artifact.download_url += &format!("?task={}", task.id));
            }
            let ShadowTask { id, opc_task_id, assigned_role, title, deliverable_text, artifacts, .. } =
                ancestor;
            ancestors.push(Ancestor {
                shadow_task_id: id,
                opc_task_id,
                role: assigned_role,
                title,
                deliverable_text,
                artifacts,
            });
        }
        Ok(ancestors)
    }

    /// An artifact of a task that the caller sees, or of an ancestor of `through`, which they see.
    pub async fn artifact(
        &self,
        caller: &Caller,
        id: &str,
        through: Option<TaskId>,
    ) -> Result<Artifact, Error> {
        let unknown = || Error::NotFound { what: "artifact", given: id.into() };
        let artifact =
            self.artifacts_where(Condition::new("a.id = ?", [id.into()])).await?.pop().ok_or_else(unknown)?;
        if self.sees(caller, artifact.shadow_task_id).await? {
            return Ok(artifact);
        }
        match through {
            Some(task) if self.sees(caller, task).await? => {
                let ancestors = self.ancestors(caller, &self.shadow_task(task).await?).await?;
                ancestors
                    .into_iter()
                    .flat_map(|ancestor| ancestor.artifacts)
                    .find(|it| it.id == id)
                    .ok_or_else(unknown)
            }
            _ => Err(unknown()),
        }
    }

    async fn sees(&self, caller: &Caller, task: TaskId) -> Result<bool, Error> {
        let condition = Condition::tasks_seen_by(caller).and("t.id = ?", [task.to_string().into()]);
        Ok(!self.select("SELECT 1 FROM tasks t", &condition, "").await?.is_empty())
    }
}

/// The tasks that it names as parents, else the earlier ones of its session, else those of its work item.
fn related_by_host(caller: &Caller, task: &ShadowTask) -> Condition {
    let parents = task.opc_metadata.get("parent_task_ids").and_then(|ids| ids.as_array());
    let related = match (parents, &task.opc_session_id) {
        (Some(ids), _) => {
            let ids: Vec<_> =
                ids.iter().take(MOST_ANCESTORS).map(|id| crate::text::of(id).into_owned()).collect();
            Condition::one_of("opc_task_id", &ids)
        }
        (None, Some(session)) => Condition::new(
            "opc_session_id = ? AND parked_at <= ?",
            [session.as_str().into(), task.parked_at.as_str().into()],
        ),
        (None, None) => Condition::new(
            "opc_work_item_id <> '' AND opc_work_item_id = ?",
            [task.opc_work_item_id.as_str().into()],
        ),
    };
    // Anyone can write any id into a new task, which must not open another's work to them.
    let same_asker =
        "(SELECT started_by FROM runs WHERE id = t.run_id) = (SELECT started_by FROM runs WHERE id = ?)";
    let allowed = Condition::tasks_seen_by(caller)
        .join("OR", Condition::new(same_asker, [task.run_id.to_string().into()]));
    related.join("AND", allowed)
}
