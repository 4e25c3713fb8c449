use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use keyway_artifacts::{Blob, Error, Sources};
use keyway_model::{Archive, Artifact};
use tar::{EntryType, Header};

use crate::fixture::{Fixture, content, sha256};

/// Written byte by byte, as the tar crate refuses to make a bad name.
fn header(name: &str, kind: EntryType, size: usize) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(0o4755);
    header.set_size(size as u64);
    header.set_cksum();
    header.as_bytes().to_vec()
}

/// A file whose content is its name.
fn file(name: &str) -> Vec<u8> {
    let mut entry = [header(name, EntryType::Regular, name.len()), name.into()].concat();
    entry.resize(1024, 0);
    entry
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn sample() -> Vec<u8> {
    [
        header("./", EntryType::Directory, 0),
        file("./bin/b"),
        file("a"),
        header("link", EntryType::Symlink, 0),
    ]
    .concat()
}

async fn unpack(archive: &[u8], members: &[&str]) -> (Fixture, Result<Vec<Blob>, Error>) {
    let fixture = Fixture::new().await;
    let members = members.iter().map(|&name| name.into()).collect();
    let artifact = Artifact {
        archive: Some(Archive { members }),
        ..fixture.publish("/a.tgz", archive)
    };
    let fetched = fixture
        .store
        .get(&artifact, "amd64", &Sources::default())
        .await;
    (fixture, fetched.map(|fetched| fetched.files))
}

#[tokio::test]
async fn only_the_wanted_members_are_kept_and_without_setuid() {
    let (fixture, files) = unpack(&gzip(&sample()), &["bin/b"]).await;
    let [blob] = files.unwrap().try_into().unwrap();
    assert_eq!(
        (blob.member.as_deref(), blob.mode, &blob.sha256),
        (Some("bin/b"), 0o755, &sha256("./bin/b"))
    );
    assert_eq!(content(&blob), b"./bin/b");
    assert_eq!((fixture.count("blobs"), fixture.count("staging")), (1, 0));
}

#[tokio::test]
async fn no_members_means_every_regular_file() {
    let (_fixture, files) = unpack(&sample(), &[]).await;
    let names: Vec<_> = files
        .unwrap()
        .into_iter()
        .filter_map(|blob| blob.member)
        .collect();
    assert_eq!(names, ["a", "bin/b"]);
}

#[tokio::test]
async fn a_missing_member_is_reported_with_those_there_are() {
    let (_fixture, files) = unpack(&sample(), &["a", "link"]).await;
    assert!(
        files
            .unwrap_err()
            .to_string()
            .ends_with("it has no file link; it has bin/b, a")
    );
}

#[tokio::test]
async fn escapes_bombs_and_damage_are_refused_and_leave_nothing() {
    let many: Vec<u8> = (0..300)
        .flat_map(|number| file(&number.to_string()))
        .collect();
    let long_name = [
        header("name", EntryType::GNULongName, 1 << 20),
        vec![b'a'; 1 << 20],
        file("a"),
    ]
    .concat();
    for (archive, words) in [
        ([file("a"), file("b/../../up")].concat(), "points outside"),
        (file("/root"), "points outside"),
        (file("line\nbreak"), "not plain text"),
        (
            header("big", EntryType::Regular, 1 << 30),
            "unpacks past the limit",
        ),
        (
            header("./", EntryType::Directory, 0).repeat(10_001),
            "unpacks past the limit",
        ),
        (long_name, "oversized header"),
        (many, "limit of 256"),
        (header("short", EntryType::Regular, 9), "ends within short"),
        (b"<html>".repeat(200), "not a tar archive"),
        (Vec::new(), "no regular file"),
    ] {
        let (fixture, files) = unpack(&gzip(&archive), &[]).await;
        let failure = files.unwrap_err();
        assert!(
            failure.reason() == "ArchiveInvalid" && failure.to_string().contains(words),
            "{words}: {failure}"
        );
        assert_eq!(fixture.count("blobs") + fixture.count("staging"), 0);
    }
}
