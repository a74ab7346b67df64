//! `import`.

use std::path::PathBuf;

use serde_json::json;
use shadow_core::shadow::{ImportCount, ImportReport};

use super::context::Context;
use super::{Exit, FAILED, output};
use crate::config::setting;

#[derive(clap::Subcommand)]
pub(super) enum ImportCommand {
    /// Import the users, tasks, files and audit log of OpenOPC Shadow Adapter. Repeating it adds nothing twice
    Shadow {
        /// Its `shadow_tasks.db`, which is only read
        #[arg(value_name = "DB")]
        source: PathBuf,
        /// Its uploads [default: SHADOW_UPLOAD_DIR, else `shadow_uploads` beside DB]
        #[arg(long, value_name = "DIR")]
        uploads: Option<PathBuf>,
        /// Say what would be imported, and record nothing
        #[arg(long)]
        dry_run: bool,
    },
}

pub(super) async fn import(context: &Context, command: ImportCommand) -> Exit {
    let ImportCommand::Shadow { source, uploads, dry_run } = command;
    let mut data = crate::import::read(&source).await?;
    data.uploads = match uploads {
        Some(given) if !given.is_dir() => {
            return Err(format!("--uploads names {}, which is not a folder", given.display()).into());
        }
        Some(given) => given,
        None => setting("SHADOW_UPLOAD_DIR")?.unwrap_or_else(|| source.with_file_name("shadow_uploads")),
    };
    // Making an actor for the caller now could take the name of a user who is about to be imported.
    let caller = context.onlooker().await?;
    let report = context.engine().await?.import_shadow(&caller, &data, dry_run).await?;
    if context.flags.json {
        let mut shown = json!(report);
        shown["dry_run"] = json!(dry_run);
        output::json(&shown)?;
    } else {
        print(&report, dry_run)?;
    }
    Ok(if report.has_losses() { FAILED } else { 0 })
}

fn print(report: &ImportReport, is_dry_run: bool) -> std::io::Result<()> {
    for note in &report.notes {
        let show = if note.is_loss { output::error } else { output::warning };
        show(&format!("{}: {}", note.subject, note.message));
    }
    let row = |(name, count): (&str, ImportCount)| {
        let numbers = [count.added, count.already_here, count.left_out].map(|number| number.to_string());
        [name.to_string()].into_iter().chain(numbers).collect()
    };
    let counts = [
        ("users", report.users),
        ("tasks", report.tasks),
        ("audit entries", report.audit_entries),
        ("files", report.files),
    ];
    let heading =
        output::heading(&["", if is_dry_run { "TO ADD" } else { "ADDED" }, "ALREADY HERE", "LEFT OUT"]);
    output::print(&output::table([heading].into_iter().chain(counts.map(row))))?;
    let statuses: Vec<_> =
        report.statuses.iter().map(|(status, count)| format!("{count} {status}")).collect();
    if !statuses.is_empty() {
        output::print(&format!("tasks by status: {}", statuses.join(", ")))?;
    }
    if is_dry_run {
        output::note("This was a dry run, and nothing was recorded.");
    }
    Ok(())
}
