//! A run's deliverables: keeping them as blobs, putting back missing ones, and checking that none changed.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};
use shadow_journal::Digest;

use super::perform::Workshop;
use crate::action::{Reporter, Rights};
use crate::policy::real_path;
use crate::run::{FileRef, Refusal, Run, State, latest_files};
use crate::task::files_awaiting_use;
use crate::time::Time;
use crate::{Engine, Error, draft};

impl Engine {
    /// Refuses to go on with a file that is no longer the one that was signed for.
    pub(crate) async fn check_signed_files(&self, run: &Run) -> Result<(), Error> {
        let signed = files_awaiting_use(run, &self.shared.actions);
        if signed.is_empty() {
            return Ok(());
        }
        let workshop = self.idle_workshop(run).await?;
        for (gate, file) in signed {
            let verified = workshop.verify(&[file]).await;
            verified.map_err(|problem| Refusal::SignedFileChanged { gate: gate.to_string(), problem })?;
        }
        Ok(())
    }

    /// A run that comes from another node may have been here before, and have kept newer files since. A file that
    /// was changed after it was kept is left alone, as on a folder that the nodes share.
    pub(crate) async fn refresh_files(&self, run: &Run) -> Result<(), Error> {
        let (state, Some(cluster)) = (&run.state, self.cluster()) else { return Ok(()) };
        let was_here = state.last_owner.as_deref().is_some_and(|owner| cluster.is_of_this_home(owner));
        if was_here || !state.has_files || self.fresh_folder(&state.dir).is_none() {
            return Ok(());
        }
        let (workshop, mut kept) = (self.idle_workshop(run).await?, HashMap::new());
        for instance in state.instances.values() {
            for file in &instance.files {
                let time = kept.entry((&file.name, file.sha256)).or_insert(instance.files_time);
                *time = instance.files_time.max(*time);
            }
        }
        for file in latest_files(state.instances.values()) {
            let path = workshop.dir.join(file.place());
            let changed = path.symlink_metadata().and_then(|found| found.modified()).ok().map(Time::from);
            let is_older = changed
                .zip(kept.get(&(&file.name, file.sha256)))
                .is_some_and(|(changed, kept)| changed < *kept);
            if is_older && !has_hash(&workshop.rights_over(&file), &path, &file.sha256).await {
                workshop.restore(&file).await?;
            }
        }
        Ok(())
    }

    async fn idle_workshop(&self, run: &Run) -> Result<Workshop, Error> {
        Workshop::new(self, run, Reporter(tokio::sync::mpsc::unbounded_channel().0)).await
    }
}

impl Workshop {
    pub(super) async fn keep(&self, patterns: Vec<String>, lenient: bool) -> Result<Vec<FileRef>, String> {
        let dir = self.dir.clone();
        let paths = self.rights.work(move |_| find(&dir, &patterns, lenient)).await;
        let mut files = Vec::new();
        for path in paths.map_err(|error| error.to_string())?.map_err(|error| format!("`files`: {error}"))? {
            let name = path.strip_prefix(&self.dir).unwrap_or(&path).components().collect::<PathBuf>();
            let name = name
                .to_str()
                .ok_or_else(|| format!("`files`: the name of {} is not UTF-8", name.display()))?;
            let pinned = self.rights.work(move |rights| rights.pin(&path)).await.flatten();
            let pinned = pinned.map_err(|error| format!("`files`: cannot read `{name}`: {error}"))?;
            let kept = self.shelf.put_file(pinned.path()).await;
            let (sha256, size) = kept.map_err(|error| format!("`files`: {error}"))?;
            files.push(FileRef { name: crate::text::with_slashes(name), sha256, size, path: None });
        }
        Ok(files)
    }

    pub(super) async fn restore_missing(&self, state: &State) -> Result<(), Error> {
        if state.has_files && self.dir.is_dir() {
            for file in latest_files(state.instances.values()) {
                Box::pin(self.restore_if_missing(&file)).await?;
            }
        }
        Ok(())
    }

    /// What was attached before `step_user` was set lies in the home, where no step can have put a link.
    fn rights_over(&self, file: &FileRef) -> Rights {
        let is_in_home = |path: &String| Path::new(path).starts_with(self.engine.folder());
        if file.path.as_ref().is_some_and(is_in_home) { Rights::default() } else { self.rights.clone() }
    }

    async fn restore_if_missing(&self, file: &FileRef) -> Result<(), Error> {
        if self.dir.join(file.place()).symlink_metadata().is_ok() { Ok(()) } else { self.restore(file).await }
    }

    /// Later steps that run here find a worker's files as they would those of any step.
    pub(super) async fn place(&self, files: &[FileRef]) -> Result<(), String> {
        for file in files {
            let unplaced = |why: String| format!("`files`: the worker's `{}` has no place: {why}", file.name);
            let path = self.dir.join(file.place());
            if file.path.is_none() {
                self.check_leads_inside(&path).map_err(|error| unplaced(error.to_string()))?;
            }
            if !has_hash(&self.rights_over(file), &path, &file.sha256).await {
                self.restore(file).await.map_err(|error| unplaced(error.to_string()))?;
            }
        }
        Ok(())
    }

