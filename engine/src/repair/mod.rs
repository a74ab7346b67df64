//! Repair: amending a run in place, or forking a new one from it, without letting either past a gate.

mod amend;
mod diff;
mod fork;
mod gates;
mod refit;
mod standing;
mod weakness;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use shadow_journal::Digest;

pub(crate) use amend::amend;
pub(crate) use fork::{Fork, fork};

use crate::data::Data;
use crate::recipe::Plan;
use crate::run::{Refusal, Run};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Finished work stands.
    Amendment,
    /// Finished work may be done again.
    Fork,
}

/// The recipe and vars that a repair puts in place of a run's own.
#[derive(Clone, Debug)]
pub(crate) struct Revision {
    pub(crate) plan: Arc<Plan>,
    pub(crate) plan_blob: Digest,
    pub(crate) sources: Vec<Digest>,
    pub(crate) recipe_dir: PathBuf,
    pub(crate) vars: Data,
    pub(crate) reason: String,
    /// The `Idempotency-Key` of a fork.
    pub(crate) request: Option<crate::Request>,
}

/// What an amendment or a fork does.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Repair {
    /// How the recipe and vars differ, in sentences.
    pub changes: Vec<String>,
    /// The top-level steps whose results stand.
    pub kept: Vec<String>,
    /// The top-level steps that have yet to run, in whole or in part.
    pub will_run: Vec<String>,
    /// The gates whose approval no longer counts, and that will ask again.
    pub void_approvals: Vec<String>,
    /// Why the change needs a reason, if it does.
    pub needs_reason: Vec<String>,
}

impl Repair {
    fn with_steps_of(mut self, run: &Run) -> Self {
        let ids = run.plan.steps.steps().iter().map(|step| step.id.clone());
        (self.kept, self.will_run) = ids.partition(|id| run.state.instance(id).phase.is_done());
        self
    }

    /// A preview may go without the reason; the repair itself may not.
    pub(crate) fn check_reason(&self, reason: &str) -> Result<(), Refusal> {
        match !self.needs_reason.is_empty() && reason.trim().is_empty() {
            true => Err(Refusal::NeedsReason(self.needs_reason.clone())),
            false => Ok(()),
        }
    }
}
