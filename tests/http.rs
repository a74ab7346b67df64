//! Calling a service.

use serde_json::{Value, json};

use crate::support::{Desk, Server, id};

fn call(server: &Server, params: &str, code: i32) -> (Desk, Value) {
    let url = &server.url;
    let desk = Desk::with(&format!("steps: [{{id: call, action: http, url: '{url}/orders', {params}}}]"));
    let run = desk.run(code);
    (desk, run)
}

#[test]
fn a_request_carries_its_query_headers_and_json_and_the_reply_is_parsed() {
    let server = Server::replying(&[(201, r#"{"id": 7}"#)]);
    let (_desk, run) =
        call(&server, "query: {q: a&b, v: 3.10}, headers: {X-Team: ops}, json: {n: '{{ 1 + 1 }}'}", 0);
    let request = &server.requests()[0];
    assert_eq!(request.line, "POST /orders?q=a%26b&v=3.10 HTTP/1.1");
    assert_eq!((request.headers["x-team"].as_str(), request.body.as_str()), ("ops", r#"{"n":2}"#));
    let output = &run["steps"][0]["output"];
    assert_eq!((&output["status"], &output["body"]), (&json!(201), &json!({"id": 7})));
    assert_eq!(output["headers"]["content-type"], "application/json");
}

#[test]
fn an_error_status_fails_the_step_and_shows_the_body() {
    let (_desk, run) = call(&Server::replying(&[(404, r#""no such order""#)]), "", 1);
    let error = run["error"].as_str().unwrap();
    assert!(error.contains("404") && error.contains("no such order"), "{error}");
}

#[test]
fn a_retry_sends_the_same_idempotency_key() {
    let server = Server::replying(&[(503, "{}"), (200, "{}")]);
    call(&server, "method: post, retries: 1, retry_delay: 0", 0);
    let requests = server.requests();
    assert_eq!(requests[0].headers["idempotency-key"], requests[1].headers["idempotency-key"]);
}

#[test]
fn a_get_whose_reply_is_lost_is_retried() {
    let server = Server::replying(&[(0, ""), (200, "{}")]);
    let (_desk, run) = call(&server, "retries: 1, retry_delay: 0", 0);
    assert_eq!(run["steps"][0]["attempts"], 2);
}

#[test]
fn a_post_whose_reply_is_lost_is_not_sent_again_unasked() {
    let server = Server::replying(&[(0, ""), (200, "{}")]);
    let (desk, run) = call(&server, "body: pay, retries: 3, retry_delay: 0", 3);
    assert_eq!(server.requests().len(), 1);
    assert_eq!(desk.json(["resolve", id(&run), "call", "--retry"], 0)["status"], "succeeded");
    assert_eq!(server.requests().len(), 2);
}
