//! The driver: the loop that commits what the scheduler decides, and only then performs it.

mod errand;
mod files;
mod lanes;
mod leased;
mod perform;
mod workplace;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use shadow_journal::{Head, Presence};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

pub(crate) use files::copy_hashing;
pub(crate) use perform::{check_output, spool_name, spool_path};
pub(crate) use workplace::Workplace;

use self::lanes::Permits;
use self::perform::Workshop;
use crate::action::{self, Lane};
use crate::engine::Opening;
use crate::run::schedule::{Effect, Finding, Report, Scheduler, Ticket};
use crate::run::{Event, Record, Run, StepPath};
use crate::store::LoadedRun;
use crate::view::announce;
use crate::{Drive, Engine, Error, time};

/// The bounds on one append, which keep a wide run from holding the write lock for long.
const BATCH_EVENTS: usize = 2_048;
const BATCH_TIME: Duration = Duration::from_millis(50);

/// The owner of one run, for as long as that run has something to do.
pub(crate) struct Driver<'a> {
    engine: &'a Engine,
    drive: &'a Drive,
    scheduler: Scheduler,
    head: Head,
    /// Under which the run was taken.
    epoch: u64,
    presence: Arc<Presence>,
    workshop: Arc<Workshop>,
    permits: Permits,

    work: JoinSet<Result<(Report, Option<OwnedSemaphorePermit>), Error>>,
    in_flight: HashMap<StepPath, (Ticket, CancellationToken)>,
    messages: mpsc::UnboundedReceiver<(Arc<str>, u32, action::Report)>,
    /// Kept until they have committed, so that losing a race loses no result. An attempt may wait for that.
    uncommitted: Vec<(Report, Option<action::Answer>)>,

    next_poll: Instant,
    is_pausing: bool,
    is_draining: bool,
}

/// What one append holds, and what may start once it has committed.
#[derive(Default)]
struct Batch {
    records: Vec<Record>,
    effects: Vec<(Effect, Option<OwnedSemaphorePermit>)>,
    is_full: bool,
}

impl<'a> Driver<'a> {
    pub(crate) async fn new(engine: &'a Engine, loaded: LoadedRun, drive: &'a Drive) -> Result<Self, Error> {
        let LoadedRun { run, head } = loaded;
        let (sender, messages) = mpsc::unbounded_channel();
        let workshop = Arc::new(Workshop::new(engine, &run, action::Reporter(sender)).await?);
        workshop.restore_missing(&run.state).await?;
        let (shared, me) = (&engine.shared, engine.owner().await?);
        if run.state.owner.as_ref() != Some(&me.id) {
            return Err(shadow_journal::Error::Evicted.into());
        }
        Ok(Self {
            engine,
            drive,
            epoch: run.state.epoch,
            presence: me.presence.clone(),
            scheduler: Scheduler::new(run, shared.actions.clone(), &shared.limits, &[], time::now()),
            head,
            workshop,
            permits: Permits::new(shared),
            work: JoinSet::new(),
            in_flight: HashMap::new(),
            messages,
            uncommitted: Vec::new(),

            next_poll: Instant::now() + drive.poll_every,
            is_pausing: false,
            is_draining: false,
        })
    }

    /// Returns once the run has ended, parked, paused, or passed to another owner.
    pub(crate) async fn run(mut self, opening: &mut Option<Opening>) -> Result<LoadedRun, Error> {
        let outcome = self.turn_until_given_up(opening).await;
        self.workshop.leave.cancel();
        self.in_flight.values().for_each(|(_, stop)| stop.cancel());
        // An attempt that waits for a commit must hear that none will come.
        self.uncommitted.clear();
        self.messages.close();
        while self.messages.try_recv().is_ok() {}
        while self.work.join_next().await.is_some() {}
        if outcome.is_ok() {
            self.workshop.see_off(self.scheduler.run()).await;
        }
        self.workshop.tidy();
        outcome.map(|()| LoadedRun { run: self.scheduler.into_run(), head: self.head })
    }

    async fn turn_until_given_up(&mut self, opening: &mut Option<Opening>) -> Result<(), Error> {
        while self.scheduler.run().state.is_owned_at(self.epoch) && !self.presence.is_evicted() {
            let Batch { records, effects, is_full } = self.decide().await?;
            if opening.is_some() {
                self.commit_opening(opening, &records).await?;
            } else if !self.commit(&records).await? {
                continue;
            }
            self.uncommitted.drain(..).filter_map(|(_, waiting)| waiting).for_each(|it| _ = it.send(Ok(())));
            effects.into_iter().for_each(|(effect, permit)| self.launch(effect, permit));
            announce(&self.scheduler.run().state, &records, &*self.drive.observer);
            if self.drive.drain.is_cancelled() && self.in_flight.is_empty() {
                break;
            }
            if !is_full && self.scheduler.run().state.owner.is_some() {
                self.wait().await?;
            }
            while let Some(finished) = self.work.try_join_next() {
                self.receive(finished)?;
            }
        }
        Ok(())
    }

