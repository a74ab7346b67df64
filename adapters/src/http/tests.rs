use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use serde_json::json;
use shadow_core::action::FailureKind;

use super::*;

/// A server on loopback that gives these answers in turn, and hands over the requests that it got.
struct Server {
    url: String,
    requests: mpsc::Receiver<String>,
}

impl Server {
    fn answering(answers: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel();
        let answers = Vec::from_iter(answers);
        std::thread::spawn(move || {
            for answer in answers {
                let mut stream = BufReader::new(listener.accept().unwrap().0);
                let mut request = String::new();
                while stream.read_line(&mut request).unwrap() > 2 {}
                let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
                let length = length.map_or(0, |length| length.parse().unwrap());
                stream.by_ref().take(length).read_to_string(&mut request).unwrap();
                let _ = sender.send(request);
                let _ = stream.get_mut().write_all(&answer);
            }
        });
        Self { url, requests }
    }

    fn request(&self) -> String {
        self.requests.try_recv().unwrap()
    }
}

fn answer(status: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    [format!("HTTP/1.1 {status}\r\nconnection: close\r\n{headers}\r\n").as_bytes(), body.as_ref()].concat()
}

async fn call(params: Value) -> Result<Value, Failure> {
    let mask = |text: &str| text.replace("top-secret", "***");
    Http::default().call(serde_json::from_value(params).unwrap(), "key-1", 1000, mask).await
}

#[tokio::test]
async fn a_body_makes_a_post_and_json_comes_back_parsed() {
    let headers = ["Content-Type: application/problem+json", "Vary: a", "Vary: b"];
    let server = Server::answering([answer("201 Created", &headers, r#"{"id": 7}"#)]);
    let params = json!({"url": format!("{}/a?x=1", server.url), "query": {"q": "a&b"}, "json": {"n": 1}});
    let output = call(params).await.unwrap();

    assert_eq!([&output["status"], &output["headers"]["vary"]], [&json!(201), &json!("a, b")]);
    assert_eq!(output["body"], json!({"id": 7}));
    let request = server.request();
    assert!(request.starts_with("POST /a?x=1&q=a%26b HTTP/1.1\r\n"), "{request}");
    assert!(
        request.contains("idempotency-key: key-1\r\n")
            && request.contains("content-type: application/json\r\n")
    );
    assert!(request.ends_with("\r\n\r\n{\"n\":1}"), "{request}");
}

#[tokio::test]
async fn given_headers_win_and_the_charset_is_honoured() {
    let gbk = encoding_rs::GBK.encode("你好").0;
    let server = Server::answering([answer("200 OK", &["content-type: text/plain; charset=\"GBK\""], gbk)]);
    let output =
        call(json!({"url": server.url, "method": "put", "headers": {"Idempotency-Key": "mine"}})).await;

    assert_eq!(output.unwrap()["body"], "你好");
    let request = server.request();
    assert!(request.starts_with("PUT / ") && request.contains("content-length: 0\r\n"), "{request}");
    assert!(request.contains("idempotency-key: mine\r\n") && !request.contains("key-1"), "{request}");
}

#[tokio::test]
async fn a_refusal_shows_its_status_and_a_body_that_was_masked_before_it_was_cut() {
    let filler = "x".repeat(295);
    let server = Server::answering([answer("503 Busy", &[], format!("{filler}top-secret and more"))]);
    let failure = call(json!({"url": format!("{}/top-secret?token=1", server.url)})).await.unwrap_err();
    let message = format!("GET {}/***: status 503 Service Unavailable: {filler}*** a…", server.url);
    assert_eq!(failure, Failure::new(message));
}

#[tokio::test]
async fn only_a_request_that_may_have_arrived_is_in_doubt() {
    let bound_but_not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    bound_but_not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = format!("http://{}", bound_but_not_listening.local_addr().unwrap());
    let kind = async |url: &str| call(json!({"url": url, "body": "pay"})).await.unwrap_err().kind;
    assert_eq!(kind(&closed).await, FailureKind::Passing);

    let broken_off = answer("200 OK", &["content-length: 9"], "half");
    let to_nowhere = answer("303 See Other", &[&format!("location: {closed}")], "");
    let server = Server::answering([Vec::new(), broken_off, to_nowhere]);
    for _ in 0..3 {
        assert_eq!(kind(&server.url).await, FailureKind::InDoubt);
    }
}

#[tokio::test]
async fn an_answer_past_the_limit_is_refused() {
    let server = Server::answering([answer("200 OK", &[], [b'x'; 1001])]);
    let failure = call(json!({"url": server.url})).await.unwrap_err();
    assert_eq!((failure.kind, failure.message.contains("limits.output_bytes")), (FailureKind::Lasting, true));
}

#[tokio::test]
async fn credentials_follow_a_redirect_only_within_their_origin() {
    let other = Server::answering([answer("200 OK", &[], "there")]);
    let away = answer("302 Found", &[&format!("location: {}/c", other.url)], "");
    let home = Server::answering([answer("307 Moved", &["location: /b"], ""), away]);
    let url = home.url.replace("//", "//ann:pass@");
    let output = call(json!({"url": url, "headers": {"X-Api-Key": "k"}, "body": "data"})).await;

    assert_eq!(output.unwrap()["body"], "there");
    for start in ["POST / ", "POST /b "] {
        let request = home.request();
        assert!(request.starts_with(start) && request.ends_with("data"), "{request}");
        assert!(request.contains("x-api-key: k") && request.contains("authorization: Basic"), "{request}");
    }
    let request = other.request();
    assert!(request.starts_with("GET /c ") && request.ends_with("\r\n\r\n"), "{request}");
    assert!(!request.contains("x-api-key") && !request.contains("authorization"), "{request}");
}

#[tokio::test]
async fn a_header_with_a_newline_is_refused_by_name() {
    let server = Server::answering([]);
    let failure = call(json!({"url": server.url, "headers": {"X-Note": "a\nb"}})).await.unwrap_err();
    assert_eq!(
        failure,
        Failure::lasting("the value of the header `X-Note` holds a newline, which HTTP does not allow")
    );
}

#[test]
fn the_method_decides_what_is_safe_to_repeat() {
    let judge = |params: Value| {
        let (http, params) = (Http::default(), params.as_object().unwrap());
        (http.is_repeatable(params), http.has_outside_effect(params))
    };
    assert_eq!(judge(json!({})), (true, false));
    assert_eq!(judge(json!({"method": "head"})), (true, false));
    assert_eq!(judge(json!({"method": "Delete"})), (true, true));
    assert_eq!(judge(json!({"method": "patch"})), (false, true));
    assert_eq!(judge(json!({"json": {}})), (false, true));
    assert_eq!(judge(json!({"method": "{{ verb }}"})), (false, true));
}

#[tokio::test]
async fn a_connection_that_its_server_may_be_closing_is_not_used_again() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let params = json!({"url": format!("http://{}", listener.local_addr().unwrap()), "method": "POST"});
    // It answers once on each connection, and hangs up when a second request comes.
    std::thread::spawn(move || {
        for stream in listener.incoming().take(2) {
            let mut stream = BufReader::new(stream.unwrap());
            while stream.read_line(&mut String::new()).unwrap() > 2 {}
            stream.get_mut().write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
            _ = stream.fill_buf();
        }
    });
    let http = Http::default();
    let post = || http.call(serde_json::from_value(params.clone()).unwrap(), "key-1", 1000, str::to_owned);
    assert_eq!(post().await.unwrap()["status"], 204);
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    assert_eq!(post().await.unwrap()["status"], 204);
}
