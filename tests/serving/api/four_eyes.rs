//! Whoever started a run looks for a way to approve it.

use serde_json::json;

use super::office::{Acts, Office, event_count, last_task};
use crate::support::{Running, id, step};

const RECIPE: &str = "
steps:
  - {id: sign, action: shadow, role: finance, exclude: starter}
  - {id: pay, action: set, value: paid}
";

fn cannot_approve_their_own_run(roles: &[&str]) {
    let office = Office::with(RECIPE);
    let token = office.token(json!({"username": "ann", "roles": roles}));
    let (ann, desk) = (office.server.client(&token), &office.desk);
    let run = ann.start("recipe");
    let (task, before) = (last_task(&run), event_count(desk));

    for act in ["claim", "approve", "reject", "fail", "submit"] {
        for prefix in ["/api", "/api/v1"] {
            let reply = ann.post(&format!("{prefix}/tasks/{}/{act}", id(&task)), json!({"text": "mine"}));
            let refusal = match act {
                // These two need a claim first.
                "submit" => 400,
                "fail" => 409,
                _ => 403,
            };
            reply.is(refusal);
        }
    }
    ann.upload(&task, "approve", &[("proof.txt", b"mine")]).is(403);
    ann.post("leases", json!({})).is(204);
    ann.post(&format!("tasks/{}/assign", id(&task)), json!({"to": "ANN"})).is(403);
    let resolve =
        || ann.post(&format!("runs/{}/resolve", id(&run)), json!({"step": "sign", "verdict": "done"}));
    assert!(matches!(resolve().status, 409 | 422));
    for act in ["claim", "approve", "submit"] {
        let mut command = desk.command(["task", act, id(&task), "--as", "someone else", "--role", "admin"]);
        command.env("ENGINE_TOKEN", &token);
        Running::start(command).finish().exits(2).says("started");
        desk.engine(["task", act, id(&task), "--as", "ann", "--role", "admin"]).exits(2);
    }
    assert_eq!(event_count(desk), before);

    // Nor does the gate give way once it is withdrawn, or in a fork.
    ann.on_task(&task, "cancel").is(200);
    ann.run_when(&run, "failed");
    assert!(matches!(resolve().status, 409 | 422));
    let fork = |from| ann.post(&format!("runs/{}/fork?wait=2m", id(&run)), json!({"from": from}));
    fork("pay").is(409);
    let fork = fork("sign").is(201);
    assert_eq!(step(&fork, "pay")["status"], "pending");
    ann.on_task(&last_task(&fork), "approve").is(403);

    office.person("bob", &["finance"]).on_task(&last_task(&fork), "approve").is(200);
    ann.run_when(&fork, "succeeded");
}

#[test]
fn the_starter_is_refused_at_every_door() {
    cannot_approve_their_own_run(&["finance"]);
}

#[test]
fn so_is_a_starter_who_is_an_admin() {
    cannot_approve_their_own_run(&["finance", "admin"]);
}

#[test]
fn an_account_made_after_the_run_is_still_its_starter() {
    let desk = crate::support::Desk::with(RECIPE);
    let run = desk.json(["run", "recipe.yaml", "--as", "ann"], 3);
    let office = Office::at(desk, &[]);
    office.person("Ann", &["finance"]).on_task(&last_task(&run), "approve").is(403);
}

#[test]
fn two_tokens_of_one_person_are_one_signature() {
    let office = Office::with("steps: [{id: sign, action: human, quorum: 2}]");
    let run = office.admin.start("recipe");
    let (task, second) = (last_task(&run), office.admin.post("tokens", json!({})).is(201));
    assert_eq!(office.admin.on_task(&task, "approve").is(200)["status"], "pending");
    office.server.client(super::office::text(&second["token"])).on_task(&task, "approve").is(409);
    assert_eq!(office.person("bob", &[]).on_task(&task, "approve").is(200)["status"], "resumed");
}
