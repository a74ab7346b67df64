//! Which steps run, in what order, and how many at once.

use serde_json::{Value, json};

use crate::support::{Desk, id, statuses, step, wait_until};

/// The most steps that were running at one time, by the journal.
fn peak(timeline: &[Value], prefix: &str) -> i32 {
    let mut running = 0;
    let ours =
        timeline.iter().filter(|event| event["step"].as_str().is_some_and(|it| it.starts_with(prefix)));
    ours.fold(0, |peak, event| {
        running += i32::from(event["type"] == "step.started") - i32::from(event["type"] == "step.succeeded");
        peak.max(running)
    })
}

#[test]
fn a_group_is_a_graph_of_its_own_whose_output_is_its_last_steps() {
    let desk = Desk::with(
        r#"
steps:
  - {id: base, action: set, value: 10}
  - id: sums
    steps:
      - {id: left, action: set, value: "{{ steps.base.output + 1 }}"}
      - {id: right, needs: [], action: set, value: 2}
      - {needs: [left, right], action: set, value: "{{ steps.left.output * steps.right.output }}"}
output: "{{ steps.sums.output }}"
"#,
    );
    let run = desk.run(0);
    assert_eq!((statuses(&run).as_str(), &run["output"]), ("base=succeeded sums=succeeded", &json!(22)));
}

#[test]
fn defaults_apply_until_a_step_says_otherwise() {
    let desk = Desk::with(
        r#"
defaults: {retries: 1, retry_delay: 0, on_error: skip, env: {A: a, B: b}}
steps:
  - {id: merged, run: echo $A$B, env: {B: own}}
  - {id: twice, run: "false"}
  - {id: single, run: "false", retries: 0}
  - {id: plain, action: set, value: 1}
"#,
    );
    let run = desk.run(0);
    assert_eq!(step(&run, "merged")["output"], "aown");
    assert_eq!((&step(&run, "twice")["attempts"], &step(&run, "single")["attempts"]), (&json!(2), &json!(1)));
}

#[test]
fn a_skipped_step_counts_as_done_and_has_no_output() {
    let desk = Desk::with(
        r#"
vars: {amount: 5}
steps:
  - {id: big, when: amount > 1000, run: echo big}
  - {id: small, when: "{{ amount <= 1000 }}", action: set, value: ["{{ steps.big.status }}", "{{ steps.big.output }}"]}
"#,
    );
    assert_eq!(step(&desk.run(0), "small")["output"], json!(["skipped", null]));
    let run = desk.json(["run", "recipe.yaml", "--var", "amount=2000"], 0);
    assert_eq!(statuses(&run), "big=succeeded small=skipped");
}

#[test]
fn the_order_in_which_parents_end_never_changes_a_join() {
    let outcomes = [
        ("run: echo", "succeeded"),
        ("run: echo, when: false", "skipped"),
        ("run: 'false', on_error: skip", "failed"),
        ("run: 'false'", "abort"),
    ];
    for (early, early_status) in outcomes {
        for (late, late_status) in outcomes {
            // The late parent is already at work, and ends only when the early one is on record.
            let desk = Desk::with_await(&format!(
                r#"
steps:
  - {{id: held, run: sh await go}}
  - {{id: late, {late}}}
  - {{id: early, needs: [], {early}}}
  - {{id: join, needs: [early, late], action: set, value: "{{{{ steps.early.status }}}} {{{{ steps.late.status }}}}"}}
"#
            ));
            let mut engine = desk.spawn(["run", "recipe.yaml", "--json"]);
            engine.wait_until_it_says("Run ");
            let run = desk.runs().remove(0);
            wait_until("one parent ends", || {
                !matches!(step(&desk.show(&run), "early")["status"].as_str(), Some("pending" | "running"))
            });
            desk.write("go", "");
            let aborts = [early_status, late_status].contains(&"abort");
            let run = engine.finish().exits(aborts.into()).json();
            let joined = if aborts { Value::Null } else { format!("{early_status} {late_status}").into() };
            assert_eq!(step(&run, "join")["output"], joined, "{early}, then {late}");
        }
    }
}

