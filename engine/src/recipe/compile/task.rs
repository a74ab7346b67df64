//! The rules for `human` and `shadow` steps that their parameters' schema cannot state.

use super::outline::Viewer;
use super::rework::Rework;
use super::settings::Settings;
use super::{Compiler, header, literal};
use crate::recipe::node::Node;
use crate::text::quote;

impl Compiler<'_, '_> {
    pub(super) fn check_task(&mut self, settings: &Settings<'_>) {
        if let Some(assignee) = settings.get("assignee") {
            if settings.get("role").is_some() {
                self.error(assignee.place, "a task has either `role` or `assignee`", "remove one");
            }
            let quorum =
                settings.get("quorum").and_then(Node::plain).and_then(|text| text.parse::<u32>().ok());
            if let Some(quorum @ 2..) = quorum {
                let message = format!("one `assignee` can never give {quorum} different approvals");
                self.error(assignee.place, message, "write `role`, or remove `quorum`");
            }
        }
        if let (Some(on_deadline), None) = (settings.get("on_deadline"), settings.get("deadline")) {
            self.error(
                on_deadline.place,
                "`on_deadline` needs `deadline`",
                "add one, such as `deadline: 2d`",
            );
        }
        for field in settings.get("form").and_then(Node::map).unwrap_or_default() {
            // A schema that holds a template is complete only when the task is created.
            if !field.value.is_none() && !field.value.holds_template() && !field.value.is_broken() {
                header::checked_schema(field, self.report());
            }
        }
        for node in settings.get("rework").map(Node::one_or_many).unwrap_or_default() {
            if let Some((level, target)) = self.named_ancestor("rework", "may send back", node)
                && let Some(outline) = self.outlines.last_mut()
                && let Viewer::Step(from) = outline.viewer
            {
                outline.reworks.push(Rework { from, level, target, place: node.place, repeated: None });
            }
        }
        let excluded = settings.get("exclude").map(Node::one_or_many).unwrap_or_default();
        for node in excluded.iter().filter(|node| node.text() != Some("starter")) {
            let Some((level, index)) = self.named_ancestor("exclude", "excludes whoever did", node) else {
                continue;
            };
            let step = &self.outlines[level].steps[index];
            if !step.may_involve_people {
                let message = format!("no person submits {}, so this excludes nobody", quote(&step.id));
                self.report().warn(
                    node.place,
                    message,
                    "name a task, or `starter` for whoever started the run",
                );
            }
        }
    }

    fn named_ancestor(&mut self, key: &str, verb: &'static str, node: &Node) -> Option<(usize, usize)> {
        if node.is_template() {
            literal::mismatch(key, node, "the id of a step", "", self.report());
            return None;
        }
        self.require_ancestor(node.text()?, verb, node.place)
    }
}
