use keyway_artifacts::{Error, Override, Sources};
use keyway_model::Artifact;

use crate::fixture::{Fixture, content, sha256};

fn with_checksum_file(artifact: Artifact, name: &str) -> Artifact {
    Artifact {
        sha256: None,
        checksum_file: Some(name.into()),
        ..artifact
    }
}

fn overriding(entry: Override) -> Sources {
    Sources {
        overrides: vec![Override {
            id: "tool".into(),
            ..entry
        }],
        ..Sources::default()
    }
}

#[tokio::test]
async fn the_users_checksum_beats_the_plugins_which_beats_the_published_one() {
    let fixture = Fixture::new().await;
    let right = Artifact {
        checksum_file: Some("sums".into()),
        ..fixture.publish("/d/tool", "good")
    };
    fixture.server.put("/d/sums", sha256("other"));
    assert!(fixture.get(&right).await.is_ok());

    let wrong = Artifact {
        sha256: Some(sha256("other")),
        ..right
    };
    let message = fixture.get(&wrong).await.unwrap_err().to_string();
    assert!(
        message.ends_with(&format!(
            "{}, but the plugin says {}",
            sha256("good"),
            sha256("other")
        )),
        "{message}"
    );

    fixture
        .server
        .put("/own/sums", format!("{}  tool\n", sha256("good")));
    for entry in [
        Override {
            sha256: Some(sha256("good").to_uppercase()),
            ..Override::default()
        },
        Override {
            checksum_path: Some("/own/sums".into()),
            ..Override::default()
        },
        Override {
            checksum_path: Some(fixture.server.url("/own/sums")),
            ..Override::default()
        },
    ] {
        assert!(fixture.get_from(&wrong, &overriding(entry)).await.is_ok());
    }
}

#[tokio::test]
async fn without_a_valid_checksum_nothing_is_fetched() {
    let fixture = Fixture::new().await;
    for (sha256, reason) in [
        (None, "ChecksumMissing"),
        (Some("abc".into()), "ChecksumInvalid"),
    ] {
        let artifact = Artifact {
            sha256,
            ..fixture.publish("/tool", "good")
        };
        assert_eq!(fixture.get(&artifact).await.unwrap_err().reason(), reason);
    }
    assert!(fixture.server.requests().is_empty());
}

#[tokio::test]
async fn putting_the_mirror_right_is_enough() {
    let fixture = Fixture::new().await;
    let artifact = Artifact {
        url: fixture.server.url("/v1%2Bx/tool"),
        checksum_file: Some("{file}.sha256".into()),
        ..Artifact::default()
    };
    let reason = async || fixture.get(&artifact).await.unwrap_err().reason();
    assert_eq!(reason().await, "DownloadMissing");
    fixture.server.put("/v1%2Bx/tool", "bad");
    assert_eq!(reason().await, "ChecksumMissing");
    fixture.server.put("/v1%2Bx/tool.sha256", sha256("stale"));
    assert_eq!(reason().await, "ChecksumMismatch");
    fixture.server.put("/v1%2Bx/tool.sha256", sha256("good"));
    assert_eq!(reason().await, "ChecksumMismatch");
    assert_eq!(fixture.count("blobs") + fixture.count("staging"), 0);
    fixture.server.put("/v1%2Bx/tool", "good");
    assert_eq!(content(&fixture.get(&artifact).await.unwrap()), b"good");
}

#[tokio::test]
async fn a_zone_falls_back_to_the_publishers_checksum_and_a_mirror_does_not() {
    let fixture = Fixture::new().await;
    let mut artifact = with_checksum_file(fixture.publish("/p/tool-arm", "good"), "sums");
    fixture.server.put(
        "/p/sums",
        format!("{}  tool\n{}  tool-arm\n", sha256("other"), sha256("good")),
    );
    fixture.server.put("/zone/tool", "good");
    fixture.server.put("/mirror/p/tool-arm", "good");
    artifact
        .zones
        .insert("cn".into(), fixture.server.url("/zone/tool"));
    assert!(
        fixture
            .get_from(
                &artifact,
                &Sources {
                    zone: Some("cn".into()),
                    ..Sources::default()
                }
            )
            .await
            .is_ok()
    );
    let mirror = Sources {
        host: Some(fixture.server.url("/mirror")),
        ..Sources::default()
    };
    std::assert_matches!(
        fixture.get_from(&artifact, &mirror).await,
        Err(Error::NoChecksum { .. })
    );
}

#[tokio::test]
async fn one_mirror_never_answers_for_another() {
    let fixture = Fixture::new().await;
    let artifact = with_checksum_file(fixture.publish("/tool", "good"), "sums");
    for tenant in ["one", "two"] {
        fixture.server.put(&format!("/{tenant}/tool"), tenant);
        fixture
            .server
            .put(&format!("/{tenant}/sums"), sha256(tenant));
        let mirror = Sources {
            host: Some(fixture.server.url(&format!("/{tenant}"))),
            ..Sources::default()
        };
        assert_eq!(
            content(&fixture.get_from(&artifact, &mirror).await.unwrap()),
            tenant.as_bytes()
        );
    }
    let guessed = Artifact {
        sha256: Some(sha256("one")),
        url: fixture.server.url("/absent"),
        ..artifact
    };
    std::assert_matches!(fixture.get(&guessed).await, Err(Error::Missing { .. }));
}
