//! The `engine` binary as its users meet it, one module for each journey.
//!
//! Tests marked `ignore` need outside programs, root or the public test data; `.ci/run` runs them too.
#![cfg(unix)]

mod support;

// Running recipes.
mod first_steps;

// People, and repair.
mod sign_off;
