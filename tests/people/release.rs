//! A release with a rollback, through the example `release`.

use crate::support::{Desk, id, step};

fn history(desk: &Desk) -> Vec<String> {
    desk.lines("site/history").iter().map(|line| line.split_once(' ').unwrap().1.to_string()).collect()
}

#[test]
fn a_healthy_release_is_approved_and_promoted() {
    let desk = Desk::with_example("release");
    desk.crash_after("healthy", "run release.yaml");
    let run = desk.newest_run();
    let parked = desk.on(&run, "resume", "--json").exits(3).json();
    assert_eq!(step(&parked, "test")["output"].as_array().unwrap().len(), 6);
    assert_eq!(step(&parked, "healthy")["output"], "up");

    desk.crash_after("promote", &format!("task approve {} --role release_manager", id(&desk.open_task())));
    desk.crash_after("notice", "resume");
    desk.on(&run, "resume", "").exits(0);
    assert_eq!(desk.read("site/live"), "2.10\n");
    assert_eq!(history(&desk), ["promoted 2.10", "notice: release 2.10 succeeded"]);
}

#[test]
fn a_release_that_never_comes_up_is_rolled_back_before_the_notice() {
    let desk = Desk::with_example("release");
    desk.crash_once("[ -f site/history ]", "run release.yaml --var healthy_after=99");
    let run = desk.on(&desk.newest_run(), "resume", "--json").exits(1).json();
    let history = history(&desk);
    assert_eq!((history.len(), history[0].as_str()), (2, "rolled back 2.10"), "{history:?}");
    assert!(history[1].starts_with("notice: release 2.10 failed (step `healthy`"), "{history:?}");
    assert_eq!(step(&run, "rollout")["undone"], true);
    assert!(!desk.has("site/canary") && desk.open_tasks().is_empty());
}

#[test]
fn a_rejected_release_is_rolled_back_and_stays_rejected() {
    let desk = Desk::with_example("release");
    let run = desk.enter("run release.yaml --var healthy_after=1 --json").exits(3).json();
    desk.reject("--as kim --role release_manager");
    let before = desk.timeline(&run);
    desk.on(&run, "resume", "").exits(1).says("never reopened");
    assert_eq!(desk.timeline(&run), before);
    assert_eq!(history(&desk)[0], "rolled back 2.10");
    assert!(history(&desk)[1].contains("rejected by kim") && !desk.has("site/live"));
}
