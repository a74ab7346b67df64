//! Following a run's events.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use reqwest::{Method, Response};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::office::{Acts, GATE, Office, last_task};
use crate::serving::harness::{Client, RUNTIME};
use crate::support::{Desk, id};

struct Reader {
    response: Response,
    unread: Vec<u8>,
}

impl Reader {
    fn open(client: &Client, run: &Value, query: &str, last_seen: Option<u64>) -> Self {
        let request = client.request(Method::GET, &format!("runs/{}/events{query}", id(run)));
        let request = last_seen.into_iter().fold(request, |it, version| it.header("Last-Event-ID", version));
        let response = RUNTIME.block_on(async { request.timeout(Duration::from_secs(120)).send().await });
        Self { response: response.unwrap(), unread: Vec::new() }
    }
}

impl Iterator for Reader {
    /// The version and the type.
    type Item = (u64, String);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") else {
                self.unread.extend(RUNTIME.block_on(self.response.chunk()).unwrap()?);
                continue;
            };
            let message = String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap();
            let field = |name| message.lines().find_map(|line| line.strip_prefix(name));
            if let Some(data) = field("data: ") {
                let data: Value = serde_json::from_str(data).unwrap();
                let (version, kind) = (field("id: ").unwrap().parse().unwrap(), field("event: ").unwrap());
                assert_eq!((&data["version"], &data["type"]), (&json!(version), &json!(kind)));
                return Some((version, kind.into()));
            }
        }
    }
}

fn history(desk: &Desk, run: &Value) -> Vec<(u64, String)> {
    let entry = |it: &Value| (it["version"].as_u64().unwrap(), it["type"].as_str().unwrap().into());
    desk.timeline(run).iter().map(entry).collect()
}

#[test]
fn a_reader_that_drops_after_each_event_sees_each_once_across_restarts_and_then_gets_204() {
    let mut office = Office::with(GATE);
    let (run, mut seen) = (office.admin.start("recipe"), Vec::<(u64, String)>::new());
    loop {
        // As a browser does, it repeats its first address.
        let mut reader = Reader::open(&office.admin, &run, "?since=0", seen.last().map(|last| last.0));
        if reader.response.status() == 204 {
            break;
        }
        if run["version"] == seen.len() {
            office.admin.on_task(&last_task(&run), "approve").is(200);
        }
        let event = reader.next().expect("the stream closed with no event");
        if matches!(event.1.as_str(), "run.parked" | "task.submitted" | "run.succeeded") {
            office = office.restart(|_| ());
        }
        seen.push(event);
    }
    assert_eq!(seen, history(&office.desk, &run));
    assert!(seen.iter().any(|(_, kind)| kind == "run.succeeded"));
}

#[test]
fn a_stream_replays_goes_live_with_another_process_and_closes_at_the_end() {
    let office = Office::with(GATE);
    let run = office.desk.run(3);
    let reader = Reader::open(&office.admin, &run, "?since=2", None);
    assert_eq!(reader.response.headers()["content-type"], "text/event-stream");
    office.desk.engine(["task", "approve", id(&last_task(&run))]).exits(0);
    assert_eq!(reader.collect::<Vec<_>>(), history(&office.desk, &run)[2..]);
    assert_eq!(office.desk.show(&run)["status"], "succeeded");
}

#[test]
fn a_stream_does_not_stop_at_a_failure_that_was_resumed() {
    let office = Office::with("steps: [{id: flaky, run: 'test -e tried || { touch tried; exit 1; }'}]");
    let request = office.admin.request(Method::POST, "runs?wait=2m").header("Idempotency-Key", "k");
    let run = crate::serving::harness::send(request.json(&json!({"recipe": "recipe"}))).unwrap().is(201);
    assert_eq!(run["status"], "failed");
    assert_eq!(Reader::open(&office.admin, &run, "", None).collect::<Vec<_>>(), history(&office.desk, &run));
    office.admin.post(&format!("runs/{}/resume", id(&run)), json!({})).is(200);
    let events: Vec<_> = Reader::open(&office.admin, &run, "", None).collect();
    assert_eq!(office.desk.show(&run)["status"], "succeeded");
    assert_eq!(events, history(&office.desk, &run));
}

#[test]
fn a_place_that_the_run_has_not_reached_is_refused() {
    let office = Office::with(GATE);
    let run = office.admin.start("recipe");
    for query in ["?since=1000", "?since=-1", "?since=18446744073709551615"] {
        assert_eq!(Reader::open(&office.admin, &run, query, None).response.status(), 422, "{query}");
    }
}

#[test]
fn a_stream_closes_once_its_reader_loses_their_role_or_account() {
    let office = Office::with("steps: [{id: gate, action: human, role: legal}]");
    let run = office.admin.start("recipe");
    let readers = ["ann", "bob"].map(|name| {
        let mut reader = Reader::open(&office.person(name, &["legal"]), &run, "", None);
        assert!(reader.any(|(version, _)| run["version"] == version));
        reader
    });
    office.admin.call(Method::PATCH, "users/ann", json!({"roles": []})).is(200);
    office.admin.call(Method::PATCH, "users/bob", json!({"is_active": false})).is(200);
    for reader in readers {
        assert_eq!(reader.collect::<Vec<_>>(), []);
    }
}

#[test]
fn a_stalled_reader_holds_up_neither_the_run_nor_other_readers_nor_a_drain() {
    // More than the buffers of a connection hold.
    let desk = Desk::with(
        "
steps:
  - {id: gate, action: human}
  - {id: flood, for_each: '{{ range(16) | list }}', run: 'head -c 500000 /dev/zero | tr \"\\0\" x'}
",
    );
    desk.write_config("drain_timeout = '1h'");
    let mut office = Office::at(desk, &[]);
    let run = office.admin.start("recipe");
    let stall = || {
        let mut connection = TcpStream::connect(office.server.url.trim_start_matches("http://")).unwrap();
        let headers =
            format!("Host: test\r\nConnection: close\r\nAuthorization: Bearer {}", office.admin_token);
        write!(connection, "GET /api/v1/runs/{}/events HTTP/1.1\r\n{headers}\r\n\r\n", id(&run)).unwrap();
        connection.read_exact(&mut [0]).unwrap();
        connection
    };
    let (mut comes_back, _never_reads) = (stall(), stall());
    office.admin.on_task(&last_task(&run), "approve").is(200);
    let followed = office.admin.get(&format!("runs/{}/events", id(&run))).body;
    assert!(followed.len() > 8_000_000, "{}", followed.len());

    let mut late = String::new();
    comes_back.read_to_string(&mut late).unwrap();
    let count = |stream: &str| stream.lines().filter(|line| line.starts_with("id: ")).count();
    assert_eq!(count(&late), count(&String::from_utf8(followed).unwrap()));
    assert!(late.contains("event: run.succeeded"));

    office.server.process.signal(Signal::TERM);
    office.server.process.finish().exits(0).says("stopped");
}
