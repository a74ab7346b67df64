//! The command line against a server.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::thread;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::harness::Server;
use crate::support::{Desk, Outcome, Running, id, list, step, wait_until};

const REVIEW: &str = "
name: review
vars: {amount: 1, version: '1.0', tags: []}
steps:
  - id: draft
    run: echo drafted $FEEDBACK; echo aside >&2
  - id: legal
    action: human
    title: Review it
    role: counsel
    form: {份数: {type: integer}}
    rework: draft
output: '{{ steps.legal.output }}'
";

/// Someone on another machine: a folder, a token, and no home.
struct Visitor {
    desk: Desk,
    url: String,
    token: String,
}

impl Visitor {
    fn of(server: &Server, token: String) -> Self {
        Self { desk: Desk::new(), url: server.url.clone(), token }
    }

    /// There are no certificates, and the proxy cannot work: the server speaks no TLS.
    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.desk.command(args.iter().copied());
        command.env("ENGINE_SERVER", &self.url).env("ENGINE_TOKEN", &self.token);
        command.env("SSL_CERT_FILE", self.desk.path("none")).env("SSL_CERT_DIR", self.desk.path("none"));
        command
            .env("http_proxy", self.url.replace("http:", "https:"))
            .env_remove("no_proxy")
            .env_remove("NO_PROXY");
        command
    }

    fn engine(&self, args: &[&str]) -> Outcome {
        Running::start(self.command(args)).finish()
    }

    #[track_caller]
    fn json(&self, args: &[&str], code: i32) -> Value {
        self.engine(&[args, &["--json"]].concat()).exits(code).json()
    }
}

fn served(yaml: &str) -> (Desk, Server, Visitor) {
    let desk = Desk::with(yaml);
    let token = desk.account("ann", &["--role", "admin"]);
    let server = desk.serve();
    let ann = Visitor::of(&server, token);
    (desk, server, ann)
}

#[test]
fn a_run_is_started_sent_back_and_approved_from_afar() {
    let (desk, server, ann) = served(REVIEW);
    let bob = Visitor::of(&server, desk.account("bob", &["--role", "counsel"]));
    ann.desk.write("vars.yaml", "version: 1.10\ntags: [a, b]\namount: 2");
    let started =
        ann.engine(&["run", "recipes/recipe.yaml", "--vars", "vars.yaml", "--var", "amount=7", "--json"]);
    let started = started.exits(3).says("The server's copy of `recipe` runs").says("✓ draft");
    let run = started.json();
    assert_eq!(run["vars"], json!({"amount": 7, "version": "1.10", "tags": ["a", "b"]}));
    let first = id(&run["tasks"][0]);
    let hint = started.stderr.lines().find(|line| line.contains("task approve")).unwrap();
    assert!(hint.contains(first) && hint.ends_with(&format!("--server {}", server.url)), "{hint}");
    assert!(!hint.contains("--role") && !hint.contains("--as"), "{hint}");

    assert_eq!(bob.json(&["task", "claim", first], 0)["claimed_by"], "bob");
    bob.engine(&["task", "release", first]).exits(0).says("Released: Review it");
    assert_eq!(ann.json(&["task", "assign", first, "--to", "bob"], 0)["assignee"], "bob");
    bob.engine(&["task", "rework", first, "--text", "shorter"]).exits(0).says("Sent back");
    let run = ann.json(&["resume", id(&run)], 3);
    assert_eq!(step(&run, "draft")["output"], "drafted shorter");

    let mut waiting = Running::start(ann.command(&["resume", id(&run), "--wait", "--json"]));
    let second = bob.json(&["task", "list", "--mine"], 0)[0].clone();
    bob.engine(&["task", "approve", id(&second)]).exits(2).says("份数");
    bob.engine(&["task", "approve", id(&second), "--file", "gone.txt"])
        .exits(2)
        .says("cannot attach gone.txt");
    assert!(!waiting.has_ended());
    bob.desk.write("意见.txt", "fine");
    let answer = ["task", "submit", id(&second), "--field", "份数=3", "--text", "ok", "--file", "意见.txt"];
    let signature = bob.json(&answer, 0)["signatures"][0].clone();
    assert_eq!((&signature["data"], &signature["text"]), (&json!({"份数": 3}), &json!("ok")));
    assert_eq!(signature["files"][0]["name"], "意见.txt");
    assert_eq!(waiting.finish().exits(0).json()["status"], "succeeded");
    assert!(!ann.desk.home().exists() && !bob.desk.home().exists());
}

