//! Accounts payable, through the example `invoices`.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::{Desk, id};

#[test]
fn one_rejection_leaves_299_invoices_paid_once_each() {
    let desk = Desk::with_example("invoices");
    let paid = || {
        let payments = desk.lines("payments.log");
        let numbers: BTreeSet<_> = payments.iter().map(|line| line[..8].to_string()).collect();
        assert_eq!(numbers.len(), payments.len(), "an invoice was paid twice");
        numbers
    };
    let forty_are_paid = "[ -f payments.log ] && [ $(wc -l < payments.log) -ge 40 ]";
    desk.crash_once(forty_are_paid, "run invoices.yaml --as clerk");
    let run = desk.newest_run();
    desk.on(&run, "resume", "").exits(3);
    assert_eq!(paid().len(), 295);

    let [refused, handed_on, rest @ ..] =
        [59, 119, 179, 239, 299].map(|at| desk.task_at(&format!("invoices[{at}]/approve")));
    let rest = rest.iter().map(id).collect::<Vec<_>>().join(" ");
    desk.on(&refused, "task approve", "--as clerk --role finance").exits(2).says("started this run");
    desk.on(&handed_on, "task approve", &format!("{rest} --as ann --role finance")).exits(0);
    desk.on(&handed_on, "task approve", "--as Ann --role finance").exits(2).says("already approved");
    assert_eq!(paid().len(), 295, "one approval is not enough");

    desk.on(&refused, "task reject", "--as bob --role finance --text 'no order'").exits(0);
    desk.on(&handed_on, "task assign", "--to cy --as bob").exits(0);
    desk.on(&handed_on, "task approve", "--as bob --role finance").exits(2).says("assigned to cy");
    desk.on(&handed_on, "task approve", "--as cy").exits(0);
    desk.crash_after("pay", &format!("task approve {rest} --as bob --role finance"));
    let run = desk.on(&run, "resume", "--json").exits(0).json();
    assert_eq!(run["output"], json!({"paid": 299, "unpaid": ["INV-0060"]}));
    assert_eq!((paid().len(), paid().contains("INV-0060")), (299, false));
    let summary = desk.lines("summary.csv");
    assert_eq!((summary.len(), summary[0].as_str()), (301, "number,vendor,amount,status,note"));
    assert!(
        summary[60].contains("unpaid") && summary[60].contains("rejected by bob: no order"),
        "{}",
        summary[60]
    );

    let again = desk.enter("run invoices.yaml --as clerk --json").exits(3).json();
    desk.reject("--as bob --role finance");
    assert_eq!(desk.show(&again)["output"], run["output"]);
    assert_eq!(paid().len(), 299);
}
