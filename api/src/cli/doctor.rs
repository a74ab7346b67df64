//! `doctor`: whether this machine and its home are fit for work.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use console::style;
use futures_util::future::join_all;
use serde::Serialize;
use shadow_core::action::Rights;
use shadow_core::{Engine, text};
use shadow_journal::{Location, has_journal};

use super::context::Context;
use super::provisions::Provisions;
use super::{Exit, FAILED, Failure, output};
use crate::config::Config;

/// Other commands wait for ever for a database that is away.
const DATABASE_PATIENCE: Duration = Duration::from_secs(10);
const LITTLE_ROOM_BYTES: u64 = 1 << 30;

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Verdict,
    /// What was found, or what to mend.
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    /// Not everybody needs it, or it works for now.
    Warning,
    Failed,
}

type Findings = Result<Vec<(Verdict, String)>, Failure>;

pub(super) async fn doctor(context: &Context) -> Exit {
    let database = tokio::time::timeout(DATABASE_PATIENCE, database(context)).await.unwrap_or_else(|_| {
        Err(format!("it did not answer within {} seconds", DATABASE_PATIENCE.as_secs()).into())
    });
    let rights = match database {
        Ok(_) if has_journal(&context.home) => super::agents::rights_of_steps(context).await.ok(),
        _ => None,
    };
    let checks = [
        ("configuration", configuration(context).await),
        ("home", home(context)),
        ("database", database),
        ("browser", browser(context).await),
        ("desktop", desktop(context).await),
        ("agents", agents(context, &rights.unwrap_or_default()).await),
    ];
    let mut findings = Vec::new();
    for (check, found) in checks {
        let found = found.unwrap_or_else(|failure| vec![(Verdict::Failed, failure.to_string())]);
        findings.extend(found.into_iter().map(|(status, detail)| Finding { check, status, detail }));
    }
    match context.flags.json {
        true => output::json(&findings)?,
        false => output::print(&output::table(findings.iter().map(row)))?,
    }
    Ok(if findings.iter().any(|finding| finding.status == Verdict::Failed) { FAILED } else { 0 })
}

fn row(finding: &Finding) -> Vec<String> {
    let status = match finding.status {
        Verdict::Ok => style("ok").green(),
        Verdict::Warning => style("warning").yellow(),
        Verdict::Failed => style("failed").red(),
    };
    vec![finding.check.into(), status.to_string(), output::one_line(&finding.detail, 400)]
}

/// Whatever would stop a server from starting. It is tried on a journal in memory, so that nothing is written.
async fn configuration(context: &Context) -> Findings {
    let config = Config::read(&context.home)?;
    config.gateway.terms(&context.home)?.bridge_address()?;
    let mut settings = context.settings()?;
    settings.location = Location::Memory;
    let engine = Engine::open(settings).await?;
    let checked = Provisions::of(&engine, &config, &context.home).await;
    engine.close().await;
    let file = context.home.join("engine.toml");
    let mut found = vec![match file.exists() {
        true => (Verdict::Ok, format!("{} and the environment are sound", file.display())),
        false => (Verdict::Ok, "there is no engine.toml, and the environment is sound".into()),
    }];
    found.extend(checked?.warnings().map(|warning| (Verdict::Warning, warning.into())));
    Ok(found)
}

fn home(context: &Context) -> Findings {
    let (home, shown) = (&*context.home, context.home.display());
    let existing = home.ancestors().find(|folder| folder.exists()).unwrap_or(home);
    let written = tempfile::tempfile_in(existing).and_then(|mut file| {
        file.write_all(&[0; 4096])?;
        file.try_lock().map_err(std::io::Error::from)?;
        file.sync_all()
    });
    written
        .map_err(|error| format!("cannot write, lock and sync a file in {}: {error}", existing.display()))?;
    let state = if existing == home { "can be written" } else { "will be made by the first run" };
    let mut found = vec![(Verdict::Ok, format!("{shown} {state}"))];
    if existing == home && is_open_to_others(home) {
        found.push((Verdict::Warning, format!("other users can enter it; `chmod 700` {shown}")));
    }
    if let Some(free) = free_bytes(existing).filter(|free| *free < LITTLE_ROOM_BYTES) {
        found.push((Verdict::Warning, format!("its disk has only {} free", text::size(free))));
    }
    Ok(found)
}

