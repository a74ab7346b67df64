use super::*;

on_every_location!(
    a_hold_has_only_so_many_places,
    expiry_is_judged_by_the_time_of_the_taking_event,
    taking_again_renews,
    a_place_can_change_hands_within_one_append,
);

fn at_second(second: i64, data: &str) -> [NewEvent; 1] {
    [NewEvent { time: at(second), ..event(data) }]
}

async fn a_hold_has_only_so_many_places(journal: Journal) {
    journal.push("a", [event("take desk 2")]).await.unwrap();
    journal.push("b", [event("take desk 2")]).await.unwrap();
    let refusal = journal.push("c", [event("take desk 2")]).await.unwrap_err();
    assert!(matches!(refusal, Error::HoldTaken { name, holders } if name == "desk" && holders == ["a", "b"]));
    assert_eq!(journal.head("c").await, Head::EMPTY);

    journal.push("a", [event("release desk"), event("release never-taken")]).await.unwrap();
    journal.push("c", [event("take desk 2")]).await.unwrap();
    assert_eq!(journal.holders("desk", at(0)).await.unwrap(), ["b", "c"]);
}

async fn expiry_is_judged_by_the_time_of_the_taking_event(journal: Journal) {
    journal.push("a", at_second(0, "take desk 1 10")).await.unwrap();
    assert_eq!(journal.holders("desk", at(9)).await.unwrap(), ["a"]);
    assert!(journal.holders("desk", at(10)).await.unwrap().is_empty());

    assert!(matches!(journal.push("b", at_second(9, "take desk 1")).await, Err(Error::HoldTaken { .. })));
    journal.push("b", at_second(10, "take desk 1")).await.unwrap();
    assert_eq!(journal.holders("desk", at(0)).await.unwrap(), ["b"]);
}

async fn taking_again_renews(journal: Journal) {
    journal.push("a", at_second(0, "take desk 1 10")).await.unwrap();
    journal.push("a", at_second(5, "take desk 1 20")).await.unwrap();
    assert_eq!(journal.holders("desk", at(15)).await.unwrap(), ["a"]);
}

async fn a_place_can_change_hands_within_one_append(journal: Journal) {
    let head = journal.push("a", [event("take desk 1")]).await.unwrap();
    let handover =
        vec![append("a", head, [event("release desk")]), append("b", Head::EMPTY, [event("take desk 1")])];
    journal.append(handover).await.unwrap();
    assert_eq!(journal.holders("desk", at(0)).await.unwrap(), ["b"]);
}
