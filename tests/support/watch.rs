//! Keeping in step with scripts, and seeing what they did.

use std::os::fd::OwnedFd;
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use serde_json::Value;

use super::{Desk, wait_until};

impl Desk {
    /// A desk whose scripts can call `sh await FILE`, which returns once that file is there.
    pub(crate) fn with_await(yaml: &str) -> Self {
        let desk = Self::with(yaml);
        desk.write("await", "until [ -e \"$1\" ]; do sleep 0.02; done\n");
        desk
    }

    #[track_caller]
    pub(crate) fn wait_for_lines(&self, name: &str, count: usize) {
        wait_until(&format!("{name} has {count} lines"), || self.lines(name).len() >= count);
    }

    /// The one run, as it is now.
    #[track_caller]
    pub(crate) fn only_run(&self) -> Value {
        let runs = self.runs();
        assert_eq!(runs.len(), 1, "{runs:#?}");
        self.show(&runs[0])
    }
}

/// A named pipe that a script opens with `exec 9> lifeline`, and all its descendants inherit.
///
/// Unlike a process id, it cannot be reused, and it does not count zombies.
pub(crate) struct Lifeline(OwnedFd);

impl Lifeline {
    pub(crate) fn new(desk: &Desk) -> Self {
        let path = desk.path("lifeline");
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Self(rustix::fs::open(path, flags, Mode::empty()).unwrap())
    }

    /// Whether any such process is alive.
    pub(crate) fn is_held(&self) -> bool {
        rustix::io::read(&self.0, &mut [0]) != Ok(0)
    }
}

/// The events of one type.
pub(crate) fn events_of<'a>(timeline: &'a [Value], kind: &str) -> Vec<&'a Value> {
    timeline.iter().filter(|event| event["type"] == kind).collect()
}

/// Such as `fetch=succeeded send=failed`.
pub(crate) fn statuses(run: &Value) -> String {
    let pair = |step: &Value| format!("{}={}", super::id(step), step["status"].as_str().unwrap());
    run["steps"].as_array().unwrap().iter().map(pair).collect::<Vec<_>>().join(" ")
}
