//! These only work out addresses. They open no connection.

use keyway_artifacts::{Error, Override, Sources};
use keyway_model::Artifact;

fn artifact() -> Artifact {
    Artifact {
        id: "tool".into(),
        version: "v1.2".into(),
        url: "https://publisher.test/v1.2%2Bx/tool".into(),
        zones: [("cn".into(), "https://zone.test/z/tool".into())].into(),
        ..Artifact::default()
    }
}

fn locate(
    artifact: &Artifact,
    zone: &str,
    host: &str,
    overrides: &[Override],
) -> Result<String, Error> {
    let sources = Sources {
        zone: Some(zone.into()),
        host: Some(host.into()),
        overrides: overrides.into(),
        ..Sources::default()
    };
    sources.locate(artifact, "arm64").map(String::from)
}

fn entry(arch: &str, version: &str, path: &str) -> Override {
    Override {
        id: "tool".into(),
        arch: Some(arch.into()),
        version: Some(version.into()),
        path: Some(path.into()),
        ..Override::default()
    }
}

#[test]
fn a_host_beats_a_zone_and_keeps_its_prefix() {
    for (zone, host, expected) in [
        ("", "", "https://publisher.test/v1.2%2Bx/tool"),
        ("elsewhere", "", "https://publisher.test/v1.2%2Bx/tool"),
        ("cn", "", "https://zone.test/z/tool"),
        (
            "cn",
            "http://mirror.test:81",
            "http://mirror.test:81/v1.2%2Bx/tool",
        ),
        (
            "",
            "http://mirror.test/a/b/",
            "http://mirror.test/a/b/v1.2%2Bx/tool",
        ),
        ("", "s3://bucket/a", "s3://bucket/a/v1.2%2Bx/tool"),
        ("", "file:///a", "file:///a/v1.2%2Bx/tool"),
    ] {
        assert_eq!(locate(&artifact(), zone, host, &[]).unwrap(), expected);
    }
    let moved = Artifact {
        mirror_path: Some("/m/tool".into()),
        ..artifact()
    };
    assert_eq!(
        locate(&moved, "", "http://mirror.test/a", &[]).unwrap(),
        "http://mirror.test/a/m/tool"
    );
}

#[test]
fn the_most_specific_override_wins_and_a_url_beats_a_path() {
    let on_mirror =
        |overrides: &[Override]| locate(&artifact(), "", "http://m.test/a", overrides).unwrap();
    let others = [
        entry("amd64", "", "x"),
        entry("", "1.20", "x"),
        Override {
            id: "other".into(),
            ..entry("", "", "x")
        },
    ];
    assert_eq!(on_mirror(&others), on_mirror(&[]));
    assert_eq!(
        on_mirror(&[entry("", "", "any"), entry("arm64", "1.2", "/exact")]),
        "http://m.test/a/exact"
    );
    assert_eq!(
        on_mirror(&[Override {
            url: Some("http://own.test/t".into()),
            ..entry("", "", "x")
        }]),
        "http://own.test/t"
    );
}

#[test]
fn a_plugin_can_name_neither_a_local_file_nor_a_path_above_the_mirror() {
    for url in ["file:///file", "s3://bucket/key", "tool"] {
        assert!(
            locate(
                &Artifact {
                    url: url.into(),
                    ..artifact()
                },
                "",
                "",
                &[]
            )
            .is_err(),
            "{url}"
        );
    }
    for path in [
        "../x",
        "a/%2e%2E/%2e./x",
        "a%2F..%2F..%2Fx",
        "a\\..\\..\\x",
        ".\t./x",
    ] {
        let artifact = Artifact {
            mirror_path: Some(path.into()),
            ..artifact()
        };
        assert!(
            locate(&artifact, "", "file:///mirror", &[]).is_err(),
            "{path}"
        );
    }
}

#[test]
fn a_host_without_a_scheme_is_refused_without_repeating_it() {
    for host in ["mirror.test", "user:hunter2@mirror.test:80"] {
        let message = locate(&artifact(), "", host, &[]).unwrap_err().to_string();
        assert!(
            message.contains("must start with https://") && !message.contains("hunter2"),
            "{message}"
        );
    }
}
