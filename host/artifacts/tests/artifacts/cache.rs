use std::fs;

use futures::future::try_join_all;
use keyway_artifacts::{Options, Sources, Store};

use crate::fixture::{Fixture, content, sha256};

#[tokio::test]
async fn many_callers_share_one_download_and_a_later_store_needs_none() {
    let fixture = Fixture::new().await;
    let artifact = fixture.publish("/tool", "good");
    let tasks = (0..20).map(|_| {
        let (store, artifact) = (fixture.store.clone(), artifact.clone());
        tokio::spawn(async move {
            store
                .get(&artifact, "amd64", &Sources::default())
                .await
                .unwrap()
        })
    });
    try_join_all(tasks).await.unwrap();
    let later = Store::open(fixture.folder.path(), Options::default()).unwrap();
    let files = later
        .get(&artifact, "amd64", &Sources::default())
        .await
        .unwrap()
        .files;
    assert_eq!(
        (content(&files[0]), files[0].size, &files[0].sha256),
        (b"good".to_vec(), 4, &sha256("good"))
    );
    assert_eq!(fixture.server.requests().len(), 1);
}

#[tokio::test]
async fn the_least_recently_used_goes_first_but_never_what_another_store_holds() {
    let options = Options {
        max_bytes: 12,
        ..Options::default()
    };
    let fixture = Fixture::with(options.clone()).await;
    let [held, reused, old, new] =
        ["held", "used", "old.", "new."].map(|name| fixture.publish(&format!("/{name}"), name));
    let other = Store::open(fixture.folder.path(), options).unwrap();
    let held = other
        .get(&held, "amd64", &Sources::default())
        .await
        .unwrap()
        .files
        .remove(0);
    let mut paths = vec![held.path.clone()];
    for artifact in [&reused, &old, &reused, &new] {
        paths.push(fixture.get(artifact).await.unwrap().path);
    }
    assert_eq!(
        paths.iter().map(|path| path.exists()).collect::<Vec<_>>(),
        [true, true, false, true, true]
    );
    assert_eq!(fixture.count("index"), 3);
}

#[tokio::test]
async fn forget_keeps_a_sound_blob_and_heals_a_damaged_one() {
    let fixture = Fixture::new().await;
    let artifact = fixture.publish("/tool", "good");
    let blob = fixture.get(&artifact).await.unwrap();
    fixture.store.forget(&blob).await;
    assert!(blob.path.exists());
    fs::write(&blob.path, "g00d").unwrap();
    fixture.store.forget(&blob).await;
    assert_eq!(content(&fixture.get(&artifact).await.unwrap()), b"good");
}

#[tokio::test]
async fn a_truncated_blob_or_index_heals_by_itself() {
    let fixture = Fixture::new().await;
    let artifact = fixture.publish("/tool", "good");
    fixture.get(&artifact).await.unwrap();
    for folder in ["blobs", "index"] {
        for entry in fixture.folder.path().join(folder).read_dir().unwrap() {
            fs::write(entry.unwrap().path(), "").unwrap();
        }
        assert_eq!(content(&fixture.get(&artifact).await.unwrap()), b"good");
    }
}

#[test]
fn a_folder_of_another_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("format"), "99\n").unwrap();
    let failure = Store::open(folder.path(), Options::default())
        .err()
        .unwrap();
    assert!(failure.to_string().contains("format 99"));
}