    /// Drains all that is ready into one append.
    async fn decide(&mut self) -> Result<Batch, Error> {
        self.is_draining |= self.drive.drain.is_cancelled();
        self.is_pausing |= self.drive.interrupt.is_cancelled();
        if self.is_pausing || self.is_draining {
            self.workshop.leave.cancel();
        }
        if self.is_pausing {
            self.scheduler.pause();
        }
        for (report, _) in &self.uncommitted {
            self.scheduler.report(report.clone(), time::now())?;
        }
        let (mut batch, started) = (Batch::default(), Instant::now());
        self.permits.forget_shortages();
        loop {
            let advanced = !self.is_draining && self.scheduler.advance(time::now(), &mut self.permits);
            let mut reported = false;
            for effect in self.scheduler.take_effects() {
                match effect {
                    Effect::Perform(ticket, job) if job.action.about().lane == Lane::Instant => {
                        let report = self.workshop.perform(ticket, *job, CancellationToken::new()).await;
                        self.scheduler.report(report, time::now())?;
                        reported = true;
                    }
                    Effect::Perform(_, ref job) if !job.is_look() => {
                        let permit = self.permits.take(job.action.about().lane);
                        batch.effects.push((effect, permit));
                    }
                    _ => batch.effects.push((effect, None)),
                }
            }
            let is_idle = !advanced && !reported;
            if is_idle && !self.is_draining {
                self.scheduler.rest(self.drive.waits);
            }
            batch.records.append(&mut self.scheduler.take_records());
            let is_worth_committing = !batch.records.is_empty() && started.elapsed() > BATCH_TIME;
            batch.is_full = !is_idle && (batch.records.len() >= BATCH_EVENTS || is_worth_committing);
            if is_idle || batch.is_full {
                batch.effects.extend(self.scheduler.take_effects().into_iter().map(|effect| (effect, None)));
                self.permits.release_unused();
                return Ok(batch);
            }
        }
    }

    /// Leaves the opening where it is if the journal refuses it.
    async fn commit_opening(&mut self, slot: &mut Option<Opening>, records: &[Record]) -> Result<(), Error> {
        use shadow_journal::Error::{Conflict, Evicted, HoldTaken};
        let mut append = self.engine.appendix(self.scheduler.run().state.id, self.head, records)?;
        let Some(mut opening) = slot.take() else { return Ok(()) };
        append.events.splice(..0, std::mem::take(&mut opening.events));
        match opening.recipe.pinning.journal.append(vec![append]).await {
            Ok(heads) => {
                self.head = heads.first().copied().unwrap_or(self.head);
                _ = opening
                    .outcome
                    .send(Ok(LoadedRun { run: self.scheduler.run().clone(), head: self.head }));
                Ok(())
            }
            Err(refusal @ (Conflict { .. } | HoldTaken { .. } | Evicted)) => {
                *slot = Some(opening);
                Err(refusal.into())
            }
            Err(error) => {
                _ = opening.outcome.send(Err(error.clone()));
                Err(error.into())
            }
        }
    }

