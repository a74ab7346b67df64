//! The hash that links a stream's events. Every byte here is part of the stored format.

use sha2::{Digest as _, Sha256};

use crate::{Digest, EventRef};

pub(crate) type Salt = [u8; 16];

/// Stands for the content in the hash. Once the salt is erased, it cannot confirm a guess.
pub(crate) fn commitment(salt: &Salt, content: &str) -> Digest {
    Digest::finish(Sha256::new().chain_update(salt).chain_update(content))
}

pub(crate) fn event_hash(previous: &Digest, event: EventRef<'_>, commitment: Option<&Digest>) -> Digest {
    let fields: [&[u8]; 7] = [
        event.stream.as_bytes(),
        &event.version.to_be_bytes(),
        event.kind.as_bytes(),
        event.time.as_bytes(),
        event.actor.as_bytes(),
        event.data.as_bytes(),
        commitment.map_or(&[], |commitment| commitment.as_bytes()),
    ];
    let mut hasher = Sha256::new_with_prefix(previous.as_bytes());
    for field in fields {
        hasher.update((field.len() as u64).to_be_bytes());
        hasher.update(field);
    }
    Digest::finish(hasher)
}
