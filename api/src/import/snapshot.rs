//! A private copy of a SQLite database. Merely opening the original would write files beside it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::TempDir;

/// The database, and the files that may hold its latest commits or undo a broken one.
const SUFFIXES: [&str; 3] = ["", "-wal", "-journal"];
const ATTEMPTS: usize = 5;

pub(super) struct Snapshot(TempDir);

impl Snapshot {
    pub(super) fn of(database: &Path) -> io::Result<Self> {
        // SQLite keeps its log beside the file itself, not beside a link to it.
        let database = database.canonicalize()?;
        if !database.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        for _ in 0..ATTEMPTS {
            let (before, snapshot) = (stamps(&database), Self(tempfile::tempdir()?));
            for suffix in SUFFIXES {
                match File::open(suffixed(&database, suffix)) {
                    Ok(mut part) => {
                        _ = io::copy(&mut part, &mut File::create(suffixed(&snapshot.path(), suffix))?)?
                    }
                    Err(error) if error.kind() == ErrorKind::NotFound && !suffix.is_empty() => {}
                    Err(error) => return Err(error),
                }
            }
            // Parts that were copied across a write may not fit together.
            if stamps(&database) == before {
                return Ok(snapshot);
            }
        }
        Err(io::Error::other("it keeps changing; stop the Shadow Adapter first"))
    }

    pub(super) fn path(&self) -> PathBuf {
        self.0.path().join("copy.db")
    }
}

fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn stamps(database: &Path) -> [Option<(u64, Option<SystemTime>)>; 3] {
    SUFFIXES.map(|suffix| {
        suffixed(database, suffix).metadata().ok().map(|file| (file.len(), file.modified().ok()))
    })
}
