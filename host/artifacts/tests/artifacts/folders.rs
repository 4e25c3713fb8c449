use std::collections::BTreeSet;

use keyway_artifacts::oci::Registries;
use keyway_artifacts::{Error, Folder, Kept, LocalFiles, Options, Override, Sources};
use keyway_model::Artifact;
use serde_json::json;
use tempfile::TempDir;

use crate::fixture::{Fixture, content, sha256};
use crate::server::{Reply, Server};

const MANIFEST: &str = "/v2/app/manifests/1";

fn open(fixture: &Fixture, sources: &Sources) -> (TempDir, Folder) {
    let dir = tempfile::tempdir().unwrap();
    let folder = Folder::open(dir.path(), &fixture.store, sources).unwrap();
    (dir, folder)
}

/// Serves an image's parts, and gives its manifest.
fn image(server: &Server, layer_digest: &str) -> Vec<u8> {
    let config = r#"{"os": "linux", "architecture": "amd64"}"#;
    let part = |digest: &str, content: &str| {
        server.put(&format!("/v2/app/blobs/{digest}"), content);
        json!({"digest": digest, "size": content.len()})
    };
    let config = part(&format!("sha256:{}", sha256(config)), config);
    let manifest = json!({"config": config, "layers": [part(layer_digest, "layer")]});
    manifest.to_string().into()
}

fn private(server: &Server) -> Registries {
    let mut registries = Registries::default();
    registries.settings.private_registry = Some(server.address.clone());
    registries.settings.plain_http = true;
    registries.secret.username = Some("u".into());
    registries.secret.password = Some("p".into());
    registries
}

async fn pull(folder: &Folder, server: &Server, from: &Registries) -> Result<Kept, Error> {
    let archive = Artifact {
        mirror_path: Some("/images.tar".into()),
        checksum_file: Some("{file}.sha256".into()),
        ..Artifact::default()
    };
    let names = BTreeSet::from([format!("{}/app:1", server.address)]);
    folder.add_images(&archive, "amd64", &names, from).await
}

#[tokio::test]
async fn a_mirror_is_asked_first_and_never_gets_the_registrys_login() {
    let (fixture, mirror) = (Fixture::new().await, Server::start().await);
    let registry = &fixture.server;
    let manifest = Reply::File(image(registry, &format!("sha256:{}", sha256("layer"))));
    registry.script(MANIFEST, [Reply::status(401), Reply::status(401), manifest]);
    mirror.script("/v2/cache/app/manifests/1", [Reply::status(401)]);
    let mut from = private(registry);
    from.settings.mirrors = [(registry.address.clone(), vec![mirror.url("/v2/cache")])].into();

    let (_dir, folder) = open(&fixture, &Sources::default());
    assert!(!pull(&folder, registry, &from).await.unwrap().unchanged);
    let has_login = |head: &String| head.contains("Basic dTpw");
    assert!(mirror.requests()[0].starts_with("GET /v2/cache/app/manifests/1?ns="));
    assert!(!mirror.requests().iter().any(has_login));
    assert!(registry.requests().iter().any(has_login));
}

#[tokio::test]
async fn another_registry_gets_the_login_that_is_listed_for_it() {
    let fixture = Fixture::new().await;
    let registry = &fixture.server;
    let manifest = Reply::File(image(registry, &format!("sha256:{}", sha256("layer"))));
    registry.script(MANIFEST, [Reply::status(401), Reply::status(401), manifest]);
    let logins = json!({"auths": {&registry.address: {"auth": "djp3"}}});
    let mut from = private(registry);
    from.settings.private_registry = Some("registry.test".into());
    from.settings.insecure_registries = vec![registry.url("")];
    from.logins = Some(logins.to_string().into());

    let (_dir, folder) = open(&fixture, &Sources::default());
    pull(&folder, registry, &from).await.unwrap();
    assert!(registry.requests()[2].contains("Basic djp3"));
}

#[tokio::test]
async fn a_layer_that_is_not_its_digest_leaves_no_archive() {
    let fixture = Fixture::new().await;
    let (registry, from) = (&fixture.server, private(&fixture.server));
    let (dir, folder) = open(&fixture, &Sources::default());
    registry.put(
        MANIFEST,
        image(registry, &format!("sha256:{}", sha256("other"))),
    );
    let swapped = pull(&folder, registry, &from).await;
    std::assert_matches!(swapped, Err(Error::ChecksumMismatch { .. }));
    registry.put(MANIFEST, image(registry, "md5:00"));
    let unhashed = pull(&folder, registry, &from).await;
    std::assert_matches!(unhashed, Err(Error::BadImage { .. }));
    drop(folder);
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_file_lands_where_the_overrides_look_for_it_whatever_the_cache_holds() {
    let local = Options {
        local_root: LocalFiles::Anywhere,
        ..Options::default()
    };
    let fixture = Fixture::with(local).await;
    let artifact = fixture.publish("/v1/tool", "one");
    let mut sources = Sources {
        host: Some("file:///not/here".into()),
        overrides: vec![Override {
            id: "tool".into(),
            path: Some("/own/name".into()),
            checksum_path: Some("/own/SUMS".into()),
            ..Override::default()
        }],
        ..Sources::default()
    };
    let cached = fixture.get(&artifact).await.unwrap();
    std::fs::write(&cached.path, "bad").unwrap();

    let (dir, folder) = open(&fixture, &sources);
    let kept = folder
        .add(&artifact, "amd64", &sources.without_mirror())
        .await;
    assert_eq!(kept.unwrap().path.to_str(), Some("own/name"));
    sources.host = Some(format!("file://{}", dir.path().display()));
    assert!(folder.is_mirror_of(&sources));
    let served = fixture.get_from(&artifact, &sources).await.unwrap();
    assert_eq!(content(&served), b"one");

    let second = Folder::open(dir.path(), &fixture.store, &sources);
    assert!(matches!(second, Err(Error::Folder { .. })));
}

#[test]
fn a_site_mirror_is_a_web_address_with_no_secret_in_it() {
    let artifact = Artifact {
        url: "https://publisher.test/v1/tool".into(),
        ..Artifact::default()
    };
    let at = |mirror: &str| {
        let sources = Sources {
            site_mirror: Some(mirror.into()),
            ..Sources::default()
        };
        sources.at_site(&artifact, "amd64")
    };
    let url = at("http://site.test:81/copy/").unwrap().unwrap();
    assert_eq!(url.as_str(), "http://site.test:81/copy/v1/tool");
    for bad in [
        "http://u:hunter2@site.test",
        "http://site.test/?hunter2",
        "file:///hunter2",
    ] {
        assert!(!at(bad).unwrap_err().to_string().contains("hunter2"));
    }
}
