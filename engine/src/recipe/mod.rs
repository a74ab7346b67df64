//! Recipes: from a YAML file to a checked [`Plan`].

mod graph;
mod plan;

pub use graph::Graph;
pub use plan::{Plan, Step};

pub(crate) use plan::{Body, Call, Include, OnCrash, OnError, Reads, Repeat};
