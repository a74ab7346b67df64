//! `action: recipe`: one recipe inside another.

use crate::support::{Desk, step};

#[test]
fn parent_and_child_both_finish_after_a_crash_in_the_child() {
    let desk = Desk::with(
        "steps:
           - {id: child, action: recipe, recipe: lib/child.yaml, vars: {name: Ann}}
           - {id: after, action: set, value: '{{ steps.child.output }}!'}",
    );
    desk.write(
        "lib/child.yaml",
        "vars: {name: ~}
steps:
  - {id: first, run: echo >> first}
  - {id: inner, action: recipe, recipe: greet.yaml, vars: {whom: '{{ name }}'}}
output: '{{ steps.inner.output }}'",
    );
    desk.write(
        "lib/greet.yaml",
        "vars: {whom: ~, word: Hi}\nsteps: [{id: greet, run: echo $VAR_WORD $VAR_WHOM}]",
    );
    desk.crash_after("greet", "run recipe.yaml");
    // The run keeps the files that it started with.
    std::fs::remove_dir_all(desk.path("lib")).unwrap();
    let run = desk.on(&desk.newest_run(), "resume", "--json").exits(0).json();
    assert_eq!(step(&run, "child")["status"], "succeeded");
    assert_eq!(step(&run, "after")["output"], "Hi Ann!");
    assert_eq!((desk.runs().len(), desk.lines("first").len()), (1, 1));
}

#[test]
fn each_item_gets_its_own_child_with_its_own_task() {
    let desk = Desk::with(
        "steps: [{id: each, for_each: [a, b], action: recipe, recipe: child.yaml, vars: {name: '{{ item }}'}}]",
    );
    desk.write("child.yaml", "vars: {name: ~}\nsteps: [{id: ask, action: human}, {run: touch $VAR_NAME}]");
    desk.run(3);
    desk.on(&desk.task_at("each[1]/ask"), "task approve", "").exits(0);
    assert!(desk.has("b") && !desk.has("a"));
}

#[test]
fn a_childs_secret_is_demanded_up_front_and_never_recorded() {
    let desk = Desk::with("steps: [{run: touch began}, {action: recipe, recipe: child.yaml}]");
    desk.write("child.yaml", "steps: [{env: {KEY: '{{ secrets.key }}'}, run: echo $KEY | tee used}]");
    desk.enter("run recipe.yaml").exits(2).says("ENGINE_SECRET_KEY");
    assert!(!desk.has("began"));
    std::fs::create_dir_all(desk.home()).unwrap();
    std::fs::write(desk.home().join("engine.toml"), "[secrets]\nkey = 'hunter2-hunter2'").unwrap();
    let run = desk.run(0);
    assert_eq!(desk.lines("used"), ["hunter2-hunter2"]);
    assert!(!desk.on(&run, "timeline", "--json").stdout.contains("hunter2"));
}

#[test]
fn a_circle_too_much_depth_and_wrong_vars_are_refused_before_anything_runs() {
    let desk = Desk::with("steps: [{action: recipe, recipe: recipe.yaml}]");
    desk.enter("run recipe.yaml").exits(2).says("recipe.yaml");
    for level in 0..9 {
        desk.write(
            &format!("{level}.yaml"),
            format!("steps: [{{action: recipe, recipe: {}.yaml}}]", level + 1),
        );
    }
    desk.write("9.yaml", "vars: {name: x}\nsteps: [{run: 'true'}]");
    desk.enter("run 0.yaml").exits(2).says("recipe_includes");
    desk.write("recipe.yaml", "steps: [{action: recipe, recipe: 9.yaml, vars: {nmae: y}}]");
    desk.enter("run recipe.yaml").exits(2).says("did you mean `name`");
    assert!(desk.runs().is_empty());
    desk.enter("run 1.yaml").exits(0);
}
