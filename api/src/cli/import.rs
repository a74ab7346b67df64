//! `import`.

use super::Exit;
use super::context::Context;

#[derive(clap::Subcommand)]
pub(super) enum ImportCommand {
    Shadow,
}

pub(super) async fn import(_: &Context, _: ImportCommand) -> Exit {
    Ok(0)
}
