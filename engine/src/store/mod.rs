//! Runs in the journal: loading them, appending to them, and the tables that list them.

mod actors;
mod lists;
mod loaded;
mod projection;

pub use lists::{RunFilter, TaskFilter};
pub use loaded::LoadedRun;

pub(crate) use loaded::{Decision, appendix, decode};
pub(crate) use projection::{Tables, key_hold};