    /// After `false`, another process had appended first, and the batch is forgotten.
    async fn commit(&mut self, records: &[Record]) -> Result<bool, Error> {
        let id = self.scheduler.run().state.id;
        if records.is_empty() {
            return Ok(true);
        }
        match self.workshop.engine.journal.append(vec![self.engine.appendix(id, self.head, records)?]).await {
            Ok(heads) => {
                self.head = heads.first().copied().unwrap_or(self.head);
                Ok(true)
            }
            Err(
                lost @ (shadow_journal::Error::Conflict { .. } | shadow_journal::Error::HoldTaken { .. }),
            ) => {
                if let shadow_journal::Error::HoldTaken { name, holders } = lost {
                    self.refuse_claim(&name, holders);
                }
                self.uncommitted.retain(|(report, _)| !matches!(report.finding, Finding::Once(..)));
                self.reload().await?;
                Ok(false)
            }
            Err(shadow_journal::Error::Evicted) => {
                self.presence.eviction().await;
                self.reload().await.map(|()| false)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Tells the last attempt that claimed a place of this hold who has them all. An earlier one may yet get one.
    fn refuse_claim(&mut self, name: &str, holders: Vec<String>) {
        let is_claim = |(report, _): &(Report, _)| match &report.finding {
            Finding::Event(event) => matches!(&**event, Event::HoldTaken { hold, .. } if hold == name),
            _ => false,
        };
        let refused = self.uncommitted.iter().rposition(is_claim).map(|at| self.uncommitted.remove(at));
        if let Some((_, Some(waiting))) = refused {
            _ = waiting.send(Err(holders));
        }
    }

    /// Starts afresh from the journal, just as after a crash, but with the work in flight still counted.
    async fn reload(&mut self) -> Result<(), Error> {
        let LoadedRun { run, head } = Box::pin(self.engine.load(self.scheduler.run().state.id)).await?;
        let before = &self.scheduler.run().state;
        if (run.state.plan, &run.state.vars) != (before.plan, &before.vars) {
            self.workshop = Arc::new(self.workshop.for_amended(&run)?);
        }
        self.head = head;
        self.scheduler = self.scheduler_for(run);
        Ok(())
    }

    fn scheduler_for(&self, run: Run) -> Scheduler {
        let finished =
            self.uncommitted.iter().map(|(report, _)| report).filter(|report| report.finding.ends_work());
        let in_flight = self.in_flight.values().map(|(ticket, _)| ticket);
        let outstanding: Vec<Ticket> =
            in_flight.chain(finished.map(|report| &report.ticket)).cloned().collect();
        let shared = &self.engine.shared;
        Scheduler::new(run, shared.actions.clone(), &shared.limits, &outstanding, time::now())
    }

    fn launch(&mut self, effect: Effect, permit: Option<OwnedSemaphorePermit>) {
        let ticket = match &effect {
            Effect::Stop(step) => return self.in_flight.get(step).iter().for_each(|(_, stop)| stop.cancel()),
            Effect::Perform(ticket, _)
            | Effect::Keep { ticket, .. }
            | Effect::Place { ticket, .. }
            | Effect::Verify(ticket, _)
            | Effect::LookUp(ticket, _) => ticket,
        };
        let (workshop, stop) = (self.workshop.clone(), CancellationToken::new());
        self.in_flight.insert(ticket.step.clone(), (ticket.clone(), stop.clone()));
        // The permit comes back with the report, so that a result and the next start share a commit.
        let presence = self.presence.clone();
        self.work
            .spawn(async move { Ok((workshop.carry_out_under(&presence, effect, stop).await?, permit)) });
    }

    /// Returns when there may be something to decide.
    async fn wait(&mut self) -> Result<(), Error> {
        loop {
            // By the wall clock, and at every poll, so that a suspended machine wakes on time.
            let timer = self
                .scheduler
                .next_timer()
                .filter(|_| !self.is_draining)
                .map(|at| (at - time::now()).to_std().unwrap_or_default());
            tokio::select! {
                biased;
                () = self.drive.interrupt.cancelled(), if !self.is_pausing => return Ok(()),
                () = self.drive.drain.cancelled(), if !self.is_draining => return Ok(()),
                () = self.drive.nudge.past(self.head.version) => if self.poll().await? { return Ok(()) },
                () = sleep_until(self.next_poll) => if self.poll().await? { return Ok(()) },
                Some(finished) = self.work.join_next() => return self.receive(finished),
                Some(message) = self.messages.recv() => if self.hear(message) | self.hear_all() { return Ok(()) },
                () = sleep(timer.unwrap_or_default()), if timer.is_some() => return Ok(()),
                () = self.permits.relief() => return Ok(()),
                () = self.presence.eviction() => return Ok(()),
            }
        }
    }

    /// Takes in what other processes have appended, and says whether there was any.
    async fn poll(&mut self) -> Result<bool, Error> {
        let id = self.scheduler.run().state.id;
        let news = Box::pin(self.engine.news(id, &mut self.head)).await?;
        let mut can_go_on = true;
        for record in &news {
            can_go_on &= self.scheduler.observe(record).unwrap_or(false);
        }
        if !can_go_on {
            self.reload().await?;
        }
        announce(&self.scheduler.run().state, &news, &*self.drive.observer);
        self.next_poll = Instant::now() + self.drive.poll_every;
        Ok(!news.is_empty())
    }

    fn receive(
        &mut self,
        finished: Result<Result<(Report, Option<OwnedSemaphorePermit>), Error>, tokio::task::JoinError>,
    ) -> Result<(), Error> {
        let (report, _permit) = finished.map_err(|error| Error::io("carry out a step")(error.into()))??;
        // What the attempt said before it ended goes before its result.
        self.hear_all();
        self.in_flight.remove(&report.ticket.step);
        self.uncommitted.push((report, None));
        Ok(())
    }

    /// Takes the messages that have already come, and says whether any needs a commit.
    fn hear_all(&mut self) -> bool {
        let mut needs_commit = false;
        for _ in 0..self.messages.len() {
            needs_commit |= self.messages.try_recv().is_ok_and(|message| self.hear(message));
        }
        needs_commit
    }

    /// Says whether the message needs a commit.
    fn hear(&mut self, (step, attempt, message): (Arc<str>, u32, action::Report)) -> bool {
        let Some((ticket, _)) = self.in_flight.get(&*step).filter(|(ticket, _)| ticket.attempt == attempt)
        else {
            return false;
        };
        let (finding, waiting) = match message {
            action::Report::Progress(line) => {
                self.drive.observer.progress(self.scheduler.run().state.id, &step, &line);
                return false;
            }
            action::Report::Announcement(line) => {
                self.drive.observer.announce(self.scheduler.run().state.id, &step, &line);
                return false;
            }
            action::Report::Stage(stage) => (Finding::Stage(stage), None),
            action::Report::Checkpoint(value, waiting) => (Finding::Checkpoint(value.into()), Some(waiting)),
            action::Report::Event(event, waiting) => (Finding::Event(event), Some(waiting)),
        };
        self.uncommitted.push((Report { ticket: ticket.clone(), finding }, waiting));
        true
    }
}
