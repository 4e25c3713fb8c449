use std::fs;

use keyway_artifacts::{Error, LocalFiles, Options, S3, Sources};

use crate::fixture::{Fixture, content};
use crate::server::{Reply, Server};

async fn small(fixture: &Fixture, url: &str, limit: usize) -> Result<Vec<u8>, Error> {
    let headers = [("x-token".into(), "hunter2".into())];
    fixture
        .store
        .fetch_small(url, &headers, limit, &Sources::default())
        .await
}

#[tokio::test]
async fn a_cut_download_resumes_whether_or_not_the_server_knows_ranges() {
    let file: Vec<u8> = (0..300_000u32).map(|n| (n % 251) as u8).collect();
    for rest in [
        Reply::File(file.clone()),
        Reply::Raw(200, String::new(), file.clone()),
    ] {
        let fixture = Fixture::new().await;
        let artifact = fixture.publish("/tool", &file);
        fixture.server.script(
            "/tool",
            [Reply::status(503), Reply::Cut(file.clone(), 100_001), rest],
        );
        assert!(content(&fixture.get(&artifact).await.unwrap()) == file);
        assert!(fixture.server.requests()[2].contains("range: bytes=100001-"));
    }
}

#[tokio::test]
async fn only_a_passing_failure_is_tried_again() {
    for (status, reason, tries) in [
        (404, "DownloadMissing", 1),
        (403, "DownloadDenied", 1),
        (500, "DownloadFailed", 4),
    ] {
        let fixture = Fixture::new().await;
        let artifact = fixture.publish("/tool", "");
        fixture.server.script("/tool", [Reply::status(status)]);
        let failure = fixture.get(&artifact).await.unwrap_err();
        assert_eq!(
            (
                failure.reason(),
                failure.is_transient(),
                fixture.server.requests().len()
            ),
            (reason, tries > 1, tries)
        );
    }
}

#[tokio::test]
async fn a_small_file_starts_afresh_after_a_cut() {
    let fixture = Fixture::new().await;
    fixture.server.script(
        "/f",
        [
            Reply::Cut("old text".into(), 3),
            Reply::File("new text".into()),
        ],
    );
    assert_eq!(
        small(&fixture, &fixture.server.url("/f"), 8).await.unwrap(),
        b"new text"
    );
}

#[tokio::test]
async fn a_redirect_takes_no_header_or_login_to_another_server() {
    let (fixture, other) = (Fixture::new().await, Server::start().await);
    fixture.server.script("/a", [Reply::redirect("b")]);
    fixture
        .server
        .script("/b", [Reply::redirect(&other.url("/c"))]);
    other.put("/c", "good");
    let url = format!("http://user:pass@{}/a", fixture.server.address);
    assert_eq!(small(&fixture, &url, 9).await.unwrap(), b"good");
    let secrets = |head: &String| [head.contains("hunter2"), head.contains("authorization")];
    assert_eq!(
        (
            secrets(&fixture.server.requests()[1]),
            secrets(&other.requests()[0])
        ),
        ([true; 2], [false; 2])
    );
}

#[tokio::test]
async fn no_failure_shows_a_login_or_a_query() {
    let fixture = Fixture::new().await;
    for (reply, reason) in [
        (Reply::status(404), "DownloadMissing"),
        (Reply::redirect("/f?sign=hunter2"), "DownloadFailed"),
        (Reply::Cut("12".into(), 1), "DownloadFailed"),
        (Reply::File("12345".into()), "DownloadTooLarge"),
        (
            Reply::Raw(200, String::new(), "12345".into()),
            "DownloadTooLarge",
        ),
    ] {
        fixture.server.script("/f", [reply]);
        let url = format!(
            "http://hunter2:hunter2@{}/f?sign=hunter2",
            fixture.server.address
        );
        let failure = small(&fixture, &url, 4).await.unwrap_err();
        let shown = format!("{failure} {failure:?}");
        assert_eq!(failure.reason(), reason);
        assert!(
            shown.contains(&fixture.server.url("/f")) && !shown.contains("hunter2"),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn a_bucket_is_asked_with_a_signature_and_cached_for_those_keys_alone() {
    let fixture = Fixture::new().await;
    let artifact = fixture.publish("/v1%2Bx/tool", "good");
    fixture.server.script(
        "/bucket/prefix/v1%2Bx/tool",
        [Reply::File("good".into()), Reply::status(403)],
    );
    let sources = |secret: &str| Sources {
        host: Some("s3://bucket/prefix".into()),
        s3: Some(S3 {
            endpoint: Some(fixture.server.url("")),
            region: None,
            access_key: Some("id".into()),
            secret_key: Some(secret.into()),
        }),
        ..Sources::default()
    };
    assert_eq!(
        content(
            &fixture
                .get_from(&artifact, &sources("hunter2"))
                .await
                .unwrap()
        ),
        b"good"
    );
    let head = &fixture.server.requests()[0];
    assert!(
        head.contains("X-Amz-Signature=") && !head.contains("hunter2"),
        "{head}"
    );
    std::assert_matches!(
        fixture.get_from(&artifact, &sources("guess")).await,
        Err(Error::Denied { .. })
    );
}

#[tokio::test]
async fn local_files_are_judged_after_links() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let url = |name: &str| format!("file://{}", path(name).display());
    fs::create_dir(path("root")).unwrap();
    fs::write(path("root/tool"), "good").unwrap();
    fs::write(path("root-other"), "private").unwrap();
    std::os::unix::fs::symlink(path("root-other"), path("root/link")).unwrap();

    let fixture = Fixture::with(Options {
        local_root: LocalFiles::Below(path("root")),
        ..Options::default()
    })
    .await;
    let mirror = Sources {
        host: Some(url("root")),
        ..Sources::default()
    };
    assert_eq!(
        content(
            &fixture
                .get_from(&fixture.publish("/tool", "good"), &mirror)
                .await
                .unwrap()
        ),
        b"good"
    );
    for name in [
        "root-other",
        "root/link",
        "root/../root-other",
        "root/..%2Froot-other",
        "root/..%2Fabsent",
        "absent",
    ] {
        assert!(
            matches!(
                small(&fixture, &url(name), 9).await,
                Err(Error::LocalFileForbidden { .. })
            ),
            "{name}"
        );
    }
    std::assert_matches!(
        small(&fixture, &url("root/absent"), 9).await,
        Err(Error::Missing { .. })
    );

    let by_default = small(&Fixture::new().await, &url("root/tool"), 9).await;
    std::assert_matches!(by_default, Err(Error::LocalFileForbidden { .. }));
    let anywhere = Fixture::with(Options {
        local_root: LocalFiles::Anywhere,
        ..Options::default()
    })
    .await;
    assert_eq!(
        small(&anywhere, &url("root/link"), 9).await.unwrap(),
        b"private"
    );
}
