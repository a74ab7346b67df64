//! Whole workflow graphs as shell steps, run unbroken and killed again and again.

use std::collections::HashMap;

use std::time::Duration;

use fastrand::Rng;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Desk, Lifeline, id, list, wait_until};

/// Each task leaves a process behind, and its output depends on those of all its ancestors.
const TASK: &str = r#"exec 9> lifeline
echo "$ENGINE_STEP_ID" >> started
sleep 600 > /dev/null 2>&1 &
cd done
sum=$(echo "$ENGINE_STEP_ID" | cat - $PARENTS | cksum)
echo "$sum" > "$ENGINE_STEP_ID"
echo "$ENGINE_STEP_ID" >> ../finished
echo "$sum"
"#;

#[derive(Deserialize)]
struct Graph {
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
struct Task {
    id: String,
    parents: Vec<String>,
}

impl Graph {
    fn real(name: &str) -> Self {
        let path = crate::support::shared(&format!("dags/{name}.json"));
        let bytes = std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        serde_json::from_slice(&bytes).unwrap()
    }

    fn generated(size: usize) -> Self {
        let mut random = Rng::with_seed(1);
        let mut task = |at: usize| {
            let count = random.usize(..4);
            let parents = random.choose_multiple(0..at, count).iter().map(|at| format!("t{at}")).collect();
            Task { id: format!("t{at}"), parents }
        };
        let mut tasks: Vec<_> = (0..size).map(&mut task).collect();
        random.shuffle(&mut tasks);
        Self { tasks }
    }

    /// Every third task asks after a crash. A last step keeps the run open until there is a file `go`.
    fn desk(&self) -> (Desk, Lifeline) {
        let step = |(at, task): (usize, &Task)| {
            json!({
                "id": task.id, "needs": task.parents, "run": TASK, "env": {"PARENTS": task.parents.join(" ")},
                "on_crash": if at % 3 == 0 { "ask" } else { "retry" },
            })
        };
        let mut steps: Vec<_> = self.tasks.iter().enumerate().map(step).collect();
        let all: Vec<_> = self.tasks.iter().map(|task| &task.id).collect();
        steps.push(json!({"id": "last", "needs": all, "run": "sh await go"}));
        let desk = Desk::with_await(&json!({"steps": steps}).to_string());
        std::fs::create_dir(desk.path("done")).unwrap();
        let lifeline = Lifeline::new(&desk);
        (desk, lifeline)
    }

    /// A task fails if a parent's file is missing, so success means that none ran early.
    fn run_unbroken(&self) -> Value {
        let (desk, lifeline) = self.desk();
        desk.write("go", "");
        let run = desk.run(0);
        assert_eq!(starts(&desk), self.tasks.iter().map(|task| (task.id.clone(), 1)).collect());
        assert!(!lifeline.is_held());
        run
    }

    fn run_killed(&self, kills: usize) {
        let (desk, lifeline) = self.desk();
        let mut random = Rng::with_seed(2);
        let mut moments: Vec<_> = (0..kills).map(|_| random.usize(..self.tasks.len())).collect();
        moments.sort_unstable();
        let (mut starts_at_success, mut retries) = (HashMap::new(), HashMap::new());
        let mut run = Value::Null;

        for moment in moments {
            // A quarter of the kills land while the engine starts up or recovers.
            let (moment, delay) =
                if random.u8(..4) == 0 { (0, random.u64(..60_000)) } else { (moment, random.u64(..10_000)) };
            loop {
                retry_what_asks(&desk, &run, &mut retries);
                let mut engine = match run.is_null() {
                    true => desk.spawn(["run", "recipe.yaml", "--key", "graph"]),
                    false => desk.spawn(["resume", id(&run)]),
                };
                wait_until("it is time", || engine.has_ended() || desk.lines("finished").len() >= moment);
                std::thread::sleep(Duration::from_micros(delay));
                let outcome = engine.kill();
                wait_until("no descendant is left", || !lifeline.is_held());

                run = desk.runs().first().map_or(Value::Null, |run| desk.show(run));
                let starts = starts(&desk);
                for step in run["steps"].as_array().into_iter().flatten() {
                    if step["status"] == "succeeded" {
                        starts_at_success.entry(id(step).to_owned()).or_insert(starts[id(step)]);
                    }
                }
                if outcome.code.is_none() {
                    break;
                }
                outcome.exits(3);
            }
        }

        desk.write("go", "");
        while run["status"] != "succeeded" {
            retry_what_asks(&desk, &run, &mut retries);
            let outcome = desk.engine(["run", "recipe.yaml", "--key", "graph", "--json"]);
            assert!(matches!(outcome.code, Some(0 | 3)), "{}", outcome.stderr);
            run = outcome.json();
        }
        assert_eq!(results(&run), results(&self.run_unbroken()));
        let starts = starts(&desk);
        for (task, count) in starts_at_success {
            assert_eq!(starts[&task], count, "{task} ran after its success was recorded");
        }
        for Task { id, .. } in self.tasks.iter().step_by(3) {
            assert!(starts[id] <= 1 + retries.get(id).unwrap_or(&0), "{id} was repeated unasked");
        }
    }
}

fn starts(desk: &Desk) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    desk.lines("started").into_iter().for_each(|task| *counts.entry(task).or_default() += 1);
    counts
}

fn retry_what_asks(desk: &Desk, run: &Value, retries: &mut HashMap<String, usize>) {
    for wait in run["waits"].as_array().into_iter().flatten() {
        let step = wait["step"].as_str().unwrap();
        desk.engine(["resolve", id(run), step, "--retry", "--no-drive"]).exits(0);
        *retries.entry(step.into()).or_default() += 1;
    }
}

fn results(run: &Value) -> Vec<Value> {
    list(run["steps"].clone())
        .iter()
        .map(|step| json!([step["id"], step["status"], step["output"]]))
        .collect()
}

#[test]
fn a_generated_graph_ends_the_same_however_often_it_is_killed() {
    Graph::generated(80).run_killed(15);
}

#[test]
#[ignore = "needs the public workflow graphs, in ../shared or SHARED_DIR"]
fn real_graphs_run_every_task_once_and_after_its_parents() {
    let names =
        ["1000genome-52", "rnaseq-197", "epigenomics-515", "cycles-662", "seismology-1001", "montage-2122"];
    for name in names {
        assert_eq!(Graph::real(name).run_unbroken()["status"], "succeeded", "{name}");
    }
}

#[test]
#[ignore = "needs the public workflow graphs, in ../shared or SHARED_DIR"]
fn a_real_graph_ends_the_same_after_fifty_kills() {
    Graph::real("cycles-662").run_killed(50);
}
