//! `engine worker`.

mod claims;
mod failures;
mod load;
mod outages;
mod results;
mod starting;

use std::process::Command;

use serde_json::{Value, json};

use super::harness::{Client, Server};
use crate::support::{Desk, Running, events_of, id, wait_until};

const ONE_TASK: &str = "steps: [{id: job, action: shadow, role: writer, brief: Write it.}]";

/// Says that it has started, then waits for the file `go`.
const WAITS: &str = r#"echo started >> "$DESK/log"; sh "$DESK/await" "$DESK/go"; echo finished"#;

/// A server for `recipe.yaml`, its admin `ann`, and the worker account `bot`, which has the role `writer`.
struct Site {
    server: Server,
    admin: Client,
    bot: String,
    /// Last, so that its history is checked once the server has gone.
    desk: Desk,
}

impl Site {
    fn new(recipe: &str) -> Self {
        Self::at(Desk::with_await(recipe))
    }

    fn at(desk: Desk) -> Self {
        std::fs::create_dir(desk.path("tmp")).unwrap();
        let admin = desk.account("ann", &["--role", "admin"]);
        let bot = desk.account("bot", &["--worker", "--role", "writer"]);
        let server = desk.serve();
        Self { admin: server.client(&admin), server, bot, desk }
    }

    /// `engine worker ARGS…` as `bot`. Its commands find the desk in `$DESK`.
    fn worker_command(&self, args: &[&str]) -> Command {
        let mut command = self.desk.command(["worker"].iter().chain(args).copied());
        command.env("ENGINE_SERVER", &self.server.url).env("ENGINE_TOKEN", &self.bot);
        command.env("DESK", self.desk.path("")).env("TMPDIR", self.desk.path("tmp"));
        command
    }

    fn worker(&self, flags: &[&str], script: &str) -> Running {
        Running::start(
            self.worker_command(&[flags, &["--role", "writer", "--", "sh", "-c", script]].concat()),
        )
    }

    /// The run, once it has parked.
    fn start(&self) -> Value {
        let run = self.admin.post("runs?wait=2m", json!({"recipe": "recipe"})).is(201);
        assert_ne!(run["status"], "running");
        run
    }

    fn now(&self, run: &Value) -> Value {
        self.admin.get(&format!("runs/{}", id(run))).is(200)
    }

    #[track_caller]
    fn ends(&self, run: &Value, status: &str) -> Value {
        wait_until("the run ends", || has_ended(&self.now(run)));
        let run = self.now(run);
        assert_eq!(run["status"], status, "{run:#}");
        run
    }

    fn task_status(&self, run: &Value) -> Value {
        self.now(run)["tasks"][0]["status"].take()
    }

    fn count(&self, run: &Value, kind: &str) -> usize {
        events_of(&self.desk.timeline(run), kind).len()
    }

    fn task_folders(&self) -> usize {
        self.desk.path("tmp").read_dir().unwrap().count()
    }
}

fn has_ended(run: &Value) -> bool {
    matches!(run["status"].as_str(), Some("succeeded" | "failed" | "cancelled"))
}
