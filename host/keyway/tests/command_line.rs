//! The built program, where no machine is needed: its only peer is a closed port on loopback.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A folder with `m.yaml`, whose hosts `a` and `b` refuse connections.
fn folder() -> TempDir {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [a, b] = listeners.map(|listener| listener.local_addr().unwrap().port());
    let manifest = format!(
        "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKCluster
metadata: {{name: shop}}
spec:
  nodes:
    auth: {{password: marker}}
    instances:
      - {{name: A, address: 127.0.0.1, internalAddress: 192.0.2.1, auth: {{port: {a}}}}}
      - {{name: b, address: 127.0.0.1, internalAddress: 192.0.2.2, auth: {{port: {b}}}, hostKey: 'SHA256:{}'}}
",
        "A".repeat(43)
    );
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("m.yaml"), manifest).unwrap();
    folder
}

fn keyway(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_keyway"));
    command
        .args(arguments.split(' '))
        .current_dir(folder)
        .stdin(Stdio::null());
    command
        .env("KEYWAY_STATE_DIR", "state")
        .env_remove("RUST_LOG");
    command
}

fn errors_of(output: &Output) -> String {
    let errors = String::from_utf8(output.stderr.clone()).unwrap();
    assert_eq!(output.status.code(), Some(1), "{errors}");
    errors
}

#[test]
fn each_failed_host_has_one_line_on_stderr_and_one_json_object() {
    let folder = folder();
    let output = keyway(
        folder.path(),
        "host check -f m.yaml --kubernetes-version 1.34.3 --output json",
    )
    .output()
    .unwrap();
    let errors = errors_of(&output);
    let objects: Vec<Value> = str::from_utf8(&output.stdout)
        .unwrap()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert_eq!(errors.lines().count(), 2, "{errors}");
    for host in ["a", "b"] {
        assert!(
            errors.contains(&format!("keyway: host {host}, step connect: ")),
            "{errors}"
        );
        let last = objects
            .iter()
            .rfind(|object| object["host"] == host)
            .unwrap();
        assert_eq!(
            [&last["event"], &last["step"], &last["reason"]],
            ["failed", "connect", "Unreachable"]
        );
        assert!(errors.contains(last["remedy"].as_str().unwrap()));
    }
}

#[test]
fn a_closed_standard_output_does_not_end_the_run() {
    let folder = folder();
    let (_, writer) = std::io::pipe().unwrap();
    let output = keyway(folder.path(), "host reset --yes -f m.yaml a")
        .stdout(writer)
        .output()
        .unwrap();
    assert!(errors_of(&output).starts_with("keyway: host a, step connect: "));
}

#[test]
fn a_reconfiguration_needs_no_version() {
    let folder = folder();
    let output = keyway(folder.path(), "host reconfigure -f m.yaml a")
        .output()
        .unwrap();
    let errors = errors_of(&output);
    assert!(errors.contains("connection refused"), "{errors}");
}

#[test]
fn mistakes_are_refused_before_any_host_is_reached() {
    let folder = folder();
    let cases = [
        ("host reset -f m.yaml", "nothing was reset"),
        ("host apply -f m.yaml", "`--kubernetes-version`"),
        (
            "host reset -y -f absent.yaml",
            "absent.yaml: cannot read it",
        ),
        (
            "host reset -y -f -",
            "standard input: there is no KKCluster",
        ),
        ("host reset -y -f m.yaml c", "no host \"c\""),
        ("host reset -y -f m.yaml --plugin m.yaml", "not WebAssembly"),
        (
            "host plan -f m.yaml --template t",
            "no KKMachineTemplate \"t\"",
        ),
    ];
    for (arguments, expected) in cases {
        let output = keyway(folder.path(), arguments).output().unwrap();
        let errors = errors_of(&output);
        assert!(
            errors.contains(expected) && errors.contains("To fix: "),
            "{arguments}: {errors}"
        );
        assert!(output.stdout.is_empty(), "{arguments}");
    }
}

#[test]
fn generate_notices_a_file_that_has_drifted() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("docs")).unwrap();
    for page in ["docs/api.md", "docs/command-line.md", "docs/k3s-api.md"] {
        fs::copy(
            Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("../..")
                .join(page),
            root.path().join(page),
        )
        .unwrap();
    }
    for arguments in ["generate .", "generate . --check"] {
        assert!(keyway(root.path(), arguments).status().unwrap().success());
    }
    fs::write(root.path().join("crds/kkhosts.yaml"), "edited").unwrap();
    let output = keyway(root.path(), "generate . --check").output().unwrap();
    assert!(errors_of(&output).contains("out of date: ./crds/kkhosts.yaml. "));
}
