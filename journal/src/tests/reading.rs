use futures_util::{StreamExt, TryStreamExt};

use super::*;

on_every_location!(
    any_text_comes_back_as_it_went_in,
    a_scan_crosses_pages_and_resumes_from_a_head,
    a_scan_stops_at_its_visitors_error,
    reads_are_paged,
    releasing_memory_loses_nothing,
    only_content_over_64_kib_goes_to_a_blob,
    a_lost_content_blob_is_named,
    a_subscriber_replays_and_then_follows,
);

async fn scanned(
    journal: &Journal,
    stream: &str,
    after: Head,
) -> Result<Vec<(String, Option<String>)>, Error> {
    let mut seen = Vec::new();
    let visit = |event: EventRef<'_>| {
        seen.push((event.data.to_owned(), event.content.map(str::to_owned)));
        Ok::<_, Error>(())
    };
    journal.scan(stream, after, visit).await?;
    Ok(seen)
}

async fn any_text_comes_back_as_it_went_in(journal: Journal) {
    let large = too_large_for_a_row();
    let texts = ["a\0b", "\0", "合同 ÿ\u{10ffff}", "007", "'\"\n", &large, ""];
    let contents = || [None].into_iter().chain(texts.map(|text| Some(text.to_owned())));
    let pairs: Vec<_> =
        texts.iter().flat_map(|data| contents().map(|content| (data.to_string(), content))).collect();
    let events = pairs.iter().map(|(data, content)| NewEvent {
        content: content.clone(),
        actor: "".into(),
        ..event(data)
    });
    journal.push("a\0b", events).await.unwrap();

    assert_eq!(scanned(&journal, "a\0b", Head::EMPTY).await.unwrap(), pairs);
    let read = journal.read("a\0b", 0, 100).await.unwrap();
    assert!(read.into_iter().map(|event| (event.data, event.content)).eq(pairs));
    assert_eq!(journal.head("a").await, Head::EMPTY);
}

async fn releasing_memory_loses_nothing(journal: Journal) {
    for count in 1..=3 {
        journal.push("a", [event("1")]).await.unwrap();
        let reads = futures_util::future::try_join_all((0..8).map(|_| journal.read("a", 0, 100)));
        let (reads, ()) = tokio::join!(reads, journal.release_memory());
        assert!(reads.unwrap().iter().all(|events| events.len() == count));
        journal.release_memory().await;
    }
}

async fn a_scan_crosses_pages_and_resumes_from_a_head(journal: Journal) {
    let numbered = |range: std::ops::Range<u32>| range.map(|number| event(&number.to_string()));
    let middle = journal.push("a", numbered(0..512)).await.unwrap();
    assert_eq!(journal.head("a").await, middle);
    journal.push("b", [event("another stream")]).await.unwrap();
    let end = journal.push("a", numbered(512..1100)).await.unwrap();

    for (after, range) in [(Head::EMPTY, 0..1100), (middle, 512..1100), (end, 0..0)] {
        let expected: Vec<_> = numbered(range).map(|event| (event.data, None)).collect();
        assert_eq!(scanned(&journal, "a", after).await.unwrap(), expected);
        assert_eq!(journal.scan::<Error>("a", after, |_| Ok(())).await.unwrap(), end);
    }
}

async fn a_scan_stops_at_its_visitors_error(journal: Journal) {
    journal.push("a", [event("1"), event("2")]).await.unwrap();
    let mut visits = 0;
    let visit = |_: EventRef<'_>| {
        visits += 1;
        Err(Error::Damaged { what: "mine".into() })
    };
    assert!(
        matches!(journal.scan("a", Head::EMPTY, visit).await, Err(Error::Damaged { what }) if what == "mine")
    );
    assert_eq!(visits, 1);
}

async fn reads_are_paged(journal: Journal) {
    for stream in ["a", "b", "a", "b", "a"] {
        journal.push(stream, [event("x")]).await.unwrap();
    }
    let positions = |events: Vec<Event>| events.iter().map(|event| event.position).collect::<Vec<_>>();
    assert_eq!(positions(journal.read("a", 1, 1).await.unwrap()), [3]);
    assert_eq!(positions(journal.read_all(1, 3).await.unwrap()), [2, 3, 4]);
    assert!(journal.read("a", u64::MAX, 9).await.unwrap().is_empty());
}

async fn only_content_over_64_kib_goes_to_a_blob(journal: Journal) {
    let (fits, spills) = ("x".repeat(65_536), "x".repeat(65_537));
    journal.push("a", [with_content("1", &fits), with_content("2", &spills)]).await.unwrap();
    let rows = journal.query("SELECT content, blob FROM events ORDER BY position", &[]).await.unwrap();
    assert_eq!((rows[0].text(0), rows[0].text(1)), (Some(&*fits), None));
    assert_eq!((rows[1].text(0), rows[1].text(1)), (None, Some(&*Digest::of(spills.as_bytes()).to_string())));
}

async fn a_lost_content_blob_is_named(journal: Journal) {
    let content = too_large_for_a_row();
    journal.push("a", [event("1"), with_content("2", &content)]).await.unwrap();
    let blob = Digest::of(content.as_bytes());

    journal.damage_blob(&blob, None).await;
    let message = scanned(&journal, "a", Head::EMPTY).await.unwrap_err().to_string();
    assert!(message.contains("event 2 of stream `a`") && message.contains("is missing"), "{message}");

    journal.damage_blob(&blob, Some("something else")).await;
    let message = scanned(&journal, "a", Head::EMPTY).await.unwrap_err().to_string();
    assert!(message.contains(&blob.to_string()) && message.contains("was altered"), "{message}");
}

async fn a_subscriber_replays_and_then_follows(journal: Journal) {
    journal.push("a", vec![event("old"); 300]).await.unwrap();
    let mut events = journal.subscribe("a", 10).map_ok(|event| event.version);
    let other = journal.clone();
    let writer = tokio::spawn(async move {
        for stream in ["a", "b"].repeat(20) {
            other.push(stream, [event("new")]).await.unwrap();
        }
    });
    let versions: Vec<u64> = events.by_ref().take(310).try_collect().await.unwrap();
    assert_eq!(versions, Vec::from_iter(11..=320));

    writer.await.unwrap();
    journal.close().await;
    assert!(matches!(events.collect::<Vec<_>>().await[..], [Err(Error::Closed)]));
}
