//! `mcp install`: adding this server to the file that a client reads.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde_json::json;
use shadow_core::{draft, text};

use super::entry::{Entry, Format};
use crate::cli::context::Context;
use crate::cli::{Exit, output};
use crate::config::setting;

const BOM: &str = "\u{feff}";

#[derive(clap::Args)]
pub(super) struct InstallArgs {
    client: Client,
    /// Print the entry, and write nothing
    #[arg(long)]
    print: bool,
    /// Set it up for this project's folder only
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Client {
    /// Claude Code
    Claude,
    Cursor,
    Codex,
    Workbuddy,
}

impl Client {
    fn file(self, project: Option<PathBuf>) -> Result<PathBuf, String> {
        let own_folder = match (self, &project) {
            (Self::Claude, None) => {
                setting::<PathBuf>("CLAUDE_CONFIG_DIR")?.map(|it| it.join(".claude.json"))
            }
            (Self::Codex, None) => setting::<PathBuf>("CODEX_HOME")?.map(|it| it.join("config.toml")),
            _ => None,
        };
        let name = match self {
            Self::Claude if project.is_some() => ".mcp.json",
            Self::Claude => ".claude.json",
            Self::Cursor => ".cursor/mcp.json",
            Self::Codex => ".codex/config.toml",
            Self::Workbuddy => ".workbuddy/mcp.json",
        };
        if let Some(project) = project.as_ref().filter(|project| !project.is_dir()) {
            return Err(format!("{} is not a folder", project.display()));
        }
        let file = own_folder.or_else(|| Some(project.or_else(dirs::home_dir)?.join(name)));
        file.ok_or_else(|| "this user has no home folder; use --print".into())
    }

    fn format(self) -> Format {
        if matches!(self, Self::Codex) { Format::Toml } else { Format::Json }
    }
}

pub(super) fn install(context: &Context, args: InstallArgs, recipes: Option<PathBuf>) -> Exit {
    let (entry, format) = (entry(context, recipes)?, args.client.format());
    let path = args.client.file(args.project)?;
    let alone = entry.merged_into("", format)?;
    let is_changed = !args.print && update(&path, &entry, format)?;
    if context.flags.json {
        output::json(&json!({"path": path, "changed": is_changed, "entry": alone}))?;
    } else if args.print {
        output::note(&format!("For {}:", path.display()));
        output::print(&alone)?;
    } else if is_changed {
        output::print(&format!("Set up in {}. Restart the client to use it.", path.display()))?;
    } else {
        output::print(&format!("Already set up in {}.", path.display()))?;
    }
    Ok(0)
}

/// Whole paths, since a client starts its servers in any folder, and with little of the environment.
fn entry(context: &Context, recipes: Option<PathBuf>) -> Result<Entry, String> {
    let text = |path: &Path| {
        path.to_str().map(String::from).ok_or_else(|| format!("{} is not valid Unicode", path.display()))
    };
    let program = std::env::current_exe().map_err(|error| format!("cannot find this program: {error}"))?;
    let mut entry = Entry { command: text(&program)?, flags: Vec::new(), default_home: text(&context.home)? };
    if context.flags.home.is_some() || setting::<String>("ENGINE_HOME")?.is_some() {
        entry.flags.push(("--home", entry.default_home.clone()));
    }
    if let Some(folder) = crate::mcp::recipes_folder(recipes)? {
        entry.flags.push(("--recipes", text(&folder)?));
    }
    match context.postgres_url()? {
        Some(url) if url.has_password() => {
            output::warning("no password is written, so put ENGINE_DATABASE in the entry's `env` yourself");
        }
        url => entry.flags.extend(url.map(|url| ("--database", url.to_string()))),
    }
    entry.flags.extend(context.flags.actor.iter().map(|name| ("--as", name.clone())));
    entry.flags.extend(context.flags.roles.iter().map(|role| ("--role", role.clone())));
    Ok(entry)
}

/// Says whether the file had to change.
fn update(path: &Path, entry: &Entry, format: Format) -> Result<bool, String> {
    let untouched = |why: String| format!("{} is left as it was: {why}", path.display());
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|error| untouched(error.to_string()))?,
    };
    let old = text::decode(&bytes).map_err(untouched)?;
    let mut new = entry.merged_into(&old, format).map_err(untouched)?;
    if old.contains("\r\n") && old.matches("\r\n").count() == old.matches('\n').count() {
        new = new.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    if bytes.starts_with(BOM.as_bytes()) {
        new.insert_str(0, BOM);
    }
    if new.as_bytes() == bytes {
        return Ok(false);
    }
    replace(path, new.as_bytes()).map(|()| true).map_err(|error| untouched(error.to_string()))
}

/// All at once, through a link, and with the old file's owner and permissions.
fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let path = if path.is_symlink() { path.canonicalize()? } else { std::path::absolute(path)? };
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    if let Ok(old) = path.metadata() {
        if old.permissions().readonly() {
            return Err(std::io::Error::other("it is read-only"));
        }
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            _ = std::os::unix::fs::fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft::put_in_place(draft, &path).map(drop)
}
