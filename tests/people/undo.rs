//! `undo`: a run that stops takes back what it did.

use crate::support::{Desk, id, step};

const TRIP: &str = "steps:
  - {id: flight, run: echo +flight >> log; echo F1, undo: {env: {REF: '{{ output }}'}, run: 'echo -flight $REF >> log'}}
  - {id: hotel, run: echo +hotel >> log, undo: {run: 'test ! -f closed; echo -hotel >> log'}}
  - {id: ask, action: human}
  - {id: car, run: 'echo +car >> log; test -f cars', undo: {run: echo -car >> log}}
  - {id: never, run: 'true', undo: {run: echo -never >> log}}
  - {id: notice, always: true, env: {STATUS: '{{ run.status }}'}, run: echo $STATUS >> log}";

/// What has been logged since the flight and the hotel were first booked.
fn since_booking(desk: &Desk) -> Vec<String> {
    desk.lines("log").split_off(2)
}

#[test]
fn every_step_that_started_is_undone_last_first_and_resume_does_it_again() {
    let desk = Desk::with(TRIP);
    let run = desk.run(3);
    desk.approve("");
    assert_eq!(since_booking(&desk), ["+car", "-car", "-hotel", "-flight F1", "failed"]);
    assert_ne!(step(&desk.show(&run), "flight")["status"], "succeeded");

    desk.write("cars", "");
    desk.write("log", "");
    desk.on(&run, "resume", "").exits(3);
    desk.approve("");
    assert_eq!(desk.lines("log"), ["+flight", "+hotel", "+car", "succeeded"]);
}

#[test]
fn a_crash_in_the_middle_of_a_cancel_repeats_only_the_undo_under_way() {
    let desk = Desk::with(TRIP);
    let run = desk.run(3);
    desk.crash_once("grep -q F1 log", &format!("cancel {}", id(&run)));
    desk.enter("resume").exits(1);
    assert_eq!(since_booking(&desk), ["-hotel", "-flight F1", "-flight F1", "cancelled"]);
    assert!(desk.status(&run) == "cancelled" && desk.open_tasks().is_empty());
}

#[test]
fn a_failed_undo_parks_for_a_person() {
    for (verdict, redone) in [("--retry", &["-hotel"][..]), ("--done", &[]), ("--fail", &[])] {
        let desk = Desk::with(TRIP);
        let run = desk.run(3);
        desk.write("closed", "");
        desk.on(&run, "cancel", "").exits(0).says("hotel:undo");
        assert_eq!(desk.status(&run), "awaiting_human");
        assert!(since_booking(&desk).is_empty());
        std::fs::remove_file(desk.path("closed")).unwrap();
        desk.on(&run, "resolve", &format!("hotel:undo {verdict}")).exits(0);
        assert_eq!(since_booking(&desk), [redone, &["-flight F1", "cancelled"]].concat());
    }
}

#[test]
fn a_typo_in_an_undo_is_mended_by_amending() {
    let desk = Desk::with("steps: [{id: book, run: 'true', undo: {run: tuoch undone}}, {run: 'false'}]");
    let run = desk.run(3);
    desk.revise(&[("tuoch", "touch")]);
    desk.on(&run, "resume", "--recipe new.yaml").exits(3);
    desk.on(&run, "resolve", "book --retry").exits(0);
    assert!(desk.has("undone") && desk.status(&run) == "failed");
}

#[test]
fn a_forced_cancel_gives_up_the_clean_up() {
    let desk = Desk::with(TRIP);
    let run = desk.run(3);
    desk.write("closed", "");
    desk.on(&run, "cancel", "").exits(0);
    desk.on(&run, "cancel", "").exits(2).says("--force");
    desk.on(&run, "cancel", "--force").exits(0);
    assert!(desk.status(&run) == "cancelled" && since_booking(&desk).is_empty());
}

#[test]
fn an_item_that_is_given_up_undoes_only_its_own_steps() {
    let desk = Desk::with(
        "steps:
           - for_each: [good, bad]
             on_error: skip
             steps: [{run: touch $ITEM, undo: {run: rm $ITEM}}, {run: test $ITEM = good}]",
    );
    desk.run(0);
    assert!(desk.has("good") && !desk.has("bad"));
}

#[test]
fn a_paused_run_is_not_undone_and_only_resume_lifts_the_pause() {
    let desk = Desk::with(
        "steps:
           - {id: ask, action: human}
           - {needs: [], run: 'true', undo: {run: touch undone}}
           - {run: '[ -f began ] || { touch began; exec sleep 600; }'}",
    );
    let mut running = desk.begin("run recipe.yaml");
    desk.wait_for("began");
    running.signal(rustix::process::Signal::INT);
    running.finish().exits(130);
    let run = desk.newest_run();
    desk.approve("");
    desk.enter("resume").exits(0);
    assert_eq!(desk.status(&run), "paused");
    desk.on(&run, "resume", "").exits(0);
    assert!(!desk.has("undone"));
}
