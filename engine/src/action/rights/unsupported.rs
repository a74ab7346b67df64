//! Only Linux lets one thread act as another user, so elsewhere no [`StepUser`] is ever found.

use std::io;
use std::path::Path;

use super::{Pinned, StepUser};

impl StepUser {
    pub(crate) fn find(_name: &str) -> Result<Self, String> {
        Err("it works only on Linux".into())
    }

    pub(crate) fn act<T>(&self, _work: impl FnOnce() -> T) -> io::Result<T> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn shut_out_of(&self, _home: &Path) -> Result<(), String> {
        Err("it works only on Linux".into())
    }

    pub(crate) fn prepare_work_dir(&self, _folder: &Path) -> Result<(), String> {
        Err("it works only on Linux".into())
    }

    pub(crate) fn give_folder(&self, _folder: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn pin(_path: &Path) -> io::Result<Pinned> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
