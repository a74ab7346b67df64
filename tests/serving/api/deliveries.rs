//! Another system asks for a task, and collects its result.

use serde_json::{Value, json};

use super::office::{Acts, Office, at_once, event_count};
use crate::support::{Desk, id, wait_until};

fn asked_for(name: &str) -> Value {
    json!({"title": name, "opc_task_id": name, "opc_project_id": "shop", "deliver": true})
}

#[test]
fn a_result_is_offered_to_whoever_asked_until_they_acknowledge_it() {
    let office = Office::at(Desk::new(), &[]);
    let token = office.token(json!({"username": "host", "is_worker": true}));
    let (host, ann) = (office.server.client(&token), office.person("ann", &[]));
    let tasks = at_once(3, |_| host.post("tasks", asked_for("one")).is(201));
    let task = &tasks[0];
    assert_eq!(office.admin.ids("tasks"), [id(task)]);
    assert!(tasks.iter().all(|it| id(it) == id(task)));
    assert!(host.ids("deliveries").is_empty());
    host.on_task(task, "acknowledge").is(409);

    ann.on_task(task, "approve").is(200);
    assert!(ann.ids("deliveries").is_empty());
    ann.on_task(task, "acknowledge").is(403);
    let office = office.restart(|desk| drop(desk.engine(["rebuild"]).exits(0)));
    let host = office.server.client(&token);
    assert_eq!(host.get("deliveries?project=shop").is(200)[0]["deliverable_text"], "my answer");
    assert!(host.ids("deliveries?project=other").is_empty());
    assert_eq!(id(&host.post("tasks", asked_for("one")).is(201)), id(task));

    host.run_when(&json!({"id": task["run_id"]}), "succeeded");
    host.on_task(task, "acknowledge").is(200);
    let before = event_count(&office.desk);
    host.on_task(task, "acknowledge").is(200);
    assert_eq!(event_count(&office.desk), before);
    assert!(host.ids("deliveries").is_empty());
    assert_ne!(id(&host.post("tasks", asked_for("one")).is(201)), id(task));
}

#[test]
fn a_task_that_ends_without_a_result_is_delivered_too() {
    let office = Office::at(Desk::new(), &[]);
    let admin = &office.admin;
    for act in ["reject", "cancel"] {
        admin.on_task(&admin.post("tasks", asked_for(act)).is(201), act).is(200);
    }
    let mut late = asked_for("late");
    late["deadline"] = json!("2001-01-01T00:00:00Z");
    admin.post("tasks", late).is(201);
    wait_until("all three have ended", || admin.ids("deliveries").len() == 3);
    let ended = admin.get("deliveries").is(200);
    assert_eq!([0, 1, 2].map(|index| ended[index]["status"].clone()), ["failed", "cancelled", "cancelled"]);
    wait_until("their runs end", || admin.ids("runs?status=running").is_empty());
}

#[test]
fn what_is_asked_is_kept_as_it_was_written() {
    let office = Office::at(Desk::new(), &[]);
    let deep = (0..120).fold(json!(1), |inner, _| json!([inner]));
    let asked = json!({
        "title": "{{ 1 + 1 }}", "description": "{% raw %} \u{0} {{ secrets.KEY }}\n", "assigned_role": "007",
        "priority": -3, "opc_metadata": {"deep": deep, "text": "{{ x }}"}, "extra_metadata": {"n": 1.5},
    });
    let task = office.admin.post("tasks", asked.clone()).is(201);
    for (field, value) in asked.as_object().unwrap() {
        assert_eq!(&task[field], value, "{field}");
    }
}

#[test]
fn a_task_that_cannot_open_is_refused_and_leaves_no_run() {
    let office = Office::at(Desk::new(), &[]);
    let faults = [
        json!({"title": " "}),
        json!({"title": "t", "deadline": "soon"}),
        json!({"title": "t", "deadline": "-1"}),
        json!({"title": "t", "deadline": "1e300"}),
        json!({"title": "t", "priority": 1e12}),
        json!({"title": "t", "form": {"a": {"type": "nonsense"}}}),
        json!({"title": "t", "form": {"a": 1}}),
        json!({"title": "t", "opc_metadata": []}),
    ];
    for task in faults {
        assert_eq!(office.admin.post("tasks", task.clone()).status, 422, "{task}");
    }
    office.admin.post("tasks", json!({"title": "x".repeat(3 << 20)})).is(413);
    assert_eq!(office.desk.runs(), Vec::<Value>::new());
}
