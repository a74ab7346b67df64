//! A worker that cannot work says so, and costs no task.

use super::{ONE_TASK, Site};
use crate::support::Running;

#[test]
fn a_wrong_set_up_is_an_error_at_the_start() {
    let site = Site::new(ONE_TASK);
    let run = site.start();
    let elsewhere = format!("{}/elsewhere", site.server.url);
    let cases: [(&[&str], _, _); 9] = [
        (&["--", "true"], Some(("ENGINE_TOKEN", "wrong")), "refuses ENGINE_TOKEN"),
        (&["--", "true"], Some(("ENGINE_TOKEN", "")), "needs a token"),
        (&["--", "true"], Some(("ENGINE_SERVER", "")), "needs a server"),
        (&["--server", "localhost:1", "--", "true"], None, "an address such as"),
        (&["--server", &elsewhere, "--", "true"], None, "does not answer as `engine serve` does"),
        (&["--role", "legal", "--", "true"], None, "`bot` does not have the role `legal`"),
        (&["--lease", "10ms", "--", "true"], None, "from a second to a day"),
        (&["--jobs", "100000", "--", "true"], None, "lower --jobs"),
        (&["--", "no-such-program"], None, "was not found"),
    ];
    for (args, variable, complaint) in cases {
        let mut command = site.worker_command(args);
        command.envs(variable);
        Running::start(command).finish().exits(2).says(complaint);
    }
    assert_eq!(site.count(&run, "task.claimed"), 0);
}

#[test]
fn a_program_that_cannot_start_gives_the_task_back() {
    let site = Site::new(ONE_TASK);
    let run = site.start();
    site.desk.write("not-executable", "");
    let worker = Running::start(site.worker_command(&["--jobs", "2", "--", "./not-executable"]));
    worker.finish().exits(2).says("cannot run");
    assert_eq!(site.count(&run, "task.failed"), 0);
    assert!(site.count(&run, "task.released") > 0);
}

#[test]
fn loopback_needs_no_certificates_and_takes_no_proxy() {
    let site = Site::new(ONE_TASK);
    let run = site.start();
    // As a proxy it would never answer.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = site.worker_command(&["--once", "--", "true"]);
    command.env("http_proxy", format!("http://{}", silent.local_addr().unwrap()));
    command.env_remove("no_proxy").env_remove("NO_PROXY");
    command.env("SSL_CERT_FILE", site.desk.path("none")).env("SSL_CERT_DIR", site.desk.path("none"));
    Running::start(command).finish().exits(0);
    site.ends(&run, "succeeded");
}
