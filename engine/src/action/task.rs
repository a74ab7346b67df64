//! `human` and `shadow`: the actions that park on a task.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{About, Action, Attempt, Failure, Lane, Outcome, Span, Text};

/// The parameters of a `human` or `shadow` step.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskParams {
    /// One line for the inbox. Default: the step's id.
    pub(crate) title: Option<Text>,
    /// What to do, in Markdown.
    pub(crate) brief: Option<Text>,
    /// Lower comes first. Default: 5.
    #[serde(default, deserialize_with = "whole_number")]
    pub(crate) priority: Option<i32>,
    /// Only holders of this role may act.
    pub(crate) role: Option<Text>,
    /// Only this person may act.
    pub(crate) assignee: Option<Text>,
    /// Field names and their JSON Schemas. A field is required unless it has a `default` or `required: false`.
    #[serde(default)]
    pub(crate) form: IndexMap<String, Value>,
    /// How many different people must approve. Default: 1.
    #[schemars(range(min = 1))]
    #[serde(default, deserialize_with = "whole_number")]
    pub(crate) quorum: Option<u32>,
    /// `starter` or step ids: whoever started the run, or submitted that step, may not act.
    #[serde(default)]
    #[schemars(extend("x-literal" = true, "x-one-or-many" = true))]
    pub(crate) exclude: Vec<String>,
    /// The earlier steps that this task may send back.
    #[serde(default)]
    #[schemars(extend("x-literal" = true, "x-one-or-many" = true))]
    pub(crate) rework: Vec<String>,
    /// How often it may send work back. Default: 5.
    #[serde(default, deserialize_with = "whole_number")]
    pub(crate) max_rework: Option<u32>,
    /// How long the task may stay open.
    pub(crate) deadline: Option<Span>,
    /// At the deadline: `fail` (the default) or `{escalate: ROLE}`.
    pub(crate) on_deadline: Option<OnDeadline>,
    /// A rejection or an expiry skips the step, and does not fail it.
    #[serde(default)]
    #[schemars(extend("x-literal" = true))]
    pub(crate) optional: bool,
}

/// A template may give a number as text, as it does for a CSV cell.
fn whole_number<'de, D: Deserializer<'de>, N: std::str::FromStr>(from: D) -> Result<Option<N>, D::Error> {
    let unfit = |text: &str| serde::de::Error::custom(format!("`{text}` is not a whole number in range"));
    Option::<Text>::deserialize(from)?.map(|text| text.trim().parse().map_err(|_| unfit(&text))).transpose()
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum OnDeadline {
    Fail,
    Escalate(Text),
}

/// Who or what a task is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TaskKind {
    /// People only.
    Human,
    /// People, or a worker daemon.
    Shadow,
    /// A person's approval of one step's rendered parameters.
    Hitl,
}

impl TaskKind {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Human => "human",
            Self::Shadow => "shadow",
            Self::Hitl => "hitl",
        }
    }
}

pub(super) struct AskFor(pub(super) TaskKind);

impl Action for AskFor {
    type Params = TaskParams;

    fn about(&self) -> About {
        let (name, summary) = match self.0 {
            TaskKind::Shadow => ("shadow", "Park until a person or a worker answers a task"),
            TaskKind::Human | TaskKind::Hitl => ("human", "Park until a person answers a task"),
        };
        About::new(name, Lane::Instant, summary, "{text, data, files, by}")
    }

    async fn run(&self, params: TaskParams, _: &mut Attempt) -> Result<Outcome, Failure> {
        Ok(Outcome::Task(Box::new(params)))
    }
}
