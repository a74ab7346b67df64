//! Submitting text and files, and fetching them again.

use std::io::Write;
use std::net::TcpStream;

use reqwest::Method;
use serde_json::{Value, json};

use super::office::{Acts, Office, at_once, event_count, last_task, text};
use crate::serving::harness::{Client, send};
use crate::support::{Desk, id, list, wait_until};

const MIB: usize = 1 << 20;

type File<'a> = (&'a str, &'a [u8]);

fn claimed(client: &Client) -> Value {
    let task = client.post("tasks", json!({"title": "Write"})).is(201);
    client.on_task(&task, "claim").is(200)
}

fn drafts(desk: &Desk) -> usize {
    desk.home().join("uploads").read_dir().map_or(0, Iterator::count)
}

fn context(client: &Client, task: &Value) -> Vec<Value> {
    list(client.get(&format!("artifacts/context/{}", id(task))).is(200)["ancestor_tasks"].clone())
}

#[test]
fn the_upload_settings_hold_and_a_refusal_leaves_nothing() {
    let settings = [
        ("SHADOW_MAX_FILES_PER_SUBMISSION", "3"),
        ("SHADOW_MAX_FILE_SIZE_MB", "1"),
        ("SHADOW_MAX_TOTAL_UPLOAD_SIZE_MB", "2"),
        ("SHADOW_ALLOWED_EXTENSIONS", ".svg, .TXT"),
    ];
    let office = Office::at(Desk::new(), &settings);
    let (admin, task) = (&office.admin, claimed(&office.admin));
    office.admin.run_when(&json!({"id": task["run_id"]}), "awaiting_human");
    let (before, big) = (event_count(&office.desk), vec![b'x'; MIB + 1]);
    let refused: [(&[File], &str); 4] = [
        (&[("a.txt", &b"1"[..]); 4], "submission_files"),
        (&[("a.txt", &big)], "submission_file_bytes"),
        (&[("a.txt", &big[1..]), ("b.txt", &big[1..]), ("c.txt", b"1")], "submission_bytes"),
        (&[("a.txt", b"1"), ("a.pdf", b"1")], "submission_extensions"),
    ];
    for (files, limit) in refused {
        for act in ["submit", "approve"] {
            assert!(text(&admin.upload(&task, act, files).is(400)["detail"]).contains(limit), "{limit}");
        }
    }
    assert_eq!((event_count(&office.desk), drafts(&office.desk)), (before, 0));
    admin.upload(&task, "submit", &[("a.SVG", &big[1..]), ("b.txt", &big[1..]), ("empty.txt", b"")]).is(200);
    assert_eq!(drafts(&office.desk), 0);
}

#[test]
fn an_empty_submission_is_refused_and_a_json_one_is_kept() {
    let office = Office::at(Desk::new(), &[]);
    let (admin, task) = (&office.admin, claimed(&office.admin));
    let path = format!("tasks/{}/submit", id(&task));
    for body in [Value::Null, json!({}), json!({"deliverable_text": " \n"}), json!({"misspelt": "work"})] {
        admin.call(Method::POST, &path, body).is(400);
    }
    assert_eq!(admin.post(&path, json!({"deliverable_text": "work"})).is(200)["status"], "resumed");
    admin.on_task(&task, "submit").is(400);
    admin.on_task(&task, "cancel").is(409);
    let task = admin.get(&format!("tasks/{}", id(&task))).is(200);
    assert_eq!((text(&task["status"]), text(&task["deliverable_text"])), ("resumed", "work"));
}

#[test]
fn only_the_claimant_submits_or_unclaims_though_an_admin_may_release() {
    let office = Office::at(Desk::new(), &[]);
    let (ann, admin) = (office.person("ann", &[]), &office.admin);
    let task = claimed(&ann);
    for (act, status) in [("claim", 400), ("submit", 403), ("unclaim", 403)] {
        admin.on_task(&task, act).is(status);
    }
    office.person("bob", &[]).on_task(&task, "approve").is(409);
    admin.on_task(&task, "release").is(200);
    ann.on_task(&task, "submit").is(400);
}

#[test]
fn of_racing_submissions_only_the_winners_file_is_kept() {
    let office = Office::at(Desk::new(), &[]);
    let (admin, task) = (&office.admin, claimed(&office.admin));
    let statuses = at_once(6, |index| admin.upload(&task, "submit", &[("a.txt", &[index as u8])]).status);
    assert_eq!(statuses.iter().filter(|status| **status == 400).count(), 5, "{statuses:?}");
    let winner = statuses.iter().position(|status| *status == 200).unwrap();
    let kept = office.desk.sql("SELECT id FROM corporate_artifacts");
    assert_eq!((kept.len(), drafts(&office.desk)), (1, 0));
    assert_eq!(admin.get(&format!("artifacts/{}/download", kept[0])).body, [winner as u8]);
}

