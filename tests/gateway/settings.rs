//! Starting `engine serve` in the bridge's environment.

use std::process::Command;

use super::*;
use crate::serving::harness::logged;
use crate::support::Running;

#[test]
fn a_setting_that_makes_no_sense_stops_the_start_and_shows_no_token() {
    let desk = Desk::with("a file");
    for (name, value, cause) in [
        ("MAX_CONCURRENCY", "many", "AGENTRPA_MAX_CONCURRENCY"),
        ("QUEUE_TIMEOUT", "soon", "AGENTRPA_QUEUE_TIMEOUT"),
        ("RATE_LIMIT", "1.5", "AGENTRPA_RATE_LIMIT"),
        ("TOKENS", "s3cret", "names no tenant"),
        ("TOKENS", "a:s3cret,b:s3cret", "`a` and `b` the same token"),
        ("ALLOWED_CWD", "missing", "missing"),
        ("AUDIT_DIR", "recipe.yaml/audit", "recipe.yaml/audit"),
    ] {
        let mut command = desk.serve_command("127.0.0.1:0");
        command.env(format!("AGENTRPA_{name}"), value);
        assert!(!Running::start(command).finish().exits(2).says(cause).stderr.contains("s3cret"));
    }
}

#[test]
fn the_bridges_store_is_said_to_be_replaced() {
    let settings = [("STATE_BACKEND", "sqlite"), ("STATE_PATH", "state.db")];
    let plant = Plant::with(&settings);
    let log = plant.server.process.stderr_so_far();
    for (name, _) in settings {
        assert!(log.contains(&format!("AGENTRPA_{name} is ignored: the journal has replaced")), "{log}");
    }
    assert_eq!(log.matches("listening").count(), 1, "`--listen` names every address");
    plant.acme.invoke("echo", "hi").is(200);
    assert!(!plant.desk.path("state.db").exists() && !plant.desk.path("artifacts").exists());
    let mut misled = plant.desk.serve_command("127.0.0.1:0");
    misled.env("AGENTRPA_REDIS_URL", "reddis://:s3cret@127.0.0.1");
    let refusal =
        crate::support::Running::start(misled).finish().exits(2).says("AGENTRPA_REDIS_URL must read");
    assert!(!refusal.stderr.contains("s3cret"));
}

#[test]
fn the_file_sets_what_no_variable_does() {
    let config =
        "[gateway]\nrate_limit = 1\ndefault_agent = 'echo'\naudit_dir = 'calls'\nallowed_cwd = ['/']";
    let plant = Plant::on(desk_with_agents(config), &[("RATE_LIMIT", "-1")]);
    for _ in 0..2 {
        assert_eq!(
            plant.acme.post("/v1/invoke", json!({"prompt": "hi", "cwd": "."})).is(200)["agent"],
            "echo"
        );
    }
    wait_until("a day's file is there", || plant.desk.home().join("calls").read_dir().unwrap().count() == 1);
}

#[test]
#[ignore = "needs `unshare` and `ip`, for a network namespace in which the fixed ports are free"]
fn with_no_listen_the_server_also_listens_where_the_bridge_did() {
    let urls = |env: &[(&str, &str)]| {
        let (desk, mut command) = (Desk::new(), Command::new("unshare"));
        command.args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]);
        command
            .args([env!("CARGO_BIN_EXE_engine"), "serve", "--home"])
            .arg(desk.home())
            .envs(env.iter().copied());
        let mut server = Running::start(command);
        server.wait_until_it_says("listening");
        server.signal(rustix::process::Signal::TERM);
        let log = server.finish().exits(0).stderr;
        logged(&log, "url").iter().map(|url| url.replace("http://", "")).collect::<Vec<_>>()
    };
    let tokens = ("AGENTRPA_TOKENS", "acme:acme-token");
    assert_eq!(urls(&[]), ["127.0.0.1:8800"]);
    assert_eq!(urls(&[tokens]), ["127.0.0.1:8800", "127.0.0.1:8765"]);
    assert_eq!(urls(&[("AGENTRPA_ALLOW_ANON", "1")]), ["127.0.0.1:8800", "127.0.0.1:8765"]);
    let elsewhere = [tokens, ("AGENTRPA_HOST", "127.0.0.2"), ("AGENTRPA_PORT", "9000")];
    assert_eq!(urls(&elsewhere), ["127.0.0.1:8800", "127.0.0.2:9000"]);
    assert_eq!(urls(&[tokens, ("AGENTRPA_PORT", "8800")]), ["127.0.0.1:8800"]);
}
