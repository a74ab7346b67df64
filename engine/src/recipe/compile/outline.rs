//! The ids and `needs` of one list of steps, read before the steps themselves so that any may name any other.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::ancestry::Question;
use super::literal;
use super::rework::Rework;
use crate::recipe::node::{Entry, Node};
use crate::recipe::problem::{Place, Report};
use crate::template::is_id_char;
use crate::text::quote;

const LONGEST_ID_CHARS: usize = 200;

pub(super) struct Outline {
    pub(super) steps: Vec<Heading>,
    pub(super) by_id: HashMap<Arc<str>, usize>,
    /// Every index, each after those of its parents; none if there is a cycle.
    pub(super) order: Option<Vec<usize>>,
    pub(super) viewer: Viewer,
    pub(super) questions: Vec<Question>,
    pub(super) reworks: Vec<Rework>,
    pub(super) children: Vec<Vec<usize>>,
}

pub(super) struct Heading {
    pub(super) id: Arc<str>,
    pub(super) parents: Vec<usize>,
    pub(super) has_for_each: bool,
    /// Whether a person can have submitted or approved anything in it.
    pub(super) may_involve_people: bool,
    /// Its `needs`, unless it just follows the step above.
    needs: Option<Place>,
    place: Place,
}

/// Whose templates are being checked, which decides the steps that they see.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Viewer {
    /// A step, or one inside it: its ancestors.
    Step(usize),
    /// A step's `until` or `undo`: the step too.
    After(usize),
    /// A recipe's `output` or a group's `until`: all.
    End,
}

