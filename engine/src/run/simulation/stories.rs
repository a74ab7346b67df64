//! Short histories, each of which pins one rule.

use super::scenario::Scenario;
use crate::run::schedule::Ending;
use crate::run::{Command, Refusal, Verdict};
use crate::status::Status;
use crate::task::Act;

#[test]
fn a_join_runs_once_after_all_its_parents_unless_one_aborts() {
    // A parent's keys, and whether its attempt succeeds, if it has one.
    let outcomes =
        [("", Some(true)), ("when: false", None), ("on_error: skip", Some(false)), ("", Some(false))];
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    for (choice, order) in (0..64).flat_map(|choice| orders.map(|order| (choice, order))) {
        let parents = [choice % 4, choice / 4 % 4, choice / 16].map(|at: usize| outcomes[at]);
        let steps =
            [0, 1, 2].map(|at| format!("- {{id: p{at}, needs: [], action: work, {}}}\n", parents[at].0));
        let join = "- {id: join, needs: [p0, p1, p2], action: work}\n";
        let mut run = Scenario::start(&format!("steps:\n{join}{}", steps.concat()));
        for (at, succeeds) in order.into_iter().filter_map(|at| Some((at, parents[at].1?))) {
            assert_eq!(run.status_of("join"), Status::Pending);
            let parent = format!("p{at}");
            _ = if succeeds { run.finish(&parent) } else { run.fail(&parent) };
        }
        if parents.contains(&("", Some(false))) {
            assert_eq!((run.status(), run.status_of("join")), (Status::Failed, Status::Pending));
        } else {
            assert_eq!(run.running(), ["join"]);
            assert_eq!(run.finish("join").status(), Status::Succeeded);
        }
    }
}

#[test]
fn running_items_keep_their_places_after_a_lost_race() {
    let mut run = Scenario::start(
        "steps:
        - {id: sign, action: human}
        - {id: other, needs: [], action: work}
        - {id: each, needs: [], for_each: [1, 2], max_parallel: 1, action: work}",
    );
    run.answer("sign", Act::Claim).report("other", Ending::Done(Default::default())).race();
    assert_eq!(run.running(), ["each[0]"]);
}

#[test]
fn a_near_timer_keeps_its_place_after_a_crash() {
    let mut run =
        Scenario::start("steps: [{id: each, for_each: [1, 2], max_parallel: 1, action: nap, value: 5}]");
    assert_eq!(run.crash().go_on().status_of("each[1]"), Status::Pending);
}

#[test]
fn the_clean_up_of_cancelled_items_keeps_to_max_parallel() {
    let mut run = Scenario::start(
        "steps:
        - id: each
          for_each: [1, 2]
          max_parallel: 1
          steps: [{id: sign, action: human}, {id: tell, action: work, always: true}]",
    );
    assert_eq!(run.cancel().running(), ["each[0]/tell"]);
    assert_eq!(run.finish("each[0]/tell").running(), ["each[1]/tell"]);
    assert_eq!(run.finish("each[1]/tell").status(), Status::Cancelled);
}

#[test]
fn an_undo_that_a_person_turned_down_can_be_resolved() {
    let mut run = Scenario::start("steps: [{id: pay, action: work, undo: {action: human}}]");
    assert_eq!(run.fail("pay").reject("pay:undo").go_on().status(), Status::AwaitingHuman);
    assert_eq!(run.resolve("pay:undo", Verdict::Fail).status(), Status::Failed);
}

#[test]
fn a_step_in_doubt_can_be_resolved_after_its_approval_is_voided() {
    let recipe = |value| format!("steps: [{{id: pay, action: post, value: {value}, hitl: true}}]");
    let mut run = Scenario::start(&recipe(1));
    run.approve("pay").crash().amend(&recipe(2)).resolve("pay", Verdict::Retry);
    assert_eq!(run.status(), Status::AwaitingHuman);
    assert_eq!(run.approve("pay").finish("pay").status(), Status::Succeeded);
}

