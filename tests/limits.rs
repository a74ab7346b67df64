//! Input past a limit is refused by the limit's name, in little memory.

use crate::support::{Desk, id};

fn alias_bomb() -> String {
    let layer = |level: usize| format!("x-{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
    "x-0: &a0 [lol]\n".to_owned() + &(1..30).map(layer).collect::<String>()
}

#[track_caller]
fn refused(recipe: &str, code: i32, limit: &str) {
    Desk::with(recipe).engine_in_little_memory(["run", "recipe.yaml"]).exits(code).says(limit);
}

#[test]
fn an_alias_bomb_is_refused_in_a_recipe_and_in_vars() {
    refused(&(alias_bomb() + "steps: [{action: set, value: *a29}]"), 2, "limits.recipe_bytes");
    let desk = Desk::with("steps: [{run: echo}]");
    desk.write("vars.yaml", alias_bomb());
    desk.engine_in_little_memory(["run", "recipe.yaml", "--vars", "vars.yaml"])
        .exits(2)
        .says("limits.recipe_bytes");
}

#[test]
fn a_bomb_of_merge_keys_is_refused() {
    let layer =
        |level: usize| format!("x-{level}: &a{level} {{a: {{<<: *a{0}}}, b: {{<<: *a{0}}}}}\n", level - 1);
    refused(
        &("x-0: &a0 {a: 1}\n".to_owned() + &(1..30).map(layer).collect::<String>()),
        2,
        "limits.recipe_bytes",
    );
}

#[test]
fn a_recipe_that_is_too_large_too_long_or_too_deep_is_refused() {
    refused(&"#".repeat((16 << 20) + 1), 2, "limits.recipe_bytes");
    refused(&format!("steps:\n{}", "- run: x\n".repeat(100_001)), 2, "limits.recipe_steps");
    refused(&format!("steps: {}", "[".repeat(100_000)), 2, "limits.recipe_nesting");
}

#[test]
fn a_file_that_never_ends_is_refused() {
    Desk::new().engine_in_little_memory(["run", "/dev/zero"]).exits(2).says("/dev/zero");
}

#[test]
fn too_many_items_fail_the_step_before_any_runs() {
    let each = |items: &str| format!("steps: [{{for_each: {items}, action: set, value: 1}}]");
    refused(&each("'{{ range(100000) | list + [0] }}'"), 1, "limits.items");
    let axis = "'{{ range(5000) | list }}'";
    refused(&each(&format!("{{a: {axis}, b: {axis}, c: {axis}}}")), 1, "limits.items");
}

#[test]
fn a_template_cannot_run_or_grow_without_end() {
    let set = |template: &str| format!("steps: [{{action: set, value: \"{template}\"}}]");
    refused(&set("{{ 'x' * 9999999999 }}"), 1, "limits.output_bytes");
    let desk =
        Desk::with(&set("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"));
    desk.write_config("[limits]\ntemplate_fuel = 10000");
    desk.engine(["run", "recipe.yaml"]).exits(1).says("limits.template_fuel");
}

#[test]
fn each_limit_is_a_key_of_the_configuration() {
    let desk = Desk::with("steps: [{run: echo}, {for_each: [1, 2, 3], run: printf %0200d 0}]");
    let limits = [
        ("recipe_bytes = 20", 2),
        ("recipe_steps = 1", 2),
        ("recipe_nesting = 2", 2),
        ("items = 2", 2),
        ("output_bytes = 199", 1),
    ];
    for (setting, code) in limits {
        desk.write_config(format!("[limits]\n{setting}"));
        let name = setting.split(' ').next().unwrap();
        desk.engine(["run", "recipe.yaml"]).exits(code).says(&format!("limits.{name}"));
    }
    desk.write_config("[limits]\nitmes = 3");
    desk.engine(["run", "recipe.yaml"]).exits(2).says("engine.toml:2").says("itmes");
    desk.write_config("[limits]\nrecipe_steps = 2\nitems = 3\nlog_bytes = 50");
    let run = desk.run(0);
    desk.engine(["logs", id(&run)]).exits(0).says("the first 150 bytes");
}
