//! A typo shows after two people have signed, through the example `payout`.

use serde_json::json;

use crate::support::{Desk, id};

#[test]
fn the_amended_run_finishes_without_asking_the_signers_again() {
    let desk = Desk::with_example("payout");
    let run = desk.enter("run payout.yaml --json").exits(3).json();
    desk.approve("--as ann --role board");
    desk.crash_after("transfer", &format!("task approve {} --as bob --role board", id(&desk.open_task())));
    desk.on(&run, "resume", "").exits(1).says("prinft");

    desk.edit("payout.yaml", "payout.yaml", &[("prinft '", "printf '")]);
    let failed = desk.timeline(&run);
    let plan = desk.on(&run, "resume", "--recipe payout.yaml --dry-run --json").exits(0).json();
    assert_eq!((&plan["will_run"], &plan["void_approvals"]), (&json!(["transfer"]), &json!([])));
    desk.on(&run, "resume", "--recipe payout.yaml").exits(2).says("--reason");
    assert_eq!(desk.timeline(&run), failed);

    desk.crash_after(
        "transfer",
        &format!("resume {} --recipe payout.yaml --reason 'a typo' --as sam", id(&run)),
    );
    desk.on(&run, "resume", "").exits(0);
    assert_eq!(desk.read("transfer.txt"), "25000 to Riverside School, approved by ann and bob\n");
    assert_eq!(desk.events(&run, "task.created").len(), 1);
    desk.on(&run, "timeline", "")
        .says("sam amended the run, CHANGING WHAT PEOPLE SIGN FOR (step `transfer` changed). Reason: a typo");
}
