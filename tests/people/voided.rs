//! Work that was under way below a gate stops when an amendment voids the approval.

use serde_json::Value;

use crate::support::{Desk, id};

const PAY: &str = "run: echo $VAR_AMOUNT >> paid";

fn at_a_gate_above(steps: &str) -> (Desk, Value) {
    let desk = Desk::with(&format!(
        "vars: {{amount: 100}}\nsteps: [{{id: gate, action: human, title: 'Pay {{{{ amount }}}}?'}}, {steps}]"
    ));
    let run = desk.run(3);
    (desk, run)
}

#[track_caller]
fn raise_the_amount(desk: &Desk, run: &Value) {
    desk.on(run, "resume", "--var amount=900 --reason more").exits(3);
}

#[track_caller]
fn assert_paid_only_once_signed(desk: &Desk, run: &Value) {
    assert!(!desk.lines("paid").contains(&"900".into()), "the new amount was paid unsigned");
    desk.on(&desk.task_at("gate"), "task approve", "").exits(0);
    assert_eq!(desk.lines("paid").last().unwrap(), "900");
    assert_eq!(desk.status(run), "succeeded");
}

#[test]
fn a_step_that_was_cut_off_by_a_crash_waits() {
    for steps in [format!("{{id: pay, {PAY}}}"), format!("{{steps: [{{id: pay, {PAY}}}]}}")] {
        let (desk, run) = at_a_gate_above(&steps);
        desk.crash_after("pay", &format!("task approve {}", id(&desk.open_task())));
        raise_the_amount(&desk, &run);
        assert_paid_only_once_signed(&desk, &run);
    }
}

#[test]
fn a_step_in_doubt_is_not_retried_below_it() {
    let (desk, run) = at_a_gate_above(&format!("{{id: pay, on_crash: ask, {PAY}}}"));
    desk.crash_after("pay", &format!("task approve {}", id(&desk.open_task())));
    desk.on(&run, "resume", "").exits(3);
    raise_the_amount(&desk, &run);
    desk.on(&run, "resolve", "pay --retry").exits(0);
    assert_paid_only_once_signed(&desk, &run);
}

#[test]
fn a_group_that_had_begun_goes_no_further() {
    for key in ["", "for_each: [one], "] {
        let (desk, run) = at_a_gate_above(&format!("{{{key}steps: [{{action: human}}, {{{PAY}}}]}}"));
        desk.approve("");
        let inner = desk.open_task();
        raise_the_amount(&desk, &run);
        desk.on(&inner, "task approve", "").exits(0);
        assert_paid_only_once_signed(&desk, &run);
    }
}

#[test]
fn a_group_that_had_failed_is_not_tried_again() {
    let (desk, run) =
        at_a_gate_above(&format!("{{steps: [{{run: 'true'}}, {{run: test -f funds}}, {{{PAY}}}]}}"));
    desk.approve("");
    desk.write("funds", "");
    raise_the_amount(&desk, &run);
    assert_paid_only_once_signed(&desk, &run);
}

#[test]
fn a_group_under_hitl_goes_no_further() {
    let desk = Desk::with(
        "steps: [{id: gate, hitl: true, action: recipe, recipe: pay.yaml, vars: {amount: '{{ amount }}'}}]\nvars: {amount: 100}",
    );
    desk.write("pay.yaml", format!("vars: {{amount: 0}}\nsteps: [{{run: test -f funds}}, {{{PAY}}}]"));
    let run = desk.run(3);
    desk.approve("");
    desk.write("funds", "");
    raise_the_amount(&desk, &run);
    assert_paid_only_once_signed(&desk, &run);
}

#[test]
fn a_gate_inside_a_finished_group_asks_again() {
    let desk = Desk::with(&format!(
        "vars: {{amount: 100}}
steps:
  - {{id: checks, steps: [{{id: gate, action: human, title: '{{{{ amount }}}}'}}]}}
  - {{run: test -f funds}}
  - {{{PAY}}}"
    ));
    let run = desk.run(3);
    desk.approve("");
    desk.write("funds", "");
    raise_the_amount(&desk, &run);
    assert!(!desk.has("paid"));
    desk.approve("");
    assert_eq!(desk.lines("paid"), ["900"]);
}
