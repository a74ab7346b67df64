//! Actors: each has a stream of its own, which holds its name.

use serde::{Deserialize, Serialize};
use shadow_journal::{Append, Digest, Head, NewEvent};

use crate::actor::{Caller, Identity, Standing, name_key};
use crate::ids::ActorId;
use crate::run::Refusal;
use crate::{Engine, Error, time};

pub(super) const ACTOR_CREATED: &str = "actor.created";
const LONGEST_NAME: usize = 200;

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

pub(crate) fn hash_of(name: &str) -> Digest {
    Digest::of(name_key(name).as_bytes())
}

/// A person's or a role's name, without the space around it.
pub(crate) fn checked_name(name: &str) -> Result<&str, Refusal> {
    let name = name.trim();
    match name.is_empty() || name.chars().count() > LONGEST_NAME || name.contains(char::is_control) {
        true => Err(Refusal::Invalid(format!(
            "a name needs 1 to {LONGEST_NAME} characters, and no control characters"
        ))),
        false => Ok(name),
    }
}

pub(crate) fn actor_created(id: &str, name: &str) -> Result<NewEvent, Error> {
    Ok(NewEvent {
        kind: ACTOR_CREATED,
        time: time::now(),
        actor: id.into(),
        data: serde_json::to_string(&ActorCreated { name_hash: hash_of(name) })?,
        content: Some(serde_json::to_string(&ActorName { name: name.into() })?),
    })
}

impl Engine {
    /// The caller for an identity. A name that is new to this home gets an actor.
    pub async fn identify(&self, mut identity: Identity) -> Result<Caller, Error> {
        identity.name = checked_name(&identity.name)?.into();
        loop {
            if let Some(actor) = self.actor_named(&identity.name).await? {
                return self.asserted(actor, identity).await;
            }
            let stream = uuid::Uuid::new_v4().to_string();
            let events = vec![actor_created(&stream, &identity.name)?];
            match self.journal.append(vec![Append { stream, expected: Head::EMPTY, events }]).await {
                Ok(_) | Err(shadow_journal::Error::HoldTaken { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The caller for an identity that only looks, which leaves no trace.
    pub async fn recognise(&self, identity: Identity) -> Result<Caller, Error> {
        let actor = self.actor_named(&identity.name).await?.unwrap_or_else(|| ActorId::from_stored(""));
        self.asserted(actor, identity).await
    }

    async fn asserted(&self, actor: ActorId, identity: Identity) -> Result<Caller, Error> {
        Ok(Caller {
            actor,
            identity,
            standing: Standing::Asserted { is_believed: !self.has_accounts().await? },
        })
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
