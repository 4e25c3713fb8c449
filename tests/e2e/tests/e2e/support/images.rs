//! Private registries, and the least pod that a runtime can start.

use std::fs;

use anyhow::{Context, Result};
use keyway_lab::{Access, Host, Registry};
use serde_json::{Value, json};

/// It needs escaping in a shell, in JSON and in TOML.
pub const PASSWORD: &str = r#"it's a "Qu0ted" \ $word`"#;
pub const LOGIN: Access = Access::Login {
    user: "puller",
    password: PASSWORD,
};
const SANDBOX: &str = r#"{"metadata": {"name": "probe", "namespace": "lab", "uid": "1"},
    "linux": {"cgroup_parent": "system.slice", "security_context": {"namespace_options": {"network": 2}}}}"#;

/// The PEM text of a registry's authority.
pub fn ca(registry: &Registry) -> Result<String> {
    let file = registry.ca_certificate().context("it has no TLS")?;
    Ok(fs::read_to_string(file)?)
}

/// A KKCluster's `registry` for one with TLS and a login.
pub fn with_password(registry: &Registry, password: &str) -> Result<Value> {
    let auth = json!({"username": "puller", "password": password, "ca": ca(registry)?});
    Ok(json!({"privateRegistry": registry.address(), "auth": auth}))
}

/// Starts a pod with no containers on the host's own network, and gives its ID.
pub fn start_sandbox(host: &Host) -> Result<String> {
    host.write("/run/sandbox.json", SANDBOX)?;
    host.sh("crictl --timeout 120s runp /run/sandbox.json; rm /run/sandbox.json")
}
