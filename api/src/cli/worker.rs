//! `worker`.

use super::Exit;
use super::context::Context;

#[derive(clap::Args)]
pub(super) struct WorkerArgs {}

pub(super) async fn work(_: &Context, _: WorkerArgs) -> Exit {
    Ok(0)
}
