//! The steps of a recipe or a group, as a DAG.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use petgraph::algo::toposort;
use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Step;

/// Steps in the order of the file, which is what every index here counts.
#[derive(Clone, Debug)]
pub struct Graph {
    steps: Vec<Arc<Step>>,
    by_id: HashMap<String, usize>,
    parents: Vec<Vec<usize>>,
    children: Vec<Vec<usize>>,
    order: Vec<usize>,
}

impl Graph {
    /// Fails on an unknown need or a cycle, which a checked recipe never has.
    pub(crate) fn new(steps: Vec<Arc<Step>>) -> Result<Self, String> {
        let by_id: HashMap<_, _> = steps.iter().enumerate().map(|(at, step)| (step.id.clone(), at)).collect();
        let mut dag = DiGraph::<(), ()>::with_capacity(steps.len(), steps.len());
        let nodes: Vec<NodeIndex> = steps.iter().map(|_| dag.add_node(())).collect();
        let mut parents = vec![Vec::new(); steps.len()];
        let mut children = vec![Vec::new(); steps.len()];
        for (child, step) in steps.iter().enumerate() {
            for need in &step.needs {
                let &parent =
                    by_id.get(need).ok_or_else(|| format!("`{}` needs unknown `{need}`", step.id))?;
                dag.add_edge(nodes[parent], nodes[child], ());
                parents[child].push(parent);
                children[parent].push(child);
            }
        }
        let order = toposort(&dag, None)
            .map_err(|cycle| format!("`{}` needs itself", steps[cycle.node_id().index()].id))?;
        let order = order.into_iter().map(NodeIndex::index).collect();
        Ok(Self { steps, by_id, parents, children, order })
    }

    pub fn steps(&self) -> &[Arc<Step>] {
        &self.steps
    }

    pub fn parents(&self, index: usize) -> &[usize] {
        &self.parents[index]
    }

    /// Every index, each after those of its parents.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    pub(crate) fn children(&self, index: usize) -> &[usize] {
        &self.children[index]
    }

    /// The steps that the one at `index` needs, directly or not.
    pub(crate) fn ancestors(&self, index: usize) -> Vec<usize> {
        reachable(&self.parents, index)
    }

    /// The steps that need the one at `index`, directly or not.
    pub(crate) fn descendants(&self, index: usize) -> Vec<usize> {
        reachable(&self.children, index)
    }

    pub(crate) fn index_of(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }
}

/// In the order of the file.
fn reachable(edges: &[Vec<usize>], from: usize) -> Vec<usize> {
    let (mut found, mut frontier) = (BTreeSet::new(), vec![from]);
    while let Some(next) = frontier.pop() {
        frontier.extend(edges[next].iter().filter(|&&index| found.insert(index)));
    }
    found.into_iter().collect()
}

impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        self.steps == other.steps
    }
}

impl Serialize for Graph {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.steps.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Graph {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Vec::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
