//! Who may answer a task: claims, roles, assignees, quorums and four eyes.

use serde_json::{Value, json};

use crate::support::{Desk, id, list, step};

/// A run, started by sam, that is parked on one task with these parameters.
fn parked_on(parameters: &str) -> (Desk, Value, Value) {
    let desk = Desk::with(&format!("steps: [{{id: ask, action: human, {parameters}}}]"));
    let run = desk.enter("run recipe.yaml --as sam --json").exits(3).json();
    let task = desk.open_task();
    (desk, run, task)
}

#[test]
fn a_claim_keeps_others_out_until_it_is_released() {
    let (desk, run, task) = parked_on("title: Sign");
    desk.on(&task, "task release", "--as ann").exits(2).says("not claimed");
    desk.on(&task, "task claim", "--as ann").exits(0);
    for verb in ["task claim", "task release", "task approve", "task reject"] {
        desk.on(&task, verb, "--as bob").exits(2).says("claimed by ann");
    }
    desk.on(&task, "task release", "--as ann").exits(0);
    assert_eq!(desk.open_task()["status"], "pending");
    desk.on(&task, "task submit", "--as bob --text done").exits(0);
    desk.on(&task, "task approve", "--as ann").exits(2).says("no longer open");
    assert_eq!(
        step(&desk.show(&run), "ask")["output"],
        json!({"text": "done", "data": {}, "files": [], "by": "bob"})
    );
}

#[test]
fn a_claim_that_has_passed_to_someone_else_is_refused_and_history_names_who_acted() {
    let (desk, run, task) = parked_on("title: Sign");
    desk.on(&task, "task claim", "--as ann").exits(0);
    desk.on(&task, "task release", "--as root --role admin").exits(0);
    desk.on(&task, "task claim", "--as bob").exits(0);
    desk.on(&task, "task submit", "--as ann").exits(2).says("claimed by bob");
    desk.on(&task, "task assign", "--to cy --as dee").exits(0);
    desk.on(&task, "task submit", "--as bob").exits(2).says("assigned to cy");
    desk.on(&task, "task submit", "--as cy").exits(0);
    let names = |kind| desk.events(&run, kind).iter().map(|it| it["actor_name"].clone()).collect::<Vec<_>>();
    assert_eq!(names("task.claimed"), ["ann", "bob", "cy"]);
    assert_eq!(names("task.released"), ["root"]);
    assert_eq!(names("task.assigned"), ["dee"]);
    assert_eq!(names("task.submitted"), ["cy"]);
}

#[test]
fn of_racing_claims_and_of_racing_answers_exactly_one_wins() {
    for verbs in [["claim"; 4], ["approve", "reject", "approve", "reject"]] {
        let (desk, _, task) = parked_on("title: Sign");
        let race = |(n, verb)| desk.begin(&format!("task {verb} {} --as racer{n}", id(&task)));
        let racers: Vec<_> = verbs.iter().enumerate().map(race).collect();
        let mut codes: Vec<_> = racers.into_iter().map(|racer| racer.finish().code.unwrap()).collect();
        codes.sort();
        assert_eq!(codes, [0, 2, 2, 2]);
    }
}

#[test]
fn a_task_is_for_its_role_or_its_assignee() {
    let (desk, run, task) = parked_on("role: legal");
    desk.on(&task, "task approve", "--as ann --role sales").exits(2).says("role `legal`");
    desk.on(&task, "task assign", "--to-role sales").exits(0);
    desk.on(&task, "task approve", "--as ann --role legal").exits(2).says("role `sales`");
    desk.approve("--as ann --role sales");
    assert_eq!(desk.status(&run), "succeeded");

    let (desk, run, task) = parked_on("assignee: Ann");
    desk.on(&task, "task reject", "--as bob").exits(2).says("assigned to Ann");
    desk.approve("--as ann");
    assert_eq!(desk.status(&run), "succeeded");
}

#[test]
fn a_role_that_comes_out_empty_does_not_open_the_task_to_everyone() {
    let desk = Desk::with("vars: {who: ''}\nsteps: [{action: human, role: '{{ who }}'}]");
    desk.enter("run recipe.yaml").exits(1).says("names nobody");
}

#[test]
fn a_quorum_takes_different_people_and_no_claim_holds_it() {
    let (desk, run, task) = parked_on("role: board, quorum: 3");
    desk.on(&task, "task claim", "--as idle --role board").exits(0);
    desk.approve("--as ann --role board");
    desk.on(&task, "task approve", "--as ' ANN ' --role admin").exits(2).says("already approved");
    desk.on(&task, "task assign", "--to ann").exits(2).says("already approved");
    desk.on(&task, "task assign", "--to deputy").exits(0);
    desk.approve("--as deputy");
    desk.on(&task, "task approve", "--as stranger").exits(2).says("role `board`");
    desk.approve("--as bob --role board");
    assert_eq!(step(&desk.show(&run), "ask")["output"]["by"], json!(["ann", "deputy", "bob"]));
}

