//! A start that is recorded by its driver's first append, so that the run's first steps wait for one sync and not two.

use std::sync::Arc;

use shadow_journal::{Head, NewEvent};
use tokio::sync::oneshot;

use super::Supervisor;
use super::start::check_may_start;
use crate::recipe::Recipe;
use crate::store::{LoadedRun, PinnedRecipe};
use crate::{Caller, Error, RunId, Start};

/// The first events of a run. Dropping this says that they were not recorded.
pub(crate) struct Opening {
    pub(crate) events: Vec<NewEvent>,
    pub(crate) recipe: Arc<PinnedRecipe>,
    /// Gets the run as the append left it, or an error after which the append may have landed.
    pub(crate) outcome: oneshot::Sender<Result<LoadedRun, shadow_journal::Error>>,
}

impl Supervisor {
    /// [`crate::Engine::start`], then [`Self::carry_on_and_return`]. A repeat of a request stores its recipe again,
    /// which must therefore hold nothing that an erasure may have taken.
    pub async fn start_and_carry_on(
        &self,
        caller: &Caller,
        recipe: &Recipe,
        start: Start,
    ) -> Result<(LoadedRun, oneshot::Receiver<LoadedRun>), Error> {
        check_may_start(caller, &start)?;
        if let Some((run, opening, outcome)) = self.draft_opening(caller, recipe, &start).await {
            let driven = self.open(run, opening);
            if let Ok(outcome) = outcome.await {
                return Ok((outcome?, driven));
            }
        }
        // This way finds an earlier run with the same key, and says what else was wrong.
        let start = Start { id: RunId(uuid::Uuid::now_v7()), ..start };
        let run = Box::pin(self.engine.start(caller, recipe, start)).await?;
        let driven = self.carry_on_and_return(&run);
        Ok((run, driven))
    }

    /// None for a run that must be in the journal before its first step: to queue, to pass to another node, or to
    /// commit with the events of other streams.
    async fn draft_opening(
        &self,
        caller: &Caller,
        recipe: &Recipe,
        start: &Start,
    ) -> Option<(LoadedRun, Opening, oneshot::Receiver<Result<LoadedRun, shadow_journal::Error>>)> {
        let engine = &self.engine;
        let may_pass_on = engine.cluster().is_some() && recipe.plan.needs_a_machine(engine.actions());
        if may_pass_on || recipe.plan.concurrency.is_some() || !start.elsewhere.is_empty() {
            return None;
        }
        let (run, records, recipe) = engine.draft_start(caller, recipe, start).await.ok()?;
        let events = engine.appendix(start.id, Head::EMPTY, &records).ok()?.events;
        let (outcome, heard) = oneshot::channel();
        Some((LoadedRun { run, head: Head::EMPTY }, Opening { events, recipe, outcome }, heard))
    }
}