#[test]
fn an_error_beside_a_rejection_does_not_let_the_group_repeat() {
    let mut run = Scenario::start(
        "steps:
        - id: round
          repeat: {until: output == 'ok', max: 3}
          steps: [{id: build, action: work, on_crash: fail}, {id: sign, needs: [], action: human}]",
    );
    assert_eq!(run.crash().reject("round/sign").go_on().status(), Status::Failed);
    let retry = run.command(Command::Retry { reason: String::new() });
    assert_eq!(retry, Err(Refusal::Rejected { step: "round/sign".into() }));
}

#[test]
fn a_cancelled_run_waits_for_the_key_look_ups_of_its_items() {
    let mut run = Scenario::start("steps: [{id: pay, for_each: [1], once: 'pay-{{ item }}', action: work}]");
    assert_eq!(run.cancel().status(), Status::Running);
    assert_eq!(run.finish("pay[0]").status(), Status::Cancelled);
}

#[test]
fn leaving_a_parked_run_keeps_its_deadline() {
    let mut run = Scenario::start("steps: [{id: sign, action: human, deadline: 1h}]");
    let deadline = run.world.state(0).wake_at.unwrap();
    run.world.take(0, true);
    run.go_on().answer("sign", Act::Claim).pause().race();
    assert_eq!(run.world.state(0).wake_at, Some(deadline));
}

#[test]
fn an_always_step_that_is_held_back_lets_go_of_its_key() {
    let mut run = Scenario::start(
        "steps:
        - {id: tell, action: work, always: true, once: notice, retries: 1}
        - id: inner
          needs: []
          steps: [{id: sign, action: human}, {id: tell, action: work, always: true, once: notice}]",
    );
    // The first result is that of looking up the key.
    run.finish("tell").cancel().fail("tell").world.see_through();
    assert_eq!((run.status(), run.status_of("inner/tell")), (Status::Cancelled, Status::Succeeded));
}

#[test]
fn a_group_that_is_not_approved_again_leaves_nothing_under_way() {
    let recipe = |words| {
        format!("steps: [{{id: all, hitl: true, description: {words}, steps: [{{id: pay, action: post}}]}}]")
    };
    let mut run = Scenario::start(&recipe("before"));
    run.approve("all").crash().amend(&recipe("after")).reject("all").go_on();
    assert_eq!((run.status(), run.status_of("all/pay")), (Status::Failed, Status::Cancelled));
    assert!(run.world.state(0).instance("all/pay").in_doubt);
}

#[test]
fn a_gate_whose_key_came_free_during_a_stop_is_still_final_when_rejected() {
    let mut run = Scenario::start(
        "steps: [{id: build, action: work}, {id: sign, needs: [], action: human, once: key}]",
    );
    assert_eq!(run.fail("build").finish("sign").status(), Status::Failed);
    run.command(Command::Retry { reason: String::new() }).unwrap();
    run.go_on().finish("build").finish("sign").reject("sign").go_on();
    let retry = run.command(Command::Retry { reason: String::new() });
    assert_eq!(retry, Err(Refusal::Rejected { step: "sign".into() }));
}

#[test]
fn a_step_in_doubt_can_free_its_key_after_its_run_has_succeeded() {
    let mut run = Scenario::start(
        "steps:
        - id: all
          on_error: skip
          steps: [{id: build, action: work, on_crash: fail}, {id: pay, needs: [], action: post, once: key}]",
    );
    assert_eq!(run.finish("all/pay").crash().go_on().status(), Status::Succeeded);
    assert_eq!(run.world.reservations().len(), 1);
    assert!(run.resolve("all/pay", Verdict::Fail).world.reservations().is_empty());
}

#[test]
fn an_item_in_doubt_can_be_resolved_after_its_list_is_gone() {
    let mut run = Scenario::start(
        "steps:
        - id: all
          retries: 1
          steps: [{id: build, action: work, on_crash: fail}, {id: pay, needs: [], for_each: [1], action: post}]",
    );
    assert_eq!(run.crash().go_on().cancel().status(), Status::Cancelled);
    assert_eq!(run.resolve("all/pay[0]", Verdict::Done).status_of("all/pay[0]"), Status::Succeeded);
}
