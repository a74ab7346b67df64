//! What valid recipes mean.

use super::*;

#[test]
fn a_contract_review_becomes_its_plan() {
    let recipe = r#"
vars: {vendor: Acme, amount: 1200, contract: ~}
steps:
  - {id: draft, action: set, value: "Terms for {{ vendor }}. {{ feedback }}"}
  - {id: scan, needs: [], run: ./scan.sh "$VAR_CONTRACT", files: [report.txt], retries: 2, timeout: 1.5}
  - id: legal
    needs: [draft, scan, draft]
    action: human
    when: "{{ amount > 1000 }}"
    form: {risk: {enum: [low, No, 3.10]}, code: {type: string, default: 10}, note: }
    rework: draft
    exclude: starter
    quorum: 2
    deadline: 2d
    on_deadline: {escalate: counsel}
  - {action: http, method: POST, url: "{{ steps.draft.output }}", headers: {Key: "k {{ secrets.ERP }}"}}
output: "{{ steps.step4.output }}"
"#;
    let task = json!({
        "action": "human",
        "params": {
            "form": {"risk": {"enum": ["low", "No", "3.10"]}, "code": {"type": "string", "default": "10"}, "note": {}},
            "quorum": 2, "deadline": "2d", "on_deadline": {"escalate": "counsel"},
        },
        "literal": {"rework": ["draft"], "exclude": ["starter"]},
    });
    check_plan(
        recipe,
        json!({
            "/name": "test",
            "/secrets": ["ERP"],
            "/output_reads": {"steps": ["step4"]},
            "/steps/1/needs": null,
            "/steps/1/timeout_ms": 1500,
            "/steps/1/reads": {"vars": ["contract"]},
            "/steps/1/body/call": {"action": "shell", "literal": {"run": "./scan.sh \"$VAR_CONTRACT\""}},
            "/steps/2/needs": ["draft", "scan"],
            "/steps/2/when": "amount > 1000",
            "/steps/2/body/call": task,
            "/steps/3/needs": ["legal"],
            "/steps/3/reads": {"steps": ["draft"]},
        }),
    );
}

#[test]
fn text_arrives_as_typed() {
    let recipe = "
steps:
  - {argv: [echo, 3.10, 010, 1e3, no, true, ~, 2026-01-01], env: {on: off, 1: 1.0, EMPTY: }}
  - run: true
  - {action: set, value: [3.10, 010, 1e3, yes, True, true, ~, 99999999999999999999, '1', +4912, !!str 2]}
  - {run: x, for_each: [3.10, 3.9, 010, 1e3, 7]}
  - {action: file.write, content: 3.10}
";
    check_plan(
        recipe,
        json!({
            "/steps/0/body/call/params/argv": ["echo", "3.10", "010", "1e3", "no", "true", "~", "2026-01-01"],
            "/steps/0/body/call/params/env": {"on": "off", "1": "1.0", "EMPTY": ""},
            "/steps/1/body/call/literal/run": "true",
            "/steps/2/body/call/params/value":
                [3.1, "010", 1000.0, "yes", "True", true, null, "99999999999999999999", "1", "+4912", "2"],
            "/steps/4/body/call/params/content": "3.10",
            "/steps/3/for_each": ["3.10", 3.9, "010", "1e3", 7],
        }),
    );
}

#[test]
fn anchors_merge_and_the_maps_own_keys_win() {
    let recipe = "
x-slow: &slow {timeout: 1h, retries: 1}
x-quick: &quick {timeout: 1s, always: true}
steps: [{retries: 5, <<: [*slow, *quick], run: x}]
---
";
    check_plan(
        recipe,
        json!({"/steps/0/retries": 5, "/steps/0/timeout_ms": 3_600_000, "/steps/0/always": true}),
    );
}

