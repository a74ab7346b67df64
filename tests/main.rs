//! The `engine` binary as its users meet it, one module for each journey.
//!
//! Tests marked `ignore` need outside programs, root or the public test data; `.ci/run` runs them too.
#![cfg(unix)]

mod support;

mod first_steps;

mod people;
