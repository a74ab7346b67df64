//! Recipes, vars and tables as editors, Windows and spreadsheets save them.

use serde_json::{Value, json};

use crate::support::{Desk, Outcome};

/// The same text, as each kind of program would save it.
fn savings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    vec![
        ("clean", text.into()),
        ("no last newline", text.trim_end().into()),
        ("CRLF", windows.clone().into()),
        ("BOM", marked.clone().into()),
        ("UTF-16LE", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("UTF-16 with no BOM", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("GBK", encoding_rs::GBK.encode(&windows).0.into()),
    ]
}

fn run_in_memory(desk: &Desk, args: &[&str]) -> Outcome {
    desk.engine(["run", "--json", "--database", ":memory:"].into_iter().chain(args.iter().copied()))
}

#[track_caller]
fn output(outcome: Outcome) -> Value {
    outcome.exits(0).json()["output"].take()
}

fn read_csv(bytes: impl AsRef<[u8]>) -> Outcome {
    let desk = Desk::with(
        "steps: [{id: r, action: file.read, path: 三月 报表/my table.csv, format: csv}]\noutput: '{{ steps.r.output }}'",
    );
    desk.write("三月 报表/my table.csv", bytes);
    run_in_memory(&desk, &["recipe.yaml"])
}

#[test]
fn a_recipe_runs_the_same_however_it_was_saved() {
    let recipe = r#"name: 问候
vars: {客户: 张三}
steps:
  - id: 第一步
    env: {WHO: "{{ 客户 }}"}
    run: |
      echo "你好 $WHO"
      echo done
output: "{{ steps.第一步.output }}"
"#;
    let desk = Desk::new();
    for (how, bytes) in savings(recipe) {
        desk.write("我的 流程/new recipe.yml", bytes);
        assert_eq!(output(run_in_memory(&desk, &["我的 流程/new recipe.yml"])), "你好 张三\ndone", "{how}");
    }
}

#[test]
fn vars_are_the_same_however_they_were_saved() {
    let desk = Desk::with(
        "vars: {客户: ~, amount: 0, tags: []}\nsteps: [{action: set, value: 1}]\noutput: '{{ vars }}'",
    );
    let yaml = "# March\n客户: 张三\n\namount: 12.5\ntags:\n  - 北京\n";
    let json = "{\n\t\"客户\": \"张三\",\n\t\"amount\": 12.50,\n\t\"tags\": [\"\\u5317京\"]\n}\n";
    for (name, text) in [("my vars.yaml", yaml), ("my vars.json", json)] {
        for (how, bytes) in savings(text) {
            desk.write(name, bytes);
            let vars = output(run_in_memory(&desk, &["recipe.yaml", "--vars", name]));
            assert_eq!(vars, json!({"客户": "张三", "amount": 12.5, "tags": ["北京"]}), "{name}, {how}");
        }
    }
}

#[test]
fn a_table_is_the_same_however_it_was_saved_or_laid_out() {
    let clean = "姓名,金额,code\n张三,\"1,5\",007\n李四,2,\n";
    let layouts = [
        ("semicolons", "姓名;金额;code\n张三;1,5;007\n李四;2;\n"),
        ("tabs", "姓名\t金额\tcode\n张三\t1,5\t007\n李四\t2\t\n"),
        ("a declared separator", "sep=;\n姓名;金额;code\n张三;1,5;007\n李四;2;\n"),
        ("empty rows", "\n姓名,金额,code\n,,\n张三,\"1,5\",007\n\n李四,2,\n,,\n"),
        ("a title", "三月工资,,\n,,\n姓名,金额,code\n张三,\"1,5\",007\n李四,2,\n"),
        ("padding", "姓名, 金额, code\n张三, \"1,5\", 007\n李四, 2\n"),
    ];
    let rows =
        json!([{"姓名": "张三", "金额": "1,5", "code": "007"}, {"姓名": "李四", "金额": "2", "code": ""}]);
    for (how, bytes) in savings(clean).into_iter().chain(layouts.map(|(how, text)| (how, text.into()))) {
        assert_eq!(output(read_csv(bytes)), rows, "{how}");
    }
}

#[test]
fn a_table_that_could_mean_two_things_is_refused_with_the_cause() {
    read_csv("name;sum, EUR\nAnn;1,5\n").exits(1).says("set `delimiter`");
    read_csv("name,sum\nAnn,1,5\n").exits(1).says("line 2");
    read_csv("name,sum\n\"Ann,1\nBo,2\n").exits(1).says("line 2 opens a quote");
    read_csv("name,name\nAnn,Lee\n").exits(1).says("`name` twice");
}

#[test]
fn a_recipe_that_is_not_yaml_is_refused_with_the_cause() {
    Desk::with("steps:\n\t- run: echo\n")
        .engine(["check", "recipe.yaml"])
        .exits(2)
        .says("recipe.yaml:2")
        .says("tab");
    Desk::with("").engine(["check", "recipe.yaml"]).exits(2).says("empty");
}

#[test]
fn vars_that_were_pasted_or_badly_exported_are_refused_with_the_cause() {
    let desk = Desk::with("vars: {a: 0, b: {}}\nsteps: [{action: set, value: 1}]");
    let causes = [
        ("", "the vars file is empty"),
        ("```yaml\na: 1\n```\n", "Markdown"),
        ("a:\u{a0}1\nb: {}\n", "no-break"),
        ("b:\n  c: 1\n  \u{3000}d: 2\n", "full-width"),
        ("a：1\nb: {}\n", "ASCII `:`"),
        ("// March\n{\n  \"a\": 1\n}\n", "remove the comment"),
        ("{\"b\": {\"c\": 1, // first\n  \"d\": 2}}", "remove the comment"),
    ];
    for (text, cause) in causes {
        desk.write("vars", text);
        run_in_memory(&desk, &["recipe.yaml", "--vars", "vars"]).exits(2).says(cause);
    }
}

#[test]
fn the_configuration_is_the_same_however_it_was_saved() {
    let desk = Desk::with("steps: [{run: cat > seen, stdin: '{{ secrets.key }}'}]");
    for (how, bytes) in savings("jobs = 2\n\n[secrets]\nkey = \"我的密码\"\n") {
        desk.write_config(bytes);
        run_in_memory(&desk, &["recipe.yaml"]).exits(0);
        assert_eq!(desk.read("seen"), "我的密码", "{how}");
    }
}
