//! `sleep`: parks on a timer.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use shadow_core::action::{About, Action, Attempt, Failure, Lane, Outcome, ParamProblem, Span, Text};

use crate::written;

const ONE_OF: &str = "`sleep` takes either `for`, a duration, or `until`, a time";

pub(crate) struct Sleep;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SleepParams {
    /// How long, from the step's start: `90s`, `2h`, `3d` or seconds.
    #[serde(rename = "for")]
    span: Option<Span>,
    /// An RFC 3339 time with its zone, such as `2030-01-31T09:00:00+01:00`.
    until: Option<Text>,
}

impl Action for Sleep {
    type Params = SleepParams;

    fn about(&self) -> About {
        About::new("sleep", Lane::Instant, "Wait for a while, or until a time", "none")
    }

    fn check(&self, params: &Map<String, Value>) -> Vec<ParamProblem> {
        let problem = if written::has(params, "for") == written::has(params, "until") {
            Some(ONE_OF.to_owned())
        } else {
            written::plain_text(params, "until").and_then(|until| parse_time(until).err())
        };
        Vec::from_iter(problem.map(|message| ParamProblem::new("until", message)))
    }

    async fn run(&self, params: SleepParams, attempt: &mut Attempt) -> Result<Outcome, Failure> {
        let wake = match (params.span, params.until) {
            (Some(span), None) => attempt.started + span.0,
            (None, Some(until)) => parse_time(&until).map_err(Failure::lasting)?,
            _ => return Err(Failure::lasting(ONE_OF)),
        };
        Ok(Outcome::Sleep(wake))
    }
}

fn parse_time(text: &str) -> Result<DateTime<Utc>, String> {
    let text = text.trim();
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Ok(time.to_utc());
    }
    let without_zone = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"]
        .into_iter()
        .find_map(|format| NaiveDateTime::parse_from_str(&text.replacen(' ', "T", 1), format).ok())
        .or_else(|| Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN)));
    Err(match without_zone {
        Some(time) => {
            format!(
                "`{text}` has no time zone; write `{time:?}Z` for UTC, or an offset, as in `{time:?}+01:00`"
            )
        }
        None => format!("`{text}` is not an RFC 3339 time; write it like `2030-01-31T09:00:00Z`"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_honoured() {
        assert_eq!(
            parse_time("2030-01-31 09:00:00+08:00").unwrap().to_rfc3339(),
            "2030-01-31T01:00:00+00:00"
        );
    }

    #[test]
    fn a_time_without_a_zone_is_refused_with_the_fix() {
        assert!(parse_time("2030-01-31 09:00").unwrap_err().contains("write `2030-01-31T09:00:00Z`"));
        assert!(parse_time("2030-01-31").unwrap_err().contains("write `2030-01-31T00:00:00Z`"));
        assert!(parse_time("tomorrow").unwrap_err().contains("not an RFC 3339 time"));
    }

    #[test]
    fn a_recipe_gives_exactly_one_of_for_and_until() {
        let problems = |params: Value| Sleep.check(params.as_object().unwrap()).len();
        assert_eq!(problems(serde_json::json!({})), 1);
        assert_eq!(problems(serde_json::json!({"for": 1, "until": "{{ due }}"})), 1);
        assert_eq!(problems(serde_json::json!({"until": "2030-01-31"})), 1);
        assert_eq!(problems(serde_json::json!({"until": "{{ due }}"})), 0);
    }
}
