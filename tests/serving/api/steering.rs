//! Starting runs over HTTP, and putting them right.

use serde_json::{Value, json};

use super::office::{Acts, GATE, Office, last_task, text};
use crate::serving::harness::{Client, Reply, Server};
use crate::support::{Desk, id, statuses, step};

fn steer(client: &Client, run: &Value, act: &str, body: Value) -> Reply {
    client.post(&format!("runs/{}/{act}?wait=2m", id(run)), body)
}

#[test]
fn only_the_folders_recipes_start_and_as_they_are_now() {
    let desk = Desk::with(GATE);
    let says = |word: &str| format!("steps: [{{id: ask, action: human}}]\noutput: {word}");
    desk.write("served/greet.yaml", says("hello"));
    ["served/inner/deep.yaml", "served/.hidden.yaml"].iter().for_each(|name| desk.write(name, GATE));
    let token = desk.account("ann", &[]);
    let server = Server::start(desk.command(["serve", "--listen", "127.0.0.1:0", "--recipes", "served"]));
    let (ann, outside) = (server.client(&token), desk.path("recipe"));
    for name in ["../recipe", "recipe", outside.to_str().unwrap(), "inner/deep", ".hidden", "", GATE] {
        ann.post("runs", json!({"recipe": name})).is(404);
    }

    let old = ann.start("greet");
    desk.write("served/greet.yaml", "steps: [{id: a, action: nonsense}]");
    assert!(ann.post("runs", json!({"recipe": "greet"})).is(422).to_string().contains("nonsense"));
    assert!(ann.get("recipes").is(200)[0]["error"].is_string());
    desk.write("served/greet.yaml", says("goodbye"));
    for (run, output) in [(ann.start("greet"), "goodbye"), (old, "hello")] {
        ann.on_task(&last_task(&run), "approve").is(200);
        assert_eq!(ann.run_when(&run, "succeeded")["output"], output);
    }
}

#[test]
fn each_run_has_a_fresh_folder_and_its_files_and_logs_can_be_fetched() {
    let office = Office::with(
        r#"
vars: {word: none}
steps: [{id: write, run: 'ls -A; echo "$VAR_WORD" >> out.txt; echo noted >&2', files: [out.txt]}]
"#,
    );
    let admin = &office.admin;
    for word in ["one", "$(two) {{ 3 }}"] {
        let run = admin.post("runs?wait=2m", json!({"recipe": "recipe", "vars": {"word": word}})).is(201);
        assert_eq!(step(&run, "write")["output"], "");
        let files = admin.get(&format!("runs/{}/files", id(&run))).is(200);
        let file = admin.get(&format!("runs/{}/files/{}", id(&run), text(&files[0]["sha256"])));
        assert_eq!(file.body, format!("{word}\n").as_bytes());
        assert_eq!(admin.get(&format!("runs/{}/logs?step=write", id(&run))).is(200)[0]["text"], "noted\n");
    }
    assert!(!office.desk.path("out.txt").exists());
    admin.post("runs", json!({"recipe": "recipe", "vars": {"wrod": "x"}})).is(422);
}

#[test]
fn runs_are_listed_in_pages_and_by_status() {
    let office = Office::with(GATE);
    let admin = &office.admin;
    let runs = [(); 3].map(|()| admin.start("recipe"));
    assert_eq!(steer(admin, &runs[0], "cancel", json!({})).is(200)["status"], "cancelled");
    assert_eq!(admin.ids("runs?limit=2&offset=1"), [id(&runs[1]), id(&runs[0])]);
    assert_eq!(admin.ids("runs?status=cancelled"), [id(&runs[0])]);
    assert!(admin.ids("runs?recipe=other").is_empty());
    for query in ["runs?limit=0", "runs?status=odd", &format!("runs/{}?wait=1e300", id(&runs[0]))] {
        admin.get(query).is(422);
    }
}

#[test]
fn cancelling_stops_the_steps_withdraws_the_tasks_and_cleans_up() {
    let office = Office::with(
        r#"
steps:
  - {id: work, run: 'cd "$ENGINE_RECIPE_DIR"; echo work >> log; sh await never'}
  - {id: ask, needs: [], action: human}
  - {id: tidy, needs: [work, ask], always: true, run: 'echo tidy >> "$ENGINE_RECIPE_DIR/log"'}
"#,
    );
    let (ann, other) = (office.token(json!({"username": "ann"})), office.desk.serve());
    let run = office.server.client(&ann).post("runs", json!({"recipe": "recipe"})).is(201);
    office.desk.wait_for_lines("log", 1);
    // Through a server that does not own the run.
    let ann = other.client(&ann);
    let run = steer(&ann, &run, "cancel", json!({"reason": "not needed"})).is(200);
    assert_eq!(run["status"], "cancelled");
    assert_eq!(office.desk.lines("log"), ["work", "tidy"]);
    ann.on_task(&last_task(&run), "approve").is(409);
    steer(&ann, &run, "cancel", json!({})).is(409);
}

#[test]
fn a_failed_run_is_retried_amended_resolved_and_forked() {
    let office = Office::with(
        r#"
vars: {code: 1}
steps:
  - {id: first, run: 'exit "$VAR_CODE"'}
  - {id: second, run: 'test -e "$ENGINE_RECIPE_DIR/mended" && echo itself'}
output: "{{ steps.second.output }}"
"#,
    );
    let ann = office.person("ann", &[]);
    let run = ann.start("recipe");
    let retried = steer(&ann, &run, "resume", json!({})).is(200);
    assert_eq!((&retried["status"], &step(&retried, "first")["attempts"]), (&json!("failed"), &json!(2)));
    let amended = steer(&ann, &run, "resume", json!({"vars": {"code": 0}, "reason": "typo"})).is(200);
    assert_eq!(statuses(&amended), "first=succeeded second=failed");

    steer(&ann, &run, "resolve", json!({"step": "secnod", "verdict": "done"})).is(422);
    let resolved =
        steer(&ann, &run, "resolve", json!({"step": "second", "verdict": "done", "output": "by hand"}));
    assert_eq!(resolved.is(200)["output"], "by hand");

    office.desk.write("mended", "");
    let fork = steer(&ann, &run, "fork", json!({"from": "second"})).is(201);
    assert_eq!((&fork["output"], &fork["forked_from"]), (&json!("itself"), &run["id"]));
}

#[test]
fn work_is_sent_back_handed_on_and_rejected() {
    let office = Office::with(
        "
steps:
  - {id: draft, action: set, value: 'draft {{ feedback }}'}
  - {id: review, action: human, role: legal, brief: '{{ steps.draft.output }}', rework: draft}
",
    );
    let (lee, sam) = (office.person("lee", &["legal"]), office.person("sam", &[]));
    let run = office.admin.start("recipe");
    lee.on_task(&last_task(&run), "rework").is(200);
    let task = last_task(&lee.run_when(&run, "awaiting_human"));
    lee.on_task(&last_task(&run), "approve").is(409);
    assert_eq!(lee.get(&format!("tasks/{}", id(&task))).is(200)["description"], "draft my answer");

    lee.post(&format!("tasks/{}/assign", id(&task)), json!({"to": "sam"})).is(200);
    lee.on_task(&task, "approve").is(403);
    assert_eq!(sam.ids("tasks?view=engine&assigned_to_me=true"), [id(&task)]);
    sam.on_task(&task, "reject").is(200);
    sam.run_when(&run, "failed");
    steer(&office.admin, &run, "resume", json!({})).is(409);
}
