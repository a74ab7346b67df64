//! `Idempotency-Key`: a request that is repeated gets the first one's result.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use shadow_journal::{Digest, Hold};

use crate::run::Refusal;
use crate::time::{self, Time};
use crate::{Engine, Error};

/// A keyed request. The event that it causes takes a hold on the key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    key: Digest,
    body: Digest,
    pub(crate) window_ms: u64,
}

impl Request {
    /// Keys of different callers never meet. `body` stands for all that was asked; as it is stored for ever, it
    /// must not let anyone test a guess at a password.
    pub fn new(caller: &str, key: &[u8], body: Digest, window: Duration) -> Self {
        let key = Digest::of(&[caller.as_bytes(), b"\n", key].concat());
        Self { key, body, window_ms: window.as_millis() as u64 }
    }

    fn hold_name(&self) -> String {
        format!("request:{}", self.key)
    }

    /// The hold by which `result` is found again: for good, or for the window that opens at `opens`.
    pub(crate) fn hold(&self, result: &str, opens: Option<Time>) -> Hold {
        let expires = opens.map(|opens| time::after(opens, self.window_ms));
        Hold { name: self.hold_name(), holder: format!("{result}/{}", self.body), limit: 1, expires }
    }
}

impl Engine {
    /// The id of what an earlier request with this key created.
    pub(crate) async fn first_result_of(&self, request: Option<&Request>) -> Result<Option<String>, Error> {
        let Some(request) = request else { return Ok(None) };
        let holders = self.journal.holders(&request.hold_name(), time::now()).await?;
        match holders.first().and_then(|holder| holder.rsplit_once('/')) {
            Some((result, body)) if body == request.body.to_string() => Ok(Some(result.into())),
            Some(_) => Err(Refusal::KeyReused.into()),
            None => Ok(None),
        }
    }
}
