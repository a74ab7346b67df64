//! `user …` and `token …`. Whoever can write the home may manage its accounts.

use std::io::{BufRead, IsTerminal};

use clap::Subcommand;
use console::Term;
use serde_json::json;
use shadow_core::account::{Account, AccountChange, NewAccount, Token};

use super::context::Context;
use super::output::{self, one_line};
use super::{Exit, Failure};

#[derive(Subcommand)]
pub(super) enum UserCommand {
    /// Add an account, with each --role given
    Add {
        name: String,
        /// A daemon, which takes only `shadow` tasks
        #[arg(long)]
        worker: bool,
        /// Read the password from the first line of stdin; without one, only tokens open the account
        #[arg(long)]
        password_stdin: bool,
        #[arg(long)]
        email: Option<String>,
        #[arg(long, value_name = "NAME")]
        display_name: Option<String>,
    },
    /// List the accounts
    List,
    /// Replace an account's roles with each --role given
    Roles { name: String },
    /// Let a self-registered or imported account take `human` tasks and start runs
    Allow { name: String },
    /// Shut an account out at once, tokens and logins alike
    Disable { name: String },
    /// Let a disabled account in again
    Enable { name: String },
    /// Set a new password, which ends the account's logins
    Password {
        name: String,
        /// Read it from the first line of stdin, and do not ask
        #[arg(long)]
        password_stdin: bool,
    },
}

#[derive(Subcommand)]
pub(super) enum TokenCommand {
    /// Print a new token for an account. It is shown only this once
    Create {
        name: String,
        /// What it is for
        #[arg(long, default_value = "", hide_default_value = true)]
        label: String,
    },
    /// List the tokens
    List,
    /// Revoke a token, given its id or the token itself
    Revoke { token: String },
}

pub(super) async fn user(context: &Context, command: UserCommand) -> Exit {
    let (engine, roles) = (context.engine().await?, context.flags.roles.clone());
    let change = async |name: &str, set: &dyn Fn(&mut AccountChange)| {
        let (caller, mut change) = (context.caller().await?, AccountChange::default());
        set(&mut change);
        Ok::<_, Failure>(
            engine.change_account(&caller, &engine.account_for(&caller, name).await?, change).await?,
        )
    };
    let account = match command {
        UserCommand::List => {
            return print_accounts(context, &engine.accounts(&context.onlooker().await?).await?);
        }
        UserCommand::Add { name, worker, password_stdin, email, display_name } => {
            let mut new = NewAccount::default();
            let wants_password = password_stdin || (!worker && std::io::stdin().is_terminal());
            new.password = wants_password.then(|| password(password_stdin)).transpose()?;
            (new.name, new.roles, new.is_worker, new.email, new.display_name) =
                (name, roles, worker, email, display_name);
            engine.add_account(&context.caller().await?, new).await?
        }
        UserCommand::Roles { name } => change(&name, &|change| change.roles = Some(roles.clone())).await?,
        UserCommand::Allow { name } => change(&name, &|change| change.is_vetted = Some(true)).await?,
        UserCommand::Disable { name } => change(&name, &|change| change.is_active = Some(false)).await?,
        UserCommand::Enable { name } => change(&name, &|change| change.is_active = Some(true)).await?,
        UserCommand::Password { name, password_stdin } => {
            let caller = context.caller().await?;
            let account = engine.account_for(&caller, &name).await?;
            engine.set_password(&caller, &account, None, &password(password_stdin)?).await?;
            account
        }
    };
    if context.flags.json {
        Ok(output::json(&account).map(|()| 0)?)
    } else {
        print_accounts(context, &[account])
    }
}

fn password(from_stdin: bool) -> Result<String, String> {
    let unreadable = |error: std::io::Error| format!("cannot read the password: {error}");
    if from_stdin {
        let line =
            std::io::stdin().lock().lines().next().transpose().map_err(unreadable)?.unwrap_or_default();
        return Ok(line.trim_start_matches('\u{feff}').into());
    }
    let terminal =
        Some(Term::stderr()).filter(Term::is_term).ok_or("with no terminal, pass --password-stdin")?;
    let ask =
        |prompt| terminal.write_str(prompt).and_then(|()| terminal.read_secure_line()).map_err(unreadable);
    let (first, second) = (ask("Password: ")?, ask("Once more: ")?);
    if first == second { Ok(first) } else { Err("the two passwords differ".into()) }
}

fn print_accounts(context: &Context, accounts: &[Account]) -> Exit {
    let row = |account: &Account| {
        let kind = match account {
            Account { is_worker: true, .. } => "worker",
            Account { is_vetted: false, roles, .. } if !roles.iter().any(|role| role == "admin") => {
                "shadow tasks only"
            }
            _ => "person",
        };
        let state = if account.is_active { "active" } else { "disabled" };
        vec![
            one_line(&account.username, 40),
            kind.into(),
            state.into(),
            one_line(&account.roles.join(", "), 80),
        ]
    };
    let heading = output::heading(&["NAME", "KIND", "STATE", "ROLES"]);
    match context.flags.json {
        true => output::json(&accounts)?,
        false => output::print(&output::table([heading].into_iter().chain(accounts.iter().map(row))))?,
    }
    Ok(0)
}

pub(super) async fn token(context: &Context, command: TokenCommand) -> Exit {
    let engine = context.engine().await?;
    let (shown, tokens) = match command {
        TokenCommand::Create { name, label } => {
            let caller = context.caller().await?;
            let account = engine.account_for(&caller, &name).await?;
            let (token, secret) = engine.create_token(&caller, &account, &label, None).await?;
            let mut token = json!(token);
            token["token"] = json!(secret);
            if context.flags.json {
                output::json(&token)?
            } else {
                output::print(&secret)?
            }
            return Ok(0);
        }
        TokenCommand::List => engine.tokens(&context.onlooker().await?).await.map(|all| (json!(all), all))?,
        TokenCommand::Revoke { token } => {
            engine.revoke_token(&context.caller().await?, &token).await.map(|one| (json!(one), vec![one]))?
        }
    };
    let row = |token: &Token| {
        let state = if token.revoked_at.is_some() { "revoked" } else { "active" };
        vec![
            token.id.clone(),
            one_line(&token.username, 40),
            state.into(),
            output::time(token.created_at),
            one_line(&token.label, 60),
        ]
    };
    let heading = output::heading(&["ID", "ACCOUNT", "STATE", "CREATED", "LABEL"]);
    match context.flags.json {
        true => output::json(&shown)?,
        false => output::print(&output::table([heading].into_iter().chain(tokens.iter().map(row))))?,
    }
    Ok(0)
}
