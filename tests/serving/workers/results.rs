//! What a command is given, and what becomes of what it leaves.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{ONE_TASK, Site};
use crate::support::{Running, id, step};

const REPORT: &str = r#"
steps:
  - id: gather
    run: mkdir a b; echo north > a/sales.txt; echo south > b/sales.txt
    files: [a/sales.txt, b/sales.txt]
  - id: job
    action: shadow
    role: writer
    title: Sum it up
    brief: "Two regions.\n"
    form: {code: {type: string}, regions: {type: array}}
  - id: use
    env: {FIRST: "{{ steps.job.output.files[0].path }}", SECOND: "{{ steps.job.output.files[1].path }}"}
    run: cat "$FIRST" "$SECOND"
"#;

const REPORTER: &str = r#"#!/bin/sh -e
cat - "$ENGINE_BRIEF_FILE"
echo "$ENGINE_TASK_TITLE $ENGINE_TASK_ID $ENGINE_RUN_ID $1"
echo *
cat sales.txt sales-2.txt > "$ENGINE_OUTPUT_DIR/all régions.txt"
mkdir "$ENGINE_OUTPUT_DIR/notes"
echo fine > "$ENGINE_OUTPUT_DIR/notes/note.md"
echo '{"code": "007", "regions": ["n", 2]}' > "$ENGINE_FIELDS_FILE"
cp "$ENGINE_TASK_FILE" "$ENGINE_WORKER_DIR/task.json"
env > "$ENGINE_WORKER_DIR/environment"
"#;

#[test]
fn the_brief_and_files_go_in_and_a_later_step_reads_what_comes_out() {
    let site = Site::new(REPORT);
    site.desk.write("reporter", REPORTER);
    std::fs::set_permissions(site.desk.path("reporter"), PermissionsExt::from_mode(0o755)).unwrap();
    let run = site.start();
    let worker = Running::start(site.worker_command(&["--once", "--json", "--", "./reporter", "$HOME"]));
    assert_eq!(worker.finish().exits(0).json()["submitted"], 1);

    let run = site.ends(&run, "succeeded");
    let (task, output) = (id(&run["tasks"][0]), &step(&run, "job")["output"]);
    let text = format!("Two regions.\nTwo regions.\nSum it up {task} {} $HOME\n", id(&run));
    let (said, listing) = output["text"].as_str().unwrap().split_at(text.len());
    assert_eq!(said, text);
    assert!(matches!(listing, "sales-2.txt sales.txt" | "sales.txt sales-2.txt"), "{listing}");
    assert_eq!(output["data"], json!({"code": "007", "regions": ["n", 2]}));
    assert_eq!(
        [&output["files"][0]["name"], &output["files"][1]["name"]],
        ["all régions.txt", "notes/note.md"]
    );
    assert_eq!(step(&run, "use")["output"], "north\nsouth\nfine");

    let described: Value = serde_json::from_str(&site.desk.read("task.json")).unwrap();
    assert_eq!(described["form"]["code"], json!({"type": "string"}));
    assert_eq!(
        [&described["files"][1]["name"], &described["files"][1]["path"]],
        ["b/sales.txt", "sales-2.txt"]
    );
    let environment = site.desk.read("environment");
    assert!(environment.contains("ENGINE_TASK_ID") && !environment.contains(&site.bot));
    assert_eq!(site.task_folders(), 0);
}

#[test]
fn an_empty_output_is_submitted_though_a_long_brief_was_never_read() {
    let site = Site::new(&ONE_TASK.replace("Write it.", &"word ".repeat(100_000)));
    let run = site.start();
    site.worker(&["--once"], "true").finish().exits(0);
    let output = json!({"text": "", "data": {}, "files": [], "by": "bot"});
    assert_eq!(step(&site.ends(&run, "succeeded"), "job")["output"], output);
}

#[test]
fn work_that_is_sent_back_comes_with_its_feedback() {
    let site = Site::new("steps: [{id: job, action: shadow}, {id: review, action: human, rework: job}]");
    let run = site.start();
    let draft = r#"echo "draft $FEEDBACK""#;
    let open_review = || {
        site.worker(&["--once"], draft).finish().exits(0);
        site.admin.get(&format!("runs/{}?wait=2m", id(&run))).is(200);
        site.desk.open_task()
    };
    site.admin.post(&format!("tasks/{}/rework", id(&open_review())), json!({"text": "shorter"})).is(200);
    site.admin.post(&format!("tasks/{}/approve", id(&open_review())), json!({})).is(200);
    assert_eq!(step(&site.ends(&run, "succeeded"), "job")["output"]["text"], "draft shorter");
}

#[test]
fn jobs_are_done_at_once() {
    let site = Site::new("steps: [{action: shadow, for_each: [1, 2, 3], max_parallel: 3}]");
    let run = site.start();
    let _worker = site.worker(&["--jobs", "3"], super::WAITS);
    site.desk.wait_for_lines("log", 3);
    site.desk.write("go", "");
    site.ends(&run, "succeeded");
}
