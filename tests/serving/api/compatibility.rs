//! The Shadow Adapter's own clients, unchanged.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::office::{Acts, OPEN_HOUSE, Office, last_task, serve};
use crate::support::{self, Desk, Running, id, list, shared};

const BRIEF: &str = "
steps:
  - {id: write, action: shadow, role: poet, title: A haiku, brief: About rust}
  - {id: print, action: set, value: '{{ steps.write.output.text }}'}
output: '{{ steps.print.output }}'
";

#[test]
#[ignore = "needs Python and the public test data"]
fn the_contract_holds_in_its_strict_form() {
    let desk = Desk::with("steps: [{id: review, action: shadow, title: Review the contract}]");
    let run = desk.run(3);
    let server = serve(&desk, &[OPEN_HOUSE]);
    let mut contract = Command::new("python3");
    contract.arg(shared("shadow/contract.py")).args([&server.url, "--strict"]);
    Running::start(contract).finish().exits(0).says("[strict]").says(" 0 failed");
    support::wait_until("the run ends", || desk.show(&run)["status"] == "succeeded");
}

/// The worker registers, takes one task, and must submit what the model said.
fn worker_completes(office: &Office, run: &Value) {
    let model = support::Server::replying(&[(200, r#"{"response": "Iron meets the rain & 锈"}"#)]);
    let mut worker = Command::new("shadow-worker");
    worker.args(["--server-url", &office.server.url, "--role", "poet", "--once"]);
    worker.args(["--provider", "ollama", "--api-base", &model.url]);
    worker.current_dir(office.desk.path("")).env("no_proxy", "*").stdin(Stdio::null());
    let worker = Running::start(worker).finish().exits(0);

    let task = office.admin.get(&format!("tasks/{}", id(&last_task(run)))).is(200);
    assert_eq!(task["deliverable_text"], "Iron meets the rain & 锈", "{worker:?}");
    assert_eq!(office.admin.run_when(run, "succeeded")["output"], task["deliverable_text"]);
    assert!(model.requests()[0].body.contains("About rust"));
}

fn queue_other_roles(office: &Office) {
    for index in 0..60 {
        let task = json!({"title": "Ahead", "role": format!("role {}", index % 3), "priority": 1});
        office.admin.post("tasks", task).is(201);
    }
}

#[test]
#[ignore = "needs shadow-worker"]
fn shadow_worker_completes_a_step_whose_run_then_finishes() {
    let office = Office::at(Desk::with(BRIEF), &[OPEN_HOUSE]);
    worker_completes(&office, &office.desk.run(3));
}

#[test]
#[ignore = "needs shadow-worker"]
fn shadow_worker_finds_its_task_behind_sixty_of_other_roles() {
    let office = Office::at(Desk::with(BRIEF), &[OPEN_HOUSE]);
    queue_other_roles(&office);
    let run = office.admin.start("recipe");
    // Any other client still gets a plain page.
    assert_eq!(list(office.admin.get("tasks?status=pending").is(200)).len(), 50);
    worker_completes(&office, &run);
}

#[test]
#[ignore = "needs shadow-worker"]
fn shadow_worker_needs_no_open_house_once_it_has_an_account() {
    let office = Office::with(BRIEF);
    let user = json!({"username": "silicon_worker", "password": "password123", "roles": ["poet"], "is_worker": true});
    office.admin.post("users", user).is(201);
    worker_completes(&office, &office.admin.start("recipe"));
}
