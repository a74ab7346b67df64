//! Passwords.

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};

use super::Account;
use crate::run::Refusal;
use crate::{Engine, Error};

const LONGEST_PASSWORD: usize = 1024;

impl Engine {
    /// The account, if it is active and this is its password. A wrong name takes as long as a wrong password.
    pub async fn log_in(&self, name: &str, password: &str) -> Result<Option<Account>, Error> {
        let account = self.account_named(name).await?;
        let (hash, password) =
            (account.as_ref().and_then(|account| account.password.hash.clone()), password.to_owned());
        let is_right = self.off_the_runtime(move || match hash {
            _ if password.len() > LONGEST_PASSWORD => false,
            Some(hash) => matches(&password, &hash),
            None => {
                _ = std::hint::black_box(Argon2::default().hash_password(password.as_bytes()));
                false
            }
        });
        let is_right = is_right.await?;
        Ok(account.filter(|account| is_right && account.is_active))
    }

    pub(super) async fn hash_password(&self, password: &str) -> Result<String, Error> {
        if password.is_empty() || password.len() > LONGEST_PASSWORD {
            return Err(Refusal::Invalid(format!("a password needs 1 to {LONGEST_PASSWORD} bytes")).into());
        }
        let password = password.to_owned();
        let hashed = self.off_the_runtime(move || {
            Argon2::default().hash_password(password.as_bytes()).map(|hash| hash.to_string())
        });
        hashed
            .await?
            .map_err(|error| Error::io("hash the password")(std::io::Error::other(error.to_string())))
    }

    async fn off_the_runtime<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        let shared = self.shared.clone();
        // In a task of its own, so that a client that hangs up does not free the place while the work goes on.
        let in_turn = tokio::spawn(async move {
            let _place = shared.password_checks.acquire().await;
            tokio::task::spawn_blocking(work).await
        });
        in_turn.await.flatten().map_err(|error| Error::io("check the password")(error.into()))
    }
}

/// Imported hashes are bcrypt's, which reads only the first 72 bytes.
fn matches(password: &str, hash: &str) -> bool {
    match hash.starts_with("$2") {
        true => bcrypt::verify(password, hash).unwrap_or(false),
        false => PasswordHash::new(hash)
            .is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok()),
    }
}
