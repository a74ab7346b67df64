//! `file.write`: replaces a file in one act, so that a crash leaves the old content or the new.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use shadow_core::action::{About, Action, Attempt, Failure, Lane, Outcome, Text};
use shadow_core::{draft, text};

use super::{Format, blocking, cannot, csv, require_plain_file};

const MAX_LINKS: usize = 40;

pub(crate) struct WriteFile;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WriteParams {
    /// The file. Missing folders are made.
    path: Text,
    /// What to write. For CSV, a list of maps or a list of lists.
    content: Value,
    /// `text` (the default), `json` or `csv`.
    #[serde(default)]
    format: Format,
}

impl Action for WriteFile {
    type Params = WriteParams;

    fn about(&self) -> About {
        About::new("file.write", Lane::Io, "Write a text, JSON or CSV file", "the path")
    }

    async fn run(&self, params: WriteParams, attempt: &mut Attempt) -> Result<Outcome, Failure> {
        let dir = attempt.dir.clone();
        blocking(&attempt.rights, move |_| write(&dir, params)).await
    }
}

fn write(dir: &Path, params: WriteParams) -> Result<Value, Failure> {
    if params.path.is_empty() || params.path.ends_with(std::path::is_separator) {
        return Err(Failure::lasting(format!("the path `{}` lacks a file name", &*params.path)));
    }
    let content = match params.format {
        Format::Text => text::of(&params.content),
        Format::Json => format!("{:#}\n", params.content).into(),
        Format::Csv => csv::write(&params.content).map_err(Failure::lasting)?.into(),
    };
    let path = dir.join(&*params.path);
    replace(&path, content.as_bytes()).map_err(|error| cannot("write", &path, &error))?;
    Ok(Value::String(params.path.0))
}

pub(crate) fn replace(path: &Path, mut content: impl Read) -> io::Result<()> {
    let permissions = match fs::metadata(path) {
        Ok(old) => require_plain_file(&old).map(|()| Some(old.permissions()))?,
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let path = follow_links(path);
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    let new_folders = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(folder)?;

    let mut draft = draft::create_in(folder)?;
    if let Some(permissions) = permissions {
        draft.as_file().set_permissions(permissions)?;
    }
    io::copy(&mut content, draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft::put_in_place(draft, &path)?;
    folder.ancestors().take(new_folders + 1).try_for_each(sync_folder)
}

/// The file that a link leads to, whether or not it exists yet.
fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    path
}

/// Makes a folder's entries durable, where the system lets a folder be opened and synced.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::PermissionDenied | ErrorKind::InvalidInput | ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn write_in(dir: &Path, params: Value) -> Result<Value, String> {
        write(dir, serde_json::from_value(params).unwrap()).map_err(|failure| failure.message)
    }

    #[test]
    fn folders_are_made_and_no_draft_is_left() {
        let dir = tempfile::tempdir().unwrap();
        let output =
            write_in(dir.path(), json!({"path": "a/b/c.json", "content": {"n": 1}, "format": "json"}));
        assert_eq!(output, Ok(json!("a/b/c.json")));
        assert_eq!(fs::read_to_string(dir.path().join("a/b/c.json")).unwrap(), "{\n  \"n\": 1\n}\n");
        assert_eq!(fs::read_dir(dir.path().join("a/b")).unwrap().count(), 1);
        assert!(
            write_in(dir.path(), json!({"path": "a", "content": ""}))
                .unwrap_err()
                .ends_with("it is a folder")
        );
    }

    #[cfg(unix)]
    #[test]
    fn a_link_is_written_through_and_permissions_are_kept() {
        use std::os::unix::fs::{PermissionsExt, symlink};

        let dir = tempfile::tempdir().unwrap();
        let (link, target) = (dir.path().join("link"), dir.path().join("target"));
        symlink("target", &link).unwrap();
        write_in(dir.path(), json!({"path": "link", "content": "old"})).unwrap();
        fs::set_permissions(&target, fs::Permissions::from_mode(0o750)).unwrap();

        write_in(dir.path(), json!({"path": "link", "content": "new"})).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&target).unwrap(), "new");
        assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o750);
    }
}
