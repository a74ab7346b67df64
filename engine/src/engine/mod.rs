//! [`Engine`]: the one thing that every door talks to.

mod act;
mod attach;
mod attend;
mod chores;
mod cluster_chores;
mod follow;
mod lease;
mod nodes;
mod nudge;
mod one_step;
mod opening;
mod queue;
mod repair;
mod serve;
mod share;
mod signal;
mod start;
mod watch;

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use shadow_journal::{
    Cluster, Journal, Location, Membership, Migrated, Notes, Options, PostgresUrl, Presence,
};
use tokio::sync::Semaphore;

pub use act::{Assignment, Submission, TaskAct};
pub use attach::Attachment;

pub use follow::Drive;
pub use nodes::{NodeStatus, NodeView};
pub use one_step::OneStep;
pub(crate) use opening::Opening;
pub use repair::Change;
pub use serve::Supervisor;
pub use start::Start;

use crate::account::Lookups;
use crate::action::Actions;
use crate::driver::Workplace;
use crate::erasure::{LASTING_NOTES, ORIGINS_FILE, Relocation};
use crate::errand::Counter;
use crate::policy::Policy;
use crate::store::{PinnedRecipes, Plans, Tables};
use crate::{Error, Limits, RunId, Secrets};

/// How many steps may wait on files or the network at once, well within the usual limit on open files.
const IO_STEPS: usize = 128;

/// What an engine is opened with.
#[non_exhaustive]
pub struct Settings {
    pub location: Location,
    pub actions: Actions,
    pub limits: Limits,
    pub secrets: Secrets,
    pub policy: Policy,
    /// How many child processes may run at once, over all runs.
    pub jobs: usize,
    /// Any account may take any `shadow` task, whatever its role.
    pub is_open_house: bool,
    /// The OS user that steps run as. It needs a `work_dir`.
    pub step_user: Option<String>,
    /// Holds fresh run folders and the copies of attachments, in place of the home.
    pub work_dir: Option<PathBuf>,
    /// Heeded if the journal is in PostgreSQL.
    pub membership: Membership,
    /// Told what is in the way when a write has been held up for a while.
    pub on_stall: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Settings {
    pub fn new(location: Location, actions: Actions) -> Self {
        let jobs = std::thread::available_parallelism().map_or(1, usize::from).max(4);
        let (limits, secrets, step_user, work_dir) = Default::default();
        Self {
            location,
            actions,
            limits,
            secrets,
            policy: Policy::default(),
            jobs,
            is_open_house: false,
            step_user,
            work_dir,
            membership: Membership::default(),
            on_stall: Arc::new(|_| {}),
        }
    }

    pub(crate) fn journal_options(&self) -> Options {
        let options = Options::new(self.location.clone(), Arc::new(Tables));
        options.on_stall(self.on_stall.clone()).membership(self.membership.clone())
    }
}

/// A home, and the means to drive its runs. Cloning is cheap.
#[derive(Clone)]
pub struct Engine {
    pub(crate) journal: Journal,
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub(crate) actions: Actions,
    pub(crate) limits: Arc<Limits>,
    pub(crate) secrets: Secrets,
    pub(crate) policy: Policy,
    pub(crate) processes: Arc<Semaphore>,
    pub(crate) io_steps: Arc<Semaphore>,
    pub(crate) is_open_house: bool,
    pub(crate) workplace: Workplace,
    pub(crate) on_warning: Arc<dyn Fn(&str) + Send + Sync>,
    pub(crate) counter: Counter,
    /// Each hash takes a core and many megabytes.
    pub(crate) password_checks: Semaphore,
    pub(crate) token_lookups: Lookups,
    pub(crate) plans: Plans,
    pub(crate) pinned_recipes: PinnedRecipes,
    pub(crate) relocation: Relocation,
    /// A cluster's key for sealed vars.
    pub(crate) vars_key: OnceLock<Vec<u8>>,
    owner: Mutex<Option<Arc<Owner>>>,
    /// The runs that a task of this process is driving.
    driven: Mutex<HashSet<RunId>>,
}

/// This process, as an owner of runs.
pub(crate) struct Owner {
    pub(crate) id: String,
    pub(crate) liveness: Arc<File>,
    pub(crate) presence: Arc<Presence>,
}

impl Engine {
    pub async fn open(settings: Settings) -> Result<Self, Error> {
        let journal = Journal::open(settings.journal_options()).await?;
        let Settings { actions, limits, secrets, policy, jobs, is_open_house, on_stall, .. } = settings;
        let workplace = Workplace::new(settings.step_user, settings.work_dir);
        let relocation = Relocation::read(&journal, &workplace.root_beside(journal.folder())).await?;
        let shared = Shared {
            actions,
            limits: Arc::new(limits),
            secrets,
            policy: policy.with_real_folders(),
            processes: Arc::new(Semaphore::new(jobs.clamp(1, Semaphore::MAX_PERMITS))),
            io_steps: Arc::new(Semaphore::new(IO_STEPS)),
            is_open_house,
            workplace,
            on_warning: on_stall,
            counter: Counter::default(),
            password_checks: Semaphore::new(2),
            token_lookups: Lookups::default(),
            plans: Plans::default(),
            pinned_recipes: PinnedRecipes::default(),
            relocation,
            vars_key: OnceLock::new(),
            owner: Mutex::default(),
            driven: Mutex::default(),
        };
        let engine = Self { journal, shared: Arc::new(shared) };
        engine.read_clusters_vars_key().await?;
        Ok(engine)
    }

