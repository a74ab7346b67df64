//! A step's parameters as a request, and what a redirect does to it.

use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Client, Method, Response, StatusCode, Url};

use super::HttpParams;

pub(super) const TWO_BODIES: &str = "a request has one body: give `json` or `body`, not both";

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// Any other header may hold a credential, so it stays with the origin that the recipe named.
const SENT_TO_ANY_ORIGIN: [HeaderName; 3] = [ACCEPT, CONTENT_TYPE, IDEMPOTENCY_KEY];

pub(super) struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    headers: HeaderMap,
    body: Option<String>,
}

impl Request {
    pub(super) fn new(params: HttpParams, idempotency_key: &str) -> Result<Self, String> {
        let mut url = parse_url(&params.url)?;
        for (name, value) in &params.query {
            url.query_pairs_mut().append_pair(name, value);
        }
        let (body, content_type) = match (params.json, params.body) {
            (Some(_), Some(_)) => return Err(TWO_BODIES.to_owned()),
            (Some(json), None) => (Some(json.to_string()), Some("application/json")),
            (None, Some(text)) => (Some(text.0), Some("text/plain; charset=utf-8")),
            (None, None) => (None, None),
        };
        let method =
            params.method.map_or_else(|| Ok(default_method(body.is_some())), |name| parse_method(&name))?;

        let mut headers = HeaderMap::new();
        for (name, value) in &params.headers {
            add_header(&mut headers, name, value)?;
        }
        // Many servers refuse a POST that does not state its length.
        let lacks_length = body.as_deref().is_none_or(str::is_empty)
            && [Method::POST, Method::PUT, Method::PATCH].contains(&method);
        let defaults = [
            (IDEMPOTENCY_KEY, Some(idempotency_key)),
            (CONTENT_TYPE, content_type),
            (CONTENT_LENGTH, lacks_length.then_some("0")),
        ];
        for (name, value) in defaults {
            if let Some(value) = value.filter(|_| !headers.contains_key(&name)) {
                add_header(&mut headers, name.as_str(), value)?;
            }
        }
        Ok(Self { method, url, headers, body })
    }

    pub(super) async fn send(&self, client: &Client) -> reqwest::Result<Response> {
        let mut request = client.request(self.method.clone(), self.url.clone()).headers(self.headers.clone());
        if let Some(body) = &self.body {
            request = request.body(body.clone());
        }
        request.send().await
    }

    /// If the answer is a redirect that can be followed, becomes the next request and returns true.
    pub(super) fn redirect(&mut self, status: StatusCode, headers: &HeaderMap) -> bool {
        let becomes_get = match status {
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => self.method == Method::POST,
            StatusCode::SEE_OTHER => self.method != Method::HEAD,
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => false,
            _ => return false,
        };
        let location = headers.get(LOCATION).map(|location| String::from_utf8_lossy(location.as_bytes()));
        let Some(mut next) = location.and_then(|location| self.url.join(&location).ok()).filter(is_http)
        else {
            return false;
        };
        if becomes_get {
            self.method = Method::GET;
            self.body = None;
            self.headers.remove(CONTENT_TYPE);
            self.headers.remove(CONTENT_LENGTH);
        }
        if next.origin() != self.url.origin() {
            let harmless = self.headers.iter().filter(|(name, _)| SENT_TO_ANY_ORIGIN.contains(name));
            self.headers = harmless.map(|(name, value)| (name.clone(), value.clone())).collect();
        } else if next.username().is_empty() {
            // These fail only for an address without a host.
            let _ = next.set_username(self.url.username());
            let _ = next.set_password(self.url.password());
        }
        self.url = next;
        true
    }
}

fn add_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), String> {
    let parsed_name =
        HeaderName::try_from(name).map_err(|_| format!("{name:?} cannot be the name of a header"))?;
    let parsed_value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
        let what = if value.contains(['\n', '\r']) { "a newline" } else { "a control character" };
        format!("the value of the header `{name}` holds {what}, which HTTP does not allow")
    })?;
    headers
        .try_append(parsed_name, parsed_value)
        .map(drop)
        .map_err(|_| "there are too many headers".to_owned())
}

pub(super) fn parse_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if is_http(&url) => Ok(url),
        Err(error) if text.contains("://") => Err(format!("`{text}` is not a valid address: {error}")),
        _ => Err(format!("the address `{text}` must start with `http://` or `https://`")),
    }
}

fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

pub(super) fn parse_method(name: &str) -> Result<Method, String> {
    name.trim().to_uppercase().parse().map_err(|_| format!("`{name}` is not an HTTP method"))
}

pub(super) fn default_method(has_body: bool) -> Method {
    if has_body { Method::POST } else { Method::GET }
}

/// An address for a message, without the user and the query, where credentials tend to be.
pub(super) fn shown_address(masked: &str) -> String {
    match Url::parse(masked) {
        Ok(url) => format!("{}{}", url.origin().ascii_serialization(), url.path()),
        Err(_) => masked.split('?').next().unwrap_or_default().to_owned(),
    }
}
