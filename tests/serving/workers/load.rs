//! Workers, readers and a client all keep going while the server is killed again and again. Afterwards, what each
//! of them was told is compared with the journal. `ENGINE_TEST_SEED` picks other moments.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::Site;
use crate::serving::harness::{Client, RUNTIME, send};
use crate::support::{Running, events_of, id, list, step, wait_until};

const WORKERS: usize = 8;
const READERS: usize = 8;
const KILLS: usize = 20;
/// The tasks that each run opens at once. One more follows them.
const PARTS: usize = 6;

const RECIPE: &str = r#"
vars: {n: 0}
steps:
  - {id: parts, action: shadow, role: writer, for_each: [a, b, c, d, e, f], max_parallel: 6, brief: "{{ n }}{{ item }}"}
  - {id: whole, action: shadow, role: writer, brief: "{{ steps.parts.output | map(attribute='text') | join(' ') }}"}
"#;

const ECHOES: &str = r#"echo >> "$DESK/log"; tee "$ENGINE_OUTPUT_DIR/copy.txt""#;

#[test]
fn twenty_kills_under_load_lose_nothing_and_repeat_nothing() {
    let seed = std::env::var("ENGINE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut moments = fastrand::Rng::with_seed(seed);
    let mut site = Site::new(RECIPE);
    let workers: Vec<_> = (0..WORKERS).map(|_| site.worker(&["--lease", "2s"], ECHOES)).collect();
    let (feeds, readers): (Vec<_>, Vec<_>) = (0..READERS)
        .map(|_| {
            let ((feed, runs), client) = (channel(), site.admin.clone());
            (feed, thread::spawn(move || read_all(&client, &runs)))
        })
        .unzip();
    let ((orders, numbers), client) = (channel(), site.admin.clone());
    let starter = thread::spawn(move || start_all(&client, numbers, &feeds));

    for kill in 0..KILLS {
        let done = site.desk.lines("log").len();
        orders.send(kill).unwrap();
        // From while the run is being started, to when its first tasks are all under way.
        site.desk.wait_for_lines("log", done + moments.usize(..=PARTS));
        thread::sleep(Duration::from_millis(moments.u64(..60)));
        site.server = site.server.restart(&site.desk);
    }
    drop(orders);

    let runs = starter.join().unwrap();
    let listed = list(site.admin.get("runs?limit=1000").is(200));
    assert_eq!(listed.len(), KILLS, "a key started two runs, or none");
    assert_eq!(BTreeSet::from_iter(listed.iter().map(id)), BTreeSet::from_iter(runs.iter().map(id)));
    let mut journal = Vec::new();
    for (n, run) in runs.iter().enumerate() {
        let run = site.ends(run, "succeeded");
        assert_eq!(step(&run, "whole")["output"]["text"], format!("{n}a {n}b {n}c {n}d {n}e {n}f"));
        journal.extend(list(site.admin.get(&format!("runs/{}/timeline", id(&run))).is(200)));
    }
    for kind in ["task.created", "task.submitted", "task.resumed"] {
        let events = events_of(&journal, kind);
        let tasks = BTreeSet::from_iter(events.iter().map(|event| task_of(event)));
        assert_eq!([events.len(), tasks.len()], [runs.len() * (PARTS + 1); 2], "{kind}");
    }
    let stored: Vec<_> = journal.iter().map(mark).collect();
    for reader in readers {
        assert_eq!(reader.join().unwrap(), stored);
    }
    let stop = |mut worker: Running| {
        worker.signal(Signal::TERM);
        worker.finish().exits(0).stderr
    };
    check_what_workers_were_told(&workers.into_iter().map(stop).collect::<String>(), &journal);
}

/// Each claim that a worker got is in the journal, and the results that it saw accepted are exactly those there.
fn check_what_workers_were_told(logs: &str, journal: &[Value]) {
    let (mut claims, mut latest, mut accepted) = (BTreeSet::new(), HashMap::new(), Vec::new());
    for event in journal {
        if event["type"] == "task.claimed" {
            let claim = format!("task {} claim {}", task_of(event), event["version"]);
            claims.insert(claim.clone());
            latest.insert(task_of(event), claim);
        } else if event["type"] == "task.submitted" {
            accepted.push(latest[task_of(event)].clone());
        }
    }
    for (claim, _) in logs.lines().filter_map(|line| line.split_once(": started")) {
        assert!(claims.remove(claim), "{claim} was handed out twice, or is not in the journal");
    }
    let mut told: Vec<_> = logs.lines().filter_map(|line| line.strip_suffix(": submitted")).collect();
    told.sort_unstable();
    accepted.sort_unstable();
    assert_eq!(told, accepted);
    assert!(logs.contains("no answer from the server"));
}

fn task_of(event: &Value) -> &str {
    event["data"]["task"].as_str().unwrap()
}

/// What tells an event from every other.
fn mark(event: &Value) -> String {
    format!("{} {} {} {}", event["stream"], event["version"], event["type"], event["hash"])
}

/// Starts a run for each number, and then asks for them all again, as a client would that missed the replies.
fn start_all(client: &Client, numbers: Receiver<usize>, feeds: &[Sender<String>]) -> Vec<Value> {
    let start = |n: usize| {
        let mut reply = None;
        wait_until("the run is started", || {
            let request = client.request(Method::POST, "runs").header("Idempotency-Key", format!("run-{n}"));
            reply = send(request.json(&json!({"recipe": "recipe", "vars": {"n": n}}))).ok();
            reply.is_some()
        });
        reply.unwrap().is(201)
    };
    let announce = |run: &Value| feeds.iter().for_each(|feed| feed.send(id(run).into()).unwrap());
    let runs: Vec<_> = numbers.into_iter().map(start).inspect(announce).collect();
    for (n, run) in runs.iter().enumerate() {
        assert_eq!(id(&start(n)), id(run));
    }
    runs
}

/// Follows every run to its end, on one connection at a time, and returns all that it saw, run by run. After a
/// break it turns to the newest run, or else to the one that it has left alone the longest.
fn read_all(client: &Client, announced: &Receiver<String>) -> Vec<String> {
    let (mut runs, mut unfinished) = (Vec::new(), VecDeque::new());
    loop {
        let awaited = unfinished.is_empty().then(|| announced.recv().ok()).flatten();
        for run in awaited.into_iter().chain(announced.try_iter()) {
            unfinished.push_front(runs.len());
            runs.push(Reading { run, ..Reading::default() });
        }
        let Some(next) = unfinished.pop_front() else {
            return runs.into_iter().flat_map(|reading| reading.seen).collect();
        };
        if !RUNTIME.block_on(runs[next].go_on(client)) {
            unfinished.push_back(next);
        }
    }
}

#[derive(Default)]
struct Reading {
    run: String,
    last_id: String,
    seen: Vec<String>,
}

impl Reading {
    /// Reads as a browser does, dropping a message that was cut short. Returns whether there is no more to come.
    async fn go_on(&mut self, client: &Client) -> bool {
        let request = client.request(Method::GET, &format!("runs/{}/events", self.run));
        let mut reply = loop {
            match request.try_clone().unwrap().header("Last-Event-ID", &self.last_id).send().await {
                Ok(reply) if reply.status() == 204 => return true,
                Ok(reply) => break reply,
                Err(_) => tokio::time::sleep(Duration::from_millis(25)).await,
            }
        };
        assert_eq!(reply.status(), 200);
        let mut unread = Vec::new();
        while let Ok(Some(chunk)) = reply.chunk().await {
            unread.extend(chunk);
            while let Some(end) = unread.windows(2).position(|pair| pair == b"\n\n") {
                let message = String::from_utf8(unread.drain(..end + 2).collect()).unwrap();
                let field = |name| message.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
                if let Some(data) = field("data:") {
                    self.seen.push(mark(&serde_json::from_str(data).unwrap()));
                    self.last_id = field("id:").unwrap().into();
                }
            }
        }
        false
    }
}
