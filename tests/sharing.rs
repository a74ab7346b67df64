//! Many processes on one home.

use std::collections::HashSet;

use crate::support::{Desk, Outcome, Running, events_of, id, statuses, wait_until};

const THREE_STEPS: &str = r#"
vars: {n: 1}
x-note: &note echo "$ENGINE_RUN_ID $ENGINE_STEP_ID" >> ran
steps: [{run: *note}, {run: *note}, {run: *note}]
"#;

fn at_once(desk: &Desk, count: usize, args: &[&str]) -> Vec<Running> {
    (0..count).map(|_| desk.spawn(args.iter().copied())).collect()
}

fn finish(commands: Vec<Running>) -> impl Iterator<Item = Outcome> {
    commands.into_iter().map(Running::finish)
}

#[track_caller]
fn assert_each_ran_once(desk: &Desk, count: usize) {
    let ran = desk.lines("ran");
    assert_eq!((ran.len(), ran.iter().collect::<HashSet<_>>().len()), (count, count), "{ran:?}");
}

#[test]
fn twenty_runs_at_once_on_a_new_home_all_succeed_while_others_read() {
    let desk = Desk::with(THREE_STEPS);
    let writers = at_once(&desk, 20, &["run", "recipe.yaml"]);
    for outcome in finish(at_once(&desk, 5, &["runs"])).chain(finish(writers)) {
        let stderr = outcome.exits(0).stderr;
        assert!(!stderr.contains("error"), "{stderr}");
    }
    assert_each_ran_once(&desk, 60);
    assert_eq!(desk.runs().iter().filter(|run| run["status"] == "succeeded").count(), 20);
    assert_eq!(desk.sql("SELECT '' || (max(position) - count(*)) FROM events"), ["0"]);
    assert_eq!(desk.sql("SELECT type FROM events WHERE type = 'step.succeeded'").len(), 60);
}

#[test]
fn twenty_runs_with_one_key_make_one_run() {
    let desk = Desk::with(THREE_STEPS);
    let starts = at_once(&desk, 20, &["run", "recipe.yaml", "--key", "order 7", "--json"]);
    let runs: Vec<_> = finish(starts).map(|outcome| outcome.exits(0).json()).collect();
    assert_eq!(runs, vec![desk.only_run(); 20]);
    assert_each_ran_once(&desk, 3);
    desk.engine(["run", "recipe.yaml", "--key", "order 7", "--var", "n=2"]).exits(2).says(id(&runs[0]));
}

#[test]
fn resumes_and_a_start_that_race_for_a_crashed_run_run_each_step_once() {
    let desk = Desk::with_await(
        r#"
steps:
  - run: echo >> began; sh await go
  - {for_each: "{{ range(10) | list }}", run: echo "$ITEM" >> ran}
"#,
    );
    let first = desk.spawn(["run", "recipe.yaml", "--key", "k"]);
    desk.wait_for_lines("began", 1);
    first.kill();
    let run = desk.only_run();
    let mut racers = at_once(&desk, 2, &["resume", id(&run)]);
    racers.extend([desk.spawn(["resume"]), desk.spawn(["run", "recipe.yaml", "--key", "k"])]);
    desk.wait_for_lines("began", 2);
    desk.write("go", "");
    finish(racers).for_each(|outcome| drop(outcome.exits(0)));
    assert_each_ran_once(&desk, 10);
    assert_eq!(desk.lines("began").len(), 2);
    assert_eq!(events_of(&desk.timeline(&run), "run.resumed").len(), 1);
}

#[test]
fn of_fifty_racing_approvals_one_wins() {
    let desk = Desk::with("steps: [{action: human, title: Pay?}, {run: echo paid >> ran}]");
    let run = desk.run(3);
    let approvals = at_once(&desk, 50, &["task", "approve", id(&desk.open_task())]);
    let (won, lost): (Vec<_>, Vec<_>) = finish(approvals).partition(|outcome| outcome.code == Some(0));
    assert_eq!(won.len(), 1);
    lost.into_iter().for_each(|outcome| drop(outcome.exits(2).says("no longer open")));
    assert_eq!(events_of(&desk.timeline(&run), "task.submitted").len(), 1);
    assert_eq!(desk.show(&run)["status"], "succeeded");
    assert_each_ran_once(&desk, 1);
}

#[test]
fn a_run_that_waits_goes_on_when_another_process_approves() {
    let desk = Desk::with("steps: [{action: human, title: Pay?}, {run: echo paid >> ran}]\noutput: paid");
    let waiter = desk.spawn(["run", "recipe.yaml", "--wait"]);
    wait_until("the task is open", || !desk.open_tasks().is_empty());
    desk.engine(["task", "approve", id(&desk.open_task()), "--no-drive"]).exits(0);
    assert_eq!(waiter.finish().exits(0).stdout, "paid\n");
    assert_each_ran_once(&desk, 1);
}

#[test]
fn a_cancel_gets_through_to_an_owner_that_never_stops_appending() {
    let desk = Desk::with(
        r#"
steps:
  - id: busy
    for_each: "{{ range(1000) | list }}"
    max_parallel: 1
    steps: [{for_each: "{{ range(1000) | list }}", action: set, value: 1}]
  - {id: tidy, always: true, argv: [echo, "{{ run.status }}"]}
"#,
    );
    let mut owner = desk.spawn(["run", "recipe.yaml"]);
    owner.wait_until_it_says("Run ");
    wait_until("it is busy", || {
        !desk.sql("SELECT type FROM events WHERE type = 'step.succeeded' LIMIT 1").is_empty()
    });
    let run = desk.json(["cancel", id(&desk.runs()[0])], 0);
    assert_eq!(statuses(&run), "busy=cancelled tidy=succeeded");
    assert_eq!(run["steps"][1]["output"], "cancelled");
    owner.finish().exits(1);
    desk.engine(["cancel", id(&run)]).exits(2).says("already ended");
}
