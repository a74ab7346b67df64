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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Head;

    /// The digests were computed with Python's hashlib.
    #[test]
    fn the_worked_example_of_the_format_holds() {
        let salt = std::array::from_fn(|index| index as u8);
        let committed = commitment(&salt, r#"{"name":"Zoë"}"#);
        assert_eq!(committed.to_string(), "7ee0b5a6a34d49bae44c0b177fc4b87ba606fe168f3ceab4532710b25c5c43c7");

        let time = "2026-01-02T03:04:05.678Z";
        let first = EventRef {
            stream: "demo",
            version: 1,
            kind: "demo.opened",
            time,
            actor: "a1",
            data: "{}",
            content: None,
        };
        let hash = event_hash(&Head::EMPTY.hash, first, Some(&committed));
        assert_eq!(hash.to_string(), "a39243bb93e68e68afdf3b50c353ea98d0af81a89e6a34a25eb88f8d85b9deef");

        let time = "2026-01-02T03:04:06.000Z";
        let second = EventRef { version: 2, kind: "demo.closed", time, data: r#"{"ok":true}"#, ..first };
        let hash = event_hash(&hash, second, None);
        assert_eq!(hash.to_string(), "217d19806a716f756716661afdd36cedd0b80662fbbf1717e2eb3cb98662c3fa");
    }
}
