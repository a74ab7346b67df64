//! `once`: an effect happens one time for each key, whichever run comes to it.

use serde_json::json;

use crate::support::{Desk, step, wait_until};

#[test]
fn a_key_runs_once_within_a_run_and_across_runs() {
    let desk = Desk::with(
        "steps: [{id: pay, for_each: [a, b, a, a], once: 'pay {{ item }}', run: 'echo >> $ITEM; echo paid $ITEM'}]",
    );
    for _ in 0..2 {
        assert_eq!(step(&desk.run(0), "pay")["output"], json!(["paid a", "paid b", "paid a", "paid a"]));
        assert_eq!((desk.lines("a").len(), desk.lines("b").len()), (1, 1));
    }
}

#[test]
fn racing_runs_wait_for_the_one_that_holds_the_key() {
    let desk = Desk::with(
        "steps: [{id: pay, once: pay, run: 'echo >> paid; until [ -f go ]; do sleep 0.02; done; echo $ENGINE_RUN_ID'}]",
    );
    let racers = [(); 3].map(|()| desk.begin("run recipe.yaml --json"));
    let is_blocked = |run: &&_| !desk.events(run, "step.blocked").is_empty();
    wait_until("two runs wait", || desk.runs().iter().filter(is_blocked).count() == 2);
    desk.write("go", "");
    let outputs = racers.map(|racer| step(&racer.finish().exits(0).json(), "pay")["output"].clone());
    assert!(outputs.iter().all(|output| *output == outputs[0]), "{outputs:?}");
    assert_eq!(desk.lines("paid").len(), 1);
}

#[test]
fn a_failure_or_an_undo_frees_the_key() {
    let desk = Desk::with(
        "steps:
           - {once: pay, run: 'test -f funds; echo paid >> log', undo: {run: 'echo refunded >> log'}}
           - {run: test -f stock}",
    );
    desk.run(1);
    desk.write("funds", "");
    desk.run(1);
    desk.write("stock", "");
    desk.run(0);
    desk.run(0);
    assert_eq!(desk.lines("log"), ["refunded", "paid", "refunded", "paid"]);
}

#[test]
fn a_run_that_reused_a_result_does_not_undo_it() {
    let desk = Desk::with(
        "steps:
           - {once: pay, run: 'echo paid >> log', undo: {run: 'echo refunded >> log'}}
           - {run: test ! -f broken}",
    );
    desk.run(0);
    desk.write("broken", "");
    desk.run(1);
    assert_eq!(desk.lines("log"), ["paid"]);
}

#[test]
fn a_key_in_doubt_holds_other_runs_back_until_a_person_resolves_it() {
    let desk = Desk::with("steps: [{id: pay, once: pay, on_crash: ask, run: echo >> paid}]");
    desk.crash_after("pay", "run recipe.yaml");
    let crashed = desk.newest_run();
    let second = desk.run(3);
    desk.on(&crashed, "resume", "").exits(3);
    desk.on(&crashed, "resolve", "pay --done --output 42").exits(0);
    assert_eq!(step(&desk.on(&second, "resume", "--json").exits(0).json(), "pay")["output"], 42);
    assert_eq!(desk.lines("paid").len(), 1);
}
