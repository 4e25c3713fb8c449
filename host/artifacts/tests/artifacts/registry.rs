use keyway_artifacts::Error;
use keyway_artifacts::oci::{Login, pull_plugin};
use secrecy::ExposeSecret;
use serde_json::json;

use crate::fixture::{Fixture, sha256};
use crate::server::Reply;

const MANIFEST: &str = "/v2/team/step/manifests/1";

/// Serves a layer, and gives its manifest.
fn manifest(fixture: &Fixture, media_type: &str, layer: &str) -> Vec<u8> {
    let digest = format!("sha256:{}", sha256(layer));
    fixture
        .server
        .put(&format!("/v2/team/step/blobs/{digest}"), layer);
    let layer = json!({ "mediaType": media_type, "digest": digest, "size": layer.len() });
    json!({ "schemaVersion": 2, "config": layer, "layers": [layer] })
        .to_string()
        .into()
}

async fn pull(fixture: &Fixture, version: &str, limit: usize) -> Result<bytes::Bytes, Error> {
    let (store, reference) = (
        fixture.store.clone(),
        format!("{}/team/step{version}", fixture.server.address),
    );
    let login = Login {
        username: "u".into(),
        password: "p".into(),
    };
    tokio::spawn(async move { pull_plugin(&store, &reference, Some(login), true, limit).await })
        .await
        .unwrap()
}

#[tokio::test]
async fn a_layer_is_pulled_once_and_a_moved_tag_is_followed() {
    let fixture = Fixture::new().await;
    for layer in ["one", "one", "two"] {
        fixture
            .server
            .put(MANIFEST, manifest(&fixture, "application/wasm", layer));
        assert_eq!(pull(&fixture, ":1", 3).await.unwrap(), layer);
    }
    assert_eq!(
        fixture
            .server
            .requests()
            .iter()
            .filter(|head| head.contains("/blobs/"))
            .count(),
        2
    );
    std::assert_matches!(pull(&fixture, ":1", 2).await, Err(Error::TooLarge { .. }));
}

#[tokio::test]
async fn a_login_is_traded_for_a_token() {
    let fixture = Fixture::new().await;
    let challenge = format!(
        "www-authenticate: Bearer realm=\"{}\",service=\"s\"\r\n",
        fixture.server.url("/token")
    );
    let denied = Reply::Raw(401, challenge, Vec::new());
    fixture.server.script(
        MANIFEST,
        [
            denied.clone(),
            denied,
            Reply::File(manifest(&fixture, "application/wasm", "one")),
        ],
    );
    fixture.server.put("/token", r#"{"token":"t0"}"#);
    assert_eq!(pull(&fixture, ":1", 9).await.unwrap(), "one");
    let requests = fixture.server.requests();
    assert!(
        requests[2].contains("service=s&scope=repository%3Ateam%2Fstep%3Apull")
            && requests[2].contains("Basic dTpw")
    );
    assert!(requests[3].contains("Bearer t0") && requests[4].contains("Bearer t0"));
}

#[tokio::test]
async fn an_image_a_swapped_manifest_and_a_swapped_layer_are_refused() {
    let fixture = Fixture::new().await;
    fixture.server.put(
        MANIFEST,
        manifest(&fixture, "application/vnd.oci.image.layer.v1.tar", "one"),
    );
    std::assert_matches!(pull(&fixture, ":1", 9).await, Err(Error::NotAPlugin { .. }));

    let (manifest, pin) = (
        manifest(&fixture, "application/wasm", "one"),
        format!("sha256:{}", sha256("other")),
    );
    fixture
        .server
        .put(&format!("/v2/team/step/manifests/{pin}"), manifest.clone());
    std::assert_matches!(
        pull(&fixture, &format!("@{pin}"), 9).await,
        Err(Error::ChecksumMismatch { .. })
    );

    fixture.server.put(MANIFEST, manifest);
    fixture.server.put(
        &format!("/v2/team/step/blobs/sha256:{}", sha256("one")),
        "two",
    );
    std::assert_matches!(
        pull(&fixture, ":1", 9).await,
        Err(Error::ChecksumMismatch { .. })
    );
}

#[test]
fn a_docker_configuration_gives_each_registry_its_own_login() {
    let config = br#"{"auths": {
        "https://index.docker.io/v1/": {"auth": "dTpwOnE="},
        "r.test:5000": {"username": "v", "password": "w"}}}"#;
    let login = |registry| {
        let login = Login::from_docker_config(config, registry).unwrap()?;
        Some(format!(
            "{} {}",
            login.username,
            login.password.expose_secret()
        ))
    };
    assert_eq!(
        ["docker.io", "r.test:5000", "r.test"].map(login),
        [Some("u p:q".into()), Some("v w".into()), None]
    );
    let failure = Login::from_docker_config(br#"{"auths": "hunter2"}"#, "r.test").unwrap_err();
    assert!(!failure.to_string().contains("hunter2"));
}
