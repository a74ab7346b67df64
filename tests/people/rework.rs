//! Sending work back.

use crate::support::{Desk, step, wait_until};

fn send_back(desk: &Desk, at: &str, flags: &str) {
    desk.on(&desk.task_at(at), "task rework", flags).exits(0);
}

#[test]
fn three_rounds_run_the_reworked_steps_once_a_round_and_the_others_once_in_all() {
    let desk = Desk::with(
        "steps:
           - {id: before, run: echo >> before}
           - {id: beside, run: echo >> beside}
           - {id: draft, needs: before, run: 'echo \"[$FEEDBACK]\" >> drafts; echo $ENGINE_IDEMPOTENCY_KEY >> keys'}
           - {id: polish, run: echo >> polished}
           - {id: review, needs: [polish, beside], action: human, rework: draft, max_rework: 3}",
    );
    let run = desk.run(3);
    for comment in ["one", "two", "three"] {
        send_back(&desk, "review", &format!("--text {comment}"));
    }
    desk.on(&desk.open_task(), "task rework", "--text four").exits(2).says("max_rework");
    desk.approve("");
    assert_eq!(desk.lines("drafts"), ["[]", "[one]", "[two]", "[three]"]);
    assert_eq!(["before", "beside", "polished"].map(|name| desk.lines(name).len()), [1, 1, 4]);
    assert_eq!(desk.lines("keys").iter().collect::<std::collections::HashSet<_>>().len(), 4);
    assert_eq!(step(&desk.show(&run), "review")["attempts"], 4);
}

#[test]
fn a_persons_task_comes_back_under_its_own_id_with_the_feedback() {
    let desk = Desk::with(
        "steps:
           - {id: write, action: human}
           - {id: review, action: human, brief: '{{ steps.write.output.text }}', rework: write}",
    );
    desk.run(3);
    let writing = desk.open_task();
    desk.approve("--as ann --text first");
    let review = desk.open_task();
    send_back(&desk, "review", "--as bob --text 'too short'");
    assert_eq!(desk.open_task()["id"], writing["id"]);
    desk.on(&writing, "task show", "").says("too short");
    desk.approve("--as ann --text second");
    assert_ne!(desk.open_task()["id"], review["id"]);
    assert_eq!(desk.details(&desk.open_task())["brief"], "second");
    assert_eq!(desk.details(&review)["status"], "cancelled");
}

#[test]
fn every_signature_below_the_draft_is_void() {
    let desk = Desk::with(
        "steps:
           - {id: draft, run: echo draft}
           - {id: legal, action: human}
           - {id: board, needs: draft, action: human, quorum: 2}
           - {id: editor, needs: draft, action: human, rework: draft}",
    );
    desk.run(3);
    let board = desk.task_at("board");
    desk.on(&desk.task_at("legal"), "task approve", "").exits(0);
    desk.on(&board, "task approve", "--as ann").exits(0);
    send_back(&desk, "editor", "--text again");
    desk.on(&board, "task approve", "--as bob").exits(2).says("void");
    assert_eq!(desk.open_tasks().len(), 3);
    assert_eq!(desk.task_at("board")["approvals"], 0);
}

#[test]
fn a_task_inside_a_group_sends_back_a_whole_group_outside() {
    let desk = Desk::with(
        "steps:
           - {id: other, run: 'true'}
           - {id: prepare, steps: [{run: 'echo \"a$FEEDBACK\" >> log'}, {run: 'echo \"b$FEEDBACK\" >> log'}]}
           - {id: sign, steps: [{run: echo c >> log}, {id: review, action: human, rework: [prepare, other]}]}",
    );
    let run = desk.run(3);
    desk.on(&desk.open_task(), "task rework", "--text !").exits(2).says("--to");
    desk.on(&desk.open_task(), "task rework", "--to sign").exits(2).says("`prepare`, `other`");
    send_back(&desk, "sign/review", "--to prepare --text !");
    desk.approve("");
    assert_eq!(desk.lines("log"), ["a", "b", "c", "a!", "b!", "c"]);
    assert_eq!(desk.status(&run), "succeeded");
}

#[test]
fn one_item_is_sent_back_without_touching_the_others() {
    let desk = Desk::with(
        "steps:
           - id: each
             for_each: [a, b]
             steps:
               - {id: draft, run: 'echo \"[$FEEDBACK]\" >> $ITEM'}
               - {id: review, action: human, rework: draft}",
    );
    desk.run(3);
    let untouched = desk.task_at("each[0]/review");
    send_back(&desk, "each[1]/review", "--text again");
    assert_eq!((desk.read("a").as_str(), desk.read("b").as_str()), ("[]\n", "[]\n[again]\n"));
    assert_eq!(desk.task_at("each[0]/review"), untouched);
}

#[test]
fn a_live_owner_stops_a_running_descendant_before_the_new_round() {
    let desk = Desk::with(
        "steps:
           - id: draft
             run: '! { [ -f pid ] && kill -0 $(cat pid); } || touch overlapped; echo \"$FEEDBACK\"'
           - id: render
             env: {DRAFT: '{{ steps.draft.output }}'}
             run: '[ -n \"$DRAFT\" ] || { echo $$ > pid.new; mv pid.new pid; exec sleep 600; }; echo \"$DRAFT\" >> rendered'
           - {id: review, needs: draft, action: human, rework: draft}",
    );
    let waiting = desk.begin("run recipe.yaml --wait");
    desk.wait_for("pid");
    send_back(&desk, "review", "--text second");
    wait_until("the new draft is rendered", || desk.has("rendered"));
    desk.on(&desk.task_at("review"), "task approve", "").exits(0);
    waiting.finish().exits(0);
    assert_eq!(desk.lines("rendered"), ["second"]);
    assert!(!desk.has("overlapped"));
}

#[test]
fn a_task_without_rework_cannot_send_anything_back() {
    let desk = Desk::with("steps: [{id: draft, run: 'true'}, {action: human}]");
    desk.run(3);
    desk.on(&desk.open_task(), "task rework", "--to draft").exits(2).says("no `rework`");
}
