//! Finding the steps' user, acting with its rights, and keeping it to its own folders.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{self, CapabilitySet};

use super::{Pinned, StepUser};

/// As on the engine's other threads, since deep values recurse.
const STACK_BYTES: usize = 8 << 20;
const OTHERS_MAY_WRITE: u32 = 0o022;
const STICKY: u32 = 0o1000;

impl StepUser {
    /// The user, once this process has proved that it can switch to it.
    pub(crate) fn find(name: &str) -> Result<Self, String> {
        let user = look_up(name).ok_or("this machine has no such user")?;
        if user.uid == 0 || user.uid == geteuid().as_raw() {
            return Err("it is root or the engine's own user, so steps could still write the home".into());
        }
        if !geteuid().is_root() {
            return Err("only root may switch to another user, and this process is not root".into());
        }
        user.act(|| ()).map_err(|error| format!("this process may not switch to that user: {error}"))?;
        Ok(user)
    }

    /// Does `work` on a thread that has the user's rights, and that ends with it.
    pub(crate) fn act<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let switched = || {
            thread::set_thread_groups(&Vec::from_iter(self.groups.iter().copied().map(Gid::from_raw)))?;
            // The real ids stay, or the user's processes could signal the engine through this thread.
            thread::set_thread_res_gid(None, Gid::from_raw(self.gid), None)?;
            thread::set_thread_res_uid(None, Uid::from_raw(self.uid), None)?;
            let mut capabilities = thread::capabilities(None)?;
            capabilities.effective = CapabilitySet::empty();
            thread::set_capabilities(None, capabilities)?;
            Ok(work())
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, switched)?;
            thread.join().unwrap_or_else(|_| Err(io::Error::other("the work broke down")))
        })
    }

    /// A home that was made by hand, to hold `engine.toml`, is usually open to everyone.
    pub(crate) fn shut_out_of(&self, home: &Path) -> Result<(), String> {
        let cannot = |error| format!("cannot make the home {} private: {error}", home.display());
        let found = fs::metadata(home).map_err(cannot)?;
        if found.uid() == self.uid {
            return Err(format!("that user owns the home {}", home.display()));
        }
        for parent in home.canonicalize().map_err(cannot)?.ancestors().skip(1) {
            if self.may_replace_entries_of(&parent.metadata().map_err(cannot)?) {
                return Err(format!(
                    "that user could replace the home, as it can write {}",
                    parent.display()
                ));
            }
        }
        if found.mode() & 0o077 != 0 {
            fs::set_permissions(home, Permissions::from_mode(0o700)).map_err(cannot)?;
        }
        Ok(())
    }

    fn may_replace_entries_of(&self, folder: &fs::Metadata) -> bool {
        let write_bit = if self.groups.contains(&folder.gid()) { 0o020 } else { 0o002 };
        folder.uid() == self.uid || (folder.mode() & write_bit != 0 && folder.mode() & STICKY == 0)
    }

    /// Makes the folder if need be. Root creates folders in it, so nobody else may be able to redirect it.
    pub(crate) fn prepare_work_dir(&self, folder: &Path) -> Result<(), String> {
        let mut from_the_top: Vec<_> = folder.ancestors().collect();
        from_the_top.reverse();
        for part in from_the_top {
            let unfit = |why: &str| format!("`work_dir` cannot be used: {} {why}", part.display());
            let made = make_folder(part, 0o711).and_then(|()| part.symlink_metadata());
            let found = made.map_err(|error| unfit(&format!("cannot be made: {error}")))?;
            let protects_entries = part != folder && found.mode() & STICKY != 0;
            if found.is_symlink() {
                return Err(unfit("is a symbolic link"));
            } else if !found.is_dir() {
                return Err(unfit("is not a folder"));
            } else if found.uid() != 0 {
                return Err(unfit("does not belong to root"));
            } else if found.mode() & OTHERS_MAY_WRITE != 0 && !protects_entries {
                return Err(unfit("can be written by others than root"));
            }
        }
        match self.act(|| folder.join(".").metadata()).flatten() {
            Ok(_) => Ok(()),
            Err(error) => Err(format!("that user cannot enter `work_dir`, {}: {error}", folder.display())),
        }
    }

    /// Makes a folder of the user's own, in one that only root can write.
    pub(crate) fn give_folder(&self, folder: &Path) -> io::Result<()> {
        make_folder(folder, 0o700)?;
        lchown(folder, Some(self.uid), Some(self.gid))
    }

    /// Whatever its user, a thread may follow `/proc/self` to the engine's open files, the journal among them.
    /// So the file must also be within reach under its true name.
    pub(super) fn pin(path: &Path) -> io::Result<Pinned> {
        // Closing any other kind of handle would drop the locks that this process has on the file.
        let handle = File::from(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
        let path = PathBuf::from(format!("/proc/self/fd/{}", handle.as_raw_fd()));
        let (found, true_name) = (handle.metadata()?, path.read_link()?);
        let named = true_name.symlink_metadata()?;
        let is_of_a_process = true_name
            .strip_prefix("/proc")
            .is_ok_and(|rest| rest.to_string_lossy().starts_with(|first: char| first.is_ascii_digit()));
        if is_of_a_process || (named.dev(), named.ino()) != (found.dev(), found.ino()) {
            return Err(ErrorKind::PermissionDenied.into());
        }
        if found.is_file() {
            File::open(&path)?;
        }
        Ok(Pinned { path, _handle: Some(handle) })
    }
}

/// With exactly this mode, whatever the umask. What is already there is left alone.
fn make_folder(folder: &Path, mode: u32) -> io::Result<()> {
    match DirBuilder::new().mode(mode).create(folder) {
        Ok(()) => fs::set_permissions(folder, Permissions::from_mode(mode)),
        Err(_) if folder.symlink_metadata().is_ok() => Ok(()),
        Err(error) => Err(error),
    }
}

/// The system's tools also know the users of a directory service. A bare container has only the files.
fn look_up(name: &str) -> Option<StepUser> {
    let read = |path| fs::read_to_string(path).ok();
    let users = ask("/usr/bin/getent", "passwd", name).or_else(|| read("/etc/passwd"))?;
    let mut user = users.lines().find_map(|line| parse_user(line, name))?;
    match ask("/usr/bin/id", "-G", name) {
        Some(groups) => user.groups.extend(groups.split_whitespace().filter_map(parse_id)),
        None => user.groups.extend(groups_of(name, &read("/etc/group").unwrap_or_default())),
    }
    user.groups.sort_unstable();
    user.groups.dedup();
    Some(user)
}

fn ask(program: &str, question: &str, name: &str) -> Option<String> {
    let answer = Command::new(program).args([question, "--", name]).stdin(Stdio::null()).output().ok()?;
    String::from_utf8(answer.stdout).ok().filter(|_| answer.status.success())
}

fn parse_user(line: &str, wanted: &str) -> Option<StepUser> {
    match line.split(':').collect::<Vec<_>>()[..] {
        [name, _, uid, gid, _, home, ..] if name == wanted => {
            let (uid, gid) = (parse_id(uid)?, parse_id(gid)?);
            Some(StepUser { name: name.into(), uid, gid, groups: vec![gid], home: home.into() })
        }
        _ => None,
    }
}

fn groups_of(name: &str, group_file: &str) -> Vec<u32> {
    let if_member = |line: &str| match line.split(':').collect::<Vec<_>>()[..] {
        [_, _, gid, members] if members.split(',').any(|member| member == name) => parse_id(gid),
        _ => None,
    };
    group_file.lines().filter_map(if_member).collect()
}

/// To the system, the largest id means "leave it as it is".
fn parse_id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}
