//! `repeat`: loops with no person in them.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::acts::outlast;
use crate::support::{Desk, step, wait_until};

#[test]
fn a_reviewing_program_sends_work_back_until_it_is_content() {
    let desk = Desk::with(
        r#"steps:
             - id: loop
               repeat: {until: output.ok, max: 5, every: 0}
               steps:
                 - {id: write, env: {NOTE: "{{ previous.note if previous else '' }}"}, run: 'echo "draft$NOTE" | tee -a drafts'}
                 - id: review
                   env: {DRAFT: '{{ steps.write.output }}'}
                   parse: json
                   run: |
                     if [ "$DRAFT" = draft++ ]; then ok=true; else ok=false; fi
                     echo "{\"ok\": $ok, \"note\": \"${DRAFT#draft}+\"}""#,
    );
    desk.crash_after("review", "run recipe.yaml");
    desk.enter("resume").exits(0);
    assert_eq!(desk.lines("drafts"), ["draft", "draft+", "draft++"]);
}

#[test]
fn a_url_is_polled_until_it_is_healthy() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let desk = Desk::with(&format!(
        "steps: [{{id: poll, action: http, url: 'http://{}/', repeat: {{until: output.body == 'up', every: 10ms, max: 9}}}}]",
        listener.local_addr().unwrap()
    ));
    let server = std::thread::spawn(move || {
        for (status, body) in [(503, "no"), (200, "no"), (200, "up")] {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{body}")
                .unwrap();
        }
    });
    assert_eq!(step(&desk.run(0), "poll")["attempts"], 3);
    server.join().unwrap();
}

#[test]
fn running_out_of_rounds_fails_the_step() {
    let desk = Desk::with("steps: [{run: echo >> tries, repeat: {until: output == 'up', max: 3, every: 0}}]");
    desk.run(1);
    assert_eq!(desk.lines("tries").len(), 3);
}

#[test]
fn within_counts_the_time_that_the_engine_was_down() {
    let desk =
        Desk::with("steps: [{run: echo >> tries, repeat: {until: output == 'up', every: 50ms, within: 2s}}]");
    let running = desk.begin("run recipe.yaml");
    wait_until("it has tried", || desk.has("tries"));
    running.kill();
    outlast(&serde_json::json!(chrono::Utc::now() + chrono::Duration::seconds(2)));
    let (run, tries) = (desk.newest_run(), desk.lines("tries").len());
    if run["status"] != "failed" {
        desk.on(&run, "resume", "").exits(1);
    }
    assert!(desk.lines("tries").len() <= tries + 2, "the two seconds began again");
    assert!(desk.show(&run)["error"].as_str().unwrap().contains("output == 'up'"));
}
