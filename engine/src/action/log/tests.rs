use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::*;
use crate::Secrets;

/// A log that masks `top-secret`, with its spool in a folder that does not exist yet.
fn log(keep_bytes: u64) -> (Log, PathBuf, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let spool = dir.path().join("logs/attempt");
    let mut secrets = Secrets::default();
    secrets.add_missing("KEY", "top-secret");
    let vault = Arc::new(Vault::new(&secrets, &BTreeSet::new(), "nonce"));
    (Log::new(spool.clone(), keep_bytes, vault, Stall::default()), spool, dir)
}

async fn until_spool_holds(spool: &Path, text: &str) {
    let appears = async {
        while fs::read_to_string(spool).ok().as_deref() != Some(text) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), appears).await.expect("the spool never held the text");
}

#[tokio::test]
async fn a_silent_attempt_keeps_nothing() {
    let (log, _, _dir) = log(1000);
    assert_eq!(log.finish().await.unwrap(), Finished { kept: Kept::Nothing, stderr_tail: String::new() });
}

#[tokio::test]
async fn a_short_log_is_masked_by_channel_and_touches_no_file() {
    let (mut log, spool, _dir) = log(1000);
    log.write(Channel::Stderr, b"key: top-").await;
    log.write(Channel::Stdout, b"(out)").await;
    log.write(Channel::Stderr, b"secret\ntop").await;

    let expected =
        Finished { kept: Kept::Text("key: (out)***\ntop".into()), stderr_tail: "key: ***\ntop".into() };
    assert_eq!(log.finish().await.unwrap(), expected);
    assert!(!spool.parent().unwrap().exists());
}

#[tokio::test]
async fn a_running_attempts_log_can_be_read_and_a_short_one_leaves_no_spool() {
    let (mut log, spool, _dir) = log(1000);
    log.write(Channel::Stdout, b"one\n").await;
    until_spool_holds(&spool, "one\n").await;
    log.write(Channel::Stdout, b"two\n").await;
    until_spool_holds(&spool, "one\ntwo\n").await;

    assert_eq!(log.finish().await.unwrap().kept, Kept::Text("one\ntwo\n".into()));
    assert!(!spool.exists());
}

#[tokio::test]
async fn bytes_that_are_not_text_are_kept_exactly() {
    let (mut log, spool, _dir) = log(1000);
    log.write(Channel::Stderr, b"\xff\0\xe4\xb8").await;
    log.write(Channel::Stderr, b"\xad").await;

    let expected = Finished { kept: Kept::File(spool.clone()), stderr_tail: "\u{fffd}\0中".into() };
    assert_eq!(log.finish().await.unwrap(), expected);
    assert_eq!(fs::read(spool).unwrap(), b"\xff\0\xe4\xb8\xad");
}

#[tokio::test]
async fn only_the_end_of_a_long_log_is_kept_and_the_cut_is_stated() {
    let keep = 100 * 1024;
    let (mut log, spool, _dir) = log(keep as u64);
    let written: String = (0..200_000).map(|line| format!("{line:09}\n")).collect();
    for write in written.as_bytes().chunks(50_000) {
        log.write(Channel::Stdout, write).await;
        let on_disk = fs::metadata(&spool).map_or(0, |spool| spool.len() as usize);
        assert!(on_disk < 3 * keep + 2 * FLUSH_BYTES, "{on_disk} bytes on disk");
    }

    assert_eq!(log.finish().await.unwrap().kept, Kept::File(spool.clone()));
    let kept = fs::read_to_string(&spool).unwrap();
    let (first_line, end) = kept.split_once('\n').unwrap();
    assert_eq!(
        first_line,
        "[the first 1897600 bytes of this log were cut: limits.log_bytes keeps the last 100 KiB]"
    );
    assert!(end == &written[written.len() - keep..]);
    assert_eq!(fs::read_dir(spool.parent().unwrap()).unwrap().count(), 1);
}

#[tokio::test]
async fn a_cut_splits_no_character() {
    let (mut log, _, _dir) = log(7);
    log.write(Channel::Stdout, "一二三四".as_bytes()).await;
    let kept = "[the first 6 bytes of this log were cut: limits.log_bytes keeps the last 7 bytes]\n三四";
    assert_eq!(log.finish().await.unwrap().kept, Kept::Text(kept.into()));
}

#[tokio::test]
async fn a_spool_that_cannot_be_made_is_reported_at_the_end() {
    let (mut log, spool, _dir) = log(1000);
    fs::write(spool.parent().unwrap(), "a file in the folder's place").unwrap();
    log.write(Channel::Stdout, &[b'x'; FLUSH_BYTES + 100]).await;
    assert!(log.finish().await.unwrap_err().to_string().starts_with("cannot write the log "));
}

#[tokio::test]
async fn progress_is_the_last_line_that_is_not_blank() {
    let (mut log, _, _dir) = log(1000);
    log.write(Channel::Stderr, b"start\n10%\r20% top-secret\r\n\n").await;
    assert_eq!(log.last_stderr_line().as_deref(), Some("20% ***"));
}

#[test]
fn the_tail_is_bounded_in_lines_and_in_bytes() {
    let lines = |range: std::ops::Range<u32>| range.map(|line| format!("{line}\n")).collect::<String>();
    assert_eq!(last_lines(lines(0..50).as_bytes()), lines(30..50).trim_end());
    assert_eq!(last_lines(&[0xff; TAIL_BYTES]), "\u{fffd}".repeat(TAIL_BYTES / 3));
}
