//! Who holds a task, and for how long.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ONE_TASK, Site, WAITS};
use crate::support::{Desk, Lifeline, Running, events_of, id, step, wait_until};

/// It never ends, and one of its processes leaves the session.
const SPRAWLS: &str =
    r#"exec 9> "$DESK/lifeline"; setsid sleep 600 & echo started >> "$DESK/log"; sleep 600"#;

fn sprawling_worker(site: &Site, flags: &[&str]) -> (Running, Lifeline) {
    let lifeline = Lifeline::new(&site.desk);
    let worker = site.worker(flags, SPRAWLS);
    site.desk.wait_for_lines("log", 1);
    (worker, lifeline)
}

fn wait_until_pending(site: &Site, run: &Value) {
    wait_until("the task is pending", || site.task_status(run) == "pending");
}

/// Takes the next task under the shortest lease, and returns once that has lapsed.
fn let_a_lease_lapse(site: &Site) {
    let task = site.server.client(&site.bot).post("leases", json!({"lease": "1s"})).is(200);
    wait_until_pending(site, &json!({"id": task["run_id"]}));
}

#[test]
fn a_killed_workers_command_dies_and_its_task_goes_to_another() {
    let site = Site::new(ONE_TASK);
    let run = site.start();
    let (worker, lifeline) = sprawling_worker(&site, &["--lease", "2s"]);
    worker.kill();
    wait_until("the command is gone", || !lifeline.is_held());
    wait_until_pending(&site, &run);

    site.worker(&["--once"], "echo second").finish().exits(0);
    assert_eq!(step(&site.ends(&run, "succeeded"), "job")["output"]["text"], "second");
    assert_eq!(site.task_folders(), 0, "the killed worker's folder is still there");
}

fn check_that_a_late_result_is_refused(successor_token: impl Fn(&Site) -> String) {
    let site = Site::new(ONE_TASK);
    let (run, lifeline) = (site.start(), Lifeline::new(&site.desk));
    let mut frozen =
        site.worker(&["--once", "--lease", "3s"], &format!(r#"exec 9> "$DESK/lifeline"; {WAITS}"#));
    site.desk.wait_for_lines("log", 1);
    frozen.signal(Signal::STOP);
    site.desk.write("go", "");
    wait_until("the command has finished", || !lifeline.is_held());
    wait_until_pending(&site, &run);

    let script = WAITS.replace("/go", "/go-on").replace("finished", "second");
    let mut successor = site.worker_command(&["--once", "--", "sh", "-c", &script]);
    successor.env("ENGINE_TOKEN", successor_token(&site));
    let successor = Running::start(successor);
    site.desk.wait_for_lines("log", 2);
    frozen.signal(Signal::CONT);
    frozen.finish().exits(1).says("the result is refused");
    assert_eq!(site.task_status(&run), "claimed");

    site.desk.write("go-on", "");
    successor.finish().exits(0);
    assert_eq!(step(&site.ends(&run, "succeeded"), "job")["output"]["text"], "second");
    assert_eq!(site.count(&run, "task.submitted"), 1);
}

#[test]
fn a_frozen_workers_late_result_is_refused() {
    check_that_a_late_result_is_refused(|site| site.desk.account("other", &["--worker", "--role", "writer"]));
}

#[test]
fn a_late_result_is_refused_though_the_same_account_holds_the_task_again() {
    check_that_a_late_result_is_refused(|site| site.bot.clone());
}

#[test]
fn heartbeats_keep_a_claim_past_its_lease() {
    let site = Site::new(ONE_TASK);
    let run = site.start();
    let worker = site.worker(&["--once", "--lease", "4s"], WAITS);
    site.desk.wait_for_lines("log", 1);
    let later = site.start();
    site.server.client(&site.bot).post("leases", json!({"lease": "5s"})).is(200);
    wait_until_pending(&site, &later);
    site.desk.write("go", "");
    worker.finish().exits(0);
    assert_eq!(site.count(&run, "task.released"), 0);
}

#[test]
fn cancelling_the_run_stops_the_command() {
    let site = Site::new(ONE_TASK);
    let run = site.start();
    let (worker, lifeline) = sprawling_worker(&site, &["--once", "--lease", "3s"]);
    site.admin.post(&format!("runs/{}/cancel", id(&run)), json!({})).is(200);
    worker.finish().exits(1).says("the claim is lost");
    assert!(!lifeline.is_held());
    site.ends(&run, "cancelled");
}

#[test]
fn a_signal_stops_the_command_and_gives_the_claim_back() {
    for signal in [Signal::INT, Signal::TERM] {
        let site = Site::new(ONE_TASK);
        let run = site.start();
        let (mut worker, lifeline) = sprawling_worker(&site, &["--lease", "1h"]);
        worker.signal(signal);
        worker.finish().exits(0).says("given back");
        assert!(!lifeline.is_held());
        assert_eq!(site.task_status(&run), "pending");
        assert_eq!(site.task_folders(), 0);
    }
}

#[test]
fn a_persons_claim_does_not_lapse_even_on_a_task_that_was_leased_before() {
    let site = Site::new(ONE_TASK);
    let run = site.start();
    let_a_lease_lapse(&site);
    site.admin.post(&format!("tasks/{}/claim", id(&run["tasks"][0])), json!({})).is(200);
    site.start();
    let_a_lease_lapse(&site);
    assert_eq!(site.task_status(&run), "claimed");
}

#[test]
fn a_persons_claim_lapses_under_claim_lease() {
    let desk = Desk::with("steps: [{action: human}]");
    desk.write_config("claim_lease = '1s'");
    let site = Site::at(desk);
    let run = site.start();
    site.admin.post(&format!("tasks/{}/claim", id(&run["tasks"][0])), json!({})).is(200);
    wait_until_pending(&site, &run);
    assert_eq!(events_of(&site.desk.timeline(&run), "task.released")[0]["actor"], "engine");
}

#[test]
fn a_worker_passes_over_human_tasks_and_those_of_other_roles() {
    let site = Site::new(
        "steps:
  - {id: sign, action: human, role: writer, priority: 1}
  - {id: other, needs: [], action: shadow, role: legal, priority: 1}
  - {id: job, needs: [], action: shadow, role: writer, priority: 9}",
    );
    // An admin's own token would be allowed all three.
    for token in [site.bot.clone(), site.desk.account("root", &["--role", "admin"])] {
        let run = site.start();
        let mut worker =
            site.worker_command(&["--once", "--role", "writer", "--", "printenv", "ENGINE_STEP_ID"]);
        worker.env("ENGINE_TOKEN", &token);
        Running::start(worker).finish().exits(0);
        wait_until("the step has ended", || step(&site.now(&run), "job")["status"] == "succeeded");
        assert_eq!(step(&site.now(&run), "job")["output"]["text"], "job");
        site.server.client(&token).post("leases", json!({"roles": ["writer"]})).is(204);
        assert_eq!(site.count(&run, "task.claimed"), 1);
    }
}
