//! A run parks on a task, and a person answers it.

use crate::support::{Desk, id, step};

#[test]
fn a_parked_run_finishes_once_it_is_approved() {
    let desk = Desk::with_example("sign_off");
    let run = desk.json(["run", "sign_off.yaml"], 3);
    assert_eq!(step(&run, "review")["status"], "awaiting_human");
    desk.engine(["task", "approve", id(&desk.open_task()), "--as", "ann"]).exits(0);
    assert_eq!(desk.show(&run)["status"], "succeeded");
    assert_eq!(
        desk.lines("announcement/published.txt"),
        ["The office is closed on Friday.", "Approved by ann."]
    );
}
