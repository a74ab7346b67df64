//! A step fails: retries, `on_error`, `always`, and trying the run again.

use serde_json::json;

use crate::support::{Desk, id, statuses, step, wait_until};

#[test]
fn a_failed_step_shows_its_exit_code_and_the_end_of_its_stderr() {
    let desk = Desk::with(
        "steps: [{run: 'yes noise | head -n 5000 >&2 || true; echo the real cause >&2; exit 7'}, {run: ': > ran'}]",
    );
    let outcome = desk.engine(["run", "recipe.yaml"]).exits(1).says("exit code 7").says("the real cause");
    assert!(outcome.stdout.is_empty() && outcome.stderr.lines().count() < 200, "{outcome:?}");
    assert!(!desk.path("ran").exists());
}

#[test]
fn a_script_stops_at_its_first_error() {
    let desk = Desk::with("steps: [{run: 'false; : > ran'}]");
    desk.run(1);
    assert!(!desk.path("ran").exists());
}

#[test]
fn retries_go_on_until_one_works_or_they_run_out() {
    let desk = Desk::with(
        r#"
vars: {works_at: 3}
steps: [{retries: 2, retry_delay: 0.01, run: 'echo "try $ENGINE_ATTEMPT"; test $ENGINE_ATTEMPT = $VAR_WORKS_AT'}]
"#,
    );
    let run = desk.run(0);
    assert_eq!(run["steps"][0]["output"], "try 3");
    desk.engine(["logs", id(&run), "step1"]).exits(0).says("try 1").says("try 2");
    assert_eq!(desk.json(["run", "recipe.yaml", "--var", "works_at=4"], 1)["steps"][0]["attempts"], 3);
}

#[test]
fn a_timeout_counts_for_each_attempt() {
    let run = Desk::with("steps: [{run: sleep 600, timeout: 0.1, retries: 1, retry_delay: 0}]").run(1);
    assert_eq!(run["steps"][0]["attempts"], 2);
    assert!(run["error"].as_str().unwrap().contains("timed out"), "{run}");
}

#[test]
fn on_error_skip_records_the_error_and_goes_on_item_by_item() {
    let desk = Desk::with(
        r#"
steps:
  - {id: broken, on_error: skip, run: exit 3}
  - {id: each, for_each: [1, 2, 3], on_error: skip, run: test $ITEM != 2; echo $ITEM}
output:
  error: "{{ steps.broken.error }}"
  outputs: "{{ steps.each.output }}"
  failed: "{{ steps.each.results | selectattr('status', 'eq', 'failed') | map(attribute='item') | list }}"
"#,
    );
    let run = desk.run(0);
    assert_eq!(step(&run, "broken")["status"], "failed");
    assert_eq!(run["output"], json!({"error": "exit code 3", "outputs": ["1", null, "3"], "failed": [2]}));
}

#[test]
fn an_abort_lets_running_steps_end_starts_nothing_new_and_then_tidies_up() {
    let desk = Desk::with_await(
        r#"
steps:
  - {id: slow, run: ': > began; sh await go'}
  - {id: next, run: ': > ran'}
  - {id: broken, needs: [], run: sh await began; exit 4}
  - {id: tidy, needs: [next, broken], always: true, action: set, value: "{{ run.status }}: {{ run.error }}"}
"#,
    );
    let mut engine = desk.spawn(["run", "recipe.yaml", "--json"]);
    engine.wait_until_it_says("Run ");
    wait_until("the failure is recorded", || step(&desk.only_run(), "broken")["status"] == "failed");
    desk.write("go", "");
    let run = engine.finish().exits(1).json();
    assert_eq!(step(&run, "slow")["status"], "succeeded");
    assert!(!desk.path("ran").exists());
    let seen = step(&run, "tidy")["output"].as_str().unwrap();
    assert!(seen.starts_with("failed: ") && seen.contains("exit code 4"), "{seen}");
}

#[test]
fn an_abort_ends_at_a_group_that_skips_errors() {
    let desk = Desk::with(
        "steps: [{id: group, on_error: skip, steps: [{run: 'false'}, {run: ': > ran'}]}, {id: after, run: echo}]",
    );
    assert_eq!(statuses(&desk.run(0)), "group=failed after=succeeded");
    assert!(!desk.path("ran").exists());
}

#[test]
fn resuming_a_failed_run_repeats_only_what_failed() {
    let desk = Desk::with(
        r#"
steps:
  - run: echo first >> ran
  - {for_each: [a, b, c], max_parallel: 1, run: 'echo $ITEM >> ran; test $ITEM != b || test -e fixed'}
"#,
    );
    let run = desk.run(1);
    desk.write("fixed", "");
    assert_eq!(desk.json(["resume", id(&run)], 0)["status"], "succeeded");
    assert_eq!(desk.lines("ran"), ["first", "a", "b", "b", "c"]);
}

#[test]
fn a_failed_step_that_was_done_by_hand_can_be_resolved() {
    let desk =
        Desk::with("steps: [{id: fetch, argv: [no-such-program]}]\noutput: '{{ steps.fetch.output }}'");
    desk.engine(["run", "recipe.yaml"]).exits(1).says("`no-such-program` was not found");
    let run = desk.json(["resolve", id(&desk.only_run()), "fetch", "--done", "--output", "42"], 0);
    assert_eq!((&run["status"], &run["output"]), (&json!("succeeded"), &json!(42)));
}
