//! Reading and writing files, and keeping them as deliverables.

use serde_json::json;

use crate::support::{Desk, id, list, step};

#[test]
fn files_are_written_listed_and_read_back() {
    let desk = Desk::with(
        r#"
steps:
  - {action: file.write, path: my out/甲.json, format: json, content: {n: 1}}
  - {action: file.write, path: my out/b.json, format: json, content: [true]}
  - {action: file.write, path: my out/note.txt, content: "3.10\n"}
  - {action: file.write, path: table.csv, format: csv, content: [{name: "Lee, Bo", code: "007"}]}
  - {id: found, action: file.list, path: my out/*.json}
  - {id: values, for_each: "{{ steps.found.output }}", action: file.read, path: "{{ item }}", format: json}
  - {id: rows, action: file.read, path: table.csv, format: csv}
"#,
    );
    let run = desk.run(0);
    assert_eq!(step(&run, "found")["output"], json!(["my out/b.json", "my out/甲.json"]));
    assert_eq!(step(&run, "values")["output"], json!([[true], {"n": 1}]));
    assert_eq!(step(&run, "rows")["output"], json!([{"name": "Lee, Bo", "code": "007"}]));
    assert_eq!(desk.read("my out/note.txt"), "3.10\n");
}

#[test]
fn a_file_that_is_not_there_fails_the_step_by_name() {
    for recipe in ["steps: [{action: file.read, path: gone.txt}]", "steps: [{run: ':', files: [gone.txt]}]"] {
        Desk::with(recipe).engine(["run", "recipe.yaml"]).exits(1).says("gone.txt");
    }
}

#[test]
fn deliverables_are_kept_as_the_step_left_them() {
    let desk = Desk::with(
        "steps: [{run: mkdir out; printf abc > out/a.txt; echo b > out/b.txt, files: [out/*.txt]}, {run: rm -r out}]",
    );
    let run = desk.run(0);
    assert_eq!(list(desk.json(["files", id(&run)], 0)).len(), 2);
    let sha256_of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    desk.engine(["files", id(&run), "--out", "my copy"]).exits(0).says(sha256_of_abc);
    assert_eq!(desk.read("my copy/out/a.txt") + &desk.read("my copy/out/b.txt"), "abcb\n");
}

#[test]
fn a_deliverable_that_has_gone_missing_is_restored_on_resuming() {
    let desk = Desk::with(
        r#"
steps:
  - {run: mkdir out; echo draft > out/report, files: [out/report]}
  - {id: send, run: test -e fixed; cat out/report}
"#,
    );
    let run = desk.run(1);
    std::fs::remove_dir_all(desk.path("out")).unwrap();
    desk.write("fixed", "");
    assert_eq!(step(&desk.json(["resume", id(&run)], 0), "send")["output"], "draft");
}
