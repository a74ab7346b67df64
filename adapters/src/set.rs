//! `set`: gives a value a name.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use shadow_core::action::{About, Action, Attempt, Failure, Lane, Outcome};

pub(crate) struct Set;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SetParams {
    /// Any value. Later steps read it as `steps.ID.output`.
    value: Value,
}

impl Action for Set {
    type Params = SetParams;

    fn about(&self) -> About {
        About::new("set", Lane::Instant, "Compute a value for later steps", "the value")
    }

    async fn run(&self, params: SetParams, _: &mut Attempt) -> Result<Outcome, Failure> {
        Ok(Outcome::Done(params.value))
    }
}
