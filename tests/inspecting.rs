//! Looking at what has happened.

use serde_json::json;

use crate::support::{Desk, id, list, statuses, wait_until};

const GREETING: &str = r#"
name: greeting
vars: {code: 0}
steps:
  - {id: say, run: echo hello; echo aside >&2}
  - {id: end, run: exit $VAR_CODE}
output: "{{ steps.say.output }}"
"#;

#[test]
fn the_result_goes_to_stdout_and_progress_to_stderr() {
    let outcome = Desk::with(GREETING).engine(["run", "recipe.yaml"]).exits(0);
    assert_eq!(outcome.stdout, "hello\n");
    assert!(outcome.stderr.contains("say") && outcome.stderr.contains("succeeded"), "{outcome:?}");
}

#[test]
fn a_parked_run_prints_the_command_that_answers_it() {
    let desk = Desk::with("steps: [{action: human, title: Ship it?}]");
    let outcome = desk.engine(["run", "recipe.yaml"]).exits(3).says("Ship it?");
    assert_eq!(outcome.stdout, "");
    let command = outcome.stderr.lines().find(|line| line.contains("engine task approve")).unwrap();
    desk.engine(command.split_whitespace().skip(1)).exits(0);
    assert_eq!(desk.only_run()["status"], "succeeded");
}

#[test]
fn runs_are_listed_newest_first_and_filtered() {
    let desk = Desk::with(GREETING);
    desk.engine(["runs"]).exits(0).says("No runs");
    let (good, bad) = (desk.run(0), desk.json(["run", "recipe.yaml", "--var", "code=1"], 1));
    let listed = |args: &str| -> Vec<_> {
        list(desk.json(args.split(' '), 0)).iter().map(|it| id(it).to_owned()).collect()
    };
    assert_eq!(listed("runs --recipe greeting"), [id(&bad), id(&good)]);
    assert_eq!(listed("runs --status succeeded"), [id(&good)]);
    assert_eq!(listed("runs --limit 1"), [id(&bad)]);
    assert!(listed("runs --recipe other").is_empty());
    desk.engine(["runs"]).exits(0).says(id(&good)).says("failed");
}

#[test]
fn a_unique_start_or_end_serves_as_an_id() {
    let desk = Desk::with(GREETING);
    let (run, _other) = (desk.run(0), desk.run(0));
    for part in [&id(&run)[..30], &id(&run)[28..]] {
        assert_eq!(desk.json(["show", part], 0), run);
    }
    desk.engine(["show", id(&run)]).exits(0).says("greeting").says("hello");
    desk.engine(["show", &id(&run)[..2]]).exits(2);
    assert!(desk.json(["show", "nothing"], 2)["error"].as_str().unwrap().contains("nothing"));
}

#[test]
fn logs_hold_both_streams_and_can_be_read_while_the_step_runs() {
    let desk = Desk::with_await("steps: [{id: say, run: echo hello; echo aside >&2; sh await go}]");
    let mut engine = desk.spawn(["run", "recipe.yaml"]);
    engine.wait_until_it_says("Run ");
    let run = desk.only_run();
    wait_until("the log shows", || desk.engine(["logs", id(&run)]).stdout.contains("aside"));
    desk.write("go", "");
    engine.finish().exits(0);
    desk.engine(["logs", id(&run), "say"]).exits(0).says("hello").says("aside");
    desk.engine(["logs", id(&run), "sya"]).exits(2).says("`say`");
}

#[test]
fn the_timeline_lists_each_event_and_a_replay_stops_at_any_of_them() {
    let desk = Desk::with(GREETING);
    let run = desk.run(0);
    let timeline = desk.timeline(&run);
    let told: Vec<_> =
        timeline.iter().map(|event| json!([event["version"], event["type"], event["step"]])).collect();
    let expected = json!([
        [1, "run.started", null],
        [2, "step.started", "say"],
        [3, "step.succeeded", "say"],
        [4, "step.started", "end"],
        [5, "step.succeeded", "end"],
        [6, "run.succeeded", null],
    ]);
    assert_eq!(json!(told), expected);
    desk.engine(["timeline", id(&run)]).exits(0).says("step.succeeded");

    let until = |version| desk.json(["replay", id(&run), "--until", version], 0);
    assert_eq!(statuses(&until("1")), "say=pending end=pending");
    assert_eq!(statuses(&until("4")), "say=succeeded end=running");
    assert_eq!(until("6"), run);
    assert_eq!(desk.timeline(&run), timeline);
}

#[test]
fn flags_go_before_or_after_the_command_and_bad_usage_exits_2() {
    let desk = Desk::with(GREETING);
    let run = desk.engine(["--home", "other home", "--json", "run", "recipe.yaml"]).exits(0).json();
    assert_eq!(desk.json(["show", id(&run), "--home", "other home"], 0), run);
    assert!(!desk.home().exists());
    for usage in ["walk", "run", "run gone.yaml", "run recipe.yaml --jobs 0", "run recipe.yaml --var code"] {
        assert_eq!(desk.engine(usage.split(' ')).exits(2).stdout, "", "{usage}");
    }
}
