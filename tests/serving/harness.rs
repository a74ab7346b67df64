//! A real server on loopback, and a client for it.

use std::process::Command;
use std::sync::LazyLock;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::support::{Desk, Running, wait_until};

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// It is killed when dropped. Its recipes are the desk's own folder.
pub(crate) struct Server {
    pub(crate) process: Running,
    /// Such as `http://127.0.0.1:4711`.
    pub(crate) url: String,
}

impl Desk {
    pub(crate) fn serve(&self) -> Server {
        Server::start(self.serve_command("127.0.0.1:0"))
    }

    pub(crate) fn serve_command(&self, address: &str) -> Command {
        self.command(["serve", "--listen", address, "--recipes", "."])
    }

    /// Adds an account with these flags of `engine user add`, and returns an API token for it.
    pub(crate) fn account(&self, name: &str, flags: &[&str]) -> String {
        self.engine(["user", "add", name].into_iter().chain(flags.iter().copied())).exits(0);
        self.engine(["token", "create", name]).exits(0).stdout.trim().into()
    }
}

impl Server {
    pub(crate) fn start(command: Command) -> Self {
        let (mut process, mut url) = (Running::start(command), None);
        wait_until("the server listens", || {
            assert!(!process.has_ended(), "{}", process.stderr_so_far());
            url = logged(&process.stderr_so_far(), "url").into_iter().next();
            url.is_some()
        });
        Self { process, url: url.unwrap() }
    }

    /// `kill -9`, and a new server at the same address.
    pub(crate) fn restart(self, desk: &Desk) -> Self {
        self.process.kill();
        Self::start(desk.serve_command(self.url.trim_start_matches("http://")))
    }

    /// An empty token sends none.
    pub(crate) fn client(&self, token: &str) -> Client {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
        Client { http: http.build().unwrap(), url: self.url.clone(), token: token.into() }
    }
}

/// The text of this field in each line of a server's log that has it.
pub(crate) fn logged(log: &str, field: &str) -> Vec<String> {
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter_map(|line| line[field].as_str().map(String::from)).collect()
}

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    url: String,
    token: String,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

impl Client {
    /// A path is under `/api/v1`, unless it starts with `/`.
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let prefix = if path.starts_with('/') { "" } else { "/api/v1/" };
        let request = self.http.request(method, format!("{}{prefix}{path}", self.url));
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path)).unwrap()
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::POST, path).json(&body)).unwrap()
    }
}

/// Fails only if no whole reply came.
pub(crate) fn send(request: RequestBuilder) -> reqwest::Result<Reply> {
    RUNTIME.block_on(async {
        let reply = request.send().await?;
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
        Ok(Reply { status, headers, body: reply.bytes().await?.into() })
    })
}

impl Reply {
    /// Its JSON, or null if it has none.
    #[track_caller]
    pub(crate) fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", String::from_utf8_lossy(&self.body));
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}
