//! What the server does for runs when nobody asks.

use rustix::process::Signal;
use serde_json::json;

use super::office::{Acts, GATE, Office, last_task};
use crate::support::{Desk, Lifeline, id, statuses, step, wait_until};

/// A payment that hangs until there is a file `go`.
const PAYMENT: &str = r#"
steps:
  - {id: pay, run: 'cd "$ENGINE_RECIPE_DIR"; exec 9> lifeline; echo pay >> ledger; sh await go'}
  - {id: book, run: 'cd "$ENGINE_RECIPE_DIR"; echo book >> ledger'}
"#;

#[test]
fn timers_and_deadlines_fire_with_no_request_made() {
    let office = Office::with(
        r#"
steps:
  - {id: nap, action: sleep, for: 0.3s}
  - {id: ask, action: human, deadline: 0.3s, optional: true}
  - {id: note, needs: [nap], run: 'echo woke >> "$ENGINE_RECIPE_DIR/log"'}
"#,
    );
    let run = office.admin.post("runs", json!({"recipe": "recipe"})).is(201);
    wait_until("the run ends", || office.desk.show(&run)["status"] == "succeeded");
    assert_eq!(statuses(&office.desk.show(&run)), "nap=succeeded ask=skipped note=succeeded");
    assert_eq!(office.desk.lines("log"), ["woke"]);
}

#[test]
fn a_deadline_set_before_the_server_started_escalates() {
    let desk = Desk::with(
        "steps: [{id: ask, action: human, role: clerk, deadline: 1s, on_deadline: {escalate: chief}}]",
    );
    let run = desk.run(3);
    let office = Office::at(desk, &[]);
    let chief = office.person("chief", &["chief"]);
    wait_until("the task is the chief's", || chief.ids("tasks").len() == 1);
    chief.on_task(&last_task(&run), "approve").is(200);
    chief.run_when(&run, "succeeded");
}

#[test]
fn a_killed_engine_run_is_adopted() {
    let office = Office::with(PAYMENT);
    let command = office.desk.spawn(["run", "recipe.yaml"]);
    office.desk.wait_for_lines("ledger", 1);
    command.kill();
    office.desk.wait_for_lines("ledger", 2);
    office.desk.write("go", "");
    office.admin.run_when(&office.desk.only_run(), "succeeded");
    assert_eq!(office.desk.lines("ledger"), ["pay", "pay", "book"]);
}

#[test]
fn an_approval_on_the_command_line_is_carried_on_even_if_no_server_was_there() {
    let office = Office::with(GATE);
    let runs = [office.admin.start("recipe"), office.admin.start("recipe")];
    let approve =
        |desk: &Desk, run| drop(desk.engine(["task", "approve", id(&last_task(run)), "--no-drive"]).exits(0));
    approve(&office.desk, &runs[0]);
    office.admin.run_when(&runs[0], "succeeded");
    let office = office.restart(|desk| approve(desk, &runs[1]));
    office.admin.run_when(&runs[1], "succeeded");
}

#[test]
fn sigterm_lets_a_running_step_end_and_leaves_the_rest_to_the_next_server() {
    let Office { mut server, desk, admin, admin_token } = Office::with(PAYMENT);
    let run = admin.post("runs", json!({"recipe": "recipe"})).is(201);
    desk.wait_for_lines("ledger", 1);
    server.process.signal(Signal::TERM);
    // It stops listening only once the drain has begun.
    wait_until("it stops listening", || {
        crate::serving::harness::send(admin.request(reqwest::Method::GET, "/healthz")).is_err()
    });
    desk.write("go", "");
    server.process.finish().exits(0).says("stopped");
    assert_eq!(statuses(&desk.show(&run)), "pay=succeeded book=pending");

    let server = desk.serve();
    server.client(&admin_token).run_when(&run, "succeeded");
    assert_eq!(desk.lines("ledger"), ["pay", "book"]);
}

#[test]
fn a_step_that_outlasts_the_drain_is_ended_and_run_again() {
    let desk = Desk::with_await(PAYMENT);
    desk.write_config("drain_timeout = '100ms'");
    let lifeline = Lifeline::new(&desk);
    let Office { mut server, desk, admin, admin_token } = Office::at(desk, &[]);
    let run = admin.post("runs", json!({"recipe": "recipe"})).is(201);
    desk.wait_for_lines("ledger", 1);
    server.process.signal(Signal::TERM);
    server.process.finish().exits(0).says("timed out");
    wait_until("the step has ended", || !lifeline.is_held());

    desk.write("go", "");
    let server = desk.serve();
    assert_eq!(step(&server.client(&admin_token).run_when(&run, "succeeded"), "pay")["attempts"], 2);
}

#[test]
fn a_paused_run_stays_paused_until_it_is_resumed() {
    let office = Office::with(PAYMENT);
    office.desk.write("gate.yaml", GATE);
    let mut command = office.desk.spawn(["run", "recipe.yaml"]);
    office.desk.wait_for_lines("ledger", 1);
    command.signal(Signal::INT);
    command.finish().exits(130);
    let run = office.desk.only_run();
    // The server has looked for work since, as it has found this later run.
    let later = office.desk.json(["run", "gate.yaml"], 3);
    office.desk.engine(["task", "approve", id(&last_task(&later)), "--no-drive"]).exits(0);
    office.admin.run_when(&later, "succeeded");
    assert_eq!(office.desk.show(&run)["status"], "paused");

    office.desk.write("go", "");
    let resumed = office.admin.post(&format!("runs/{}/resume?wait=2m", id(&run)), json!({})).is(200);
    assert_eq!(resumed["status"], "succeeded");
}
