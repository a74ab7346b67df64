//! `fork`: a new run that keeps the results that still hold.

use serde_json::{Value, json};

use crate::support::{Desk, id};

fn finished_report() -> (Desk, Value) {
    let desk = Desk::with(
        "vars: {region: north, to: ann}
steps:
  - {id: fetch, run: 'echo fetch >> log; echo $VAR_REGION | tee data.txt', files: [data.txt]}
  - {id: gate, action: human, brief: '{{ steps.fetch.output }}'}
  - {id: send, env: {BY: '{{ steps.gate.output.by }}'}, run: 'echo $(cat data.txt) $VAR_TO $BY >> log'}",
    );
    let run = desk.run(3);
    desk.approve("--as lee");
    desk.write("log", "");
    (desk, run)
}

#[test]
fn a_fork_keeps_what_is_above_it_and_both_timelines_name_each_other() {
    let (desk, run) = finished_report();
    let plan = desk.on(&run, "fork", "--from send --dry-run --json").exits(0).json();
    assert_eq!((&plan["kept"], &plan["will_run"]), (&json!(["fetch", "gate"]), &json!(["send"])));
    desk.on(&run, "fork", "--from sned").exits(2).says("did you mean `send`");
    desk.on(&run, "fork", "--from send --var to=bob").exits(2).says("--reason");
    assert_eq!(desk.runs().len(), 1);

    std::fs::remove_file(desk.path("data.txt")).unwrap();
    let fork = desk.on(&run, "fork", "--from send --var to=bob --reason 'a copy' --json").exits(0).json();
    assert_eq!(desk.lines("log"), ["north bob lee"]);
    for either in [&run, &fork] {
        desk.on(either, "timeline", "").says(id(&run)).says(id(&fork)).says("Reason: a copy");
    }
    assert_eq!((&fork["forked_from"], &desk.show(&run)["forks"]), (&run["id"], &json!([id(&fork)])));
}

#[test]
fn a_gate_at_or_below_the_starting_step_asks_again() {
    for from in ["fetch", "gate"] {
        let (desk, run) = finished_report();
        desk.on(&run, "fork", &format!("--from {from}")).exits(3).says("Approvals that are void");
        desk.approve("--as kim");
        assert_eq!(desk.lines("log").last().unwrap(), "north ann kim");
    }
}

#[test]
fn a_result_that_no_longer_holds_is_not_kept_nor_is_its_approval() {
    let (desk, run) = finished_report();
    desk.on(&run, "fork", "--from send --var region=south --reason other").exits(3);
    assert_eq!(desk.lines("log"), ["fetch"]);
    assert_eq!(desk.details(&desk.open_task())["brief"], "south");
}

#[test]
fn a_fork_survives_a_crash() {
    let (desk, run) = finished_report();
    desk.crash_after("send", &format!("fork {} --from send", id(&run)));
    desk.enter("resume").exits(0);
    assert_eq!(desk.lines("log"), ["north ann lee", "north ann lee"]);
}

#[test]
fn one_rejected_item_is_asked_again_and_the_others_stand() {
    let desk = Desk::with(
        "steps:
           - id: each
             for_each: [a, b]
             on_error: skip
             steps: [{id: gate, action: human}, {id: pay, run: echo $ITEM >> paid}]",
    );
    let run = desk.run(3);
    desk.on(&desk.task_at("each[0]/gate"), "task approve", "").exits(0);
    desk.reject("");
    desk.on(&run, "fork", "--from each[1]/pay").exits(2).says("has not been passed");
    desk.on(&run, "fork", "--from each[1]/gate").exits(3);
    desk.approve("");
    assert_eq!(desk.lines("paid"), ["a", "b"]);
}

#[test]
fn a_fork_does_not_repeat_a_step_whose_outcome_is_unknown() {
    let desk = Desk::with("steps: [{id: pay, on_crash: ask, run: echo >> paid}, {id: tell, run: 'true'}]");
    desk.crash_after("pay", "run recipe.yaml");
    desk.on(&desk.newest_run(), "fork", "--from tell").exits(3).says("--done");
    assert_eq!(desk.lines("paid").len(), 1);
}

#[test]
fn what_was_undone_is_not_kept() {
    let desk = Desk::with(
        "steps: [{id: book, run: echo + >> log, undo: {run: echo - >> log}}, {id: pay, run: test -f funds}]",
    );
    let run = desk.run(1);
    desk.write("funds", "");
    desk.on(&run, "fork", "--from pay").exits(0);
    assert_eq!(desk.lines("log"), ["+", "-", "+"]);
}
