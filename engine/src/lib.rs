//! Recipes, the run and task state machine, and the driver that performs its effects.

pub mod action;
pub mod recipe;
pub mod text;

mod data;
mod form;
mod limits;
mod secret;
mod template;

pub use limits::Limits;
pub use secret::Secrets;
