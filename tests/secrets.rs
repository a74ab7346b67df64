//! A secret reaches the step that names it, and nothing else.

use std::fs;
use std::path::Path;

use crate::support::{Desk, Outcome, Running, Server, id, step};

const SECRET: &str = "marker-7f3a9c51e2";
const AS_BASE64: &str = "bWFya2VyLTdmM2E5YzUxZT";

fn with_secret<'a>(desk: &Desk, args: impl IntoIterator<Item = &'a str>) -> Outcome {
    let mut command = desk.command(args);
    command.env("ENGINE_SECRET_API_KEY", SECRET);
    Running::start(command).finish()
}

#[track_caller]
fn assert_clean(place: &str, text: &str) {
    assert!(!text.contains(SECRET) && !text.contains(AS_BASE64), "the secret is in {place}");
}

fn assert_folder_is_clean(folder: &Path) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        match path.is_dir() {
            true => assert_folder_is_clean(&path),
            false => {
                assert_clean(&path.to_string_lossy(), &String::from_utf8_lossy(&fs::read(&path).unwrap()))
            }
        }
    }
}

#[test]
fn a_planted_secret_is_in_no_event_log_error_or_report() {
    let server = Server::replying(&[(401, r#"{"error": "marker-7f3a9c51e2 is not valid"}"#), (0, "")]);
    let desk = Desk::with(
        r#"
vars: {url: ""}
defaults: {on_error: skip, env: {KEY: "{{ secrets.api_key }}"}}
steps:
  - {id: plain, run: echo "$KEY" | tee received}
  - {id: encoded, run: printf %s "$KEY" | base64}
  - {id: split, run: 'printf %s "${KEY%-*}"; sleep 0.1; echo "-${KEY#*-}"'}
  - {id: long, run: 'printf %0100000d 0; echo "$KEY"'}
  - {id: keyed, parse: json, run: 'echo "{\"$KEY\": [\"$KEY\"]}"'}
  - {id: not_json, parse: json, run: echo "$KEY"}
  - {id: failing, run: echo "bad key $KEY" >&2; false}
  - {id: program, argv: ["{{ secrets.api_key }}"]}
  - {id: file, action: file.read, path: "{{ secrets.api_key }}"}
  - {id: reread, action: file.read, path: received}
  - {id: kept, action: set, value: "{{ secrets.api_key }}"}
  - {id: denied, action: http, url: "{{ url }}", headers: {Authorization: "Bearer {{ secrets.api_key }}"}}
  - {id: dropped, action: http, url: "{{ url }}/?key={{ secrets.api_key }}"}
output: "{{ secrets.api_key }}"
"#,
    );
    let url = format!("url={}", server.url);
    let outcome = with_secret(&desk, ["run", "recipe.yaml", "--var", &url, "--json"]).exits(0);
    let run = outcome.json();
    assert_eq!(desk.lines("received"), [SECRET]);
    assert_eq!(server.requests()[0].headers["authorization"], format!("Bearer {SECRET}"));
    assert_eq!(step(&run, "split")["output"], "***");
    assert_eq!(step(&run, "failing")["error"], "exit code 1\nbad key ***");

    assert_clean("the run's report", &(outcome.stdout + &outcome.stderr));
    for command in ["show", "logs", "timeline"] {
        assert_clean(command, &desk.json([command, id(&run)], 0).to_string());
    }
    assert_folder_is_clean(&desk.home());
}

#[test]
fn a_step_that_does_not_name_a_secret_cannot_see_it() {
    let desk = Desk::with("steps: [{run: env > seen}]");
    with_secret(&desk, ["run", "recipe.yaml"]).exits(0);
    assert_clean("the environment", &desk.read("seen"));
}

#[test]
fn a_missing_secret_is_refused_before_anything_runs_and_may_come_from_the_configuration() {
    let desk = Desk::with("steps: [{run: echo >> ran}, {run: cat > seen, stdin: '{{ secrets.api_key }}'}]");
    desk.engine(["run", "recipe.yaml"]).exits(2).says("ENGINE_SECRET_");
    assert!(!desk.path("ran").exists());
    desk.write_config("[secrets]\napi_key = 'from the file'");
    desk.run(0);
    assert_eq!(desk.read("seen"), "from the file");
}
