//! `undo`: a stopping group compensates the steps in it that started, one at a time, the last first.

use super::Scheduler;
use super::slot::{SlotId, Stage};
use crate::run::{Event, Phase, Site, State};

impl Scheduler {
    /// Starts the next undo, and says whether none is left.
    pub(super) fn has_undone_all(&mut self, id: SlotId) -> bool {
        let (mut owed, mut under_way) = match std::mem::take(&mut self.frame_mut(id).stage) {
            Stage::Undos(owed, under_way) => (owed, under_way),
            _ => (owed_inside(&self.run.state, &self.slots[id].site), None),
        };
        while let Some(undo) = owed.last().cloned() {
            let phase = self.run.state.instance(undo.name()).phase.clone();
            if !phase.has_ended() {
                let slot = under_way.unwrap_or_else(|| self.add_slot(undo, Some(id)));
                self.frame_mut(id).stage = Stage::Undos(owed, Some(slot));
                return false;
            }
            if let (Phase::Succeeded, Some(undone)) = (phase, undo.parent()) {
                self.record_undone(undone);
            }
            owed.pop();
            under_way = None;
        }
        true
    }

    /// An undo that was under way needs its slot from the start, since a report about it may come first.
    pub(super) fn resume_undo(&mut self, id: SlotId) {
        if self.instance(id).closing.is_none() {
            return;
        }
        let state = &self.run.state;
        let is_under_way = |undo: &Site| state.instance(undo.name()).phase.is_under_way();
        let owed = owed_inside(state, &self.slots[id].site);
        if owed.iter().any(|undo| is_under_way(undo) && !self.by_path.contains_key(undo.path())) {
            self.has_undone_all(id);
        }
    }

    /// What was undone has not succeeded, so neither it nor a group around it keeps its `once` key.
    fn record_undone(&mut self, undone: &Site) {
        for site in undone.outwards() {
            let instance = self.run.state.instance(site.name());
            if let Some(once) = instance.once.as_ref().filter(|_| !instance.phase.is_under_way()) {
                self.release(site.path().clone(), once.key);
            }
        }
        self.record(Event::StepUndone { step: undone.path().clone() });
    }
}

/// The undos owed inside `group`, each after those of the steps that its step needs.
fn owed_inside(state: &State, group: &Site) -> Vec<Site> {
    fn collect(state: &State, group: &Site, owed: &mut Vec<Site>) {
        for site in group.children(state).iter().filter(|site| !site.is_always()) {
            let Some(instance) = state.instances.get(site.path()) else { continue };
            owed.extend(site.undo().filter(|_| instance.owes_undo));
            collect(state, site, owed);
        }
    }
    let mut owed = Vec::new();
    collect(state, group, &mut owed);
    owed
}
