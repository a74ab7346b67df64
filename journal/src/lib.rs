//! An append-only, hash-chained event journal that several processes can share.
//!
//! Open a [`Journal`], fold a stream with [`Journal::scan`], then [`Journal::append`] at the
//! [`Head`] that the scan returned. On [`Error::Conflict`], scan from that head and decide again.
//! A [`Projection`] keeps tables for lists and look-ups in step with the events.
//!
//! The journal knows nothing of workflows. `docs/format.md` describes what it stores.

#[doc(hidden)]
pub mod draft;
pub mod erase;
pub mod seal;

mod backup;
mod batch;
mod binding;
mod blob;
mod chain;
mod cluster;
mod commit;
mod copy;
mod database;
mod digest;
mod error;
mod event;
mod exclusive;
mod folder;
mod hold;
mod inspect;
mod journal;
mod meter;
mod migrate;
mod notes;
mod options;
mod pins;
mod postgres;
mod presence;
mod projection;
mod rebuild;
mod schema;
mod sqlite;
mod stall;
mod subscribe;
#[cfg(test)]
mod tests;
mod value;
mod writer;

pub use binding::has_journal;
pub use blob::Blobs;
pub use cluster::{Card, Cluster, Membership, Node, Tenure, time_left};
pub use digest::{Digest, ParseDigestError};
pub use error::Error;
pub use event::{Append, Event, EventRef, Head, NewEvent};
pub use exclusive::Exclusive;
pub use hold::Hold;
pub use journal::Journal;
pub use meter::{Commit, Committed};
pub use migrate::{Migrated, migrate};
pub use notes::Notes;
pub use options::{Location, Options};
pub use postgres::{ParseUrlError, PostgresUrl};
pub use presence::{Liveness, Presence};
pub use projection::{Changes, ColumnType, Projection, Table};
pub use stall::Stall;
pub use value::{Row, Value};
