//! A contract goes back and forth, through the example `contract`.

use crate::support::{Desk, id, step};

const COUNSEL: &str = "--as lee --role legal";

#[test]
fn a_contract_is_sent_back_twice_and_then_signed() {
    let desk = Desk::with_example("contract");
    desk.crash_after("draft", "run contract.yaml --as sam");
    let run = desk.newest_run();
    desk.on(&run, "resume", "").exits(3);

    let first = desk.open_task();
    desk.crash_after("draft", &format!("task rework {} {COUNSEL} --text 'Cap the liability.'", id(&first)));
    desk.on(&run, "resume", "").exits(3);
    let second = desk.open_task();
    desk.on(&second, "task rework", &format!("{COUNSEL} --text 'Pay in 30 days.'")).exits(0);

    for earlier in [first, second] {
        desk.on(&earlier, "task approve", &format!("{COUNSEL} --field risk=low")).exits(2).says("void");
    }
    desk.crash_after("file", &format!("task approve {} {COUNSEL} --field risk=low", id(&desk.open_task())));
    let run = desk.on(&run, "resume", "--json").exits(0).json();
    assert_eq!(
        desk.lines("signed.md"),
        [
            "Acme supplies the goods for 12000.",
            "Amended: Cap the liability.",
            "Amended: Pay in 30 days.",
            "Signed by lee, at low risk."
        ]
    );
    assert_eq!(step(&run, "terms")["attempts"], 1);
    assert_eq!(step(&run, "draft")["round"], 3);
}

#[test]
fn a_run_does_not_go_on_after_the_signed_file_has_changed() {
    let desk = Desk::with_example("contract");
    let run = desk.enter("run contract.yaml --as sam --json").exits(3).json();
    let draft = desk.read("contract.md");
    desk.approve(&format!("{COUNSEL} --field risk=low --no-drive"));
    desk.write("contract.md", "Acme gets everything.\n");
    desk.on(&run, "resume", "").exits(1).says("`contract.md` has changed");

    // Asking again does not make the changed file pass for the draft.
    desk.on(&run, "resume", "").exits(3);
    desk.approve(&format!("{COUNSEL} --field risk=low"));
    assert_eq!(desk.status(&run), "failed");
    assert!(!desk.has("signed.md"));

    std::fs::remove_file(desk.path("contract.md")).unwrap();
    desk.on(&run, "resume", "").exits(3);
    desk.approve(&format!("{COUNSEL} --field risk=low"));
    assert_eq!(desk.read("signed.md"), format!("{draft}Signed by lee, at low risk.\n"));
}

#[test]
fn a_file_changed_between_a_failure_and_its_retry_is_refused() {
    let desk = Desk::with(
        "steps:
           - {id: draft, run: echo fair > terms.txt, files: [terms.txt]}
           - {id: sign, action: human}
           - {id: send, run: test -e ready && cp terms.txt sent.txt}",
    );
    let run = desk.run(3);
    desk.engine(["task", "approve", id(&desk.open_task())]).exits(0);
    desk.write("ready", "");
    desk.write("terms.txt", "unfair");
    desk.engine(["resume", id(&run)]).exits(2).says("`terms.txt` has changed").says("`sign`");
    desk.engine(["fork", id(&run), "--from", "send"]).exits(2).says("`terms.txt` has changed");
    assert!(desk.lines("sent.txt").is_empty());

    std::fs::remove_file(desk.path("terms.txt")).unwrap();
    desk.engine(["resume", id(&run)]).exits(0);
    assert_eq!(desk.lines("sent.txt"), ["fair"]);
}
