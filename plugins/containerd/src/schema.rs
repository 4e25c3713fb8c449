//! Where each schema of config.toml keeps the CRI settings.
//!
//! They are worked on as one table in the shape of schema 2, and spread out when written.

use keyway_sdk::{Value, Version, json, merge};

const CRI: &str = "io.containerd.grpc.v1.cri";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";
const IMAGES: &str = "io.containerd.cri.v1.images";
/// The names under which CRI can be disabled.
pub const CRI_NAMES: [&str; 4] = ["cri", CRI, RUNTIME, IMAGES];

/// Keys that moved to the images plugin and changed their place too: schema 2's, then 3's.
const RENAMED: [(&[&str], &[&str]); 4] = [
    (&["sandbox_image"], &["pinned_images", "sandbox"]),
    (&["containerd", "snapshotter"], &["snapshotter"]),
    (
        &["containerd", "disable_snapshot_annotations"],
        &["disable_snapshot_annotations"],
    ),
    (
        &["containerd", "discard_unpacked_layers"],
        &["discard_unpacked_layers"],
    ),
];
const IMAGE_KEYS: [&str; 10] = [
    "concurrent_layer_fetch_buffer",
    "image_decryption",
    "image_pull_progress_timeout",
    "image_pull_with_sync_fs",
    "max_concurrent_downloads",
    "pinned_images",
    "registry",
    "runtime_platforms",
    "stats_collect_period",
    "use_local_image_pull",
];
const SERVER_KEYS: [&str; 6] = [
    "disable_tcp_service",
    "enable_tls_streaming",
    "stream_idle_timeout",
    "stream_server_address",
    "stream_server_port",
    "x509_key_pair_streaming",
];
/// Tables that schema 4 turned into plugins. containerd converts them if the file says 3.
const BEFORE_SCHEMA_4: [&str; 4] = ["debug", "grpc", "metrics", "ttrpc"];

/// Removes the CRI settings from a configuration in any schema, and returns them as one table.
pub fn take_cri(config: &mut Value) -> Value {
    let mut cri = json!({});
    for name in CRI_NAMES {
        let Some(mut table) = take(config, &["plugins", name]).filter(Value::is_object) else {
            continue;
        };
        for (old, new) in RENAMED {
            if let Some(value) = take(&mut table, new) {
                put(&mut table, old, value);
            }
        }
        if let Some(Value::Array(folders)) = take(&mut table, &["cni", "bin_dirs"]) {
            put(&mut table, &["cni", "bin_dir"], folders.into());
        }
        merge(&mut cri, table);
    }
    cri
}

/// Puts the CRI settings where `version` looks for them, and states the schema.
pub fn put_cri(config: &mut Value, mut cri: Value, version: &Version) {
    if let Some(folders) = take(&mut cri, &["cni", "bin_dir"]).filter(|folders| !folders.is_null())
    {
        let folders = if folders.is_array() {
            folders
        } else {
            json!([folders])
        };
        if version.at_least(2, 1) {
            put(&mut cri, &["cni", "bin_dirs"], folders);
        } else {
            put(
                &mut cri,
                &["cni", "bin_dir"],
                folders.get(0).cloned().unwrap_or_default(),
            );
        }
    }
    if !version.at_least(2, 0) {
        put(config, &["version"], 2.into());
        return put(config, &["plugins", CRI], cri);
    }
    let newest = version.at_least(2, 3)
        && BEFORE_SCHEMA_4
            .iter()
            .all(|table| config.get(table).is_none());
    put(config, &["version"], if newest { 4 } else { 3 }.into());
    let mut relocate = |from: &[&str], plugin, to: &[&str]| {
        if let Some(value) = take(&mut cri, from) {
            put(config, &[&["plugins", plugin], to].concat(), value);
        }
    };
    IMAGE_KEYS
        .iter()
        .for_each(|key| relocate(&[key], IMAGES, &[key]));
    RENAMED
        .iter()
        .for_each(|(old, new)| relocate(old, IMAGES, new));
    SERVER_KEYS
        .iter()
        .for_each(|key| relocate(&[key], CRI, &[key]));
    put(config, &["plugins", RUNTIME], cri);
}

/// Removes a value, and each table that this leaves empty.
pub fn take(table: &mut Value, path: &[&str]) -> Option<Value> {
    let (&key, rest) = path.split_first()?;
    let table = table.as_object_mut()?;
    if rest.is_empty() {
        return table.remove(key);
    }
    let inner = table.get_mut(key)?;
    let value = take(inner, rest)?;
    if inner.as_object().is_some_and(|inner| inner.is_empty()) {
        table.remove(key);
    }
    Some(value)
}

pub fn put(table: &mut Value, path: &[&str], value: Value) {
    merge(
        table,
        path.iter()
            .rev()
            .fold(value, |inner, &key| json!({ key: inner })),
    );
}
