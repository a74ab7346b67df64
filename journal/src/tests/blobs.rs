use std::fs;

use super::*;

on_every_location!(
    a_blob_is_named_by_its_bytes,
    a_stored_file_is_independent_of_its_source_and_its_copies,
    a_missing_or_altered_blob_is_never_handed_out,
    only_a_regular_file_can_be_stored,
);

async fn a_blob_is_named_by_its_bytes(journal: Journal) {
    let blobs = journal.blobs();
    for bytes in [&b"abc"[..], b"", b"abc"] {
        let digest = blobs.put(bytes.to_vec()).await.unwrap();
        assert_eq!(digest, Digest::of(bytes));
        assert_eq!(blobs.get(&digest).await.unwrap(), bytes);
    }
    let name = Digest::of(b"abc").to_string();
    assert!(journal.folder().join("blobs/ba").join(name).is_file());
    assert_eq!(fs::read_dir(journal.folder().join("blobs")).unwrap().count(), 2, "no draft is left");
}

async fn a_stored_file_is_independent_of_its_source_and_its_copies(journal: Journal) {
    let work = tempfile::tempdir().unwrap();
    let (source, copy) = (work.path().join("report"), work.path().join("new/folder/copy"));
    let bytes = vec![7; 200_000];
    fs::write(&source, &bytes).unwrap();

    let (digest, size) = journal.blobs().put_file(&source).await.unwrap();
    assert_eq!((digest, size), (Digest::of(&bytes), 200_000));
    fs::write(&source, "edited").unwrap();
    journal.blobs().copy_to(&digest, &copy).await.unwrap();
    assert_eq!(fs::read(&copy).unwrap(), bytes);
    assert_eq!(fs::metadata(&copy).unwrap().permissions(), fs::metadata(&source).unwrap().permissions());
    fs::write(&copy, "edited").unwrap();
    assert_eq!(journal.blobs().get(&digest).await.unwrap(), bytes);
}

async fn a_missing_or_altered_blob_is_never_handed_out(journal: Journal) {
    let (blobs, work) = (journal.blobs(), tempfile::tempdir().unwrap());
    let copy = work.path().join("copy");
    let digest = blobs.put(b"abc".to_vec()).await.unwrap();

    fs::remove_file(blobs.path(&digest)).unwrap();
    assert!(matches!(blobs.get(&digest).await, Err(Error::BlobMissing { .. })));
    assert!(matches!(blobs.copy_to(&digest, &copy).await, Err(Error::BlobMissing { .. })));

    fs::write(blobs.path(&digest), "abd").unwrap();
    assert!(matches!(blobs.get(&digest).await, Err(Error::BlobAltered { .. })));
    assert!(matches!(blobs.copy_to(&digest, &copy).await, Err(Error::BlobAltered { .. })));
    assert_eq!(fs::read_dir(work.path()).unwrap().count(), 0);

    blobs.put(b"abc".to_vec()).await.unwrap();
    assert_eq!(blobs.get(&digest).await.unwrap(), b"abc");
}

async fn only_a_regular_file_can_be_stored(journal: Journal) {
    let message = journal.blobs().put_file(journal.folder()).await.unwrap_err().to_string();
    assert!(message.contains("not a regular file"), "{message}");
}
