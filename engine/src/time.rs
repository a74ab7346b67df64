//! Time, at the precision that the journal stores.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat, SubsecRound, TimeDelta, Utc};

pub(crate) type Time = DateTime<Utc>;

/// A timer further away than this parks its run; a nearer one is waited out.
pub(crate) const NEAR: TimeDelta = TimeDelta::seconds(60);

/// The only reading of the clock. The core is told the time, and never calls this.
pub(crate) fn now() -> Time {
    Utc::now().trunc_subsecs(3)
}

pub(crate) fn after(time: Time, milliseconds: u64) -> Time {
    let delta = i64::try_from(milliseconds).ok().and_then(TimeDelta::try_milliseconds);
    delta.and_then(|delta| time.checked_add_signed(delta)).unwrap_or(Time::MAX_UTC)
}

/// RFC 3339 of a fixed width, so that text order is time order.
pub(crate) fn text(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

pub(crate) fn span(milliseconds: u64) -> impl std::fmt::Display {
    humantime::format_duration(Duration::from_millis(milliseconds))
}
