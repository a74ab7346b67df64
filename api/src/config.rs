//! The home, and its `engine.toml`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use shadow_core::{Limits, Secrets, Settings, text};
use shadow_journal::Location;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) limits: Limits,
    jobs: Option<NonZeroUsize>,
    /// Read as any value, since a complaint about a wrong type would quote the secret.
    secrets: BTreeMap<String, toml::Value>,
}

pub(crate) fn home(given: Option<&Path>) -> Result<PathBuf, String> {
    let default = || dirs::data_local_dir().map(|data| data.join("shadow-engine"));
    let home = given.filter(|home| !home.as_os_str().is_empty()).map(Path::to_path_buf).or_else(default);
    let home = home.ok_or("this user has no data folder; name a home with --home or ENGINE_HOME")?;
    std::path::absolute(&home).map_err(|error| format!("cannot find the home {}: {error}", home.display()))
}

impl Config {
    /// A home needs no `engine.toml`.
    pub(crate) fn read(home: &Path) -> Result<Self, String> {
        let path = home.join("engine.toml");
        let bytes = match std::fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(Self::default());
            }
            Err(error) => return Err(format!("cannot read {}: {error}", path.display())),
        };
        let source = text::decode(&bytes).map_err(|error| format!("{}: {error}", path.display()))?;
        // The line itself is not shown, as it may hold a secret.
        let config: Self = toml::from_str(&source).map_err(|error| {
            let before = error.span().and_then(|span| source.get(..span.start)).unwrap_or("");
            format!("{}:{}: {}", path.display(), before.matches('\n').count() + 1, error.message())
        })?;
        match config.secrets.iter().find(|(_, value)| !value.is_str()) {
            Some((name, _)) => {
                Err(format!("{}: the secret `{name}` must be text, in quotes", path.display()))
            }
            None => Ok(config),
        }
    }

    pub(crate) fn settings(
        &self,
        home: &Path,
        database: Option<&str>,
        jobs: Option<NonZeroUsize>,
    ) -> Result<Settings, String> {
        let location = match database {
            None | Some("") => Location::Folder(home.into()),
            Some(":memory:") => Location::Memory,
            Some(_) => {
                return Err(
                    "--database takes `:memory:`; without it, the journal is SQLite in the home".into()
                );
            }
        };
        let mut settings = Settings::new(location, shadow_adapters::actions());
        settings.limits = self.limits.clone();
        settings.jobs = jobs.or(self.jobs).map_or(settings.jobs, usize::from);
        settings.secrets = Secrets::from_env();
        for (name, value) in &self.secrets {
            settings.secrets.add_missing(name, value.as_str().unwrap_or_default());
        }
        Ok(settings)
    }
}
