//! Finding the runs that could go further, and that nobody is seeing to.

use std::collections::{BTreeSet, HashMap};

use shadow_journal::{Liveness, Row};

use super::{LoadedRun, owned, parsed};
use crate::ids::RunId;
use crate::status::Status;
use crate::time::{self, Time};
use crate::{Engine, Error};

/// Runs that could go further.
#[derive(Default)]
pub(crate) struct Ready {
    /// Those that no other live process owns, each with the one that should take it.
    pub(crate) unattended: Vec<(RunId, Option<String>)>,
    /// Whether there are others, whose owners may yet die.
    pub(crate) any_attended: bool,
}

impl Engine {
    /// Runs that could go further, and have no other process to see to it. The oldest first.
    pub async fn stranded_runs(&self) -> Result<Vec<RunId>, Error> {
        let mut stranded = self.due_runs(time::now()).await?.unattended;
        stranded.extend(self.runs_whose_turn_has_come().await?.unattended);
        Ok(BTreeSet::from_iter(stranded.into_iter().map(|(id, _)| id)).into_iter().collect())
    }

    /// Of those, the ones that have something to do, a timer that is due or a `once` key that has come free.
    pub(crate) async fn due_runs(&self, now: Time) -> Result<Ready, Error> {
        // Asked to sort these or to drop repeats, SQLite reads every run in the order of their ids.
        let sql = "SELECT id, owner, heir FROM runs WHERE status = 'running' \
                   UNION ALL SELECT id, owner, heir FROM runs WHERE status IN ('awaiting_human', 'waiting') AND wake_at <= ? \
                   UNION ALL SELECT id, owner, heir FROM runs WHERE blocked_on > '' AND status || '' IN ('awaiting_human', 'waiting') \
                   AND ((SELECT 1 FROM once_keys k WHERE k.id = blocked_on) = 1 \
                   OR (SELECT 1 FROM holds WHERE name = 'once:' || blocked_on LIMIT 1) IS NULL)";
        let mut rows = self.journal.query(sql, &[time::text(now).into()]).await?;
        rows.sort_unstable_by(|one, other| one.text(0).cmp(&other.text(0)));
        rows.dedup_by(|one, other| one.text(0) == other.text(0));
        self.by_attendance(rows).await
    }

    /// When the first parked run is due after `now`.
    pub(crate) async fn next_timer_after(&self, now: Time) -> Result<Option<Time>, Error> {
        let sql = "SELECT min(wake_at) FROM runs WHERE status = 'waiting' AND wake_at > ? \
                   UNION ALL SELECT min(wake_at) FROM runs WHERE status = 'awaiting_human' AND wake_at > ?";
        let rows = self.journal.query(sql, &[time::text(now).into(), time::text(now).into()]).await?;
        Ok(rows.iter().filter_map(|row| parsed(row, 0)).min())
    }

    /// Each row has a run's id, its owner and its heir.
    pub(super) async fn by_attendance(&self, rows: Vec<Row>) -> Result<Ready, Error> {
        let (mut ready, mut is_alive) = (Ready::default(), HashMap::new());
        for row in rows {
            let owner = owned(&row, 1).filter(|owner| !self.is_me(Some(owner)));
            if !is_alive.contains_key(&owner) {
                is_alive.insert(owner.clone(), self.liveness(owner.as_deref()).await? == Liveness::Alive);
            }
            ready.unattended.extend(
                parsed::<RunId>(&row, 0).filter(|_| !is_alive[&owner]).map(|id| (id, owned(&row, 2))),
            );
            ready.any_attended |= is_alive[&owner];
        }
        Ok(ready)
    }

    /// Whether the run has something to do, and no process to do it.
    pub async fn is_stranded(&self, run: &LoadedRun) -> Result<bool, Error> {
        Ok(run.status() == Status::Running
            && self.liveness(run.run.state.owner.as_deref()).await? != Liveness::Alive)
    }

    pub(crate) async fn liveness(&self, owner: Option<&str>) -> Result<Liveness, Error> {
        let Some(owner) = owner else { return Ok(Liveness::Gone) };
        Ok(self.journal.liveness(owner).await?)
    }
}
