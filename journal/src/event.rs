//! Events, on their way in and on their way out.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::{Blobs, Digest, Error};

/// The end of a stream: the version and hash of its last event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Head {
    pub version: u64,
    pub hash: Digest,
}

impl Head {
    /// The head of a stream with no events.
    pub const EMPTY: Self = Self { version: 0, hash: Digest([0; 32]) };
}

/// An event to append.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewEvent {
    pub kind: &'static str,
    /// Kept to the millisecond.
    pub time: DateTime<Utc>,
    pub actor: Arc<str>,
    /// Permanent facts.
    pub data: String,
    /// What people and programs wrote, which can be erased without breaking the chain.
    pub content: Option<String>,
}

/// Events for one stream, which must still be at `expected`. With no events, only that is checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Append {
    pub stream: String,
    pub expected: Head,
    pub events: Vec<NewEvent>,
}

/// A committed event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Counts from 1 over all streams, in commit order and with no gap.
    pub position: u64,
    pub stream: String,
    /// Counts from 1 within the stream.
    pub version: u64,
    pub kind: String,
    /// RFC 3339 in UTC, with milliseconds.
    pub time: String,
    pub actor: String,
    pub data: String,
    /// `None` when there was none, or it was erased.
    pub content: Option<String>,
    pub hash: Digest,
}

impl Event {
    /// The event as folds and projections see it.
    pub fn as_ref(&self) -> EventRef<'_> {
        EventRef {
            stream: &self.stream,
            version: self.version,
            kind: &self.kind,
            time: &self.time,
            actor: &self.actor,
            data: &self.data,
            content: self.content.as_deref(),
        }
    }
}

/// The parts of an [`Event`] that are known before it commits, borrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventRef<'a> {
    pub stream: &'a str,
    pub version: u64,
    pub kind: &'a str,
    pub time: &'a str,
    pub actor: &'a str,
    pub data: &'a str,
    pub content: Option<&'a str>,
}

/// An event as its row has it. Large content stays in its blob until the event's turn comes, so that
/// a page of events has a bounded size.
pub(crate) struct StoredEvent {
    pub(crate) event: Event,
    pub(crate) blob: Option<Digest>,
}

impl StoredEvent {
    pub(crate) async fn load(self, blobs: &Blobs) -> Result<Event, Error> {
        let Self { mut event, blob } = self;
        let Some(blob) = blob else { return Ok(event) };
        let bytes = blobs.get(&blob).await.map_err(|cause| Error::ContentUnreadable {
            stream: event.stream.clone(),
            version: event.version,
            cause: Box::new(cause),
        })?;
        let not_text =
            |_| Error::damaged_event(&event.stream, event.version, "names a blob that is not text");
        event.content = Some(String::from_utf8(bytes).map_err(not_text)?);
        Ok(event)
    }
}
