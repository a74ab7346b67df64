//! The status words of runs, steps and tasks.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(self.as_str())
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                match word {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(format!("`{word}` is none of {}", [$($word),*].join(", "))),
                }
            }
        }
    };
}

words! {
    /// Where a run or a step stands.
    Status {
        /// Only for a step: it has not started.
        Pending = "pending",
        Running = "running",
        /// Parked on a task, or on `resolve`.
        AwaitingHuman = "awaiting_human",
        /// Parked only on timers or on other runs.
        Waiting = "waiting",
        Paused = "paused",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
        /// Only for a step.
        Skipped = "skipped",
    }
}

impl Status {
    pub fn is_parked(self) -> bool {
        matches!(self, Self::AwaitingHuman | Self::Waiting)
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled | Self::Skipped)
    }
}

words! {
    /// Where a task stands.
    TaskStatus {
        Pending = "pending",
        Claimed = "claimed",
        /// Answered, though its run has not yet gone on.
        Submitted = "submitted",
        Resumed = "resumed",
        /// Sent back, and about to be pending again.
        ReworkRequested = "rework_requested",
        Rejected = "rejected",
        /// A worker could not do it.
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl TaskStatus {
    /// Whether someone can act on the task.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Claimed)
    }

    pub(crate) fn has_ended(self) -> bool {
        matches!(self, Self::Resumed | Self::Rejected | Self::Failed | Self::Cancelled)
    }
}
