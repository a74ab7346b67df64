//! What can go wrong with a request.

use crate::ids::RunId;
use crate::run::Refusal;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("no {what} has an id that starts or ends with `{given}`")]
    NotFound { what: &'static str, given: String },
    #[error("`{given}` fits more than one {what}: {}", .matches.join(", "))]
    Ambiguous { what: &'static str, given: String, matches: Vec<String> },
    #[error("there is no account `{0}`")]
    NoAccount(String),
    #[error("event {version} of run {run} cannot be read: {problem}")]
    Unreadable { run: RunId, version: u64, problem: String },
    #[error(transparent)]
    Journal(#[from] shadow_journal::Error),
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: std::io::Error },
}

impl Error {
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(std::io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Refused(Refusal::Invalid(format!("this cannot be stored: {error}")))
    }
}
