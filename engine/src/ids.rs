//! The ids of runs, tasks and actors.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! uuid_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        pub struct $name(pub(crate) Uuid);

        impl $name {
            /// The random end of the id, which commands accept in place of the whole.
            pub fn short(&self) -> String {
                self.to_string().split_off(28)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

uuid_id! {
    /// A run's id, which is also the name of its stream.
    RunId
}

uuid_id! {
    /// A task's id.
    TaskId
}

/// Who appended an event. It is opaque, so that the name behind it can be erased.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ActorId(pub(crate) Arc<str>);

impl ActorId {
    /// The actor of whatever no person asked for.
    pub(crate) fn engine() -> Self {
        static ENGINE: LazyLock<ActorId> = LazyLock::new(|| ActorId("engine".into()));
        ENGINE.clone()
    }

    pub(crate) fn from_stored(id: &str) -> Self {
        if id == "engine" { Self::engine() } else { Self(id.into()) }
    }
}

impl fmt::Display for ActorId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
