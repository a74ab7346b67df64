//! `hitl`: a person approves one step's parameters.

use crate::support::{Desk, id, step};

#[test]
fn exactly_the_parameters_that_were_shown_run_even_after_a_crash() {
    let desk =
        Desk::with("steps: [{id: pay, hitl: true, env: {AT: '{{ now }}'}, run: 'echo \"$AT\" >> paid'}]");
    let run = desk.run(3);
    let task = desk.details(&desk.open_task());
    let shown = task["params"]["env"]["AT"].as_str().unwrap();
    assert!(task["brief"].as_str().unwrap().contains(shown) && !desk.has("paid"));
    desk.on(&run, "resolve", "pay --done").exits(2).says("is a gate");

    desk.crash_after("pay", &format!("task approve {}", id(&task)));
    desk.on(&run, "resume", "").exits(3).says("--retry");
    assert_eq!(desk.lines("paid"), [shown], "an approved step is not repeated unasked");
    desk.on(&run, "resolve", "pay --retry").exits(0);
    assert_eq!(desk.lines("paid"), [shown, shown]);
}

#[test]
fn a_group_is_approved_once_before_anything_in_it_runs() {
    let desk = Desk::with("steps: [{id: both, hitl: true, steps: [{run: touch one}, {run: touch two}]}]");
    let run = desk.run(3);
    assert!(!desk.has("one"));
    desk.approve("");
    assert!(desk.has("two") && desk.status(&run) == "succeeded");
}

#[test]
fn each_item_is_approved_by_itself() {
    let desk = Desk::with(
        "steps: [{id: pay, for_each: [ann, bob], max_parallel: 1, hitl: true, run: 'echo $ITEM >> paid'}]",
    );
    let run = desk.run(3);
    desk.on(&desk.task_at("pay[1]"), "task show", "").says("bob");
    desk.on(&desk.task_at("pay[1]"), "task approve", "").exits(0);
    desk.reject("");
    assert_eq!(desk.lines("paid"), ["bob"]);
    assert_eq!(step(&desk.show(&run), "pay")["status"], "failed");
}

#[test]
fn a_secret_is_not_shown_to_the_approver_and_still_arrives() {
    let desk = Desk::with("steps: [{hitl: true, env: {KEY: '{{ secrets.key }}'}, run: 'echo $KEY > used'}]");
    std::fs::create_dir(desk.home()).unwrap();
    std::fs::write(desk.home().join("engine.toml"), "[secrets]\nkey = 'hunter2-hunter2'").unwrap();
    desk.run(3);
    assert!(!desk.details(&desk.open_task()).to_string().contains("hunter2"));
    desk.approve("");
    assert_eq!(desk.lines("used"), ["hunter2-hunter2"]);
}

#[test]
fn neither_retries_nor_repeat_reopen_a_rejection() {
    for key in ["retries: 2, retry_delay: 0", "repeat: {until: output == 'x', max: 3, every: 0}"] {
        for body in ["hitl: true, run: touch ran", "steps: [{action: human}, {run: touch ran}]"] {
            let desk = Desk::with(&format!("steps: [{{{key}, {body}}}]"));
            let run = desk.run(3);
            desk.reject("");
            assert_eq!(desk.status(&run), "failed", "{key}, {body}");
            assert!(!desk.has("ran"));
        }
    }
}
