//! Binding given vars to declared ones.

use super::*;

const RECIPE: &str = "
vars: {text: a, count: 1, version: 3.9, flag: false, list: [a], free: ~, price: ~, code: 7, note: ~}
form: {price: {type: number, minimum: 0, default: 1}, code: {type: string}, note: {required: false}}
steps: [{run: x}]
";

fn bind(given: &GivenVars, base: Value) -> Result<Value, String> {
    parse(RECIPE).unwrap().plan.bind(given, base.as_object().unwrap()).map(Value::from)
}

fn typed(pairs: &[(&str, &str)]) -> GivenVars {
    let mut given = GivenVars::default();
    pairs.iter().for_each(|(name, text)| given.set_typed(name, text));
    given
}

fn saved(bytes: &[u8]) -> Result<GivenVars, Problems> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut given = GivenVars::default();
    given.read_file(file.path(), &Limits::default()).map(|()| given)
}

#[test]
fn the_default_or_the_form_gives_the_type() {
    for (name, text, expected) in [
        ("text", "12", json!("12")),
        ("text", "", json!("")),
        ("count", "10.50", json!(10.5)),
        ("count", "007", json!("007")),
        ("version", "3.10", json!("3.10")),
        ("version", "4", json!(4)),
        ("flag", "true", json!(true)),
        ("flag", "FALSE", json!(false)),
        ("list", "[b, 010, 2]", json!(["b", "010", 2])),
        ("free", "1e3", json!("1e3")),
        ("free", "12", json!(12)),
        ("free", r#"{"a": [1]}"#, json!({"a": [1]})),
        ("free", "[draft] plan", json!("[draft] plan")),
        ("price", "10.50", json!(10.5)),
        ("code", "8", json!("8")),
    ] {
        let bound = bind(&typed(&[("free", "x"), (name, text)]), json!({})).unwrap();
        assert_eq!(bound[name], expected, "{name}={text}");
        assert_eq!(bind(&GivenVars::default(), bound.clone()), Ok(bound), "binding again changes nothing");
    }
}

#[test]
fn given_vars_lie_over_an_earlier_runs_and_those_over_the_defaults() {
    let bound = bind(&typed(&[("count", "3")]), json!({"gone": 1, "free": "f", "count": 2})).unwrap();
    let expected = r#"{"text":"a","count":3,"version":3.9,"flag":false,"list":["a"],"free":"f","price":1,"code":"7","note":null}"#;
    assert_eq!(bound.to_string(), expected);
}

#[test]
fn everything_wrong_is_reported_at_once() {
    let given = typed(&[("cuont", "1"), ("flag", "yes"), ("list", "a,b"), ("price", "-1")]);
    let expected = "there is no var `cuont`; did you mean `count`?\n\
                    var `flag` must be `true` or `false`, like its default, not `yes`\n\
                    var `list` must be a list such as `[a, b]`, like its default, not `a,b`\n\
                    var `free` is required\n\
                    var `price` does not fit its form: `-1` is less than the minimum of 0";
    assert_eq!(bind(&given, json!({})), Err(expected.to_owned()));
}

#[test]
fn a_templates_values_take_the_declared_types() {
    let given = json!({"text": 5, "count": "6", "flag": "true", "free": "7"});
    let bound = parse(RECIPE).unwrap().plan.bind_values(serde_json::from_value(given).unwrap()).unwrap();
    assert_eq!(json!(["text", "count", "flag", "free"].map(|name| &bound[name])), json!(["5", 6, true, "7"]));
}

#[test]
fn vars_files_are_read_as_people_save_them() {
    let read = |bytes: &[u8]| {
        bind(&saved(bytes).unwrap(), json!({})).map(|vars| json!([vars["text"], vars["free"]]))
    };
    assert_eq!(read(b"text: 1.50\r\nfree: 3.10\r\n"), Ok(json!(["1.50", "3.10"])));
    assert_eq!(
        read(b"\xEF\xBB\xBF{\r\n\t\"text\":\"\\ud83d\\ude00\",\r\n\t\"free\": [10.50]\r\n}"),
        Ok(json!(["😀", [10.5]]))
    );
    assert_eq!(read(&encoding_rs::GBK.encode("text: 张三\nfree: no").0), Ok(json!(["张三", "no"])));
    assert!(saved(b"# none yet").unwrap().is_empty());
    assert!(saved(b"a=1").unwrap_err().to_string().contains("must be a map"));
}

#[test]
fn a_form_must_fit_its_vars() {
    check_problems(
        "vars: {risk: mid, day: '{{ now }}'}\nform: {risk: {enum: [low]}, dya: {}}\nsteps: [{run: x}]",
        &[
            "the default of `risk` does not fit",
            "did you mean `day`?",
            "warning: the default of `day` is data",
        ],
    );
}
