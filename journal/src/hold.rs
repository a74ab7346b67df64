//! Holds: the one rule that spans streams.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use crate::Error;

/// A claim on one of the `limit` places of `name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub name: String,
    pub holder: String,
    pub limit: u32,
    /// From this time on the place is free again. `None` holds it until it is released.
    pub expires: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug)]
pub(crate) enum HoldChange {
    /// Expiry is judged at `time_ms`, the event's time, so that a rebuild judges it alike.
    Take {
        hold: Hold,
        time_ms: i64,
    },
    Release {
        name: String,
        holder: String,
    },
}

impl HoldChange {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Take { hold: Hold { name, .. }, .. } | Self::Release { name, .. } => name,
        }
    }
}

/// A row of the table `holds`.
pub(crate) struct Place {
    pub(crate) name: String,
    pub(crate) holder: String,
    pub(crate) expires_ms: Option<i64>,
}

/// Each holder of one name, with its expiry.
type Holders = BTreeMap<String, Option<i64>>;

/// The holds that one transaction touches, as it found them and as it leaves them.
#[derive(Default)]
pub(crate) struct Ledger {
    stored: BTreeMap<String, Holders>,
    changed: BTreeMap<String, Holders>,
}

impl Ledger {
    pub(crate) fn new(places: Vec<Place>) -> Self {
        let mut ledger = Self::default();
        for place in places {
            ledger.stored.entry(place.name).or_default().insert(place.holder, place.expires_ms);
        }
        ledger
    }

    /// Makes all the changes, or none if one would pass a limit.
    pub(crate) fn admit(&mut self, changes: &[HoldChange]) -> Result<(), Error> {
        let mut trial = BTreeMap::new();
        for change in changes {
            let holders = trial.entry(change.name()).or_insert_with(|| self.holders(change.name()));
            check_limit(holders, change)?;
            apply(holders, change);
        }
        self.changed.extend(trial.into_iter().map(|(name, holders)| (name.to_owned(), holders)));
        Ok(())
    }

    /// Makes changes that were admitted when their events committed. History is never refused.
    pub(crate) fn replay(&mut self, changes: &[HoldChange]) {
        for change in changes {
            let stored = || self.stored.get(change.name()).cloned().unwrap_or_default();
            apply(self.changed.entry(change.name().to_owned()).or_insert_with(stored), change);
        }
    }

    /// The stored places that are gone or have another expiry.
    pub(crate) fn removed(&self) -> Vec<Place> {
        self.changed
            .iter()
            .flat_map(|(name, now)| difference(name, self.stored.get(name), Some(now)))
            .collect()
    }

    /// The places that are new or have another expiry.
    pub(crate) fn added(&self) -> Vec<Place> {
        self.changed
            .iter()
            .flat_map(|(name, now)| difference(name, Some(now), self.stored.get(name)))
            .collect()
    }

    fn holders(&self, name: &str) -> Holders {
        self.changed.get(name).or_else(|| self.stored.get(name)).cloned().unwrap_or_default()
    }
}

fn check_limit(holders: &Holders, change: &HoldChange) -> Result<(), Error> {
    let HoldChange::Take { hold, time_ms } = change else { return Ok(()) };
    let live =
        || holders.iter().filter(|(_, expires)| is_live(**expires, *time_ms)).map(|(holder, _)| holder);
    if live().count() < hold.limit as usize || live().any(|holder| *holder == hold.holder) {
        return Ok(());
    }
    Err(Error::HoldTaken { name: hold.name.clone(), holders: live().cloned().collect() })
}

fn apply(holders: &mut Holders, change: &HoldChange) {
    match change {
        HoldChange::Take { hold, time_ms } => {
            holders.retain(|_, expires| is_live(*expires, *time_ms));
            holders.insert(hold.holder.clone(), hold.expires.map(|expires| expires.timestamp_millis()));
        }
        HoldChange::Release { holder, .. } => {
            holders.remove(holder);
        }
    }
}

fn is_live(expires_ms: Option<i64>, now_ms: i64) -> bool {
    expires_ms.is_none_or(|expires_ms| expires_ms > now_ms)
}

fn difference(name: &str, these: Option<&Holders>, others: Option<&Holders>) -> Vec<Place> {
    let differs = |(holder, expires): &(&String, &Option<i64>)| {
        others.and_then(|others| others.get(*holder)) != Some(*expires)
    };
    let place = |(holder, expires): (&String, &Option<i64>)| Place {
        name: name.to_owned(),
        holder: holder.clone(),
        expires_ms: *expires,
    };
    these.into_iter().flatten().filter(differs).map(place).collect()
}
