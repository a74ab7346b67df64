//! Making and changing accounts.

use shadow_journal::{Append, Head, NewEvent};

use super::event::Event;
use super::{Account, check_administers};
use crate::actor::{Caller, Reach};
use crate::run::Refusal;
use crate::store::{actor_created, checked_name, hash_of};
use crate::{Engine, Error, Request};

#[derive(Clone, Default)]
#[non_exhaustive]
pub struct NewAccount {
    pub name: String,
    /// With none, only its API tokens open it.
    pub password: Option<String>,
    pub roles: Vec<String>,
    pub is_worker: bool,
    pub email: Option<String>,
    pub display_name: Option<String>,
    pub request: Option<Request>,
}

/// Whatever is left out stays as it is.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AccountChange {
    pub roles: Option<Vec<String>>,
    pub is_active: Option<bool>,
    pub is_vetted: Option<bool>,
}

enum Origin<'a> {
    Admin(&'a Caller),
    SetupLink,
    Registration,
}

impl Engine {
    pub async fn add_account(&self, caller: &Caller, new: NewAccount) -> Result<Account, Error> {
        check_may_manage(caller)?;
        check_administers(caller)?;
        self.create(Origin::Admin(caller), new).await
    }

    /// The first admin, for whoever the door has given the right to make one.
    pub async fn add_first_admin(&self, new: NewAccount) -> Result<Account, Error> {
        if self.has_admin().await? {
            return Err(Refusal::NotAdmin.into());
        }
        self.create(Origin::SetupLink, NewAccount { roles: vec!["admin".into()], is_worker: false, ..new })
            .await
    }

    /// Only in an open house. The roles are not the registrant's to choose; a home's first account is its admin.
    pub async fn register(&self, new: NewAccount) -> Result<Account, Error> {
        if !self.shared.is_open_house {
            return Err(Refusal::NotAdmin.into());
        }
        self.create(
            Origin::Registration,
            NewAccount { roles: vec!["contractor".into()], is_worker: false, ..new },
        )
        .await
    }

    async fn create(&self, origin: Origin<'_>, new: NewAccount) -> Result<Account, Error> {
        let (name, roles) = (checked_name(&new.name)?, checked_roles(&new.roles)?);
        let hash = match &new.password {
            Some(password) => Some(self.hash_password(password).await?),
            None => None,
        };
        let maker = if let Origin::Admin(caller) = origin { Some(caller) } else { None };
        let has_registered = matches!(origin, Origin::Registration);
        loop {
            // Read before the key, so that a repeat which finds the name taken also finds the first result.
            let is_taken = self.account_named(name).await?.is_some();
            let (actor, first) = (self.actor_named(name).await?, !self.has_accounts().await?);
            if let Some(id) = self.first_result_of(new.request.as_ref()).await? {
                return self.account_by_id(&id).await?.ok_or(Error::NoAccount(id));
            }
            if is_taken {
                return Err(Refusal::NameTaken(name.into()).into());
            }
            // Whoever has acted under this name keeps their actor, so that four eyes still knows them.
            let id = actor.as_ref().map_or_else(|| uuid::Uuid::new_v4().to_string(), ToString::to_string);
            // A registrant who took such a name would inherit its runs and tasks.
            if has_registered && actor.is_some() && !first {
                return Err(Refusal::NameTaken(name.into()).into());
            }
            let admin = (first && has_registered).then(|| "admin".to_string());
            let created = Event::Created {
                name_hash: hash_of(name),
                roles: admin.into_iter().chain(roles.clone()).collect(),
                reach: Reach {
                    is_worker: new.is_worker,
                    is_vetted: !has_registered || first,
                    takes_any_shadow: false,
                },
                first,
                via: maker.map(Caller::via),
                request: new.request.clone(),
                name: name.into(),
                email: new.email.clone(),
                display_name: new.display_name.clone().filter(|name| !name.is_empty()),
            };
            let password = hash.clone().map(|hash| Event::PasswordSet {
                via: maker.map(Caller::via),
                replaces: false,
                hash,
            });
            let events =
                [created].into_iter().chain(password).map(|event| event.by(maker.map_or(&id, Caller::id)));
            let events = actor.is_none().then(|| actor_created(&id, name)).into_iter().chain(events);
            let (expected, events) = (self.head_of(&id).await?, events.collect::<Result<_, _>>()?);
            // Read after the head, so that of two who make this account at once, one is sure to see the other.
            if self.account_by_id(&id).await?.is_some() {
                continue;
            }
            match self.journal.append(vec![Append { stream: id.clone(), expected, events }]).await {
                Ok(_) => return self.account_by_id(&id).await?.ok_or(Error::NoAccount(id)),
                Err(shadow_journal::Error::HoldTaken { .. } | shadow_journal::Error::Conflict { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub async fn change_account(
        &self,
        caller: &Caller,
        account: &Account,
        change: AccountChange,
    ) -> Result<Account, Error> {
        check_may_manage(caller)?;
        check_administers(caller)?;
        let AccountChange { roles, is_active, is_vetted } = change;
        let roles = roles.as_deref().map(checked_roles).transpose()?;
        let changed = Event::Changed { via: caller.via(), roles, is_active, is_vetted };
        self.append_to(account, changed.by(caller.id())?).await?;
        self.account_by_id(&account.id).await?.ok_or_else(|| Error::NoAccount(account.id.clone()))
    }

    /// Ends the account's logins, though not its API tokens. Anyone but an admin must give the current password.
    pub async fn set_password(
        &self,
        caller: &Caller,
        account: &Account,
        current: Option<&str>,
        new: &str,
    ) -> Result<(), Error> {
        check_may_manage(caller)?;
        if !caller.administers() {
            let proven = self.log_in(&account.username, current.unwrap_or_default()).await?;
            proven.filter(|proven| proven.id == caller.id()).ok_or(Refusal::WrongPassword)?;
        }
        let set = Event::PasswordSet {
            via: Some(caller.via()),
            replaces: true,
            hash: self.hash_password(new).await?,
        };
        self.append_to(account, set.by(caller.id())?).await
    }

    async fn head_of(&self, stream: &str) -> Result<Head, Error> {
        self.journal.scan(stream, Head::EMPTY, |_| Ok::<_, Error>(())).await
    }

    /// For an event that is right whatever came before it.
    pub(super) async fn append_to(&self, account: &Account, event: NewEvent) -> Result<(), Error> {
        loop {
            let (stream, expected) = (account.id.clone(), self.head_of(&account.id).await?);
            match self.journal.append(vec![Append { stream, expected, events: vec![event.clone()] }]).await {
                Err(shadow_journal::Error::Conflict { .. }) => {}
                appended => return Ok(appended.map(drop)?),
            }
        }
    }
}

/// A step that could make itself an account could pass any gate.
pub(super) fn check_may_manage(caller: &Caller) -> Result<(), Refusal> {
    if caller.identity.inside_step { Err(Refusal::InsideStep) } else { Ok(()) }
}

fn checked_roles(roles: &[String]) -> Result<Vec<String>, Refusal> {
    const MOST_ROLES: usize = 100;
    let distinct = roles
        .iter()
        .map(|role| checked_name(role).map(String::from))
        .collect::<Result<indexmap::IndexSet<_>, _>>()?;
    match distinct.len() > MOST_ROLES {
        true => Err(Refusal::Invalid(format!("an account has at most {MOST_ROLES} roles"))),
        false => Ok(distinct.into_iter().collect()),
    }
}
