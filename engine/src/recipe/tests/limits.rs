//! Input at and past the limits.

use super::files::load;
use super::*;

fn steps(count: usize, step: impl Fn(usize) -> String) -> String {
    (0..count).fold("steps:\n".to_owned(), |recipe, index| recipe + "- " + &step(index) + "\n")
}

#[test]
fn input_past_a_limit_is_refused_by_the_limits_name() {
    let layer = |level: usize| format!("x-{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
    let bomb = "x-0: &a0 [lol]\n".to_owned() + &(1..30).map(layer).collect::<String>();
    check_problems(&bomb, &["limits.recipe_bytes"]);
    let tower: String = (1..100).map(|level| format!("x-{level}: &a{level} [*a{}]\n", level - 1)).collect();
    check_problems(&format!("x-0: &a0 1\n{tower}"), &["limits.recipe_nesting"]);
    check_problems(&"[".repeat(100_000), &["limits.recipe_nesting"]);
    check_problems(&"- ".repeat(100_000), &["limits.recipe_nesting"]);
    check_problems(&steps(100_001, |_| "run: x".into()), &["limits.recipe_steps"]);
    let heavy = format!("defaults: {{env: {{A: {}}}}}\n", "x".repeat(1 << 20));
    check_problems(&(heavy + &steps(1000, |_| "run: x".into())), &["limits.recipe_bytes"]);
    check_problems(&format!("steps: [{{run: x, for_each: [{}]}}]", "1,".repeat(100_001)), &["limits.items"]);
    let axis = format!("[{}]", "1,".repeat(400));
    check_problems(&format!("steps: [{{run: x, for_each: {{a: {axis}, b: {axis}}}}}]"), &["limits.items"]);
    check_outcome(load(&[("big.yaml", vec![b'#'; (16 << 20) + 1])]), &["over 16 MiB…limits.recipe_bytes"]);
}

#[test]
fn includes_count_towards_the_limits_in_total() {
    let chain = |length: usize, width: usize, wrap: &dyn Fn(String) -> String| {
        let step = |next: usize| wrap(format!("{{action: recipe, recipe: r{next}}}"));
        let mut files: Vec<_> =
            (0..length).map(|at| (format!("r{at}.yaml"), steps(width, |_| step(at + 1)))).collect();
        files.push((format!("r{length}.yaml"), "steps: [{run: x}]".to_owned()));
        load(&files)
    };
    check_outcome(chain(8, 1, &|step| step), &[]);
    check_outcome(chain(9, 1, &|step| step), &["limits.recipe_includes"]);
    check_outcome(chain(8, 20, &|step| step), &["limits.recipe_steps"]);
    let in_groups = |step: String| "{steps: [".repeat(25) + &step + &"]}".repeat(25);
    check_outcome(chain(8, 1, &in_groups), &["limits.recipe_nesting"]);
}

#[test]
fn distant_ancestors_are_told_from_strangers_across_many_batches() {
    // Two chains, of the even and of the odd steps. Each step reads one about half-way up.
    let read = |index: usize| index / 2;
    let step = |index: usize| match index {
        0 | 1 => format!("{{id: s{index}, needs: [], run: x}}"),
        _ => format!(
            "{{id: s{index}, needs: s{}, argv: ['{{{{ steps.s{}.output }}}}']}}",
            index - 2,
            read(index)
        ),
    };
    let strangers = (2..1000).filter(|&index| index % 2 != read(index) % 2);
    let expected: Vec<String> =
        strangers.map(|index| format!("`s{index}` reads `s{}`", read(index))).collect();
    check_problems(&steps(1000, step), &expected.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn many_problems_are_counted_and_the_first_shown() {
    let shown =
        parse(&steps(2000, |index| format!("{{run: x, needs: gone{index}}}"))).unwrap_err().to_string();
    assert_eq!(shown.matches("error:").count(), 50);
    assert!(shown.ends_with("and 1950 more problems"), "{shown}");
}

#[test]
fn a_damaged_recipe_is_a_plan_or_a_problem_with_a_place() {
    let recipe: Vec<char> = "vars: {名: 1}\nx-a: &a {retries: 1}\nsteps:\n  - id: é-1\n    run: |\n      echo 名\n  - <<: *a\n    \
        for_each: [1]\n    repeat: {until: \"名 > 1\"}\n    steps:\n      - {action: set, value: \"{% if item %}{{ steps.é-1.output }}{% endif %}\"}\n"
        .chars()
        .collect();
    let signs: Vec<char> = "{}[]%#&*!|>'\":-,\n\t\r 名\\.".chars().collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut damaged = recipe.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..damaged.len());
            damaged
                .splice(at..at + random.usize(..2), random.choice(&signs).copied().filter(|_| random.bool()));
        }
        let text = String::from_iter(damaged);
        match parse(&text) {
            Ok(recipe) => assert!(!recipe.plan.steps().steps().is_empty(), "{text}"),
            Err(problems) => assert!(problems.to_string().contains("--> test.yaml:"), "{text}"),
        }
    }
}
