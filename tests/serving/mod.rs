//! Journeys through `engine serve`.

pub(crate) mod api;
mod chores;
pub(crate) mod harness;
mod import;
mod remote;
mod step_user;
mod workers;
