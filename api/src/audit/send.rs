//! Sending checkpoints to where whoever runs the home cannot change them.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use shadow_core::audit::{Checkpoint, Reread};
use shadow_core::{Engine, draft};

use super::Settings;
use crate::rest::App;

/// How the name of a checkpoint's file ends.
pub(crate) const ENDING: &str = "checkpoint";
const RETRY_AFTER: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) enum Destination {
    Folder(PathBuf),
    Url { url: Url, token: Option<String> },
}

pub(super) fn destinations(settings: &Settings, engine: &Engine) -> Result<Vec<Destination>, String> {
    let mut all = Vec::new();
    if let Some(folder) = &settings.folder {
        if !folder.is_absolute() {
            return Err("`audit.folder` in engine.toml must be an absolute path".into());
        }
        all.push(Destination::Folder(folder.clone()));
    }
    if let Some(url) = &settings.url {
        let url = url.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let token = settings.token_secret.as_deref().map(|name| {
            let unset =
                || format!("`audit.token_secret` in engine.toml names the secret `{name}`, which is not set");
            engine.secret(name).map(String::from).ok_or_else(unset)
        });
        let url = url.ok_or("`audit.url` in engine.toml must be an http or https URL")?;
        all.push(Destination::Url { url, token: token.transpose()? });
    }
    if all.is_empty() && settings.send_every.is_some() {
        return Err("`audit.send_every` in engine.toml needs an `audit.folder` or an `audit.url`".into());
    }
    Ok(all)
}

impl Destination {
    /// Sends one at once, and then whenever the interval has passed and the log has grown.
    pub(super) async fn keep_sending(self, app: Arc<App>, every: Duration) {
        let mut sent = None;
        loop {
            let outcome = async {
                app.supervisor.until_it_leads().await.map_err(|error| error.to_string())?;
                let checkpoint =
                    app.engine.checkpoint(None, Reread::Tail).await.map_err(|error| error.to_string())?;
                if sent.as_ref() != Some(&checkpoint) {
                    self.send(&checkpoint).await?;
                    tracing::info!(size = checkpoint.size, "sent a checkpoint");
                    sent = Some(checkpoint);
                }
                Ok::<_, String>(())
            };
            let outcome =
                outcome.await.inspect_err(|error| tracing::error!(%error, "cannot send a checkpoint"));
            tokio::time::sleep(if outcome.is_ok() { every } else { every.min(RETRY_AFTER) }).await;
        }
    }

    async fn send(&self, checkpoint: &Checkpoint) -> Result<(), String> {
        match self {
            Self::Folder(folder) => {
                let (place, checkpoint) = (folder.clone(), checkpoint.clone());
                let kept = tokio::task::spawn_blocking(move || keep(&place, &checkpoint)).await;
                kept.unwrap_or_else(|cause| Err(cause.into()))
                    .map_err(|cause| format!("{}: {cause}", folder.display()))
            }
            Self::Url { url, token } => {
                // The rest of the URL could hold a token.
                let fault = |what: String| format!("{}: {what}", url.origin().ascii_serialization());
                match post(url, token.as_deref(), checkpoint).await {
                    Ok(status) if status.is_success() => Ok(()),
                    Ok(status) => Err(fault(format!("it answered {status}"))),
                    Err(error) => Err(fault(root_cause(&error.without_url()))),
                }
            }
        }
    }
}

async fn post(
    url: &Url,
    token: Option<&str>,
    checkpoint: &Checkpoint,
) -> reqwest::Result<reqwest::StatusCode> {
    let request = shadow_adapters::client_builder(url).timeout(TIMEOUT).build()?.post(url.clone());
    let request = request.header(CONTENT_TYPE, "text/plain; charset=utf-8").body(checkpoint.note.to_string());
    Ok(token.into_iter().fold(request, |request, token| request.bearer_auth(token)).send().await?.status())
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// A checkpoint that is there is evidence, so it is never replaced.
fn keep(folder: &Path, checkpoint: &Checkpoint) -> io::Result<()> {
    let name = format!("{}-{:012}.{ENDING}", checkpoint.origin.replace('/', "-"), checkpoint.size);
    let (path, text) = (folder.join(&name), checkpoint.note.to_string());
    match fs::read(&path) {
        Ok(there) if there == text.as_bytes() => return Ok(()),
        Ok(_) => return Err(io::Error::other(format!("{name} is there already, and tells another history"))),
        Err(_) => fs::create_dir_all(folder)?,
    }
    let mut draft = draft::create_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft::put_in_place(draft, &path).map(drop)
}