    /// Moves the home's journal to PostgreSQL, or with no URL into the home's own SQLite file.
    pub async fn migrate(settings: Settings, to: Option<&PostgresUrl>) -> Result<Migrated, Error> {
        let options = settings.journal_options();
        if let Some(engine) = Self::open_file_to_move(settings).await {
            let noted =
                async { Ok::<_, Error>(engine.notes().keep(ORIGINS_FILE, &engine.origins()?).await?) }.await;
            engine.close().await;
            noted?;
        }
        Ok(shadow_journal::migrate(options, to, LASTING_NOTES).await?)
    }

    /// Its events have this home's paths, which other nodes must know. One that does not open is left to the migration.
    async fn open_file_to_move(mut settings: Settings) -> Option<Self> {
        let (Location::Folder(home) | Location::Postgres { home, .. }) = &settings.location else {
            return None;
        };
        settings.location = Location::Folder(home.join("journal.db").exists().then(|| home.clone())?);
        Self::open(settings).await.ok()
    }

    /// The other processes that use the journal, if it is in PostgreSQL.
    pub fn cluster(&self) -> Option<&Cluster> {
        self.journal.cluster()
    }

    /// What is no event, and yet every server must see.
    pub fn notes(&self) -> &Notes {
        self.journal.notes()
    }

    /// The home, or the temporary folder that stands in for it.
    pub fn folder(&self) -> &std::path::Path {
        self.journal.folder()
    }

    pub fn limits(&self) -> &Limits {
        &self.shared.limits
    }

    pub fn policy(&self) -> &Policy {
        &self.shared.policy
    }

    pub fn actions(&self) -> &Actions {
        &self.shared.actions
    }

    /// A secret's value, for the server's own dealings with the outside.
    pub fn secret(&self, name: &str) -> Option<&str> {
        self.shared.secrets.reveal(name)
    }

    /// The bytes of a kept file. They never change.
    pub async fn open_blob(&self, sha256: &shadow_journal::Digest) -> Result<File, Error> {
        Ok(self.journal.blobs().open(sha256).await?)
    }

    pub async fn close(self) {
        self.journal.close().await;
    }

    /// Frees what is kept only for speed, for a server that has gone quiet.
    pub async fn release_memory(&self) {
        self.journal.release_memory().await;
    }

    /// Drops every projection and fills it again from the events, whose number it returns.
    pub async fn rebuild(&self) -> Result<u64, Error> {
        Ok(self.journal.rebuild().await?)
    }

    /// A process that a cluster has evicted becomes a new owner.
    pub(crate) async fn owner(&self) -> Result<Arc<Owner>, Error> {
        if let Some(me) = self.me() {
            return Ok(me);
        }
        let presence = self.journal.presence().await?;
        let mut owner = self.owner_slot();
        if let Some(me) = owner.as_ref().filter(|me| me.id == presence.id()) {
            return Ok(me.clone());
        }
        let liveness = Arc::new(presence.share().map_err(Error::io("share the liveness lock"))?);
        Ok(owner.insert(Arc::new(Owner { id: presence.id().into(), liveness, presence })).clone())
    }

    pub(crate) fn me(&self) -> Option<Arc<Owner>> {
        self.owner_slot().clone().filter(|me| !me.presence.is_evicted())
    }

    pub(crate) fn is_me(&self, owner: Option<&str>) -> bool {
        owner.is_some_and(|owner| self.me().is_some_and(|me| me.id == owner))
    }

    /// The time before which this process, or the database, may not have heard what others sent.
    pub(crate) fn in_touch_since(&self) -> std::time::SystemTime {
        self.me().and_then(|me| me.presence.held_since()).unwrap_or_else(std::time::SystemTime::now)
    }

    fn owner_slot(&self) -> MutexGuard<'_, Option<Arc<Owner>>> {
        self.shared.owner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
