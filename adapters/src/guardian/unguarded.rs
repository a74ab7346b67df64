//! Where there is no guardian, a step is a plain child process, and only that process is killed.

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::process::Stdio;
use std::sync::Arc;

use shadow_core::action::StepUser;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Ending, Exit, Launch, Leftovers, Pipes, inherited_environment};

#[derive(Default)]
pub(crate) struct Pool {}

/// A running process. Dropping this kills it.
pub(crate) struct Tree<'a> {
    started: io::Result<(Child, Option<TempDir>)>,
    pool: PhantomData<&'a Pool>,
}

impl Pool {
    pub(crate) async fn start_as(
        &self,
        _user: &StepUser,
        _launch: &Launch,
        _liveness: &Arc<File>,
    ) -> io::Result<(Tree<'_>, Pipes)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) async fn start(
        &self,
        launch: &Launch,
        _liveness: &Arc<File>,
    ) -> io::Result<(Tree<'_>, Pipes)> {
        let mut started = spawn(launch);
        let mut pipes =
            Pipes { stdin: None, stdout: Box::new(tokio::io::empty()), stderr: Box::new(tokio::io::empty()) };
        if let Ok((child, _)) = &mut started
            && let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take())
        {
            let stdin = child.stdin.take().map(|stdin| Box::new(stdin) as _);
            pipes = Pipes { stdin, stdout: Box::new(stdout), stderr: Box::new(stderr) };
        }
        Ok((Tree { started, pool: PhantomData }, pipes))
    }
}

fn spawn(launch: &Launch) -> io::Result<(Child, Option<TempDir>)> {
    let (command, script_folder) = launch.command()?;
    let child = Command::from(command)
        .env_clear()
        .envs(inherited_environment())
        .envs(launch.env.iter().map(|(name, value)| (name, value)))
        .stdin(if launch.pipes_stdin { Stdio::piped() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    Ok((child, script_folder))
}

impl Tree<'_> {
    /// Returns once the process is gone. `stop` kills it.
    pub(crate) async fn end(self, stop: impl Future, _output_closed: impl Future) -> Ending {
        let exit = match self.started {
            Err(error) => Exit::not_started(&error),
            Ok((mut child, _script_folder)) => tokio::select! {
                status = child.wait() => status.ok().and_then(|status| status.code()).map_or(Exit::Unknown, Exit::Code),
                _ = stop => child.kill().await.map_or(Exit::Unknown, |()| Exit::Stopped),
            },
        };
        Ending { exit, leftovers: Leftovers::None }
    }
}
