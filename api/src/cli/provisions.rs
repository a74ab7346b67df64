//! What a server makes of its settings before it starts, which is also how `doctor` checks them.

use std::path::Path;

use shadow_adapters::notify::Sender;
use shadow_core::Engine;
use shadow_core::notice::Receiver;

use crate::audit::Duties;
use crate::config::{self, Config};
use crate::credentials::Credentials;

const PLACEHOLDER: &str = "SHADOW_JWT_SECRET is the public placeholder, so a generated key is used";
const OPEN_HOUSE: &str = "open registration (ENGINE_OPEN_REGISTRATION): anyone may register, the first is admin, \
    and any account may take any `shadow` task";

pub(super) struct Provisions {
    pub(super) credentials: Credentials,
    pub(super) couriers: Vec<(Receiver, Sender)>,
    pub(super) duties: Duties,
}

impl Provisions {
    pub(super) async fn of(engine: &Engine, config: &Config, home: &Path) -> Result<Self, String> {
        Ok(Self {
            credentials: Credentials::of(engine).await?,
            couriers: crate::notify::couriers(engine, config, home)?,
            duties: config.audit.duties(engine)?,
        })
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = &'static str> {
        let placeholder = self.credentials.ignores_placeholder.then_some(PLACEHOLDER);
        placeholder.into_iter().chain(config::is_open_house().then_some(OPEN_HOUSE))
    }
}
