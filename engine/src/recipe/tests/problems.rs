//! What is said about recipes that are wrong.

use super::*;

#[test]
fn a_problem_shows_its_place_its_line_and_a_remedy() {
    let problems =
        parse("steps:\n  - {id: legal, run: x}\n  - id: send\n    needs: leagl\n    run: y\n").unwrap_err();
    let expected = "\
error: step `send` needs `leagl`, which does not exist
 --> test.yaml:4:12
  |
4 |     needs: leagl
  |            ^^^^^ did you mean `legal`?";
    assert_eq!(problems.to_string(), expected);
    assert!(problems.render(true).contains('\u{1b}'));
}

#[test]
fn files_that_are_no_recipe_are_explained() {
    for (text, expected) in [
        ("", "the recipe is empty"),
        ("# nothing\n", "the recipe is empty"),
        ("- run: x", "put `steps:` on a line above"),
        ("name: a", "has no steps"),
        ("jobs: {}", "write `steps`"),
        ("steps: {a: {run: x}}", "start each step with `- `"),
        ("steps: [{run: x}]\n---\nsteps: []", "3:1 error: this file holds several"),
        ("steps:\n\t- run: x", "2:…tabs"),
        ("steps:\n- action: set\n  value: {{ x }}", "3:10 …in quotes"),
        ("steps:\n- action: set\n  value: {{ x }} y", "3:…in quotes"),
        ("steps:\n- run: echo a: b", "2:…quote a value that holds `: `"),
        ("steps:\n- run: ! grep x", "as a tag"),
        ("steps:\n- run: \"C:\\Users\"", "Windows path"),
        ("steps: &a [*a]", "inside its own anchor"),
        ("steps:\n- run: x\n  run: y", "3:3 error: duplicate key `run`"),
    ] {
        check_problems(text, &[expected]);
    }
}

#[test]
fn all_mistakes_in_keys_and_values_are_reported_at_once() {
    let recipe = "\
defaults: {retrys: 1, timeout: soon}
steps:
  - {name: Build, command: make}
  - {run: x, depends_on: a, if: b}
  - {action: htp}
  - {action: http, ulr: u, method: post}
  - {action: http}
  - {run: x, argv: [y], retries: '{{ n }}', hitl: yes, on_error: skp}
  - {id: a b, argv: x, env: {A: [1]}, max_parallel: 2}
  - {id: step2, run: x, repeat: {max: 0}, for_each: names}
";
    check_problems(
        recipe,
        &[
            "1:12 …did you mean `retries`?",
            "1:32 error: `timeout` must be a duration",
            "3:6 …write `id`",
            "3:19 …write `run`",
            "4:14 …write `needs`",
            "4:29 …write `when`",
            "5:14 …did you mean `http`?",
            "6:20 …did you mean `url`?",
            "6:36 error: `method` must be `GET` or `POST`, not `post` (did you mean `POST`?)",
            "7:6 error: a `http` step needs `url`",
            "8:20 error: `run` or `argv`, not both",
            "8:34 error: `retries` cannot be a template",
            "8:51 error: `hitl` must be `true` or `false`",
            "8:66 …did you mean `skip`?",
            "9:10 error: `a b` cannot be a step's id",
            "9:21 error: `argv` must be a list",
            "9:33 error: `env.A` must be text",
            "9:39 error: `max_parallel` needs `for_each`",
            "10:10 error: two steps have the id `step2`",
            "10:33 error: `repeat` needs `until`",
            "10:39 error: `max` must be a whole number from 1",
            "10:53 error: `for_each` needs a list",
        ],
    );
}

#[test]
fn a_cycle_names_its_steps() {
    check_problems(
        "steps: [{id: a, needs: c, run: x}, {id: b, run: x}, {id: c, run: x}, {id: d, needs: d, run: x}]",
        &[
            "1:24 …`a` needs `c`, which needs `b`, which needs `a` (`c` has no `needs`",
            "cycle: `d` needs `d`",
        ],
    );
}

#[test]
fn a_name_with_no_value_is_refused() {
    for (template, expected) in [
        ("{{ vendr }}", "6:15 error: `vendr` has no value here (did you mean `vendor`?)"),
        ("{{ vars.vendr }}", "did you mean `vendor`?"),
        ("{{ vendr | default(1) }}", "warning: `vendr` is never defined"),
        ("{{ due-date }}", "write `vars['due-date']`"),
        ("{{ item }}", "only in a step with `for_each`"),
        ("{{ previous }}", "only in a step with `repeat`"),
        ("{{ output }}", "only in `repeat.until` and `undo`"),
        ("{{ first }}", "write `steps.first.output`"),
        ("{{ steps.frist.output }}", "did you mean `first`?"),
        ("{{ steps.later.output }}", "6:21 error: step `this` reads `later`, which does not come before it"),
        ("{{ steps.this.output }}", "reads itself"),
        ("{{ steps.first.stdout }}", "has no field `stdout`"),
        ("{{ steps.first.results }}", "has no `for_each`"),
        ("{{ run.name }}", "`run` has no field `name`"),
        ("{{ vendor | uper }}", "did you mean `upper`?"),
        ("{{ vendor is defnied }}", "did you mean `defined`?"),
        ("{{ vendor.upper() }}", "use a filter"),
        ("{{ vendor", "cannot be read"),
        ("{% include 'x' %}", "cannot be read"),
        ("{{ now }}", "both a var and a built-in"),
        ("{{ secrets.KEY | upper }}", "cannot look at it"),
        ("{{ ('a' ~ secrets.KEY)[1:] }}", "cannot look at it"),
        ("{% filter upper %}{{ secrets.KEY }}{% endfilter %}", "cannot look at it"),
        ("{{ secrets[vendor] }}", "named outright"),
    ] {
        let recipe = format!(
            "vars: {{vendor: a, due-date: b, now: c}}\nsteps:\n- {{id: first, run: x}}\n- id: this\n  action: set\n  \
             value:  \"{template}\"\n- {{id: later, run: x}}"
        );
        let times = if template.contains("due-date") { 2 } else { 1 };
        check_problems(&recipe, &vec![expected; times]);
    }
}