impl Outline {
    pub(super) fn read(nodes: &[Node], defaults: &[Entry], report: &mut Report) -> Self {
        let setting = |node: &'_ Node, key: &str| -> Option<Node> {
            let entry = node.entry(key).or_else(|| defaults.iter().find(|entry| &*entry.key == key));
            entry.map(|entry| entry.value.clone()).filter(|value| !value.is_none())
        };
        let mut outline = Self {
            steps: Vec::with_capacity(nodes.len()),
            by_id: HashMap::with_capacity(nodes.len()),
            order: None,
            viewer: Viewer::End,
            questions: Vec::new(),
            reworks: Vec::new(),
            children: vec![Vec::new(); nodes.len()],
        };
        for node in nodes {
            let action = setting(node, "action");
            let heading = Heading {
                id: outline.claim_id(node, report),
                parents: Vec::new(),
                has_for_each: setting(node, "for_each").is_some(),
                may_involve_people: node.get("steps").or(setting(node, "hitl").as_ref()).is_some()
                    || matches!(action.as_ref().and_then(Node::text), Some("human" | "shadow" | "recipe")),
                needs: None,
                place: node.get("id").map_or(node.place, |id| id.place),
            };
            outline.steps.push(heading);
        }
        for (index, node) in nodes.iter().enumerate() {
            let needs = setting(node, "needs");
            let mut parents = match &needs {
                Some(needs) => outline.resolve_needs(index, needs, report),
                None => index.checked_sub(1).into_iter().collect(),
            };
            // A default `needs` names a step that would otherwise need itself.
            parents.retain(|&parent| parent != index || node.entry("needs").is_some());
            parents.iter().for_each(|&parent| outline.children[parent].push(index));
            outline.steps[index].parents = parents;
            outline.steps[index].needs = needs.map(|needs| needs.place);
        }
        outline.sort(report);
        outline
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(|step| &*step.id)
    }

    fn claim_id(&mut self, node: &Node, report: &mut Report) -> Arc<str> {
        let index = self.steps.len();
        let written = node.get("id").and_then(|id| Some((literal::text("id", id, report)?, id.place)));
        let id: Arc<str> = written.map_or_else(|| format!("step{}", index + 1).into(), |(id, _)| id.into());
        let place = written.map_or(node.place, |(_, place)| place);
        if !id.chars().all(is_id_char) || id.chars().all(|letter| letter == '.') {
            report.error(
                place,
                format!("{} cannot be a step's id", quote(&id)),
                "use letters, digits, `_`, `.` and `-`",
            );
        } else if id.chars().count() > LONGEST_ID_CHARS {
            report.error(place, "this id is too long", format!("use at most {LONGEST_ID_CHARS} characters"));
        }
        if *self.by_id.entry(Arc::clone(&id)).or_insert(index) != index {
            let help = if written.is_some() {
                "rename one"
            } else {
                "this one is numbered by its place; give it an `id`"
            };
            report.error(place, format!("two steps have the id {}", quote(&id)), help);
        }
        id
    }

    fn resolve_needs(&self, index: usize, needs: &Node, report: &mut Report) -> Vec<usize> {
        let mut parents = Vec::new();
        let mut seen = HashSet::new();
        for need in needs.one_or_many() {
            let Some(id) = need.text().filter(|_| !need.is_template()) else {
                literal::mismatch(
                    "needs",
                    need,
                    "an id or a list of ids",
                    "for example, `needs: [a, b]`",
                    report,
                );
                continue;
            };
            match self.by_id.get(id) {
                Some(&parent) => parents.extend(seen.insert(parent).then_some(parent)),
                None => {
                    let help = match id.contains([',', ' ']) {
                        true => Some("write several as a list: `[a, b]`".to_owned()),
                        false => {
                            report.suggest(id, self.ids().filter(|&other| other != &*self.steps[index].id))
                        }
                    };
                    let step = quote(&self.steps[index].id);
                    let message = format!("step {step} needs {}, which does not exist", quote(id));
                    let rule =
                        "`needs` names steps of the same list; a group waits, and is waited for, as a whole";
                    report.error(need.place, message, help.as_deref().unwrap_or(rule));
                }
            }
        }
        parents
    }

    fn sort(&mut self, report: &mut Report) {
        let mut waiting: Vec<usize> = self.steps.iter().map(|step| step.parents.len()).collect();
        // Depth first, which keeps a step near its ancestors in the order.
        let mut ready: Vec<usize> = (0..waiting.len()).rev().filter(|&index| waiting[index] == 0).collect();
        let mut order = Vec::with_capacity(waiting.len());
        while let Some(index) = ready.pop() {
            order.push(index);
            for &child in &self.children[index] {
                waiting[child] -= 1;
                ready.extend((waiting[child] == 0).then_some(child));
            }
        }
        if order.len() == waiting.len() {
            self.order = Some(order);
            return;
        }
        // Every step that is left has a parent that is left, so following them must come round.
        let mut visited = vec![false; waiting.len()];
        for start in (0..waiting.len()).filter(|&index| waiting[index] > 0) {
            let (mut path, mut at) = (Vec::new(), start);
            while !std::mem::replace(&mut visited[at], true) {
                path.push(at);
                at = self.steps[at].parents.iter().copied().find(|&parent| waiting[parent] > 0).unwrap_or(at);
            }
            if let Some(first) = path.iter().position(|&index| index == at) {
                self.report_cycle(&path[first..], report);
            }
        }
    }

    fn report_cycle(&self, cycle: &[usize], report: &mut Report) {
        const MOST_NAMED: usize = 12;
        let steps = || cycle.iter().map(|&index| &self.steps[index]);
        let first = &self.steps[cycle[0]];
        let mut names: Vec<String> = steps().skip(1).take(MOST_NAMED).map(|step| quote(&step.id)).collect();
        names.push(match cycle.len() - 1 - names.len() {
            0 => quote(&first.id),
            more => format!("{more} more in turn, and so {}", quote(&first.id)),
        });
        let chain = names.join(", which needs ");
        let help = match steps().find(|step| step.needs.is_none()) {
            Some(step) => format!(
                "{} has no `needs`, so it follows the step above; give it `needs: []`",
                quote(&step.id)
            ),
            None => "remove one of these needs".to_owned(),
        };
        let place = steps().find_map(|step| step.needs).unwrap_or(first.place);
        report.error(place, format!("steps form a cycle: {} needs {chain}", quote(&first.id)), help);
    }
}
