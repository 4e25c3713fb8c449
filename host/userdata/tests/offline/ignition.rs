use std::fs;

use keyway_userdata::Error;
use ring::digest;
use serde_json::{Value, json};

use crate::common::{Site, compile, compile_with, data_url, gzip, machine};
use crate::{Folder, refused, stderr};

fn config(version: &str, storage: Value) -> Value {
    json!({ "ignition": { "version": version }, "storage": storage })
}

/// A file in the folder, owned by whoever runs the tests.
fn file(folder: &Folder, name: &str, mut rest: Value) -> Value {
    rest["path"] = json!(folder.path(name));
    rest["user"] = json!({ "id": folder.fill("UID").parse::<u32>().unwrap() });
    rest["group"] = json!({ "id": folder.fill("GID").parse::<u32>().unwrap() });
    rest
}

fn inline(text: &str) -> Value {
    json!({ "contents": { "source": format!("data:,{text}") } })
}

#[test]
fn version_2_overwrites_and_appends() {
    let folder = Folder::new();
    fs::write(folder.path("a"), "old").unwrap();
    let first = json!({ "filesystem": "root", "contents": { "source": "data:,1+1%20%0A", "verification": {} } });
    let second = json!({ "append": true, "mode": 384, "contents": { "source": "data:,2" } });
    let files = [first, second].map(|rest| file(&folder, "a", rest));
    folder.succeed(&config("2.3.0", json!({ "files": files })).to_string());
    assert_eq!(
        (folder.text("a").as_str(), folder.mode("a")),
        ("1+1 \n2", 0o600)
    );
}

#[test]
fn version_3_changes_nothing_if_a_file_is_in_the_way() {
    let folder = Folder::new();
    fs::write(folder.path("b"), "old").unwrap();
    let files = ["a", "b"].map(|name| file(&folder, name, inline("new")));
    let mut config = config("3.4.0", json!({ "files": files }));
    assert!(stderr(&folder.run(&config.to_string())).contains("b exists on the machine"));
    assert!(!folder.path("a").exists());

    config["storage"]["files"][1]["overwrite"] = true.into();
    folder.succeed(&config.to_string());
    assert_eq!(folder.text("b"), "new");
}

#[test]
fn folders_come_before_their_files_and_links_point_where_they_should() {
    let folder = Folder::new();
    let storage = json!({
        "links": [
            { "path": "@/hard", "target": "@/d/f", "hard": true },
            { "path": "@/soft", "target": "d/f" },
        ],
        "files": [file(&folder, "d/f", json!({ "append": [{ "source": "data:,a" }, { "source": "data:,b" }] }))],
        "directories": [{ "path": "@/d", "mode": 448 }],
    });
    folder.succeed(&config("3.0.0", storage).to_string());
    assert_eq!((folder.mode("d"), folder.mode("d/f")), (0o700, 0o644));
    assert_eq!([folder.text("hard"), folder.text("soft")], ["ab", "ab"]);
    assert!(folder.path("soft").is_symlink() && !folder.path("hard").is_symlink());
}

#[test]
fn what_commands_move_to_tmp_is_removed_even_if_they_never_get_there() {
    let folder = Folder::new();
    let name = format!("{}.yml", folder.0.path().file_name().unwrap().display());
    let script = data_url(format!(
        "false\nmv {} /tmp/\n",
        folder.path(&name).display()
    ));
    let files = [
        file(&folder, &name, inline("token")),
        file(
            &folder,
            "join.sh",
            json!({ "contents": { "source": script } }),
        ),
    ];
    folder.succeed(&config("2.3.0", json!({ "files": files })).to_string());
    assert!(folder.path("join.sh").exists() && !folder.path(&name).exists());
}

#[test]
fn a_merged_child_wins_field_by_field() {
    let folder = Folder::new();
    let mut parents = file(&folder, "a", inline("parent"));
    parents["mode"] = 384.into();
    let mut parent = config(
        "3.3.0",
        json!({ "files": [parents, file(&folder, "b", inline("b"))] }),
    );
    let child = json!({
        "files": [file(&folder, "a", inline("child"))],
        "links": [{ "path": folder.path("b"), "target": "a" }],
    });
    let child = data_url(gzip(config("3.0.0", child).to_string()));
    parent["ignition"]["config"] = json!({ "merge": [{ "source": child, "compression": "gzip" }] });
    folder.succeed(&parent.to_string());
    assert_eq!(
        (folder.text("b").as_str(), folder.mode("a")),
        ("child", 0o600)
    );
}