#[test]
fn looking_from_afar_prints_what_looking_at_the_home_does() {
    let (desk, _server, ann) = served(REVIEW);
    let run = ann.json(&["run", "recipe"], 3);
    let (run, task) = (id(&run), id(&run["tasks"][0]));
    let same = |args: &[&str]| {
        let (far, near) = (ann.engine(args), desk.engine(args.iter().copied()));
        assert!(!(near.stdout.is_empty() && near.stderr.is_empty()), "{args:?}");
        assert_eq!((far.code, far.stdout, far.stderr), (near.code, near.stdout, near.stderr), "{args:?}");
    };
    same(&["task", "list"]);
    same(&["task", "list", "--json"]);
    ann.engine(&["task", "approve", task, "--field", "份数=1", "--text", "a & b"]).exits(0).says("Approved");
    ann.engine(&["resume", run]).exits(0).says("a & b");
    let commands: [&[&str]; 12] = [
        &["runs"],
        &["runs", "--status", "failed"],
        &["runs", "--recipe", "review", "--limit", "1"],
        &["show", &run[28..]],
        &["show", "ffffffff"],
        &["logs", run],
        &["logs", run, "draft"],
        &["logs", run, "drfat"],
        &["timeline", run],
        &["task", "list", "--all", "--run", run],
        &["task", "show", task],
        &["task", "show", task, "ffffffff"],
    ];
    for args in commands {
        same(args);
        same(&[args, &["--json"]].concat());
    }
}

#[test]
fn a_list_longer_than_a_page_is_whole() {
    let items: Vec<_> = (0..130).collect();
    let (desk, _server, ann) =
        served(&format!("steps: [{{action: human, title: One, for_each: {items:?}}}]"));
    ann.engine(&["run", "recipe"]).exits(3).says("and 120 more");
    let tasks = list(ann.json(&["task", "list"], 0));
    assert_eq!((tasks.len(), tasks), (130, desk.open_tasks()));
}

#[test]
fn a_key_gives_the_same_run_and_a_rejection_is_only_forked() {
    let (_desk, _server, ann) = served(REVIEW);
    let run = ann.json(&["run", "recipe", "--key", "k"], 3);
    assert_eq!(ann.json(&["run", "recipe", "--key", "k"], 3), run);
    ann.engine(&["run", "recipe", "--key", "k", "--var", "amount=2"]).exits(2).says("other vars");
    ann.engine(&["run", "recipe", "--var", "amount=many"]).exits(2).says("must be a number");
    ann.engine(&["run", "other"]).exits(2).says("no recipe of that name");

    ann.engine(&["task", "reject", id(&run["tasks"][0]), "--text", "no"]).exits(0).says("Rejected");
    ann.engine(&["run", "recipe", "--key", "k"]).exits(1);
    let resumed = ann.engine(&["resume", id(&run)]).exits(1).says("a rejection is never reopened");
    assert!(!resumed.stderr.contains("To try again"), "{}", resumed.stderr);
    let fork = ann.json(&["fork", id(&run), "--from", "draft", "--var", "amount=5"], 3);
    assert_eq!((&fork["forked_from"], &fork["vars"]["amount"]), (&run["id"], &json!(5)));
    assert_eq!(ann.json(&["cancel", id(&fork)], 0)["status"], "cancelled");
}

#[test]
fn a_failed_run_is_retried_and_resolved() {
    let (_desk, _server, ann) = served("steps: [{id: pay, run: 'exit 4'}]");
    let run = ann.engine(&["run", "recipe", "--json"]).exits(1).says("To try again").json();
    assert_eq!(step(&ann.json(&["resume", id(&run)], 1), "pay")["attempts"], 2);
    ann.engine(&["resolve", id(&run), "pay", "--done", "--output", "7"]).exits(0);
    assert_eq!(step(&ann.json(&["resume", id(&run)], 0), "pay")["output"], 7);
}

