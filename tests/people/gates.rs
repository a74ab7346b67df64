//! No repair gets a run past a gate that has asked and has not been passed, whatever the reason given.

use serde_json::Value;

use crate::support::Desk;

const PAYMENT: &str = "vars: {amount: 900, team: board, signers: 2, key: one}
steps:
  - {id: draft, action: human}
  - id: group
    steps:
      - id: gate
        action: human
        title: Pay {{ steps.draft.output.text }}?
        when: amount > 500
        once: gate {{ key }}
        role: '{{ team }}'
        quorum: '{{ signers }}'
        exclude: [starter, draft]
        form: {risk: {enum: [low, high]}}
        rework: draft
  - {id: pay, run: touch paid}";

const WEAKENING_EDITS: &[(&str, &str)] = &[
    ("id: gate", "id: renamed"),
    ("id: group", "id: renamed"),
    ("        action: human", "        action: shadow"),
    ("amount > 500", "amount > 5000"),
    ("gate {{ key }}", "another"),
    ("'{{ team }}'", "interns"),
    ("role: '{{ team }}'", ""),
    ("'{{ signers }}'", "1"),
    ("signers: 2", "signers: 1"),
    ("[starter, draft]", "draft"),
    ("[starter, draft]", "starter"),
    ("{enum: [low, high]}", "{enum: [low, high], default: low}"),
    ("rework: draft", "optional: true"),
    ("rework: draft", "deadline: 1s\n        on_deadline: {escalate: interns}"),
    ("id: group", "id: group\n    on_error: skip"),
    ("id: group", "id: group\n    when: 'false'"),
    ("id: group", "id: group\n    for_each: []"),
    ("id: pay,", "id: pay, needs: draft,"),
    ("id: pay,", "id: pay, always: true,"),
    ("id: pay,", "id: pay2, needs: [],"),
];

const WEAKENING_VARS: &[&str] = &["amount=5", "team=interns", "signers=1", "key=two"];

const MEMBER: &str = "--as bob --role board";

fn at_the_gate() -> (Desk, Value) {
    let desk = Desk::with(PAYMENT);
    let run = desk.run(3);
    desk.approve("--as ann --text 900");
    (desk, run)
}

#[track_caller]
fn assert_cannot_be_weakened(desk: &Desk, run: &Value) {
    let (history, runs) = (desk.timeline(run), desk.runs().len());
    let refuses = |flags: &str, what: &str| {
        for (command, from) in [("resume", ""), ("fork", "--from draft")] {
            let outcome = desk.on(run, command, &format!("{from} {flags} --reason hurry"));
            assert!(
                outcome.code == Some(2) && outcome.stderr.contains("weaken"),
                "{command}, {what}: {outcome:?}"
            );
        }
    };
    for edit in WEAKENING_EDITS {
        desk.revise(&[*edit]);
        refuses("--recipe new.yaml", edit.1);
    }
    WEAKENING_VARS.iter().for_each(|var| refuses(&format!("--var {var}"), var));
    desk.on(run, "fork", "--from pay --reason hurry").exits(2).says("has not been passed");
    desk.on(run, "resolve", "group/gate --done").exits(2);
    assert_eq!((desk.timeline(run), desk.runs().len()), (history, runs));
    assert!(!desk.has("paid"));
}

#[test]
fn an_open_gate_cannot_be_weakened() {
    let (desk, run) = at_the_gate();
    assert_cannot_be_weakened(&desk, &run);
}

#[test]
fn a_rejected_gate_cannot_be_weakened_or_amended_open() {
    let (desk, run) = at_the_gate();
    desk.reject(MEMBER);
    assert_cannot_be_weakened(&desk, &run);
    desk.on(&run, "resume", "--var amount=901 --reason hurry").exits(2).says("never reopened");
}

#[test]
fn a_gate_that_sent_the_work_back_cannot_be_weakened_while_it_waits() {
    let (desk, run) = at_the_gate();
    desk.on(&desk.open_task(), "task rework", MEMBER).exits(0);
    assert_cannot_be_weakened(&desk, &run);
    desk.revise(&[("touch paid", "touch paid twice")]);
    desk.on(&run, "resume", "--recipe new.yaml --reason more").exits(3);
}

