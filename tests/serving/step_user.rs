//! Steps that run as another OS user.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Desk, Lifeline, Running, id, step};

fn open_to(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn id_of_nobody(flag: &str) -> String {
    let answer = Command::new("id").args([flag, "nobody"]).output().unwrap();
    String::from_utf8(answer.stdout).unwrap().trim().into()
}

fn belongs_to_nobody(path: impl AsRef<Path>) -> bool {
    path.as_ref().metadata().unwrap().uid().to_string() == id_of_nobody("-u")
}

fn work_dir(desk: &Desk) -> PathBuf {
    desk.home().with_file_name("steps")
}

/// Its steps run as `nobody`, who may write the folder where commands run.
fn confined(yaml: &str) -> Desk {
    let desk = Desk::with(yaml);
    confine(&desk);
    desk
}

fn confine(desk: &Desk) {
    desk.write_config(format!("step_user = 'nobody'\nwork_dir = '{}'", work_dir(desk).display()));
    open_to(desk.home().parent().unwrap(), 0o755);
    open_to(desk.path(""), 0o777);
}

fn error_of<'a>(run: &'a Value, id: &str) -> &'a str {
    step(run, id)["error"].as_str().unwrap_or_else(|| panic!("`{id}` has no error: {run:#}"))
}

#[test]
fn a_step_does_not_inherit_the_signing_secret() {
    let desk = Desk::with("steps: [{id: look, run: 'echo ${SHADOW_JWT_SECRET-withheld} $OTHER'}]");
    let mut command = desk.command(["run", "recipe.yaml", "--json"]);
    command.env("SHADOW_JWT_SECRET", "0123456789abcdef0123456789abcdef").env("OTHER", "inherited");
    assert_eq!(
        step(&Running::start(command).finish().exits(0).json(), "look")["output"],
        "withheld inherited"
    );
}

#[test]
fn an_unusable_user_stops_everything_but_looking() {
    let desk = Desk::with("steps: [{run: touch ran}]");
    for name in ["no-such-user-here", "root", ""] {
        desk.write_config(format!("step_user = '{name}'"));
        let refusal = format!("steps cannot run as `{name}`");
        desk.engine(["run", "recipe.yaml"]).exits(2).says(&refusal);
        Running::start(desk.serve_command("127.0.0.1:0")).finish().exits(2).says(&refusal);
    }
    assert!(desk.runs().is_empty() && !desk.path("ran").exists());
}

#[test]
#[ignore = "needs root, to switch users"]
fn a_process_that_may_not_switch_runs_nothing() {
    use std::os::unix::process::CommandExt;
    let mut desk = confined("steps: [{run: touch ran}]");
    // The journal will be another user's.
    desk.expect_damage();
    open_to(desk.home(), 0o777);
    fs::copy(env!("CARGO_BIN_EXE_engine"), desk.path("engine")).unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", "./engine run recipe.yaml"]).env_clear().env("ENGINE_HOME", desk.home());
    command.current_dir(desk.path("")).uid(54321).gid(54321);
    Running::start(command).finish().exits(2).says("only root may switch");
    assert!(!desk.path("ran").exists());
}

#[test]
#[ignore = "needs root, to switch users"]
fn a_home_that_the_user_could_replace_is_refused() {
    let desk = confined("steps: [{run: touch ran}]");
    open_to(desk.home().parent().unwrap(), 0o777);
    desk.engine(["run", "recipe.yaml"]).exits(2).says("could replace the home");
    assert!(!desk.path("ran").exists());
}

#[test]
#[ignore = "needs root, to switch users"]
fn a_step_is_that_user_and_is_shut_out_of_the_home() {
    let desk = confined(
        r#"
defaults: {on_error: skip}
steps:
  - {id: who, run: 'echo $(id -u) $(id -g) $(id -G) $USER; [ "$HOME" = ~nobody ]; echo aside > /dev/stderr'}
  - {id: from_a_file, shell: cat, run: a script}
  - {id: read, run: 'cat "$ENGINE_HOME/engine.toml"'}
  - {id: write, run: 'touch "$ENGINE_HOME/mine"'}
  - {id: enter, dir: ../home/blobs, run: ls}
  - {id: signal, run: 'kill -0 $PPID'}
"#,
    );
    let run = desk.run(0);
    let ids = ["-u", "-g", "-G"].map(id_of_nobody).join(" ");
    assert_eq!(step(&run, "who")["output"], format!("{ids} nobody"), "{run:#}");
    assert_eq!(step(&run, "from_a_file")["output"], "a script");
    for refused in ["read", "write", "enter"] {
        assert!(error_of(&run, refused).contains("Permission denied"), "{run:#}");
    }
    assert!(error_of(&run, "signal").contains("not permitted"));

    open_to(desk.path(""), 0o700);
    desk.engine(["run", "recipe.yaml"]).exits(2).says("cannot enter the run's folder");
}