#[test]
fn for_each_gives_its_outputs_in_the_lists_order_whichever_ends_first() {
    let desk = Desk::with_await(
        r#"
steps:
  - {id: each, for_each: [b, a], run: 'if [ $ITEM = b ]; then sh await a; fi; : > $ITEM; echo $ITEM'}
  - {id: grid, for_each: {x: [1, 2], y: [p, q]}, action: set, value: "{{ item.x }}{{ item.y }}"}
"#,
    );
    let run = desk.run(0);
    assert_eq!(step(&run, "each")["output"], json!(["b", "a"]));
    assert_eq!(step(&run, "grid")["output"], json!(["1p", "1q", "2p", "2q"]));
}

#[test]
fn an_empty_fan_out_gives_an_empty_list_and_the_join_runs() {
    let desk = Desk::with(
        r#"
steps:
  - {id: find, run: "echo '[]'", parse: json}
  - {id: each, for_each: "{{ steps.find.output }}", run: "false"}
  - {id: join, run: cat, stdin: "{{ steps.each.output }}"}
"#,
    );
    assert_eq!(step(&desk.run(0), "join")["output"], "[]");
}

#[test]
fn a_template_that_cannot_be_resolved_is_always_an_error() {
    let desk = Desk::with("steps: [{run: ': > ran'}, {argv: [echo, '{{ nobody }}']}]");
    desk.engine(["run", "recipe.yaml"]).exits(2).says("nobody");
    desk.write(
        "recipe.yaml",
        "steps: [{id: a, action: set, value: {x: 1}}, {argv: [touch, ran, 'is {{ steps.a.output.typo }}']}]",
    );
    desk.engine(["run", "recipe.yaml"]).exits(1).says("typo");
    assert!(!desk.path("ran").exists());
}

#[test]
fn max_parallel_and_jobs_each_bound_what_runs_at_once() {
    for (settings, jobs, expected) in [("max_parallel: 2", "8", 2), ("max_parallel: 5", "3", 3), ("", "1", 1)]
    {
        let desk =
            Desk::with(&format!("steps: [{{id: each, for_each: [1, 2, 3, 4, 5, 6], run: ':', {settings}}}]"));
        let run = desk.json(["run", "recipe.yaml", "--jobs", jobs], 0);
        assert_eq!(peak(&desk.timeline(&run), "each["), expected, "{settings} --jobs {jobs}");
    }
}

#[test]
fn by_default_at_least_four_scripts_run_side_by_side() {
    let desk = Desk::with_await(
        "steps: [{for_each: [1, 2, 3, 4], run: ': > $ITEM; for n in 1 2 3 4; do sh await $n; done'}]",
    );
    assert_eq!(desk.run(0)["steps"][0]["items"], json!({"succeeded": 4}));
}

#[test]
fn a_short_sleep_is_waited_for_and_a_long_one_parks_the_run() {
    let desk = Desk::with(
        r#"
steps:
  - {id: short, action: sleep, for: 0.05}
  - {id: past, action: sleep, until: 2020-01-01T00:00:00Z}
  - {id: long, action: sleep, for: 3d}
"#,
    );
    let run = desk.engine(["run", "recipe.yaml", "--json"]).exits(3).says("timer").json();
    assert_eq!(statuses(&run), "short=succeeded past=succeeded long=waiting");
    assert_eq!(run["status"], "waiting");
    assert_eq!(desk.json(["resume", id(&run)], 3), run);
    assert_eq!(desk.json(["cancel", id(&run)], 0)["status"], "cancelled");
}

#[test]
fn the_sales_example_totals_each_region_and_keeps_its_report() {
    let desk = Desk::with_example("sales");
    let run = desk.json(["run", "sales.yaml", "--var", "rows=100"], 0);
    assert_eq!(run["output"], json!({"orders": 400, "report": "sales/report.csv"}));
    let report = desk.lines("sales/report.csv");
    assert_eq!((report[0].as_str(), report.len()), ("region,orders,revenue", 5));
    let cents = |line: &String| line.split_once(',').unwrap().1.parse::<u32>().unwrap();
    let north: u32 = desk.lines("sales/north.csv")[1..].iter().map(cents).sum();
    let row = report.iter().find_map(|row| row.strip_prefix("north,100,")).unwrap();
    assert_eq!(row.parse(), Ok(f64::from(north) / 100.0));
    desk.engine(["files", id(&run)]).exits(0).says("sales/report.csv");
}
