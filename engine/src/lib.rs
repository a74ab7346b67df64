//! Recipes, the run and task state machine, and the driver that performs its effects.
//!
//! A door opens an [`Engine`], turns a request into one of its calls, and shows a [`view`] of the result.
//! `docs/architecture.md` has the map.

pub mod account;
pub mod action;
pub mod audit;
pub mod call;
pub mod erasure;
pub mod errand;
pub mod notice;
pub mod policy;
pub mod recipe;
pub mod redact;
pub mod robot;
pub mod shadow;
pub mod text;
pub mod trigger;
pub mod view;

mod actor;
mod data;
mod driver;
mod engine;
mod error;
mod form;
mod ids;
mod limits;
mod repair;
mod request;
mod run;
mod secret;
mod status;
mod store;
mod task;
mod template;
mod time;

pub use actor::{Caller, Door, Identity, Known};
pub use engine::{
    Assignment, Attachment, Change, Drive, Engine, NodeStatus, NodeView, OneStep, Settings, Start,
    Submission, Supervisor, TaskAct,
};
pub use error::Error;
pub use ids::{RunId, TaskId};
pub use limits::Limits;
pub use repair::Repair;
pub use request::Request;
pub use run::{FileRef, Refusal, Verdict};
pub use secret::Secrets;
#[doc(hidden)]
pub use shadow_journal::draft;
pub use status::{Status, TaskStatus};
pub use store::{LoadedRun, RunFilter, TaskFilter, browse, inbox};
