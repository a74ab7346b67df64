//! `record`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::json;
use shadow_adapters::browser::{Draft, Recorder};

use super::context::Context;
use super::output::{self, count};
use super::{Exit, Failure};

#[derive(clap::Args)]
pub(super) struct RecordArgs {
    /// The page to start on
    url: String,
    /// Where to write the recipe
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
    /// Let a program work the page over the DevTools protocol, on this port of 127.0.0.1. Then no display is needed
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    debugging_port: Option<u16>,
}

pub(super) async fn record(context: &Context, args: RecordArgs) -> Exit {
    let (out, interrupt) = (&args.out, context.interrupt());
    if out.exists() && !args.force {
        return Err(format!("{} exists; name another file, or add --force", out.display()).into());
    }
    draft_beside(out).map_err(|error| cannot_write(out, &error))?;
    let (settings, policy) = (context.config.browser()?, context.config.policy()?);
    let opening = Recorder::open(&settings, &policy, &args.url, args.debugging_port);
    let Some(opened) = interrupt.run_until_cancelled(opening).await else { return Ok(super::INTERRUPTED) };
    let mut recorder = opened?;
    recorder.warning().into_iter().for_each(output::warning);
    output::note("Recording. Work the page, then close the window or press Ctrl-C here.");
    // After each act, so that nothing is lost however this ends.
    while save(recorder.draft(), out).is_ok()
        && interrupt.run_until_cancelled(recorder.next()).await == Some(true)
    {}
    let draft = recorder.close().await;
    save(&draft, out).map_err(|error| cannot_write(out, &error))?;
    report(context, &draft, out)
}

fn report(context: &Context, draft: &Draft, out: &Path) -> Exit {
    let (secrets, hosts) = (draft.secrets(), draft.unlisted_hosts());
    if context.flags.json {
        output::json(
            &json!({"path": out, "steps": draft.step_count(), "secrets": secrets, "unlisted_hosts": hosts}),
        )?;
        return Ok(0);
    }
    let run = context.command(&["run", &out.to_string_lossy()]);
    output::print(&format!(
        "Wrote {} to {}. To replay them: {run}",
        count(draft.step_count(), "step"),
        out.display()
    ))?;
    for secret in secrets {
        output::note(&format!("It needs a secret: set ENGINE_SECRET_{secret}."));
    }
    if !hosts.is_empty() {
        output::note(&format!(
            "Add {} to `policy.allowed_domains` or ALLOWED_DOMAINS first.",
            hosts.join(", ")
        ));
    }
    Ok(0)
}

fn draft_beside(out: &Path) -> io::Result<tempfile::NamedTempFile> {
    let out = std::path::absolute(out)?;
    let folder = out.parent().filter(|_| !out.is_dir()).ok_or(io::ErrorKind::IsADirectory)?;
    shadow_core::draft::create_in(folder)
}

fn save(draft: &Draft, out: &Path) -> io::Result<()> {
    let mut file = draft_beside(out)?;
    file.write_all(draft.to_yaml(&out.file_stem().unwrap_or_default().to_string_lossy()).as_bytes())?;
    shadow_core::draft::put_in_place(file, out).map(drop)
}

fn cannot_write(out: &Path, error: &io::Error) -> Failure {
    format!("cannot write {}: {error}", out.display()).into()
}
