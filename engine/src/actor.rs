//! Who is asking, and how we know.

use serde::{Deserialize, Serialize};

use crate::ids::ActorId;

/// The interface that a request came through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Door {
    Cli,
}

/// How an actor was known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Known {
    /// On their own word, or the operating system's.
    Asserted,
}

/// What a door knows about whoever is asking.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Identity {
    pub name: String,
    pub roles: Vec<String>,
    pub door: Door,
    pub known: Known,
    pub os_user: Option<String>,
    /// The request comes from a process that a step started.
    pub inside_step: bool,
}

impl Identity {
    pub fn asserted(name: impl Into<String>, door: Door) -> Self {
        let name = name.into();
        Self { name, roles: Vec::new(), door, known: Known::Asserted, os_user: None, inside_step: false }
    }
}

/// An [`Identity`] with the actor that stands for it in the journal.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) actor: ActorId,
    pub(crate) identity: Identity,
}

impl Caller {
    pub(crate) fn has_role(&self, role: &str) -> bool {
        self.identity.roles.iter().any(|held| held == role)
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.has_role("admin")
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        name_key(&self.identity.name) == name_key(name)
    }

    pub(crate) fn via(&self) -> Via {
        let Identity { door, known, roles, .. } = &self.identity;
        Via { door: *door, known: *known, roles: roles.clone() }
    }

    pub(crate) fn by(&self) -> Person {
        Person { name: self.identity.name.clone(), os_user: self.identity.os_user.clone() }
    }
}

/// `Ann` and `ann` are one person, or a quorum of two would take only a shift key.
pub(crate) fn name_key(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The permanent facts about how an act reached us.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Via {
    pub(crate) door: Door,
    pub(crate) known: Known,
    #[serde(default)]
    pub(crate) roles: Vec<String>,
}

/// The erasable facts about who acted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Person {
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) os_user: Option<String>,
}
