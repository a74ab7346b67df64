//! A newcomer's first minutes.

use crate::support::Desk;

#[test]
fn the_first_example_finishes_without_a_shell() {
    let desk = Desk::new();
    desk.engine(["new"]).exits(0).says("engine run hello.yaml");
    let mut without_programs = desk.command(["run", "hello.yaml"]);
    without_programs.env("PATH", "");
    let outcome = crate::support::Running::start(without_programs).finish().exits(0);
    assert_eq!(outcome.stdout, "The bill is 71.5, so each of 4 pays 17.88.\n");
}
