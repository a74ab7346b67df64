//! The engine's side: guardians are started when needed, and reused from step to step.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use rustix::process::Pid;
use shadow_core::action::StepUser;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::{Child, Command};

use super::link::{Link, Notice, Order};
use super::{Ending, Exit, Launch, Leftovers, Pipes, inherited_environment, processes, watch};

/// The guardians that have no step. They exit when the pool is dropped.
#[derive(Default)]
pub(crate) struct Pool {
    idle: Mutex<Vec<Guardian>>,
}

struct Guardian {
    link: Link,
    /// Never waited for while in use, so that its id, which is also its session's, cannot be reused.
    process: Child,
    liveness: Weak<File>,
}

/// A running process and all that it starts. Dropping this kills them.
pub(crate) struct Tree<'a> {
    pool: &'a Pool,
    guardian: Guardian,
}

impl Pool {
    /// After an error, nothing has run.
    pub(crate) async fn start(&self, launch: &Launch, liveness: &Arc<File>) -> io::Result<(Tree<'_>, Pipes)> {
        self.start_for(None, launch, liveness).await
    }

    pub(crate) async fn start_as(
        &self,
        user: &StepUser,
        launch: &Launch,
        liveness: &Arc<File>,
    ) -> io::Result<(Tree<'_>, Pipes)> {
        self.start_for(Some(user), launch, liveness).await
    }

    async fn start_for(
        &self,
        user: Option<&StepUser>,
        launch: &Launch,
        liveness: &Arc<File>,
    ) -> io::Result<(Tree<'_>, Pipes)> {
        let order = Order::Start(launch, user.cloned());
        let (pipes, child_ends) = open_pipes(launch.pipes_stdin)?;
        while let Some(mut guardian) = self.take_idle(liveness) {
            if guardian.start(&order, &child_ends).await.is_ok() {
                return Ok((Tree { pool: self, guardian }, pipes));
            }
        }
        let mut guardian = Guardian::spawn(liveness)?;
        guardian.start(&order, &child_ends).await?;
        Ok((Tree { pool: self, guardian }, pipes))
    }

    fn take_idle(&self, liveness: &Arc<File>) -> Option<Guardian> {
        let mut idle = self.idle();
        idle.retain(|guardian| guardian.liveness.strong_count() > 0);
        let at = idle.iter().rposition(|guardian| guardian.liveness.as_ptr() == Arc::as_ptr(liveness))?;
        Some(idle.swap_remove(at))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Guardian>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Guardian {
    fn spawn(liveness: &Arc<File>) -> io::Result<Self> {
        if !watch::can_be_entered() {
            return Err(io::Error::other("this program's `main` does not call `guardian::enter_if_called`"));
        }
        let (ours, theirs) = UnixStream::pair()?;
        // A step gets standard streams of its own, so it inherits neither the socket nor the lock.
        let process = Command::new(own_executable()?)
            .arg0(watch::NAME.to_string_lossy().as_ref())
            .env_clear()
            .envs(inherited_environment())
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(liveness.try_clone()?)
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { link: Link::new(ours)?, process, liveness: Arc::downgrade(liveness) })
    }

    async fn start(&mut self, order: &Order<&Launch>, pipes: &[OwnedFd]) -> io::Result<()> {
        let pipes: Vec<_> = pipes.iter().map(AsFd::as_fd).collect();
        self.link.send(order, &pipes).await?;
        self.link.receive::<Notice>().await.map(drop)
    }
}

impl Tree<'_> {
    /// Returns once every process is gone. `stop` kills them all; `output_closed` says that the leftovers of
    /// the main process hold none of its pipes, and so are not worth waiting for.
    pub(crate) async fn end(mut self, stop: impl Future, output_closed: impl Future) -> Ending {
        let (mut stop, mut output_closed) = (pin!(stop), pin!(output_closed));
        let (mut is_lingering, mut is_stopping) = (false, false);
        loop {
            let notice = tokio::select! {
                notice = self.guardian.link.receive() => Some(notice),
                _ = &mut stop, if !is_stopping => None,
                _ = &mut output_closed, if is_lingering && !is_stopping => None,
            };
            match notice {
                None => {
                    is_stopping = true;
                    // If the guardian is dead, the next `receive` says so.
                    let _ = self.guardian.link.send(&Order::<&Launch>::Stop, &[]).await;
                }
                Some(Ok(Notice::Accepted)) => {}
                Some(Ok(Notice::Lingering)) => is_lingering = true,
                Some(Ok(Notice::Ended(ending))) => {
                    if ending.leftovers != Leftovers::Unkillable {
                        self.pool.idle().push(self.guardian);
                    }
                    return ending;
                }
                Some(Err(_)) => return self.kill_unguarded().await,
            }
        }
    }

    async fn kill_unguarded(self) -> Ending {
        let mut process = self.guardian.process;
        let session = process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let killing = tokio::task::spawn_blocking(move || {
            let leftovers = session.map_or(Leftovers::None, processes::kill_session);
            let _ = process.try_wait();
            leftovers
        });
        Ending { exit: Exit::Unknown, leftovers: killing.await.unwrap_or(Leftovers::Unkillable) }
    }
}

/// The engine's ends, and the child's in the order stdout, stderr, stdin.
fn open_pipes(with_stdin: bool) -> io::Result<(Pipes, Vec<OwnedFd>)> {
    let (stdout, child_stdout) = io::pipe()?;
    let (stderr, child_stderr) = io::pipe()?;
    let mut child_ends = vec![child_stdout.into(), child_stderr.into()];
    let mut pipes = Pipes {
        stdin: None,
        stdout: Box::new(Receiver::from_owned_fd(stdout.into())?),
        stderr: Box::new(Receiver::from_owned_fd(stderr.into())?),
    };
    if with_stdin {
        let (child_stdin, stdin) = io::pipe()?;
        child_ends.push(child_stdin.into());
        pipes.stdin = Some(Box::new(Sender::from_owned_fd(stdin.into())?));
    }
    Ok((pipes, child_ends))
}

/// On Linux this is the running image, even after an upgrade has replaced the file.
fn own_executable() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}
