//! Requests that schemathesis makes up from `/openapi.json`.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::office::{Acts, OPEN_HOUSE, Office, credentials, last_task, log_in};
use crate::support::{Desk, Running, id};

/// Nothing waits, and no request can change the account that makes them all.
const SETTINGS: &str = r#"
[parameters]
"path.user" = "victim"
"query.wait" = "0s"
"#;

const RECIPE: &str = "
steps:
  - {id: draft, action: shadow}
  - {id: review, action: human, rework: draft}
";

#[test]
#[ignore = "needs schemathesis"]
fn schemathesis_finds_no_server_error() {
    let office = Office::at(Desk::with(RECIPE), &[OPEN_HOUSE]);
    let Office { admin, desk, server, .. } = &office;
    let mut fuzzer = credentials("fuzzer");
    fuzzer["roles"] = json!(["admin"]);
    admin.post("users", fuzzer).is(201);
    office.person("victim", &[]);
    // A login, which no route revokes.
    let login = log_in(server, "fuzzer");
    let fuzzer = server.client(&login);

    let mut document = admin.get("/openapi.json").is(200);
    document["components"]["schemas"]["NewRun"]["properties"]["recipe"]["enum"] = json!(["recipe"]);
    for name in [["Fork", "from"], ["Resolution", "step"]] {
        document["components"]["schemas"][name[0]]["properties"][name[1]]["enum"] =
            json!(["draft", "review"]);
    }
    // Each route gets a run of its own, so that none finds its subject used up by another.
    for (path, item) in
        document["paths"].as_object_mut().unwrap().iter_mut().filter(|it| it.0.contains("id}"))
    {
        let run = admin.start("recipe");
        let draft = last_task(&run);
        admin.upload(&draft, "approve", &[("a.txt", b"work")]).is(200);
        let artifact = admin.get(&format!("tasks/{}", id(&draft))).is(200)["artifacts"][0].clone();
        let task = last_task(&admin.run_when(&run, "awaiting_human"));
        match path.rsplit('/').next().unwrap() {
            "submit" | "unclaim" | "heartbeat" | "fail" | "release" => {
                drop(fuzzer.on_task(&task, "claim").is(200))
            }
            // The stream of a parked run has no end.
            "events" | "acknowledge" | "resume" => drop(admin.on_task(&task, "cancel").is(200)),
            _ => {}
        }
        let subject = match path.split('/').nth(3).unwrap() {
            "runs" => run,
            "tokens" => admin.post("tokens", json!({"username": "victim"})).is(201),
            "artifacts" if !path.contains("context") => artifact.clone(),
            _ => task,
        };
        let operations = item.as_object_mut().unwrap().values_mut();
        for parameter in operations.flat_map(|operation| operation["parameters"].as_array_mut().unwrap()) {
            let real: &Value = match parameter["name"].as_str().unwrap() {
                "id" | "task_id" => &subject["id"],
                "sha256" => &artifact["sha256_hash"],
                _ => continue,
            };
            parameter["schema"]["enum"] = json!([real]);
        }
    }
    desk.write("fuzz/openapi.json", document.to_string());
    desk.write("fuzz/schemathesis.toml", SETTINGS);

    let preparation = server.process.stderr_so_far().len();
    let mut command = Command::new("schemathesis");
    command.args([
        "run",
        "openapi.json",
        "--url",
        &server.url,
        "--header",
        &format!("Authorization: Bearer {login}"),
    ]);
    command
        .args("--checks not_a_server_error --phases coverage,fuzzing --seed 1 --max-examples 20".split(' '));
    command.args("--max-time 60 --request-timeout 60 --suppress-health-check all --no-shrink".split(' '));
    command.current_dir(desk.path("fuzz")).env("no_proxy", "*").stdin(Stdio::null());
    Running::start(command).finish().exits(0);

    fuzzer.get("users").is(200);
    let log = server.process.stderr_so_far();
    let faults: Vec<_> =
        log.lines().filter(|line| line.contains("\"ERROR\"") || line.contains("panicked")).collect();
    assert!(faults.is_empty(), "{faults:#?}");
    let is_done = |line: &str| line.contains("{id}") && line.contains(r#""status":200"#);
    assert!(log[preparation..].lines().any(is_done), "no real id was used");
    crate::support::wait_until("the runs rest", || fuzzer.ids("runs?status=running").is_empty());
}
