//! The public sample, which the Shadow Adapter itself wrote.

use std::fs;

use serde_json::{Value, json};

use super::{DATABASE, assert_notes, column, count, event_count, import, log_in, old_sql, submit};
use crate::support::{Desk, id, list, shared};

/// The original's rows as its API shows them.
fn old_rows(desk: &Desk, fields: &str, from: &str) -> Vec<Value> {
    let pair = |field: &str| match field {
        "opc_metadata" | "extra_metadata" | "deliverable_files" | "details" => {
            format!("'{field}', json({field}_json)")
        }
        _ if field.ends_with("_at") => format!("'{field}', replace({field}, '+00:00', 'Z')"),
        _ => format!("'{field}', {field}"),
    };
    let pairs: Vec<_> = fields.split_whitespace().map(pair).collect();
    let rows = old_sql(desk, &format!("SELECT json_object({}) FROM {from}", pairs.join(", ")));
    rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect()
}

#[test]
#[ignore = "needs the public sample data; see SHARED_DIR"]
fn the_sample_comes_over_whole_and_its_work_goes_on() {
    let (desk, sample) = (Desk::new(), shared("shadow/sample"));
    let uploads = sample.join("shadow_uploads");
    desk.write(DATABASE, fs::read(sample.join("shadow_tasks.db")).unwrap());
    for path in old_sql(&desk, "SELECT storage_path FROM corporate_artifacts") {
        desk.write(&format!("old/shadow_uploads/{path}"), fs::read(uploads.join(&path)).unwrap());
    }

    let report = import(&desk, 0);
    assert_eq!([&report["users"], &report["tasks"]], [&count(3, 0, 0), &count(9, 0, 0)]);
    assert_eq!([&report["audit_entries"], &report["files"]], [&count(26, 0, 0), &count(4, 0, 1)]);
    let statuses = json!({"pending": 2, "claimed": 1, "submitted": 1, "resumed": 2, "failed": 1, "cancelled": 1, "orphaned": 1});
    assert_eq!(report["statuses"], statuses);
    assert_notes(&report, "draft.txt", "no task lists it");

    let server = desk.serve();
    let (alice, her) = log_in(&server, "alice", "alice-sample-1");
    let (li_wei, them) = log_in(&server, "li_wei", "李伟-sample-2");
    let (bob, him) = log_in(&server, "bob", "bob-sample-3");
    let users = json!([her, them, him]);
    assert_eq!(
        column(&users, "id"),
        json!(old_sql(&desk, "SELECT id FROM shadow_contractors ORDER BY rowid"))
    );
    assert_eq!(column(&users, "display_name"), json!(["Alice Example", "李伟", "bob"]));
    assert_eq!(column(&users, "email"), json!(["alice@example.com", "li.wei@example.com", null]));
    assert_eq!(column(&users, "roles"), json!([["admin", "contractor"], ["contractor"], ["contractor"]]));
    assert_eq!(bob.get("health").is(200)["pending_tasks"], 2);

    let tasks = bob.get("tasks").is(200);
    assert_eq!(
        column(&tasks, "opc_task_id"),
        json!([3, 1, 4, 5, 2, 9, 6, 8, 7].map(|it| format!("task-{it}")))
    );
    let (tasks, mut sizes) = (list(tasks), Vec::new());
    for task in &tasks {
        let fields = "opc_session_id opc_project_id opc_work_item_id opc_metadata title description assigned_role \
                      priority status assigned_contractor_id deliverable_text deliverable_files parked_at \
                      claimed_at submitted_at resumed_at extra_metadata";
        let row = old_rows(&desk, fields, &format!("shadow_tasks WHERE id = '{}'", id(task))).remove(0);
        for (field, value) in row.as_object().unwrap() {
            assert_eq!(&task[field], value, "`{field}` of {task:#}");
        }
        let from = format!("shadow_audit_log WHERE shadow_task_id = '{}' ORDER BY id", id(task));
        let trail = old_rows(&desk, "id shadow_task_id actor_id action details created_at", &from);
        assert_eq!(list(bob.get(&format!("tasks/{}/audit", id(task))).is(200)), trail);
        for artifact in list(task["artifacts"].clone()) {
            let download = bob.get(artifact["download_url"].as_str().unwrap());
            assert_eq!(
                download.body,
                fs::read(uploads.join(artifact["storage_path"].as_str().unwrap())).unwrap()
            );
            sizes.push(download.body.len());
        }
    }
    assert_eq!(sizes, [57, 38, 142, 69]);

    let (pending, claimed) = (id(&tasks[0]), id(&tasks[2]));
    let ancestors = bob.get(&format!("artifacts/context/{pending}")).is(200)["ancestor_tasks"].clone();
    assert_eq!(column(&ancestors, "opc_task_id"), json!(["task-1"]));
    assert_eq!(column(&ancestors[0]["artifacts"], "id"), json!(["art_ecbe5a15d3dd", "art_937f2927a01f"]));

    bob.post(&format!("tasks/{pending}/claim"), json!({})).is(200);
    submit(&bob, pending, "Signed.");
    bob.post(&format!("tasks/{claimed}/submit"), json!({"deliverable_text": "Not mine."})).is(403);
    submit(&li_wei, claimed, "译好了。");
    let undelivered = alice.get("deliveries").is(200);
    assert_eq!(column(&undelivered, "opc_task_id"), json!(["task-3", "task-4", "task-5", "task-6"]));
    for task in [&tasks[0], &tasks[2]] {
        let run = alice.get(&format!("runs/{}?wait=60s", task["run_id"].as_str().unwrap())).is(200);
        assert_eq!(run["status"], "succeeded");
    }

    let before = event_count(&desk);
    let report = import(&desk, 0);
    assert_eq!([&report["users"], &report["tasks"]], [&count(0, 3, 0), &count(0, 9, 0)]);
    assert_eq!([&report["audit_entries"], &report["files"]], [&count(0, 26, 0), &count(0, 4, 1)]);
    assert_eq!(event_count(&desk), before);
}
