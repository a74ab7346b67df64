//! Actors: each has a stream of its own, which holds its name.

use serde::{Deserialize, Serialize};
use shadow_journal::{Append, Digest, Head, NewEvent};

use crate::actor::{Caller, Identity, name_key};
use crate::ids::ActorId;
use crate::run::Refusal;
use crate::{Engine, Error, time};

pub(super) const ACTOR_CREATED: &str = "actor.created";

#[derive(Serialize, Deserialize)]
pub(super) struct ActorCreated {
    pub(super) name_hash: Digest,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ActorName {
    pub(super) name: String,
}

pub(super) fn actor_hold(name_hash: &Digest) -> String {
    format!("actor:{name_hash}")
}

fn hash_of(name: &str) -> Digest {
    Digest::of(name_key(name).as_bytes())
}

impl Engine {
    /// The caller for an identity. A name that is new to this home gets an actor.
    pub async fn identify(&self, mut identity: Identity) -> Result<Caller, Error> {
        identity.name = identity.name.trim().into();
        if identity.name.is_empty() || identity.name.contains(char::is_control) {
            return Err(
                Refusal::Invalid("a name must not be empty, nor hold control characters".into()).into()
            );
        }
        loop {
            if let Some(actor) = self.actor_named(&identity.name).await? {
                return Ok(Caller { actor, identity });
            }
            let stream = uuid::Uuid::new_v4().to_string();
            let created = NewEvent {
                kind: ACTOR_CREATED,
                time: time::now(),
                actor: stream.as_str().into(),
                data: serde_json::to_string(&ActorCreated { name_hash: hash_of(&identity.name) })?,
                content: Some(serde_json::to_string(&ActorName { name: identity.name.clone() })?),
            };
            match self
                .journal
                .append(vec![Append { stream, expected: Head::EMPTY, events: vec![created] }])
                .await
            {
                Ok(_) | Err(shadow_journal::Error::HoldTaken { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The caller for an identity that only looks, which leaves no trace.
    pub async fn recognise(&self, identity: Identity) -> Result<Caller, Error> {
        let actor = self.actor_named(&identity.name).await?.unwrap_or_else(|| ActorId::from_stored(""));
        Ok(Caller { actor, identity })
    }

    pub(crate) async fn actor_named(&self, name: &str) -> Result<Option<ActorId>, Error> {
        let holders = self.journal.holders(&actor_hold(&hash_of(name)), time::now()).await?;
        Ok(holders.first().map(|id| ActorId::from_stored(id)))
    }

    pub(crate) async fn actor_name(&self, actor: &str) -> Result<Option<String>, Error> {
        let rows = self.journal.query("SELECT name FROM actors WHERE id = ?", &[actor.into()]).await?;
        Ok(rows.first().and_then(|row| row.text(0)).map(String::from))
    }
}
