//! A task's own temporary folder: what a doer is given, and what it leaves.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value, json};
use shadow_core::text;
use shadow_core::view::TaskView;
use tempfile::TempDir;

use super::OutputFile;
use super::names::Names;

const PREFIX: &str = "engine-task-";
const LOCK: &str = "lock";
const FIELDS_BYTES: u64 = 2 * 1024 * 1024;
/// Each is open during the upload. The server's own limit is usually far lower.
const MOST_OUTPUT_FILES: usize = 200;

/// It is deleted when dropped.
pub(super) struct TaskFolder {
    /// Held for as long as any process of the task lives.
    pub(super) lock: Arc<File>,
    root: TempDir,
    upstream_paths: Vec<PathBuf>,
}

impl TaskFolder {
    pub(super) fn create(task: &TaskView) -> io::Result<Self> {
        let mut root = tempfile::Builder::new();
        #[cfg(unix)]
        root.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let root = root.prefix(PREFIX).tempdir()?;
        // It gets its name once it is locked, or a worker that is starting could find the folder abandoned.
        let lock = tempfile::NamedTempFile::new_in(&root)?;
        lock.as_file().lock()?;
        let lock = Arc::new(lock.persist(root.path().join(LOCK))?);
        let mut folder = Self { lock, root, upstream_paths: Vec::new() };

        let (mut names, mut files) = (Names::default(), Vec::new());
        for file in &task.files {
            let path = names.give(&file.name);
            folder.upstream_paths.push(folder.work().join(&path));
            files.push(json!({"name": file.name, "path": path, "size": file.size, "sha256": file.sha256}));
        }
        let summary = &task.summary;
        let description = json!({
            "id": summary.id, "run_id": summary.run_id, "step": summary.step, "round": task.round,
            "title": summary.title, "role": summary.role, "deadline": summary.deadline,
            "brief": task.brief, "feedback": task.feedback,
            "form": task.form, "required_fields": task.required_fields, "files": files,
        });
        fs::create_dir(folder.work())?;
        fs::create_dir(folder.output())?;
        fs::write(folder.brief(), &task.brief)?;
        fs::write(folder.description(), format!("{description:#}\n"))?;
        Ok(folder)
    }

    /// It starts with the upstream files and nothing else, so their names clash with none of ours.
    pub(super) fn work(&self) -> PathBuf {
        self.root.path().join("work")
    }

    pub(super) fn output(&self) -> PathBuf {
        self.root.path().join("output")
    }

    pub(super) fn brief(&self) -> PathBuf {
        self.root.path().join("brief.md")
    }

    pub(super) fn description(&self) -> PathBuf {
        self.root.path().join("task.json")
    }

    pub(super) fn fields(&self) -> PathBuf {
        self.root.path().join("fields.json")
    }

    /// Where each of the task's files belongs, in their order.
    pub(super) fn upstream_paths(&self) -> &[PathBuf] {
        &self.upstream_paths
    }

    pub(super) fn read_fields(&self) -> Result<Map<String, Value>, String> {
        let read = || {
            let mut bytes = Vec::new();
            open_plain(&self.fields())?.take(FIELDS_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
        };
        let bytes = match read() {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Map::new()),
            Err(error) => return Err(format!("cannot read ENGINE_FIELDS_FILE: {error}")),
        };
        if bytes.len() as u64 > FIELDS_BYTES {
            return Err(format!("ENGINE_FIELDS_FILE is over {}", text::size(FIELDS_BYTES)));
        }
        let fields = text::decode(&bytes)
            .and_then(|json| serde_json::from_str(&json).map_err(|error| error.to_string()));
        fields.map_err(|error| format!("ENGINE_FIELDS_FILE does not hold a JSON object: {error}"))
    }

    /// Those in subfolders too, by name.
    pub(super) fn output_files(&self) -> Result<Vec<OutputFile>, String> {
        let (mut files, mut folders) = (Vec::new(), vec![(self.output(), String::new())]);
        let unlisted = |error| format!("cannot list ENGINE_OUTPUT_DIR: {error}");
        while let Some((folder, prefix)) = folders.pop() {
            for entry in folder.read_dir().map_err(unlisted)? {
                let entry = entry.map_err(unlisted)?;
                let name = entry.file_name().to_string_lossy().replace(char::is_control, "_");
                let (name, path) = (format!("{prefix}{name}"), entry.path());
                if entry.file_type().map_err(unlisted)?.is_dir() {
                    folders.push((path, format!("{name}/")));
                    continue;
                }
                if files.len() == MOST_OUTPUT_FILES {
                    return Err(format!("ENGINE_OUTPUT_DIR holds more than {MOST_OUTPUT_FILES} files"));
                }
                let metadata = open_plain(&path).and_then(|file| file.metadata());
                let size = metadata.map_err(|error| format!("cannot attach `{name}`: {error}"))?.len();
                files.push(OutputFile { name, path, size });
            }
        }
        files.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(files)
    }
}

/// Opening a named pipe would wait for ever.
fn open_plain(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::other("it is not a plain file"))
    }
}

/// Deletes the folders that killed workers left.
pub(super) fn remove_abandoned() {
    for entry in std::env::temp_dir().read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && open_plain(&entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}
