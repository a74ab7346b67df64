//! The HTTP clients that all steps share, each built when first needed.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Url};
use tokio::sync::OnceCell;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Common servers close a quiet connection after 2 to 5 s. A request that crosses with that has an unknown outcome.
const LONGEST_QUIET: Duration = Duration::from_secs(1);

/// One for each choice of certificates and proxy. Loading the system's certificates is slow, and fails on a
/// machine that has none, so plain HTTP does without.
#[derive(Default)]
pub(crate) struct Clients([[OnceCell<Client>; 2]; 2]);

impl Clients {
    pub(crate) async fn for_url(&self, url: &Url) -> Result<&Client, String> {
        let build = || {
            let builder = client_builder(url);
            async move {
                let built = tokio::task::spawn_blocking(move || builder.build()).await;
                built.map_err(|error| error.to_string())?.map_err(super::describe)
            }
        };
        self.0[usize::from(needs_roots(url))][usize::from(is_loopback(url))].get_or_try_init(build).await
    }
}

/// A client for `url` that follows no redirect, uses no proxy for loopback, and needs no certificates for plain HTTP.
pub fn client_builder(url: &Url) -> ClientBuilder {
    let builder = Client::builder()
        .user_agent(concat!("shadow-engine/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(LONGEST_QUIET)
        .redirect(Policy::none());
    let builder = if needs_roots(url) { builder } else { builder.tls_certs_only([]) };
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

fn needs_roots(url: &Url) -> bool {
    url.scheme() == "https" || (!is_loopback(url) && has_https_proxy())
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

fn has_https_proxy() -> bool {
    let names = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
    names.into_iter().any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_counts_as_loopback() {
        let is_direct = |url: &str| is_loopback(&url.parse().unwrap());
        assert_eq!(["http://LOCALHOST:1", "http://127.0.0.2", "http://[::1]:1"].map(is_direct), [true; 3]);
        assert_eq!(["http://localhost.example", "http://192.0.2.1"].map(is_direct), [false; 2]);
    }
}
