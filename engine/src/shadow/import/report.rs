//! What an import did, and what it could not.

use std::collections::BTreeMap;

use serde::Serialize;

use super::OldRow;

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ImportReport {
    pub users: ImportCount,
    pub tasks: ImportCount,
    pub audit_entries: ImportCount,
    pub files: ImportCount,
    /// The tasks that were added or already here, by their status in the original.
    pub statuses: BTreeMap<&'static str, usize>,
    pub notes: Vec<ImportNote>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ImportCount {
    pub added: usize,
    pub already_here: usize,
    pub left_out: usize,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ImportNote {
    pub subject: String,
    pub message: String,
    /// Something that the original would have served did not come over.
    pub is_loss: bool,
}

impl ImportReport {
    pub fn has_losses(&self) -> bool {
        self.notes.iter().any(|note| note.is_loss)
    }

    pub(super) fn of_task(status: &'static str) -> Self {
        Self { statuses: [(status, 1)].into(), ..Self::default() }
    }

    pub(super) fn note(&mut self, subject: &str, message: impl Into<String>) {
        self.notes.push(ImportNote { subject: subject.into(), message: message.into(), is_loss: false });
    }

    pub(super) fn loss(&mut self, subject: &str, message: impl Into<String>) {
        self.notes.push(ImportNote { subject: subject.into(), message: message.into(), is_loss: true });
    }

    /// The original keeps the files of submissions that it refused.
    pub(super) fn unlisted(&mut self, artifact: &OldRow) {
        self.files.left_out += 1;
        let subject = format!("file {}", artifact.text("storage_path"));
        self.note(&subject, "it is left out, as no task lists it among its deliverables");
    }

    pub(super) fn absorb(&mut self, other: Self) {
        let counts = [
            (&mut self.users, other.users),
            (&mut self.tasks, other.tasks),
            (&mut self.audit_entries, other.audit_entries),
            (&mut self.files, other.files),
        ];
        for (sum, count) in counts {
            sum.added += count.added;
            sum.already_here += count.already_here;
            sum.left_out += count.left_out;
        }
        for (status, count) in other.statuses {
            *self.statuses.entry(status).or_default() += count;
        }
        self.notes.extend(other.notes);
    }
}
