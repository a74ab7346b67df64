//! Finding a step's processes in `/proc`, and killing them until none is left. Without `/proc`, none is found.

use std::collections::HashMap;
use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, waitpid};

use super::Leftovers;

const FIRST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// After this many sweeps in a row that could signal nothing, what is left is beyond our rights.
const FRUITLESS_SWEEPS: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Process {
    pid: Pid,
    parent: Pid,
    group: Pid,
    session: Pid,
    is_zombie: bool,
}

/// Kills everything below this process. `reap` collects the dead, and says whether any child remains.
pub(super) fn kill_descendants(mut reap: impl FnMut() -> bool) -> Leftovers {
    let guardian = getpid();
    sweep_until_gone(guardian, |process| process.parent == guardian, |_| reap())
}

/// Kills what remains in a dead guardian's session, and everything below that.
pub(super) fn kill_session(guardian: Pid) -> Leftovers {
    let is_member = |process: &Process| process.session == guardian && process.pid != guardian;
    sweep_until_gone(guardian, is_member, |found| {
        // As process 1 of a container, the engine inherits these orphans.
        for orphan in found.iter().filter(|process| process.parent == getpid()) {
            let _ = waitpid(Some(orphan.pid), WaitOptions::NOHANG);
        }
        found.iter().any(|process| !process.is_zombie)
    })
}

/// A process may fork between being listed and being killed, so one sweep is never known to be enough.
fn sweep_until_gone(
    guardian: Pid,
    is_root: impl Fn(&Process) -> bool,
    mut any_remain: impl FnMut(&[Process]) -> bool,
) -> Leftovers {
    let (mut pause, mut fruitless) = (FIRST_PAUSE, 0);
    while fruitless < FRUITLESS_SWEEPS {
        let found = with_descendants(list(), &is_root);
        fruitless += 1;
        for process in &found {
            // A group dies in one act, which also catches members that were born after the listing.
            if process.group != guardian {
                let _ = kill_process_group(process.group, Signal::KILL);
            }
            if kill_process(process.pid, Signal::KILL).is_ok() && !process.is_zombie {
                fruitless = 0;
            }
        }
        sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
        if !any_remain(&found) {
            return Leftovers::Killed;
        }
    }
    Leftovers::Unkillable
}

fn with_descendants(all: Vec<Process>, is_root: impl Fn(&Process) -> bool) -> Vec<Process> {
    let (mut found, others): (Vec<_>, Vec<_>) = all.into_iter().partition(is_root);
    let mut children: HashMap<Pid, Vec<Process>> = HashMap::new();
    for process in others {
        children.entry(process.parent).or_default().push(process);
    }
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(&parent.pid).unwrap_or_default());
        next += 1;
    }
    found
}

fn list() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit))
        .filter_map(|entry| parse_stat(&String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?)))
        .collect()
}

/// Reads `pid (name) state parent group session …`, where the name may hold anything.
fn parse_stat(stat: &str) -> Option<Process> {
    let id = |field: &str| field.parse().ok().filter(|&id| id > 0).and_then(Pid::from_raw);
    let pid = id(stat.split_once(' ')?.0)?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    let is_zombie = fields.next()? == "Z";
    let mut next_id = || id(fields.next()?);
    Some(Process { pid, parent: next_id()?, group: next_id()?, session: next_id()?, is_zombie })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let process = parse_stat("42 (a) Z 1 1 1 (b) S 7 8 9 0 -1").unwrap();
        let ids = [process.pid, process.parent, process.group, process.session].map(Pid::as_raw_pid);
        assert_eq!((ids, process.is_zombie), ([42, 7, 8, 9], false));
    }

    #[test]
    fn descendants_are_found_across_sessions_and_strangers_are_not() {
        let all = [
            "30 (deep) S 20 30 30",
            "20 (setsid) S 11 20 20",
            "11 (main) S 10 11 10",
            "12 (other) S 1 12 12",
        ];
        let all = all.into_iter().filter_map(parse_stat).collect();
        let found = with_descendants(all, |process| process.parent.as_raw_pid() == 10);
        assert_eq!(Vec::from_iter(found.iter().map(|process| process.pid.as_raw_pid())), [11, 20, 30]);
    }
}