#[test]
#[ignore = "needs root, to switch users"]
fn the_engines_file_work_goes_only_where_the_user_could() {
    let desk = confined(
        r#"
defaults: {on_error: skip}
steps:
  - run: ln -s "$ENGINE_HOME" home; ln -s home/engine.toml config
  - {id: read, action: file.read, path: config}
  - {id: list, action: file.list, path: home/*}
  - {id: write, action: file.write, path: config, content: ''}
  - {id: keep, run: 'true', files: [config]}
  - {id: keep_private, run: 'true', files: [private.txt]}
  - {id: own, action: file.write, path: out/own.txt, content: mine, files: [out]}
  - {id: read_own, action: file.read, path: out/own.txt}
  - {id: open_files, action: file.read, for_each: "{{ range(3, 40) | list }}", path: "/proc/self/fd/{{ item }}"}
"#,
    );
    desk.write("private.txt", "root's");
    open_to(desk.path("private.txt"), 0o600);
    let run = desk.run(0);
    for refused in ["read", "list", "write", "keep_private"] {
        assert!(error_of(&run, refused).contains("Permission denied"), "{run:#}");
    }
    assert!(error_of(&run, "keep").contains("left no file"));
    let timeline = desk.timeline(&run);
    let of_items = timeline.iter().filter(|event| event["step"].as_str().is_some_and(|it| it.contains('[')));
    let said = |words| of_items.clone().filter(|event| event["summary"].to_string().contains(words)).count();
    let (denied, no_file) = (said("ermission denied"), said("not found") + said("not a regular file"));
    assert!(denied > 0 && denied + no_file == 37, "{timeline:#?}");
    assert_eq!(step(&run, "read_own")["output"], "mine");
    assert_eq!(step(&run, "own")["files"][0]["size"], 4);
    assert!(belongs_to_nobody(desk.path("out")) && belongs_to_nobody(desk.path("out/own.txt")));
    assert!(fs::read_to_string(desk.home().join("engine.toml")).unwrap().contains("step_user"));
}

const SIGNED: &str = r#"
steps:
  - {id: draft, run: 'mkdir out; echo terms > out/draft.txt; pwd', files: [out/draft.txt]}
  - {id: sign, action: human, title: Sign}
  - id: send
    env: {NOTE: "{{ steps.sign.output.files[0].path }}"}
    run: 'test -O . -a -O out/draft.txt -a -O "$NOTE"; cat out/draft.txt "$NOTE"'
"#;

/// Has a server start the recipe, and returns the parked run with a token that may sign.
fn parked_by_a_server(desk: &Desk) -> (Value, String) {
    let token = desk.account("ann", &["--role", "admin"]);
    let run = desk.serve().client(&token).post("runs?wait=100s", json!({"recipe": "recipe"})).is(201);
    assert_eq!(run["status"], "awaiting_human", "{run:#}");
    (run, token)
}

fn signed(desk: &Desk, run: &Value, token: &str) -> Value {
    let server = desk.serve();
    desk.write("note.txt", "agreed");
    let mut approve = desk.command(["task", "approve", id(&run["tasks"][0]), "--file", "note.txt"]);
    approve.env("ENGINE_TOKEN", token);
    Running::start(approve).finish().exits(0);
    server.client(token).get(&format!("runs/{}?wait=100s", id(run))).is(200)
}

#[test]
#[ignore = "needs root, to switch users"]
fn fresh_folders_attachments_and_restored_files_are_the_users() {
    let desk = confined(SIGNED);
    let (run, token) = parked_by_a_server(&desk);
    let folder = work_dir(&desk).join(id(&run));
    assert_eq!(step(&run, "draft")["output"], json!(folder));
    fs::remove_dir_all(folder).unwrap();
    let run = signed(&desk, &run, &token);
    assert_eq!(step(&run, "send")["output"], "terms\nagreed", "{run:#}");
}

#[test]
#[ignore = "needs root, to switch users"]
fn a_run_that_began_without_the_user_goes_on_as_it() {
    let desk = Desk::with(SIGNED);
    let (run, token) = parked_by_a_server(&desk);
    confine(&desk);
    let run = signed(&desk, &run, &token);
    assert_eq!(step(&run, "send")["output"], "terms\nagreed", "{run:#}");
}

#[test]
#[ignore = "needs root, to switch users"]
fn a_file_is_not_put_back_through_a_link_into_the_home() {
    let desk = confined(SIGNED);
    let run = desk.run(3);
    fs::remove_dir_all(desk.path("out")).unwrap();
    symlink(desk.home(), desk.path("out")).unwrap();
    desk.engine(["task", "approve", id(&run["tasks"][0])]).exits(0).says("cannot put back");
    assert!(!desk.home().join("draft.txt").exists());
}

#[test]
#[ignore = "needs root, to switch users"]
fn a_timeout_kills_all_that_the_user_started() {
    let script = "exec 9> lifeline; setsid sleep 600 & touch started; sleep 600";
    let desk = confined(&format!("steps: [{{id: slow, timeout: 1s, run: '{script}'}}]"));
    let lifeline = Lifeline::new(&desk);
    open_to(desk.path("lifeline"), 0o666);
    // On a busy machine an attempt may time out before it has started anything.
    while !desk.path("started").exists() {
        assert!(error_of(&desk.run(1), "slow").contains("timed out"));
    }
    assert!(!lifeline.is_held());
}

#[test]
#[ignore = "needs root, to switch users"]
fn a_work_dir_that_others_could_redirect_is_refused() {
    let desk = confined("steps: [{run: touch ran}]");
    let refused = |why| desk.engine(["run", "recipe.yaml"]).exits(2).says(why);
    symlink(desk.path(""), work_dir(&desk)).unwrap();
    refused("is a symbolic link");
    fs::remove_file(work_dir(&desk)).unwrap();
    fs::create_dir(work_dir(&desk)).unwrap();
    open_to(work_dir(&desk), 0o1777);
    refused("can be written by others");
    open_to(work_dir(&desk), 0o700);
    refused("cannot enter `work_dir`");
    std::os::unix::fs::chown(work_dir(&desk), Some(54321), None).unwrap();
    refused("does not belong to root");
    assert!(!desk.path("ran").exists());
}
