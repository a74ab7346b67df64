//! The `engine` binary.

mod cli;
mod config;
mod credentials;
mod examples;
mod import;
mod rest;

use std::process::ExitCode;

fn main() -> ExitCode {
    shadow_adapters::guardian::enter_if_called();
    cli::main()
}
