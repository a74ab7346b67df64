//! One run of the simulated world, moved by hand. The audit watches it as it does every seed.

use serde_json::json;

use super::Tally;
use super::owner::Batch;
use super::world::World;
use crate::action::Failure;
use crate::run::schedule::Ending;
use crate::run::{Command, Refusal, Verdict};
use crate::status::Status;
use crate::task::Act;

pub(super) struct Scenario {
    pub(super) world: World,
}

impl Scenario {
    pub(super) fn start(recipe: &str) -> Self {
        let mut scenario = Self { world: World::new(8, Tally::default()) };
        scenario.world.start(recipe);
        scenario.go_on();
        scenario
    }

    pub(super) fn go_on(&mut self) -> &mut Self {
        self.world.drive(0);
        self
    }

    /// The steps that have work in flight, oldest first.
    pub(super) fn running(&self) -> Vec<&str> {
        let work = self.world.streams[0].owner.iter().flat_map(|owner| &owner.in_flight);
        work.map(|work| work.ticket.step.as_str()).collect()
    }

    /// The owner has yet to record it.
    pub(super) fn report(&mut self, step: &str, ending: Ending) -> &mut Self {
        let index = self.running().iter().position(|running| *running == step);
        self.world.complete(0, index.unwrap_or_else(|| panic!("`{step}` is not running")), ending);
        self
    }

    pub(super) fn finish(&mut self, step: &str) -> &mut Self {
        self.report(step, Ending::Done(json!("ok").into())).go_on()
    }

    pub(super) fn fail(&mut self, step: &str) -> &mut Self {
        self.report(step, Ending::Failed(Failure::new("no"))).go_on()
    }

    /// The owner has yet to notice it.
    pub(super) fn answer(&mut self, step: &str, act: Act) -> &mut Self {
        let task = self.world.state(0).instance(step).task.unwrap();
        self.command(Command::Task(task, act)).unwrap();
        self
    }

    pub(super) fn approve(&mut self, step: &str) -> &mut Self {
        self.answer(step, Act::Submit(Default::default())).go_on()
    }

    pub(super) fn reject(&mut self, step: &str) -> &mut Self {
        self.answer(step, Act::Reject { text: String::new() })
    }

    pub(super) fn command(&mut self, command: Command) -> Result<(), Refusal> {
        self.world.command(0, "bob", command)
    }

    pub(super) fn cancel(&mut self) -> &mut Self {
        self.command(Command::Cancel { force: false, reason: String::new() }).unwrap();
        self.go_on()
    }

    pub(super) fn resolve(&mut self, step: &str, verdict: Verdict) -> &mut Self {
        self.world.resolve(0, step, verdict).unwrap();
        self.go_on()
    }

    /// The owner decides without looking at what others have appended.
    pub(super) fn race(&mut self) -> &mut Self {
        self.world.turn(0, Batch::Whole);
        self.go_on()
    }

    pub(super) fn pause(&mut self) -> &mut Self {
        self.world.owner(0).unwrap().is_pausing = true;
        self
    }

    pub(super) fn crash(&mut self) -> &mut Self {
        self.world.crash(0);
        self
    }

    pub(super) fn amend(&mut self, recipe: &str) -> &mut Self {
        self.world.amend(0, recipe).unwrap();
        self.go_on()
    }

    pub(super) fn status(&self) -> Status {
        self.world.state(0).status
    }

    pub(super) fn status_of(&self, step: &str) -> Status {
        self.world.state(0).instance(step).phase.status()
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.world.transcript());
        }
    }
}
