//! `resume --recipe` and `--var`: the same run goes on, changed.

use serde_json::{Value, json};

use crate::support::{Desk, step, wait_until};

const GRANT: &str = "vars: {amount: 100, payee: ann}
steps:
  - {id: prepare, run: echo >> prepared}
  - {id: gate, action: human, title: 'Pay {{ amount }}?', quorum: 2}
  - {id: book, run: echo >> booked}
  - {id: pay, run: 'test -f funds; echo $VAR_AMOUNT $VAR_PAYEE >> paid'}";

fn sign(desk: &Desk) {
    desk.approve("--as ann");
    desk.approve("--as bob");
}

/// The grant is signed, and `pay` has failed for want of funds that are now there.
fn signed_and_failed() -> (Desk, Value) {
    let desk = Desk::with(GRANT);
    let run = desk.run(3);
    sign(&desk);
    desk.write("funds", "");
    (desk, run)
}

#[test]
fn finished_steps_stand_and_a_run_without_gates_needs_no_reason() {
    let desk =
        Desk::with("steps: [{id: a, run: echo old >> log}, {id: b, run: ehco}, {id: c, run: echo c >> log}]");
    let run = desk.run(1);
    desk.revise(&[("old", "new"), ("ehco", "echo b >> log"), ("id: c, run: echo c", "id: d, run: echo d")]);
    desk.on(&run, "resume", "--recipe new.yaml").exits(0).says("step `c` removed");
    assert_eq!(desk.lines("log"), ["old", "b", "d"]);
    desk.on(&run, "resume", "--recipe recipe.yaml").exits(2).says("already ended");
}

#[test]
fn changing_what_was_shown_voids_the_approval_and_holds_back_all_below_it() {
    let (desk, run) = signed_and_failed();
    let plan = desk.on(&run, "resume", "--var amount=900 --dry-run --json").exits(0).json();
    assert_eq!(plan["void_approvals"], json!(["gate"]));
    desk.on(&run, "resume", "--var amount=900 --reason more").exits(3);
    assert!(!desk.has("paid"));
    assert_eq!(desk.open_task()["title"], "Pay 900?");
    sign(&desk);
    assert_eq!(desk.lines("paid"), ["900 ann"]);
    assert_eq!(desk.lines("booked").len(), 1);
    desk.on(&run, "timeline", "").says("the approval of `gate` is void");
}

#[test]
fn a_later_signature_does_not_carry_the_run_past_a_void_one() {
    let desk = Desk::with(GRANT);
    desk.edit("recipe.yaml", "recipe.yaml", &[("run: echo >> booked", "action: human")]);
    desk.write("funds", "");
    let run = desk.run(3);
    sign(&desk);
    let later = desk.open_task();
    desk.on(&run, "resume", "--var amount=900 --reason more").exits(3);
    desk.on(&later, "task approve", "").exits(0);
    assert!(!desk.has("paid"));
    sign(&desk);
    assert_eq!(desk.lines("paid"), ["900 ann"]);
}

#[test]
fn a_var_that_nobody_was_shown_needs_a_reason_once_anyone_has_signed() {
    let desk = Desk::with(GRANT);
    desk.write("funds", "");
    let run = desk.run(3);
    desk.on(&run, "resume", "--var payee=bea").exits(3);
    for signer in ["--as ann", "--as bob --no-drive"] {
        desk.approve(signer);
        desk.on(&run, "resume", "--var payee=eve").exits(2).says("--reason");
        desk.on(&run, "resume", "--var payee=eve --reason ' '").exits(2).says("--reason");
    }
    desk.on(&run, "resume", "--var payee=eve --reason moved").exits(0);
    assert_eq!(desk.lines("paid"), ["100 eve"]);
    desk.on(&run, "timeline", "")
        .says("CHANGING WHAT PEOPLE SIGN FOR (var `payee` changed from \"bea\" to \"eve\")");
}

#[test]
fn an_open_task_that_would_ask_something_else_is_replaced() {
    let desk = Desk::with(GRANT);
    let (run, old) = (desk.run(3), desk.open_task());
    desk.approve("--as ann");
    let plan = desk.on(&run, "resume", "--var amount=900 --dry-run --json").exits(0).json();
    assert_eq!(plan["void_approvals"], json!(["gate"]));
    desk.on(&run, "resume", "--var amount=900 --reason more").exits(3);
    desk.on(&old, "task approve", "--as bob").exits(2).says("void");
    assert_eq!(desk.open_task()["approvals"], 0);
}

#[test]
fn a_mended_step_under_hitl_is_approved_again() {
    let desk = Desk::with("steps: [{id: pay, hitl: true, run: tuoch paid}]");
    let run = desk.run(3);
    desk.approve("");
    desk.revise(&[("hitl: true, run: tuoch", "run: touch")]);
    desk.on(&run, "resume", "--recipe new.yaml --reason typo").exits(2).says("would be removed");
    desk.revise(&[("tuoch", "touch")]);
    desk.on(&run, "resume", "--recipe new.yaml --reason typo").exits(3);
    assert!(!desk.has("paid"));
    desk.approve("");
    assert!(desk.has("paid"));
}

#[test]
fn a_gate_cannot_be_dropped_in_the_change_that_voids_its_approval() {
    let (desk, run) = signed_and_failed();
    for edit in
        [("quorum: 2", "quorum: 1"), ("id: gate, action: human", "id: other, when: 'false', action: human")]
    {
        desk.revise(&[edit]);
        desk.on(&run, "resume", "--recipe new.yaml --var amount=900 --reason more").exits(2).says("weaken");
    }
    assert!(!desk.has("paid"));
}