#[test]
fn an_upload_that_is_cut_short_leaves_no_draft() {
    let office = Office::at(Desk::new(), &[]);
    let task = claimed(&office.admin);
    let begin = |office: &Office| {
        let mut connection = TcpStream::connect(office.server.url.trim_start_matches("http://")).unwrap();
        let lines = [
            &format!("POST /api/tasks/{}/submit HTTP/1.1\r\nHost: test", id(&task)),
            &format!("Authorization: Bearer {}", office.admin_token),
            "Content-Length: 100000\r\nContent-Type: multipart/form-data; boundary=B\r\n",
            "--B\r\nContent-Disposition: form-data; name=\"files\"; filename=\"a.txt\"\r\n",
            "the first half",
        ];
        connection.write_all(lines.join("\r\n").as_bytes()).unwrap();
        wait_until("the upload has begun", || drafts(&office.desk) == 1);
        connection
    };
    drop(begin(&office));
    wait_until("the draft is gone", || drafts(&office.desk) == 0);

    let _connection = begin(&office);
    let office = office.restart(|_| ());
    assert_eq!(drafts(&office.desk), 0);
    office.admin.on_task(&task, "submit").is(200);
}

#[test]
fn a_form_is_filled_in_any_encoding() {
    let office = Office::at(Desk::new(), &[]);
    let bodies = [
        ("application/json", r#"{"data": {"copies": 2}}"#),
        ("application/x-www-form-urlencoded", r#"{"typed": {"copies": "2"}}"#),
        ("application/x-www-form-urlencoded", "field.copies=2"),
        (
            "multipart/form-data; boundary=B",
            "--B\r\nContent-Disposition: form-data; name=\"field.copies\"\r\n\r\n2\r\n--B--\r\n",
        ),
    ];
    for (kind, body) in bodies {
        let task = json!({"title": "Print", "form": {"copies": {"type": "integer"}}});
        let task = office.admin.post("tasks", task).is(201);
        office.admin.on_task(&task, "approve").is(422);
        let request = office.admin.request(Method::POST, &format!("tasks/{}/approve", id(&task)));
        let signed = send(request.header("Content-Type", kind).body(body)).unwrap().is(200);
        assert_eq!(signed["signatures"][0]["data"], json!({"copies": 2}), "{kind}");
    }
}

#[test]
fn the_context_has_the_work_above_a_task_and_for_a_worker_only_that_of_shadow_tasks() {
    let office = Office::with(
        "
steps:
  - {id: advice, action: human, role: legal}
  - {id: draft, action: shadow, role: writer}
  - {id: edit, action: shadow, role: editor}
",
    );
    let mut run = office.admin.start("recipe");
    for file in [("advice.txt", &b"privileged"[..]), ("草稿 1.txt", b"the draft")] {
        office.admin.upload(&last_task(&run), "approve", &[file]).is(200);
        run = office.admin.run_when(&run, "awaiting_human");
    }
    let (bot, ed, edit) =
        (office.worker("bot", &["editor"]), office.person("ed", &["editor"]), last_task(&run));
    let (for_person, for_worker) = (context(&ed, &edit), context(&bot, &edit));
    assert_eq!((for_person.len(), for_worker.len()), (2, 1));

    let draft = &for_worker[0]["artifacts"][0];
    let download = bot.get(text(&draft["download_url"]));
    assert_eq!(download.body, b"the draft");
    assert_eq!(
        download.headers["content-disposition"],
        "attachment; filename*=utf-8''%E8%8D%89%E7%A8%BF%201.txt"
    );
    assert_eq!(
        bot.get(&format!("tasks/{}/files/{}", id(&edit), text(&draft["sha256_hash"]))).body,
        b"the draft"
    );
    bot.get(&format!("artifacts/{}/download", id(draft))).is(404);

    let advice = text(&for_person[0]["artifacts"][0]["download_url"]);
    assert_eq!(ed.get(advice).body, b"privileged");
    bot.get(advice).is(404);
}

#[test]
fn a_stand_alone_task_builds_on_its_parents_or_its_session_but_not_on_a_strangers() {
    let office = Office::at(Desk::new(), &[]);
    let (host, stranger) = (office.person("host", &[]), office.person("stranger", &[]));
    let ask = |client: &Client, name: &str, metadata: Value| {
        let task = json!({"title": name, "role": name, "opc_task_id": name, "opc_session_id": "s", "opc_metadata": metadata});
        client.post("tasks", task).is(201)
    };
    let titles = |client, task| Value::from_iter(context(client, &task).iter().map(|it| it["title"].clone()));
    let first = ask(&host, "first", json!({}));
    office.admin.upload(&first, "approve", &[("a.txt", b"work")]).is(200);
    let second = ask(&host, "second", json!({}));
    assert_eq!(titles(&host, first), json!([]));
    let writer = office.worker("writer", &["second"]);
    assert_eq!(writer.get(text(&context(&writer, &second)[0]["artifacts"][0]["download_url"])).body, b"work");
    assert_eq!(titles(&host, ask(&host, "third", json!({"parent_task_ids": ["second"]}))), json!(["second"]));
    for metadata in [json!({}), json!({"parent_task_ids": ["first"]})] {
        let task = ask(&stranger, "probe", metadata);
        assert!(context(&stranger, &task).iter().all(|ancestor| ancestor["title"] == "probe"));
    }
}
