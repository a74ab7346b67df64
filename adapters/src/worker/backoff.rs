//! Waiting for a server that is away.

use std::time::Duration;

use super::client::Fault;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Pauses that double, with jitter so that a fleet of workers does not come back as one.
pub(super) struct Backoff(Duration);

impl Backoff {
    pub(super) fn new() -> Self {
        Self(FIRST_PAUSE)
    }

    pub(super) async fn pause(&mut self) {
        tokio::time::sleep(self.0.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.0 = LONGEST_PAUSE.min(self.0 * 2);
    }
}

/// Repeats a request until the server accepts or refuses it.
pub(super) async fn until_answered<T>(request: impl AsyncFn() -> Result<T, Fault>) -> Result<T, Fault> {
    let mut backoff = Backoff::new();
    loop {
        match request().await {
            Err(Fault::Away(_) | Fault::Broken(_)) => backoff.pause().await,
            answer => return answer,
        }
    }
}