#[test]
fn one_rejection_rejects_a_quorum() {
    let (desk, run, _) = parked_on("quorum: 2");
    desk.approve("--as ann");
    desk.reject("--as bob --text 'too much'");
    assert_eq!(step(&desk.show(&run), "ask")["error"], "rejected by bob: too much");
    assert_eq!(desk.status(&run), "failed");
}

#[test]
fn a_signer_may_still_reject_while_the_quorum_is_incomplete() {
    let (desk, run, _) = parked_on("quorum: 2");
    desk.approve("--as ann");
    desk.reject("--as ann --text 'wrong account'");
    assert_eq!(desk.status(&run), "failed");
}

#[test]
fn a_quorum_and_a_priority_may_come_from_csv_cells() {
    let desk = Desk::with(
        "steps:
           - {id: rows, action: file.read, path: rows.csv, format: csv}
           - {for_each: '{{ steps.rows.output }}', action: human, quorum: '{{ item.n }}', priority: '{{ item.p }}'}",
    );
    desk.write("rows.csv", "n,p\n2,1\n");
    desk.run(3);
    let task = desk.open_task();
    assert_eq!((&task["quorum"], &task["priority"]), (&json!(2), &json!(1)));
}

#[test]
fn the_starter_cannot_answer_in_any_way_even_as_an_admin() {
    let (desk, run, task) = parked_on("exclude: starter");
    for verb in ["task claim", "task approve", "task submit", "task reject"] {
        desk.on(&task, verb, "--as Sam --role admin").exits(2).says("started this run");
    }
    desk.on(&task, "task assign", "--to sam").exits(2).says("started this run");
    desk.on(&run, "resolve", "ask --done --as sam").exits(2).says("is a gate");

    let fork = desk.on(&run, "fork", "--from ask --as ann --json").exits(3).json();
    for starter in ["--as sam", "--as ann"] {
        desk.on(&fork["tasks"][0], "task approve", starter).exits(2).says("started this run");
    }
}

#[test]
fn whoever_wrote_any_round_cannot_check_it() {
    let desk = Desk::with(
        "steps:
           - {id: write, action: human}
           - {id: check, action: human, exclude: write, rework: write}",
    );
    let run = desk.run(3);
    desk.approve("--as ann");
    desk.on(&desk.open_task(), "task rework", "--as cy --text again").exits(0);
    desk.approve("--as bob");
    for author in ["--as ann", "--as bob"] {
        desk.on(&desk.open_task(), "task approve", author).exits(2).says("submitted `write`");
    }
    desk.approve("--as cy");
    assert_eq!(desk.status(&run), "succeeded");
}

#[test]
fn a_step_cannot_decide_for_people() {
    let (desk, run, task) = parked_on("title: Sign");
    let acts = [
        ("task, approve", id(&task)),
        ("task, reject", id(&task)),
        ("task, claim", id(&task)),
        ("fork, --from, ask", id(&run)),
    ];
    for (act, subject) in acts {
        let engine = env!("CARGO_BIN_EXE_engine");
        desk.write("agent.yaml", format!("steps: [{{argv: ['{engine}', {act}, '{subject}', --as, ann]}}]"));
        desk.enter("run agent.yaml").exits(1).says("a step may not decide");
    }
    assert_eq!(desk.open_task()["status"], "pending");
}

#[test]
fn the_inbox_is_sorted_by_priority_and_filtered_by_run_and_person() {
    let desk = Desk::with(
        "defaults: {needs: []}
steps:
  - {id: anyone, action: shadow}
  - {id: legal, action: human, role: legal, priority: 1}
  - {id: bobs, action: human, assignee: bob, priority: 9}
  - {id: second, action: human, exclude: starter, quorum: 2, priority: 7}",
    );
    let run = desk.enter("run recipe.yaml --as sam --json").exits(3).json();
    let inbox = |flags: &str| {
        let tasks = list(desk.enter(&format!("task list --json {flags}")).exits(0).json());
        tasks.iter().map(|task| task["step"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(inbox(""), ["legal", "anyone", "second", "bobs"]);
    assert_eq!(inbox("--mine --as sam"), ["anyone"]);
    assert_eq!(inbox("--mine --as bob"), ["anyone", "second", "bobs"]);
    assert_eq!(desk.task_at("anyone")["kind"], "shadow");
    desk.on(&desk.task_at("second"), "task approve", "--as ann").exits(0);
    desk.on(&desk.task_at("anyone"), "task claim", "--as bob").exits(0);
    assert_eq!(inbox("--mine --as ann --role legal"), ["legal"]);
    desk.run(3);
    assert_eq!((inbox("").len(), inbox(&format!("--run {}", id(&run))).len()), (8, 4));
}

#[test]
fn one_refusal_among_several_ids_does_not_stop_the_others() {
    let desk =
        Desk::with("steps: [{id: ask, for_each: [ann, bob, ann], action: human, assignee: '{{ item }}'}]");
    desk.run(3);
    let ids: Vec<_> = desk.open_tasks().iter().map(|task| id(task)[24..].to_string()).collect();
    desk.enter(&format!("task approve {} --as ann", ids.join(" "))).exits(2).says("assigned to bob");
    assert_eq!(desk.open_task()["assignee"], "bob");
}