#[test]
fn a_rejected_gate_cannot_be_weakened_in_a_fork_that_has_yet_to_reach_it() {
    let (desk, run) = at_the_gate();
    desk.reject(MEMBER);
    let fork = desk.on(&run, "fork", "--from draft --json").exits(3).json();
    desk.on(&fork, "cancel", "").exits(0);
    let fork = desk.on(&fork, "fork", "--from draft --json").exits(3).json();
    assert_cannot_be_weakened(&desk, &fork);
    desk.approve("--as ann --text 800");
    for member in ["bob", "cy"] {
        desk.approve(&format!("--as {member} --role board --field risk=low"));
    }
    assert!(desk.has("paid"));
}

#[test]
fn a_gate_cannot_be_removed_in_two_amendments() {
    let desk = Desk::with("steps: [{id: gate, action: human}, {id: pay, run: touch paid}]");
    let run = desk.run(3);
    desk.revise(&[("{id: gate,", "{id: stall, run: 'false'}, {id: gate, title: Other,")]);
    desk.on(&run, "resume", "--recipe new.yaml --reason one").exits(1);
    desk.write("new.yaml", "steps: [{id: pay, run: touch paid}]");
    desk.on(&run, "resume", "--recipe new.yaml --reason two").exits(2).says("would be removed");
}

#[test]
fn a_gate_may_be_made_stricter() {
    let (desk, run) = at_the_gate();
    desk.on(&run, "resume", "--var signers=3 --reason care").exits(3);
    assert_eq!(desk.open_task()["quorum"], 3);
}

#[test]
fn hitl_cannot_be_taken_off_or_made_skippable() {
    let desk = Desk::with("steps: [{id: pay, hitl: true, run: touch paid}, {run: touch after}]");
    let run = desk.run(3);
    desk.revise(&[("hitl: true", "hitl: false")]);
    desk.on(&run, "resume", "--recipe new.yaml --reason hurry").exits(2).says("would be removed");
    desk.revise(&[("hitl: true", "hitl: true, on_error: skip")]);
    desk.on(&run, "resume", "--recipe new.yaml --reason hurry");
    desk.reject("");
    assert!(!desk.has("after"));
    desk.revise(&[("hitl: true", "hitl: false")]);
    desk.on(&run, "fork", "--from pay --recipe new.yaml --reason hurry").exits(2).says("would be removed");
}

#[test]
fn a_rejected_optional_gate_cannot_be_removed_by_a_fork() {
    let desk = Desk::with("steps: [{id: a, run: 'true'}, {id: gate, action: human, optional: true}]");
    let run = desk.run(3);
    desk.reject("");
    desk.write("new.yaml", "steps: [{id: a, run: 'true'}]");
    desk.on(&run, "fork", "--from a --recipe new.yaml --reason hurry").exits(2).says("would be removed");
}

#[test]
fn an_item_cannot_be_taken_from_under_its_gate() {
    let desk = Desk::with(
        "vars: {names: [a, b]}
steps:
  - {id: draft, action: human}
  - {id: gate, for_each: '{{ names }}', action: human, rework: draft}
  - {run: touch paid}",
    );
    let run = desk.run(3);
    desk.approve("");
    desk.on(&run, "resume", "--var 'names=[a]' --reason hurry").exits(2).says("weaken");
    desk.on(&desk.task_at("gate[1]"), "task rework", "").exits(0);
    desk.on(&run, "resume", "--var 'names=[]' --reason hurry").exits(2).says("weaken");
}

#[test]
fn changing_a_step_that_decides_whether_a_rejected_gate_asks_needs_a_reason() {
    let desk = Desk::with(
        "steps:
           - {id: score, action: set, value: 900}
           - {id: gate, action: human, when: steps.score.output > 500}",
    );
    let run = desk.run(3);
    desk.reject("");
    desk.revise(&[("value: 900", "value: 5")]);
    desk.on(&run, "fork", "--from score --recipe new.yaml").exits(2).says("--reason");
    desk.on(&run, "fork", "--from score").exits(3);
}