#[test]
fn a_step_in_a_group_sees_the_nearest_id_and_the_groups_ancestors() {
    let recipe = r#"
steps:
  - {id: a, run: x}
  - {id: b, run: x}
  - {id: beside, needs: [], run: x}
  - id: group
    needs: b
    for_each: "{{ item }}"
    steps:
      - argv: ["{{ steps.a.output }}", "{{ steps.b.output }}", "{{ steps.beside.output }}"]
      - {id: b, run: x}
"#;
    check_problems(
        recipe,
        &["`item` has no value", "`step1` reads `b`, which does not", "`group` reads `beside`"],
    );
}

#[test]
fn conditions_are_one_expression() {
    for (when, expected) in [
        ("'{{ n }} > 1'", "leave the braces out"),
        ("'{{ n }} and {{ n }}'", "leave the braces out"),
        ("n && n", "write `and`, `or` and `not`"),
        ("secrets.KEY", "cannot look at it"),
        ("", "has no value"),
    ] {
        check_problems(&format!("vars: {{n: 1}}\nsteps:\n- run: x\n  when: {when}"), &[expected]);
    }
}

#[test]
fn a_template_in_a_script_shows_the_env_line_to_write() {
    check_problems(
        "vars: {city: x}\nsteps:\n- run: |\n    true\n    echo {{ city | upper }}",
        &["5:10 error: `run` is never a template…add `env: {CITY: \"{{ city | upper }}\"}` to the step"],
    );
}

#[test]
fn vars_that_share_an_environment_name_clash_only_when_it_is_used() {
    let recipe =
        |script| format!("vars: {{a-b: 1, a_b: 2, run: 3}}\nsteps: [{{run: {script}, when: run.id}}]");
    check_problems(&recipe("echo"), &[]);
    check_problems(&recipe("echo $VAR_A_B"), &["could be any of the vars `a-b`, `a_b`"]);
}

#[test]
fn a_script_that_expands_a_var_nobody_declared_is_warned_of() {
    let recipe = |step| format!("vars: {{folder: out}}\nsteps: [{{{step}}}]");
    check_problems(
        &recipe("run: ls $VAR_FOLDR/"),
        &["warning: no var gives `VAR_FOLDR`…did you mean `VAR_FOLDER`?"],
    );
    check_problems(&recipe("run: VAR_A=1; echo $VAR_A $VAR_B, env: {VAR_B: 1}"), &[]);
}

#[test]
fn tasks_refuse_what_could_weaken_or_wedge_them() {
    for (keys, expected) in [
        ("on_error: skip", "write `optional: true`"),
        ("timeout: 1h", "write `deadline`"),
        ("retries: 1", "a task takes no `retries`"),
        ("hitl: true", "a task takes no `hitl`"),
        ("on_crash: ask", "a task takes no `on_crash`"),
        ("role: a, assignee: b", "either `role` or `assignee`"),
        ("quorum: 2, assignee: b", "can never give 2"),
        ("quorum: 0", "a whole number from 1"),
        ("on_deadline: fail", "needs `deadline`"),
        ("deadline: 1d, on_deadline: approve", "`fail` or `{escalate: …}`"),
        ("deadline: 1d, on_deadline: {escalte: a}", "did you mean `escalate`?"),
        ("deadline: soon", "a duration"),
        ("optional: '{{ run.id }}'", "cannot be a template"),
        ("rework: later", "may send back `later`, which does not come before it"),
        ("exclude: [starter, nobody]", "there is no step `nobody`"),
        ("exclude: first", "warning: no person submits `first`"),
        ("form: {a: {type: text}}", "the schema of `a` is not valid"),
        ("form: {a: {minimun: 1}}", "did you mean `minimum`?"),
    ] {
        let recipe =
            format!("steps: [{{id: first, run: x}}, {{action: human, {keys}}}, {{id: later, run: x}}]");
        check_problems(&recipe, &[expected]);
    }
}

#[test]
fn a_rework_that_can_repeat_an_outside_effect_is_warned_of() {
    let recipe = |more: &str| {
        format!(
            "steps: [{{id: draft, run: echo $FEEDBACK}}, {{action: human, rework: draft}}, {{id: send, {more}}}]"
        )
    };
    check_problems(&recipe("action: http, url: u"), &[]);
    check_problems(&recipe("action: http, url: u, needs: draft, once: key"), &[]);
    check_problems(
        &recipe("action: http, url: u, needs: draft"),
        &["warning: sending `draft` back runs `send` again"],
    );
    check_problems(
        &recipe("needs: draft, steps: [{id: inner, run: x}]"),
        &["`inner` again, whose script may act"],
    );
    check_problems(
        &recipe("steps: [{id: pay, run: x}, {action: human, rework: draft}]"),
        &["runs `pay` again"],
    );
}
