//! What a server does again and again must not cost more as its journal grows.

use std::collections::BTreeSet;

use serde_json::json;

use super::harness::{Server, logged};
use crate::support::{Desk, wait_until};

/// These hold what is configured or waiting in a queue, and no history.
const SMALL_TABLES: [&str; 5] = ["accounts", "queued_runs", "ranked", "receivers", "schedules"];
const OF_THE_SWEEP: &str = "blocked_on > ''";

fn reads_a_growing_table_whole(step_of_plan: &str) -> bool {
    let table = step_of_plan.strip_prefix("SCAN ").and_then(|rest| rest.split(' ').next());
    table.is_some_and(|table| {
        !(table == "CONSTANT" || table.starts_with("(subquery") || SMALL_TABLES.contains(&table))
    })
}

#[test]
fn neither_a_run_nor_a_chore_reads_a_whole_table() {
    let desk = Desk::with("steps: [{action: sleep, for: 1h}]").only_on_sqlite();
    desk.write_config("[notify.receivers.chat]\ntype = \"slack\"\nurl = { secret = \"CHAT_URL\" }\n");
    let chat = crate::support::Server::replying(&[(200, "ok")]);
    let token = desk.account("root", &["--role", "admin"]);
    let mut command = desk.serve_command("127.0.0.1:0");
    command.env("ENGINE_LOG", "trace").env("ENGINE_SECRET_CHAT_URL", &chat.url);
    let server = Server::start(command);

    server.client(&token).post("runs", json!({"recipe": "recipe"})).is(201);
    let queries = || logged(&server.process.stderr_so_far(), "sql");
    let sweeps = || queries().iter().filter(|query| query.contains(OF_THE_SWEEP)).count();
    let before = sweeps();
    wait_until("the chores have come round again", || sweeps() >= before + 3);

    let queries = BTreeSet::from_iter(queries());
    assert!(queries.len() >= 10, "{queries:#?}");
    for query in queries.iter().filter(|query| !query.ends_with("LIMIT 1")) {
        let plan = desk.plan_of(query);
        assert!(!plan.iter().any(|step| reads_a_growing_table_whole(step)), "{query}\n{plan:#?}");
    }
}
