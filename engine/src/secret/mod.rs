//! Secrets: templates carry references, actions resolve them, and whatever comes back is masked.

use std::collections::BTreeMap;

use secrecy::SecretString;

/// The secrets that this process can give to steps, by name.
#[derive(Debug, Default)]
pub struct Secrets(BTreeMap<String, SecretString>);

/// What `secrets.NAME` renders to. The run's nonce keeps outside data from forging one.
pub(crate) fn reference(name: &str, nonce: &str) -> String {
    format!("__secret_{name}_{nonce}__")
}