#[test]
fn a_gate_that_was_skipped_asks_once_its_condition_holds() {
    let desk = Desk::with(GRANT);
    desk.edit("recipe.yaml", "recipe.yaml", &[("quorum: 2", "when: amount > 500")]);
    let run = desk.run(1);
    desk.write("funds", "");
    desk.revise(&[("> 500", "> 5000")]);
    desk.on(&run, "resume", "--recipe new.yaml --var amount=900").exits(2).says("--reason");
    desk.on(&run, "resume", "--var amount=900").exits(3);
    assert!(!desk.has("paid"));
    desk.approve("");
    assert_eq!(desk.lines("paid"), ["900 ann"]);
}

#[test]
fn changing_a_gate_not_yet_reached_needs_a_reason() {
    let desk =
        Desk::with("steps: [{id: a, run: test -f ready}, {id: gate, action: human}, {id: b, run: touch b}]");
    let run = desk.run(1);
    desk.write("ready", "");
    for edit in [
        ("id: b,", "id: b, needs: a,"),
        ("action: human", "action: human, when: 'false'"),
        ("{id: gate, action: human}, ", ""),
    ] {
        desk.revise(&[edit]);
        desk.on(&run, "resume", "--recipe new.yaml").exits(2).says("not yet reached");
    }
    desk.on(&run, "resume", "--recipe new.yaml --reason waived").exits(0);
    desk.on(&run, "timeline", "").says("step `gate` removed").says("Reason: waived");
}

#[test]
fn a_new_default_in_an_included_recipe_needs_a_reason_below_its_gate() {
    let desk = Desk::with("steps: [{action: recipe, recipe: child.yaml}]");
    desk.write("child.yaml", GRANT);
    let run = desk.run(3);
    sign(&desk);
    desk.write("funds", "");
    desk.edit("child.yaml", "child.yaml", &[("payee: ann", "payee: eve")]);
    desk.on(&run, "resume", "--recipe recipe.yaml").exits(2).says("--reason");
    desk.on(&run, "resume", "--recipe recipe.yaml --reason moved").exits(0);
    assert_eq!(desk.lines("paid"), ["100 eve"]);
}

#[test]
fn a_list_may_change_only_where_no_work_has_finished() {
    let desk = Desk::with(
        "vars: {names: [a, typo]}
steps: [{id: each, for_each: '{{ names }}', max_parallel: 1, run: 'test $ITEM != typo; echo $ITEM >> log'}]",
    );
    let run = desk.run(1);
    desk.on(&run, "resume", "--var 'names=[x, b]'").exits(2).says("has finished");
    let run = desk.on(&run, "resume", "--var 'names=[a, b, c]' --json").exits(0).json();
    assert_eq!(desk.lines("log"), ["a", "b", "c"]);
    assert_eq!(step(&run, "each")["items"], json!({"succeeded": 3}));
}

#[test]
fn a_run_cannot_be_amended_under_a_process_that_is_running_it() {
    let desk =
        Desk::with("vars: {n: 1}\nsteps: [{run: 'touch began; until [ -f go ]; do sleep 0.02; done'}]");
    let running = desk.begin("run recipe.yaml");
    desk.wait_for("began");
    desk.on(&desk.newest_run(), "resume", "--var n=2").exits(2).says("another process");
    desk.write("go", "");
    running.finish().exits(0);
}

#[test]
fn a_waiting_owner_goes_on_under_the_amended_recipe() {
    let desk = Desk::with("steps: [{id: gate, action: human}, {run: touch old}]");
    let waiting = desk.begin("run recipe.yaml --wait");
    desk.task_at("gate");
    let run = desk.newest_run();
    wait_until("it parks", || desk.status(&run) == "awaiting_human");
    desk.revise(&[("old", "new")]);
    desk.on(&run, "resume", "--recipe new.yaml").exits(3);
    desk.approve("");
    waiting.finish().exits(0);
    assert!(desk.has("new") && !desk.has("old"));
}

#[test]
fn a_new_gate_asks_unless_it_takes_the_id_of_a_finished_step() {
    let desk = Desk::with("steps: [{id: a, run: 'true'}, {id: pay, run: 'test -f funds; touch paid'}]");
    let run = desk.run(1);
    desk.write("funds", "");
    desk.revise(&[("run: 'true'", "action: human")]);
    desk.on(&run, "resume", "--recipe new.yaml").exits(2).says("would never ask");
    desk.revise(&[("{id: a,", "{id: gate, action: human}, {id: a,")]);
    desk.on(&run, "resume", "--recipe new.yaml").exits(3);
    assert!(!desk.has("paid"));
    desk.approve("");
    assert!(desk.has("paid"));
}

#[test]
fn the_plan_lists_an_approval_that_an_undo_has_made_void() {
    let desk = Desk::with(
        "steps: [{id: stage, run: 'true', undo: {run: 'true'}}, {id: gate, action: human}, {id: ship, run: ture}]",
    );
    let run = desk.run(3);
    desk.approve("");
    desk.revise(&[("ture", "touch shipped")]);
    let plan = desk.on(&run, "resume", "--recipe new.yaml --dry-run --json").exits(0).json();
    assert_eq!(plan["void_approvals"], json!(["gate"]));
    desk.on(&run, "resume", "--recipe new.yaml --reason typo").exits(3);
    desk.approve("");
    assert!(desk.has("shipped"));
}
