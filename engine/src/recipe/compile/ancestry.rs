//! Checks that the steps which a step names come before it. The questions of a whole list are answered together.

use std::collections::HashSet;

use super::outline::Outline;
use crate::recipe::problem::{Place, Report};
use crate::text::quote;

/// Is `target` an ancestor of `asker`?
pub(super) struct Question {
    pub(super) asker: usize,
    pub(super) target: usize,
    /// What the asker does with the target, such as "reads".
    pub(super) verb: &'static str,
    pub(super) place: Place,
}

pub(super) fn check(outline: &mut Outline, report: &mut Report) {
    let questions = std::mem::take(&mut outline.questions);
    for question in refuted(outline, questions) {
        let (asker, target) = (&outline.steps[question.asker].id, &outline.steps[question.target].id);
        let (message, help) = if question.asker == question.target {
            let help = "a step sees itself only in `repeat.until` and `undo`; inside a group, name its steps";
            (format!("step {} {} itself", quote(asker), question.verb), help.to_owned())
        } else {
            (
                format!(
                    "step {} {} {}, which does not come before it",
                    quote(asker),
                    question.verb,
                    quote(target)
                ),
                format!("add {} to the `needs` of {}", quote(target), quote(asker)),
            )
        };
        report.error(report.narrow(question.place, target), message, help);
    }
}

/// Most questions are about a parent. For the rest, each of 128 targets at a time gets a bit, and the bits flow
/// down the part of the order that lies between those targets and their askers.
fn refuted(outline: &Outline, mut questions: Vec<Question>) -> Vec<Question> {
    let Some(order) = outline.order.as_ref().filter(|_| !questions.is_empty()) else { return Vec::new() };
    let parents = |index: usize| outline.steps[index].parents.iter().copied();
    let edges: HashSet<_> =
        order.iter().flat_map(|&child| parents(child).map(move |parent| (child, parent))).collect();
    questions.retain(|question| !edges.contains(&(question.asker, question.target)));

    let mut rank = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &index)| rank[index] = position);
    questions.sort_by_key(|question| rank[question.target]);
    let by_target: Vec<&[Question]> = questions.chunk_by(|a, b| a.target == b.target).collect();
    let mut reached = vec![0_u128; order.len()];
    let mut holds = Vec::with_capacity(questions.len());
    for batch in by_target.chunks(u128::BITS as usize) {
        let ranks = batch
            .iter()
            .copied()
            .flatten()
            .flat_map(|question| [rank[question.asker], rank[question.target]]);
        let stretch = &order[rank[batch[0][0].target]..=ranks.max().unwrap_or(0)];
        batch.iter().enumerate().for_each(|(bit, asked)| reached[asked[0].target] = 1 << bit);
        for &index in stretch {
            reached[index] = parents(index).fold(reached[index], |bits, parent| bits | reached[parent]);
        }
        for (bit, asked) in batch.iter().enumerate() {
            holds.extend(
                asked.iter().map(|ask| ask.asker != ask.target && reached[ask.asker] >> bit & 1 == 1),
            );
        }
        stretch.iter().for_each(|&index| reached[index] = 0);
    }
    questions.into_iter().zip(holds).filter(|(_, holds)| !holds).map(|(question, _)| question).collect()
}