#[test]
fn defaults_go_only_where_they_fit() {
    let recipe = "
defaults: {retries: 2, on_error: skip, timeout: 5, env: {A: 1, B: 1}, headers: {Accept: a}, role: legal, max_parallel: 3}
steps:
  - {run: x, env: {B: 2}, timeout: ~, undo: {run: y}}
  - {action: human, assignee: ann}
  - {for_each: [1], steps: [{action: http, url: u, headers: {accept: b}}, {action: human}]}
";
    check_plan(
        recipe,
        json!({
            "/steps/0/body/call/params": {"env": {"A": "1", "B": "2"}},
            "/steps/0/timeout_ms": null,
            "/steps/0/max_parallel": null,
            "/steps/0/undo": {
                "id": "undo", "retries": 2, "timeout_ms": 5000,
                "body": {"call": {"action": "shell", "params": {"env": {"A": "1", "B": "1"}}, "literal": {"run": "y"}}},
            },
            "/steps/1": {"id": "step2", "needs": ["step1"], "body": {"call": {"action": "human", "params": {"assignee": "ann"}}}},
            "/steps/2/retries": null,
            "/steps/2/on_error": null,
            "/steps/2/max_parallel": 3,
            "/steps/2/body/group/0/on_error": "skip",
            "/steps/2/body/group/0/body/call/params/headers": {"accept": "b"},
            "/steps/2/body/group/1/body/call/params": {"role": "legal"},
        }),
    );
}

#[test]
fn each_step_records_what_its_own_templates_read() {
    let recipe = r#"
vars: {a: 1, b: 2, output: out}
steps:
  - {id: fetch-data, run: x, for_each: [1], when: item > a}
  - id: loop
    for_each: "{{ steps.fetch-data.results }}"
    when: b
    repeat: {until: steps.inner.output == previous and steps.loop.status, max: 3, every: 2s}
    steps:
      - {id: inner, action: set, value: "{% for a in item %}{{ a }}{{ output }}{% endfor %}", when: item}
    undo: {argv: ["{{ steps.loop.output }}", "{{ item }}"]}
  - {action: set, always: true, value: "{{ [steps[vars.a], run.error] }}"}
"#;
    check_plan(
        recipe,
        json!({
            "/steps/0/when_per_item": true,
            "/steps/1/when_per_item": null,
            "/steps/1/for_each": "{{ steps['fetch-data'].results }}",
            "/steps/1/reads": {"steps": ["fetch-data", "inner", "loop"], "vars": ["b"], "results": true},
            "/steps/1/repeat/every_ms": 2000,
            "/steps/1/undo/reads": {"steps": ["loop"]},
            "/steps/1/body/group/0/when_per_item": null,
            "/steps/1/body/group/0/reads": {"vars": ["output"]},
            "/steps/2/reads": {"every_step": true, "vars": ["a"], "verdict": true},
        }),
    );
}

#[test]
fn a_script_keeps_braces_that_are_not_ours() {
    let script = "docker inspect -f '{{.Id}} {{ json .State }}' x";
    check_plan(&format!("steps:\n  - run: {script}"), json!({"/steps/0/body/call/literal/run": script}));
}

#[test]
fn the_editors_schema_takes_templates_and_refuses_slips() {
    check_plan(
        "vars: {n: 2}\nsteps: [{action: human, quorum: '{{ n }}', title: 5, when: false}]",
        json!({"/steps/0/body/call/params/quorum": "{{ n }}", "/steps/0/when": "false"}),
    );
    for recipe in [
        "stpes: []",
        "steps: [{run: x, retrys: 1}]",
        "steps: [{run: x, url: u}]",
        "steps: [{action: htp}]",
        "steps: [{action: http, url: u, method: PUSH}]",
        "steps: [{steps: [{run: x, undo: {rnu: y}}]}]",
        "defaults: {evn: {}}\nsteps: [{run: x}]",
    ] {
        assert!(!fits_editor_schema(recipe), "{recipe}");
    }
}
