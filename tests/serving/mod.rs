//! Journeys through `engine serve`.

mod api;
mod harness;
mod import;
mod remote;
mod step_user;
mod workers;
