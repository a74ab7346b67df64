//! Deadlines and escalation, with no server to fire them.

use serde_json::Value;

use super::acts::outlast;
use crate::support::{Desk, list, step, wait_until};

/// A run whose task is past its deadline, with no process about.
fn overdue(parameters: &str) -> (Desk, Value, Value) {
    let desk = Desk::with(&format!(
        "steps: [{{id: ask, action: human, deadline: 1s, {parameters}}}, {{run: touch after}}]"
    ));
    let run = desk.enter("run recipe.yaml --json").json();
    let task = run["tasks"][0].clone();
    if !task["deadline"].is_null() {
        outlast(&task["deadline"]);
    }
    (desk, run, task)
}

#[test]
fn an_answer_after_the_deadline_is_refused_and_the_run_fails() {
    let (desk, run, task) = overdue("title: Sign");
    desk.on(&task, "task approve", "").exits(2).says("deadline has passed");
    assert_eq!(desk.status(&run), "failed");
    assert!(!desk.has("after"));
}

#[test]
fn resume_and_the_inbox_both_fire_a_due_deadline() {
    for command in ["resume", "task list"] {
        let (desk, run, _) = overdue("optional: true");
        desk.enter(command).exits(0);
        assert_eq!(step(&desk.show(&run), "ask")["status"], "skipped");
        assert!(desk.has("after"));
    }
}

#[test]
fn escalation_hands_the_task_to_another_role() {
    let (desk, run, task) = overdue("role: clerk, on_deadline: {escalate: boss}");
    desk.on(&task, "task approve", "--as ann --role clerk").exits(2).says("role `boss`");
    assert!(!desk.has("after"));
    desk.approve("--as bea --role boss");
    assert_eq!(desk.status(&run), "succeeded");
}

#[test]
fn a_waiting_process_fires_deadlines_itself() {
    let desk = Desk::with("steps: [{action: human, deadline: 200ms}]");
    desk.enter("run recipe.yaml --wait").exits(1).says("before the deadline");

    desk.write("recipe.yaml", "steps: [{action: human, deadline: 200ms, on_deadline: {escalate: boss}}]");
    let waiting = desk.begin("run recipe.yaml --wait");
    wait_until("it escalates", || desk.events(&desk.newest_run(), "task.escalated").len() == 1);
    desk.approve("--role boss");
    waiting.finish().exits(0);
}

#[test]
fn a_deadline_changes_nothing_once_the_task_is_answered() {
    // On a slow machine the answer may come too late to prove anything; then it gets more time.
    for seconds in [2, 8, 60] {
        let desk =
            Desk::with(&format!("steps: [{{action: human, deadline: {seconds}}}, {{run: touch after}}]"));
        let run = desk.enter("run recipe.yaml --json").json();
        let task = &run["tasks"][0];
        if desk.on(task, "task approve", "--no-drive").code == Some(0) {
            outlast(&task["deadline"]);
            desk.crash_after("step2", "resume");
            desk.on(&run, "resume", "").exits(0);
            return assert_eq!(desk.events(&run, "task.expired").len(), 0);
        }
    }
    panic!("no answer came in time");
}

#[test]
fn an_answer_that_races_its_deadline_has_one_winner() {
    let desk = Desk::with(
        "steps:
           - for_each: [10, 50, 100, 200, 300, 450, 600, 900]
             action: human
             deadline: '{{ item }}ms'
             optional: true",
    );
    let waiting = desk.begin("run recipe.yaml --wait");
    let mut tasks = Vec::new();
    wait_until("all have asked", || {
        tasks = list(desk.json(["task", "list", "--all"], 0));
        tasks.len() == 8
    });
    let accepted = tasks.iter().filter(|task| desk.on(task, "task approve", "").code == Some(0)).count();
    waiting.finish().exits(0);
    let count = |kind| desk.events(&desk.newest_run(), kind).len();
    assert_eq!((count("task.submitted"), count("task.expired")), (accepted, 8 - accepted));
}