#[test]
fn a_replacement_is_fetched_and_its_hash_covers_the_unpacked_bytes() {
    let real = config("3.1.0", json!({ "directories": [{ "path": "/real" }] })).to_string();
    let site = Site([("s3://bucket/real", gzip(&real))].into());
    let with_hash_of = |bytes: &[u8]| {
        let hash = format!(
            "sha512-{}",
            hex::encode(digest::digest(&digest::SHA512, bytes))
        );
        let mut shell = config("2.3.0", json!({ "directories": [{ "path": "/replaced" }] }));
        shell["ignition"]["config"] = json!({ "replace": {
            "source": "s3://bucket/real", "compression": "gzip", "verification": { "hash": hash },
        }});
        compile_with(shell.to_string(), &site)
    };
    assert_eq!(with_hash_of(real.as_bytes()).unwrap().folders, ["/real"]);
    let error = with_hash_of(b"other").unwrap_err();
    assert!(matches!(error, Error::HashMismatch { .. }) && !error.is_transient());
}

#[test]
fn a_failed_download_is_transient_and_shows_no_credentials() {
    let contents = json!({
        "source": "https://me:hush1@example.test/f?signature=hush2",
        "httpHeaders": [{ "name": "Authorization", "value": "hush3" }],
    });
    let config = config(
        "3.1.0",
        json!({ "files": [{ "path": "/a", "contents": contents }] }),
    );
    let error = compile(config.to_string()).unwrap_err();
    let message = error.to_string();
    assert!(
        error.is_transient() && !message.contains("hush"),
        "{message}"
    );
    assert!(message.contains("storage.files[0].contents") && message.contains("example.test/f"));
}

#[test]
fn all_that_cannot_be_done_is_refused_before_any_download() {
    let mut config = config(
        "3.3.0",
        json!({
            "disks": [{ "device": "/dev/sdb" }],
            "filesystems": [{ "device": "/dev/sdb" }],
            "luks": [],
            "files": [
                { "path": "/a", "contents": { "source": "https://example.test/missing" } },
                { "path": "/a", "contents": { "source": "file:///etc/shadow" } },
            ],
        }),
    );
    config["kernelArguments"] = json!({ "shouldExist": ["quiet"] });
    config["passwd"] = json!({ "users": [{ "name": "old", "shouldExist": false }] });
    config["systemd"] = json!({ "units": [{ "name": "../x.service" }, { "name": "x" }] });
    let expected = [
        "kernelArguments",
        "passwd.users[0].shouldExist",
        "storage.disks",
        "storage.files[1]",
        "storage.files[1].contents.source",
        "storage.filesystems",
        "systemd.units[0].name",
        "systemd.units[1].name",
    ];
    assert_eq!(refused(config.to_string()), expected);
    assert_eq!(
        refused(r#"{"ignition": {"version": "4.0.0"}}"#),
        ["ignition.version"]
    );
}

#[test]
fn only_units_that_a_boot_would_start_are_started_and_ntpd_means_any_client() {
    let wanted_by = |target| format!("[Install]\nWantedBy={target}.target\n");
    let mut config = config(
        "2.3.0",
        json!({ "files": [
            { "path": "/etc/ntp.conf", "contents": { "source": "data:,server%20time.example%0A" } },
        ]}),
    );
    config["systemd"] = json!({ "units": [
        { "name": "boot.service", "enabled": true, "contents": wanted_by("multi-user") },
        { "name": "halt.service", "enabled": true, "contents": wanted_by("shutdown") },
        { "name": "idle.service", "contents": wanted_by("multi-user") },
        { "name": "ntpd.service", "enabled": true },
    ]});
    let summary = compile(config.to_string()).unwrap().summary;
    assert!(summary.ends_with(&[
        "set up NTP (time.example)".into(),
        "start boot.service".into()
    ]));
}

#[test]
fn compiling_can_be_spawned_on_any_thread() {
    let (machine, site) = (machine(), Site::default());
    let future = keyway_userdata::compile(b"#!/bin/sh", &machine, &site);
    let result = std::thread::scope(|s| s.spawn(|| futures::executor::block_on(future)).join());
    assert_eq!(
        result.unwrap().unwrap().summary,
        ["run the script (9 bytes)"]
    );
}
