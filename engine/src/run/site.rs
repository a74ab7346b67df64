//! Where a step instance sits in its plan.

use std::sync::Arc;

use super::path::{Segment, split};
use super::{State, StepPath};
use crate::recipe::{Body, Call, Graph, Plan, Step};

/// A path together with the steps of the plan that it leads through. Cloning is O(1).
#[derive(Clone, Debug)]
pub(crate) struct Site(Arc<Link>);

#[derive(Debug)]
struct Link {
    path: StepPath,
    parent: Option<Site>,
    role: Role,
}

#[derive(Debug)]
pub(crate) enum Role {
    Run(Arc<Plan>),
    /// With its index in the enclosing graph.
    Step(Arc<Step>, usize),
    /// With its index in the list.
    Item(Arc<Step>, usize),
    Undo(Arc<Step>),
}

/// What lies directly inside a site.
pub(crate) enum Shape<'a> {
    Group(&'a Graph),
    /// Items, to which every key of the step but `needs` and `always` applies.
    Each(&'a Arc<Step>),
    Call(&'a Call),
}

impl Site {
    pub(crate) fn root(plan: &Arc<Plan>) -> Self {
        Self(Arc::new(Link { path: StepPath::root(), parent: None, role: Role::Run(plan.clone()) }))
    }

    fn link(&self, path: StepPath, role: Role) -> Self {
        Self(Arc::new(Link { path, parent: Some(self.clone()), role }))
    }

    /// A step of this site's graph.
    pub(crate) fn child(&self, graph: &Graph, index: usize) -> Self {
        let step = &graph.steps()[index];
        self.link(self.path().step(&step.id), Role::Step(step.clone(), index))
    }

    pub(crate) fn child_named(&self, id: &str) -> Option<Self> {
        let graph = self.graph()?;
        Some(self.child(graph, graph.index_of(id)?))
    }

    pub(crate) fn item(&self, index: usize) -> Option<Self> {
        let Shape::Each(step) = self.shape() else { return None };
        Some(self.link(self.path().item(index), Role::Item(step.clone(), index)))
    }

    pub(crate) fn undo(&self) -> Option<Self> {
        let undo = self.acting_step()?.undo.clone()?;
        Some(self.link(self.path().undo(), Role::Undo(undo)))
    }

    /// The site at `path`, if the plan that this is the root of has one.
    pub(crate) fn find(&self, path: &str) -> Option<Self> {
        let Some((parent, segment)) = split(path) else { return Some(self.clone()) };
        let parent = self.find(parent)?;
        match segment {
            Segment::Step(id) => parent.child_named(id),
            Segment::Item(index) => parent.item(index),
            Segment::Undo => parent.undo(),
        }
    }

    /// Its steps, each after those that it needs, or the items that it has been given.
    pub(crate) fn children(&self, state: &State) -> Vec<Self> {
        match self.shape() {
            Shape::Group(graph) => graph.order().iter().map(|&index| self.child(graph, index)).collect(),
            Shape::Each(_) => {
                (0..state.instance(self.name()).items.unwrap_or(0)).flat_map(|at| self.item(at)).collect()
            }
            Shape::Call(_) => Vec::new(),
        }
    }

    pub(crate) fn path(&self) -> &StepPath {
        &self.0.path
    }

    pub(crate) fn name(&self) -> &str {
        self.0.path.as_str()
    }

    pub(crate) fn role(&self) -> &Role {
        &self.0.role
    }

    pub(crate) fn parent(&self) -> Option<&Self> {
        self.0.parent.as_ref()
    }

    /// This site, then those around it from the inside out.
    pub(crate) fn outwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |site| site.parent())
    }

    pub(crate) fn step(&self) -> Option<&Arc<Step>> {
        match self.role() {
            Role::Run(_) => None,
            Role::Step(step, _) | Role::Item(step, _) | Role::Undo(step) => Some(step),
        }
    }

    /// The step whose `retries`, `hitl` and so on apply here: none for the run, or for a `for_each` as a whole.
    pub(crate) fn acting_step(&self) -> Option<&Arc<Step>> {
        self.step().filter(|_| !matches!(self.shape(), Shape::Each(_)))
    }

    pub(crate) fn shape(&self) -> Shape<'_> {
        match self.role() {
            Role::Run(plan) => Shape::Group(&plan.steps),
            Role::Step(step, _) if step.for_each.is_some() => Shape::Each(step),
            Role::Step(step, _) | Role::Item(step, _) | Role::Undo(step) => match &step.body {
                Body::Call(call) => Shape::Call(call),
                Body::Group(graph) => Shape::Group(graph),
                Body::Include(include) => Shape::Group(&include.plan.steps),
            },
        }
    }

    pub(crate) fn graph(&self) -> Option<&Graph> {
        match self.shape() {
            Shape::Group(graph) => Some(graph),
            _ => None,
        }
    }

    /// The graph that this step belongs to, and its index there.
    pub(crate) fn position(&self) -> Option<(&Graph, usize)> {
        let Role::Step(_, index) = self.role() else { return None };
        Some((self.parent()?.graph()?, *index))
    }

    /// The recipe whose top level this is: the run's own, or an included one.
    pub(crate) fn recipe(&self) -> Option<&Plan> {
        match (self.role(), self.acting_step().map(|step| &step.body)) {
            (Role::Run(plan), _) => Some(plan),
            (_, Some(Body::Include(include))) => Some(&include.plan),
            _ => None,
        }
    }

    pub(crate) fn is_always(&self) -> bool {
        matches!(self.role(), Role::Step(step, _) if step.always)
    }

    pub(crate) fn is_undo(&self) -> bool {
        matches!(self.role(), Role::Undo(_))
    }

    /// Whether it goes on while its group stops.
    pub(crate) fn is_cleanup(&self) -> bool {
        self.is_always() || self.is_undo()
    }

    pub(crate) fn is_gate(&self) -> bool {
        self.acting_step().is_some_and(|step| step.is_gate())
    }

    /// The `when` that is judged here.
    pub(crate) fn condition(&self) -> Option<&str> {
        let step = self.step()?;
        let is_item = matches!(self.role(), Role::Item(..));
        step.when.as_deref().filter(|_| is_item == (step.when_per_item && step.for_each.is_some()))
    }

    /// The step that `id` means in this step's templates and parameters.
    pub(crate) fn lookup(&self, id: &str) -> Option<Self> {
        for group in self.outwards().skip(1) {
            if let Some(found) = group.child_named(id) {
                return Some(found);
            }
            if group.recipe().is_some() {
                break;
            }
        }
        None
    }

    /// The steps of its own graph that it needs, directly or not.
    pub(crate) fn needed(&self) -> Vec<Self> {
        let (Some(group), Some((graph, index))) = (self.parent(), self.position()) else { return Vec::new() };
        graph.ancestors(index).into_iter().map(|at| group.child(graph, at)).collect()
    }
}