#[test]
fn following_rides_out_a_restart_and_ctrl_c_leaves_the_run_alone() {
    let script = r#"until [ -e "$ENGINE_RECIPE_DIR/go" ]; do sleep 0.02; done"#;
    let (desk, server, ann) = served(&format!("steps: [{{id: slow, run: '{script}'}}]"));
    let mut first = Running::start(ann.command(&["run", "recipe", "--json"]));
    first.wait_until_it_says("▸ slow");
    first.signal(Signal::INT);
    let run = first.finish().exits(130).says("goes on in the server").json();

    let mut second = Running::start(ann.command(&["run", "recipe"]));
    second.wait_until_it_says("▸ slow");
    server.process.kill();
    second.wait_until_it_says("lost the server");
    let _server = Server::start(desk.serve_command(ann.url.trim_start_matches("http://")));
    desk.write("go", "");
    assert_eq!(second.finish().exits(0).stderr.matches("✓ slow").count(), 1);
    wait_until("the first run ends", || desk.show(&run)["status"] == "succeeded");
    assert_eq!(desk.runs().len(), 2);
}

/// Passes connections on to the server, but hangs up on the first as soon as its reply begins.
fn relay_that_loses_a_reply(server: &Server) -> String {
    let (listener, to) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.url.replace("http://", ""));
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (index, near) in listener.incoming().enumerate() {
            let (mut near, mut far) = (near.unwrap(), TcpStream::connect(&to).unwrap());
            let (mut requests, mut onward) = (near.try_clone().unwrap(), far.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut requests, &mut onward));
            if index == 0 {
                far.read_exact(&mut [0]).unwrap();
                near.shutdown(Shutdown::Both).unwrap();
            } else {
                thread::spawn(move || io::copy(&mut far, &mut near));
            }
        }
    });
    url
}

#[test]
fn a_lost_reply_starts_one_run_and_repeats_no_act() {
    let (desk, server, mut ann) = served(REVIEW);
    ann.url = relay_that_loses_a_reply(&server);
    ann.engine(&["run", "recipe"]).exits(3).says("trying again");
    let run = desk.only_run();

    ann.url = relay_that_loses_a_reply(&server);
    ann.engine(&["task", "claim", id(&run["tasks"][0])]).exits(2).says("may or may not have been recorded");
    assert_eq!(desk.open_task()["claimed_by"], "ann");
}

#[test]
fn a_step_cannot_sign_through_the_server() {
    let (desk, _server, ann) = served(REVIEW);
    let run = ann.json(&["run", "recipe"], 3);
    let mut approve = ann.command(&["task", "approve", id(&run["tasks"][0]), "--field", "份数=1"]);
    approve.env("ENGINE_RUN_ID", id(&run));
    Running::start(approve).finish().exits(2).says("a step may not decide");
    assert_eq!(desk.open_task()["status"], "pending");
}

#[test]
fn what_cannot_work_against_a_server_says_why() {
    let (_desk, server, mut ann) = served(REVIEW);
    let url = server.url.clone();
    for command in [&["rebuild"][..], &["user", "list"], &["schema"], &["run", "x", "--dry-run"], &["resume"]]
    {
        ann.engine(&[command, &["--server", &url]].concat()).exits(2).says("--server");
    }
    ann.engine(&["--server", &url, "runs", "--home", "here"]).exits(2).says("cannot go with --home");
    ann.engine(&["runs", "--server", "127.0.0.1"]).exits(2).says("must be a URL");
    ann.engine(&["runs", "--server", &format!("{url}/elsewhere")]).exits(2).says("404");
    ann.engine(&["show", ".."]).exits(2).says("is no id");
    ann.token = "wrong".into();
    ann.engine(&["runs"]).exits(2).says("refuses ENGINE_TOKEN");
    server.process.kill();
    assert!(ann.json(&["run", "recipe"], 2)["error"].as_str().unwrap().starts_with("cannot reach a server"));
    ann.token.clear();
    ann.engine(&["runs"]).exits(2).says("needs a token in ENGINE_TOKEN");
    assert!(!ann.desk.home().exists());

    // With only the variable set, these work locally.
    ann.engine(&["new"]).exits(0);
    ann.engine(&["check", "hello.yaml"]).exits(0);
    ann.engine(&["user", "add", "cat"]).exits(0);
    assert_eq!(ann.json(&["runs", "--home", "here"], 0), json!([]));
}
