//! The `engine` binary.

mod agents;
mod audit;
mod cli;
mod cluster;
mod config;
mod credentials;
mod drawing;
mod examples;
mod gateway;
mod import;
#[cfg(target_os = "linux")]
mod init;
mod mcp;
mod memory;
mod notify;
mod policy;
mod portal;
mod rest;
mod retention;
mod triggers;

use std::process::ExitCode;

fn main() -> ExitCode {
    shadow_adapters::guardian::enter_if_called();
    #[cfg(target_os = "linux")]
    if let Some(code) = init::supervise_if_first() {
        return code;
    }
    cli::main()
}
