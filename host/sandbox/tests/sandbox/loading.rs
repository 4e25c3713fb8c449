use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::Arc;

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use keyway_sandbox::{Error, MAX_COMPONENT_BYTES, Sandbox, WIT_VERSION, built_in_names, digest};
use serde_json::json;

use crate::guest::Guest;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

async fn refusal(bytes: impl Into<Bytes>) -> Error {
    Sandbox::new(None)
        .unwrap()
        .load(bytes.into())
        .await
        .unwrap_err()
}

#[tokio::test]
async fn one_digest_is_one_plugin_until_nobody_holds_it() {
    let (sandbox, bytes) = (Sandbox::new(None).unwrap(), Guest::default().component());
    let load = |bytes| {
        let sandbox = sandbox.clone();
        tokio::spawn(async move { sandbox.load(bytes).await.unwrap() })
    };
    let (plain, packed) = tokio::try_join!(load(bytes.clone()), load(gzip(&bytes).into())).unwrap();
    assert!(Arc::ptr_eq(&plain, &packed));
    assert_eq!(
        (packed.digest(), packed.bytes()),
        (digest(&bytes).as_str(), &bytes)
    );
    assert!(sandbox.by_digest(&digest(&bytes)).await.is_some());
    drop((plain, packed));
    assert!(sandbox.by_digest(&digest(&bytes)).await.is_none());
}

#[tokio::test]
async fn each_wrong_kind_of_file_has_its_own_error() {
    let component = Guest::default().component();
    std::assert_matches!(refusal("").await, Error::NotWasm);
    std::assert_matches!(refusal("(component)").await, Error::NotWasm);
    std::assert_matches!(
        refusal(Guest::default().core_module()).await,
        Error::CoreModule
    );
    std::assert_matches!(refusal(component.slice(..100)).await, Error::Damaged(_));
    std::assert_matches!(
        refusal(gzip(&component)[..100].to_vec()).await,
        Error::Damaged(_)
    );
    std::assert_matches!(refusal(component.slice(..8)).await, Error::WrongWorld(_));
    std::assert_matches!(
        refusal(vec![0; MAX_COMPONENT_BYTES + 1]).await,
        Error::TooLarge
    );
}

#[tokio::test]
async fn a_giant_function_never_reaches_the_compiler() {
    let guest = Guest::applying("(drop (f64.const 0))".repeat(60_000).leak());
    std::assert_matches!(guest.load().await, Err(Error::FunctionTooLarge));
}

#[tokio::test]
async fn a_gzip_bomb_is_too_large() {
    let four_gibibytes = gzip(&vec![0; 1 << 20]).repeat(4096);
    assert!(four_gibibytes.len() < MAX_COMPONENT_BYTES);
    std::assert_matches!(refusal(four_gibibytes).await, Error::TooLarge);
}

#[tokio::test]
async fn another_series_of_the_contract_is_refused_with_both_versions() {
    let message = Guest {
        version: "9.0.0",
        ..Guest::default()
    }
    .load()
    .await
    .unwrap_err()
    .to_string();
    assert!(
        message.contains("built for keyway:plugin@9.0.0") && message.ends_with(WIT_VERSION),
        "{message}"
    );
    let patched = format!("{WIT_VERSION}9").replace(".09", ".9").leak();
    assert!(
        Guest {
            version: patched,
            ..Guest::default()
        }
        .load()
        .await
        .is_ok()
    );
}

#[tokio::test]
async fn a_trap_while_describing_is_called_so() {
    let message = Guest {
        describe: "unreachable",
        ..Guest::default()
    }
    .load()
    .await
    .unwrap_err()
    .to_string();
    assert!(
        message.starts_with("while describing itself, plugin sha256:")
            && message.contains("unreachable"),
        "{message}"
    );
}

#[tokio::test]
async fn a_name_must_be_a_label() {
    for name in ["", "../up", "Upper", "-dash", "two words", &"a".repeat(64)] {
        let description = json!({ "name": name, "version": "1", "role": "step" });
        let loaded = Guest {
            description,
            ..Guest::default()
        }
        .load()
        .await;
        assert!(matches!(loaded, Err(Error::BadDescription(_))), "{name}");
    }
}

#[tokio::test]
async fn compiled_code_is_kept_privately_reused_and_replaced_when_unusable() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("code");
    let load = async || {
        let sandbox = Sandbox::new(Some(folder.clone())).unwrap();
        sandbox.load(Guest::default().component()).await.unwrap();
        let files: Vec<_> = fs::read_dir(&folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        let [file] = files.try_into().unwrap();
        (file.metadata().unwrap().ino(), file)
    };
    let (first, file) = load().await;
    assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
    assert_eq!(load().await.0, first);

    fs::set_permissions(&file, Permissions::from_mode(0o666)).unwrap();
    assert_ne!(load().await.0, first);
    fs::write(&file, "rubbish").unwrap();
    load().await;
    assert_ne!(fs::read(&file).unwrap(), b"rubbish");
}

#[tokio::test]
async fn precompiled_code_takes_the_place_of_compiling_unless_it_is_damaged() {
    let (digest, packed) = keyway_sandbox::precompile_built_in()
        .next()
        .unwrap()
        .unwrap();
    let packed: &[u8] = packed.leak();
    // Under another plugin's digest, it shows by its name which code ran.
    let guest = Guest::default().component();
    let guest_digest: &str = keyway_sandbox::digest(&guest).leak();
    let loads_the_built_in = async |packed| {
        let (folder, precompiled) = (tempfile::tempdir().unwrap(), vec![(guest_digest, packed)]);
        let sandbox = Sandbox::with_precompiled(folder.path().into(), precompiled.leak()).unwrap();
        let plugin = sandbox.load(guest.clone()).await.unwrap();
        keyway_sandbox::built_in_digest(&plugin.description().name) == Some(digest)
    };
    assert!(loads_the_built_in(packed).await);
    assert!(!loads_the_built_in(&packed[..packed.len() / 2]).await);
}

#[test]
fn a_cache_folder_that_others_can_write_to_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    assert!(matches!(
        Sandbox::new(Some(folder.path().into())),
        Err(Error::Cache { .. })
    ));
}

#[tokio::test]
async fn every_built_in_plugin_loads_by_its_digest_and_under_its_name() {
    let sandbox = Sandbox::new(None).unwrap();
    assert_ne!(built_in_names().count(), 0);
    for name in built_in_names() {
        let path = format!(
            "{}/../../plugins/built/{name}.wasm",
            env!("CARGO_MANIFEST_DIR")
        );
        let plugin = sandbox.by_digest(&digest(&fs::read(path).unwrap())).await;
        let named = sandbox.built_in(name).await.unwrap().unwrap();
        assert!(Arc::ptr_eq(&plugin.unwrap(), &named));
        assert_eq!(named.description().name, name);
    }
    assert!(sandbox.built_in("no-such-plugin").await.is_none());
}
