//! What a plugin is told in each call.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Request;

/// The argument of each export but `describe`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Context {
    pub request: Request,
    /// This plugin's own settings: an object that fits its schema.
    pub settings: Value,
    pub facts: Facts,
    pub progress: Progress,
    /// The plugins' exports, by role, or by name for a step. During `resolve` it holds those
    /// resolved so far, in the order distribution, runtime, os, steps, repository.
    pub exports: BTreeMap<String, Value>,
    /// The ids of artifacts that are OCI image archives, for the runtime to import.
    pub image_archives: Vec<String>,
    /// No repository plugin suits the machine, so exported packages will not be installed.
    pub lacks_repository: bool,
    /// How often this call has been repeated because the plugin said `again`. At first zero.
    pub round: u32,
    /// The files and links that this plugin was the last to place or remove, by their real paths.
    pub own_files: Vec<String>,
}

/// How far Keyway had come with this machine when it connected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// The machine has our ledger, so it has passed the checks once.
    pub claimed: bool,
    /// The bootstrap data has been started, or the node has been adopted.
    pub bootstrapped: bool,
    /// Something else installed the node, and Keyway has taken it over.
    pub adopted: bool,
    /// What Keyway has come for this time.
    pub task: Task,
}

/// Tells apart the calls that share an export.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// `apply` names what of a running node is to go at reset, and changes nothing.
    Adopt,
    /// `upgrade` moves a running node to other versions.
    Upgrade,
    /// `upgrade` changes only the registry, the proxy and the secrets, and restarts no pod.
    Reconfigure,
    /// Making a node, or undoing that.
    #[default]
    #[serde(other)]
    Install,
}

/// What Keyway saw on the machine when it connected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Facts {
    pub hostname: String,
    pub machine_id: String,
    /// In Go's terms: `amd64`, `arm64`. An unknown one is as `uname -m` gives it.
    pub arch: String,
    /// As `uname -m` gives it.
    pub machine: String,
    /// As `uname -r` gives it.
    pub kernel: String,
    pub os_release: BTreeMap<String, String>,
    pub cpus: u32,
    pub memory_bytes: u64,
    /// Free space below /var/lib.
    pub free_disk_bytes: u64,
    /// 1 (hybrid too) or 2.
    pub cgroup_version: u8,
    pub selinux: bool,
    /// The IP addresses of all interfaces.
    pub addresses: Vec<String>,
    /// Whether there is a default route for IPv4.
    pub has_default_route: bool,
    /// TCP ports that something listens on.
    pub listening_ports: Vec<u16>,
    /// The machine's clock less Keyway's.
    pub clock_offset_seconds: i64,
    /// Paths that the ledger lists as placed by Keyway.
    pub managed_paths: Vec<String>,
}