#[cfg(unix)]
fn is_open_to_others(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|it| std::os::unix::fs::MetadataExt::mode(&it) & 0o077 != 0)
}

#[cfg(unix)]
fn free_bytes(folder: &Path) -> Option<u64> {
    rustix::fs::statvfs(folder).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
fn is_open_to_others(_: &Path) -> bool {
    false
}

#[cfg(not(unix))]
fn free_bytes(_: &Path) -> Option<u64> {
    None
}

async fn database(context: &Context) -> Findings {
    let url = context.postgres_url()?;
    if context.is_in_memory() {
        return Ok(vec![(Verdict::Warning, "`:memory:` keeps nothing once a command ends".into())]);
    }
    if url.is_none() && !has_journal(&context.home) {
        return Ok(vec![(Verdict::Ok, "SQLite, which the first run makes".into())]);
    }
    let engine = context.engine().await?;
    if let Some(cluster) = engine.cluster() {
        cluster.check_blob_store().await.map_err(shadow_core::Error::from)?;
    }
    let place = url.map_or_else(|| "SQLite".into(), |url| url.to_string());
    let events = output::count(engine.newest_position().await? as usize, "event");
    let server = if context.has_server() { "a server is running" } else { "no server is running" };
    let mut found = vec![(Verdict::Ok, format!("{place}, with {events}; {server}"))];
    let stranded = if context.has_server() { 0 } else { engine.stranded_runs().await?.len() };
    if stranded > 0 {
        let (runs, remedy) = (output::count(stranded, "run"), context.command(&["resume"]));
        found.push((Verdict::Warning, format!("no process is seeing to {runs} that could go on: {remedy}")));
    }
    if engine.has_pending_erasure().await? {
        let remedy = context.command(&["audit", "erase", "--pending"]);
        found.push((Verdict::Warning, format!("an erasure is unfinished: {remedy}")));
    }
    found.extend(engine.check_step_user().err().map(|error| (Verdict::Failed, error.to_string())));
    Ok(found)
}

#[cfg(feature = "browser")]
async fn browser(context: &Context) -> Findings {
    let settings = context.config.browser()?;
    Ok(vec![match shadow_adapters::browser::probe(&settings).await {
        Ok(found) => (Verdict::Ok, found),
        Err(fault) if settings.names_a_browser() => (Verdict::Failed, fault),
        Err(fault) => (Verdict::Warning, fault),
    }])
}

#[cfg(feature = "desktop")]
async fn desktop(context: &Context) -> Findings {
    Ok(vec![match shadow_adapters::desktop::status(&context.home, "doctor").await.problem {
        None => (Verdict::Ok, "its windows can be read".into()),
        Some(problem) => (Verdict::Warning, problem),
    }])
}

#[cfg(not(feature = "browser"))]
async fn browser(_: &Context) -> Findings {
    Ok(vec![(Verdict::Warning, "this build leaves the `browser` feature out".into())])
}

#[cfg(not(feature = "desktop"))]
async fn desktop(_: &Context) -> Findings {
    Ok(vec![(Verdict::Warning, "this build leaves the `desktop` feature out".into())])
}

/// The built-in agents exist in every home, so it is no fault that one is not ready.
async fn agents(context: &Context, rights: &Rights) -> Findings {
    let agents = context.config.agents()?;
    let names: Vec<_> = agents.list().into_iter().map(|agent| agent.name).collect();
    let probes = join_all(names.iter().map(|name| agents.probe(name, rights))).await;
    let (mut found, mut unready) = (Vec::new(), Vec::new());
    for (name, probe) in names.iter().zip(probes) {
        match probe {
            Ok(detail) => found.push((Verdict::Ok, format!("{name}: {detail}"))),
            Err(fault) if context.config.agents.has(name) => {
                found.push((Verdict::Failed, format!("{name}: {fault}")))
            }
            Err(_) => unready.push(name.as_str()),
        }
    }
    if !unready.is_empty() {
        let (names, remedy) = (unready.join(", "), context.command(&["agents"]));
        found.push((
            Verdict::Warning,
            format!("not ready, which matters only if you call them: {names}; see {remedy}"),
        ));
    }
    Ok(found)
}