    /// A name from another machine must not follow a link out of the run's folder. A link at its end is replaced.
    pub(super) fn check_leads_inside(&self, path: &Path) -> io::Result<()> {
        match real_path(path.parent().unwrap_or(path))?.starts_with(real_path(&self.dir)?) {
            true => Ok(()),
            false => Err(io::Error::other("it leads out of the run's folder")),
        }
    }

    async fn restore(&self, file: &FileRef) -> Result<(), Error> {
        let (path, rights) = (self.dir.join(file.place()), self.rights_over(file));
        let unwritable = || Error::io(format!("put back {}", path.display()));
        if file.path.is_some() {
            self.engine.make_work_folder(&path).map_err(unwritable())?;
        }
        if rights.user().is_none() {
            return Ok(self.engine.journal.blobs().copy_to(&file.sha256, &path).await?);
        }
        let blob = self.engine.open_blob(&file.sha256).await?;
        let (to, sha256) = (path.clone(), *file.sha256.as_bytes());
        rights.work(move |_| put_back(blob, sha256, &to)).await.flatten().map_err(unwritable())
    }

    pub(super) async fn verify(&self, files: &[FileRef]) -> Result<(), String> {
        for file in files {
            let name = &file.name;
            self.restore_if_missing(file).await.map_err(|error| format!("`{name}` is missing: {error}"))?;
            let path = self.dir.join(file.place());
            let rights = self.rights_over(file);
            match rights.work(move |rights| hash(rights.pin(&path)?.path())).await.flatten() {
                Ok(found) if found == *file.sha256.as_bytes() => {}
                Ok(_) => {
                    return Err(format!("`{name}` has changed on disk, and is not the file that was shown"));
                }
                Err(error) => return Err(format!("`{name}` cannot be read to check it ({error})")),
            }
        }
        Ok(())
    }
}

pub(super) async fn has_hash(rights: &Rights, path: &Path, sha256: &Digest) -> bool {
    let path = path.to_owned();
    let found = rights.work(move |rights| hash(rights.pin(&path)?.path())).await.flatten();
    found.is_ok_and(|found| found == *sha256.as_bytes())
}

fn hash(path: &Path) -> io::Result<[u8; 32]> {
    // Opening a pipe that stands in the file's place would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    copy_hashing(File::open(path)?, io::sink())
}

/// The file appears whole and checked, or not at all.
pub(super) fn put_back(blob: File, sha256: [u8; 32], path: &Path) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    std::fs::create_dir_all(folder)?;
    let draft = draft::create_in(folder)?;
    if copy_hashing(blob, draft.as_file())? != sha256 {
        return Err(io::Error::other("the copy that was kept has been altered"));
    }
    draft.as_file().sync_all()?;
    draft::put_in_place(draft, path).map(drop)
}

pub(crate) fn copy_hashing(mut from: File, mut to: impl Write) -> io::Result<[u8; 32]> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 * 1024]);
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 {
            return Ok(hasher.finalize().into());
        }
        hasher.update(&buffer[..length]);
        to.write_all(&buffer[..length])?;
    }
}

/// A name that exists is taken as it is, so `report [final].pdf` is no pattern. A folder gives all its files.
fn find(dir: &Path, patterns: &[String], lenient: bool) -> Result<BTreeSet<PathBuf>, String> {
    let mut found = BTreeSet::new();
    for pattern in patterns {
        let path = dir.join(pattern);
        if pattern.is_empty() {
            return Err("a path is empty".into());
        } else if path.exists() {
            add(path, &mut found)?;
        } else if pattern.contains(['*', '?', '[']) {
            let whole = Path::new(&glob::Pattern::escape(&dir.to_string_lossy())).join(pattern);
            let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
            let matches = glob::glob_with(&whole.to_string_lossy(), options);
            for path in matches.map_err(|error| format!("`{pattern}` is no valid pattern: {}", error.msg))? {
                add(path.map_err(|error| error.to_string())?, &mut found)?;
            }
        } else if !lenient {
            return Err(format!("the step left no file `{pattern}` in {}", dir.display()));
        }
    }
    Ok(found)
}

fn add(path: PathBuf, found: &mut BTreeSet<PathBuf>) -> Result<(), String> {
    if path.is_file() {
        found.insert(path);
    } else if path.is_dir() {
        let unreadable = |error: io::Error| format!("cannot list {}: {error}", path.display());
        for entry in path.read_dir().map_err(unreadable)? {
            let inner = entry.map_err(unreadable)?.path();
            // A link to a folder could lead in a circle.
            if !(inner.is_symlink() && inner.is_dir()) {
                add(inner, found)?;
            }
        }
    }
    Ok(())
}
