//! Recipes on disk, and those that they include.

use super::*;

/// Loads the first of `files` from a fresh folder.
pub(super) fn load<T: AsRef<[u8]>>(files: &[(impl AsRef<Path>, T)]) -> Result<Recipe, Problems> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    Recipe::load(&folder.path().join(&files[0].0), &actions(), &Limits::default())
}

#[test]
fn a_recipe_means_the_same_however_it_is_saved() {
    let clean = "steps:\n  - id: 审批\n    run: |\n      echo 你好\n      true\n";
    let windows = clean.replace('\n', "\r\n");
    let utf16 = format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = Recipe::parse("月 报.yaml", clean, &actions(), &Limits::default()).unwrap().plan;
    assert_eq!(expected.name(), "月 报");
    for bytes in
        [format!("\u{feff}{windows}").into_bytes(), utf16, encoding_rs::GBK.encode(&windows).0.into()]
    {
        let recipe = load(&[("my files/月 报.yaml", &bytes)]).unwrap();
        assert_eq!(recipe.plan, expected);
        assert_eq!(recipe.sources[0].bytes, bytes);
        assert!(recipe.dir.is_absolute() && recipe.dir.ends_with("my files"));
    }
}

#[test]
fn a_missing_file_and_a_folder_point_at_the_recipes_nearby() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("release.yaml"), "").unwrap();
    let load = |name| Recipe::load(&folder.path().join(name), &actions(), &Limits::default());
    check_outcome(load("relase"), &["no such file (did you mean `…release.yaml`?)"]);
    check_outcome(load(""), &["it is a folder (name a file in it: `release.yaml`)"]);
}

#[test]
fn an_included_recipe_is_pinned_with_its_secrets() {
    let recipe = load(&[
        ("main.yaml", "steps: [{action: recipe, recipe: lib/greet, vars: {who: 3.10}}, {action: recipe, recipe: lib/leaf.yml}]"),
        ("lib/greet.yaml", "vars: {who: ~}\nsteps: [{action: recipe, recipe: leaf}]"),
        ("lib/leaf.yml", "steps: [{argv: ['{{ secrets.KEY }}']}]"),
    ])
    .unwrap();
    let plan = json!(recipe.plan);
    let include = &plan["steps"][0]["body"]["include"];
    assert_eq!(
        json!([include["dir"], include["vars"], plan["secrets"]]),
        json!(["lib", {"who": "3.10"}, ["KEY"]])
    );
    assert_eq!(include["plan"]["steps"][0]["body"]["include"]["plan"]["name"], "leaf");
    assert_eq!(recipe.sources.len(), 3);
}

#[test]
fn an_included_recipe_is_checked_and_sees_nothing_outside() {
    let main = "steps:\n- {id: a, run: x}\n- {action: recipe, recipe: sub, for_each: [1], vars: {whom: a, n: x}}\n\
                - {action: recipe, recipe: gone}";
    let sub = "vars: {who: ~, n: 1}\nsteps: [{argv: ['{{ steps.a.output }}', '{{ item }}']}, {action: recipe, recipe: main}]";
    check_outcome(
        load(&[("main.yaml", main), ("sub.yaml", sub)]),
        &[
            "3:28 error: recipe `sub` needs the var `who`",
            "did you mean `who`?",
            "var `n` of recipe `sub` must be a number",
            "4:28 …no such file",
            "there is no step `a`",
            "`item` has no value",
            "`main.yaml` includes `sub.yaml` includes `main.yaml`",
        ],
    );
}
