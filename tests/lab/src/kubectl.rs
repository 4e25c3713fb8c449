//! kubectl, for one cluster in a lab.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::parts::{self, KUBERNETES};
use crate::run::Run;
use crate::site::Site;
use crate::wait::wait_for;

const SERVING_TIMEOUT: Duration = Duration::from_secs(120);

/// Talks to one cluster, as its administrator.
#[derive(Clone, Debug)]
pub struct Kubectl {
    pub(crate) site: Site,
    program: PathBuf,
    kubeconfig: PathBuf,
}

impl Kubectl {
    pub(crate) fn new(site: &Site, kubeconfig: PathBuf) -> Result<Self> {
        let program = parts::kubernetes(KUBERNETES)?.join("kubectl");
        Ok(Self {
            site: site.clone(),
            program,
            kubeconfig,
        })
    }

    /// The kubeconfig file. It works only inside the lab's network.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A program in the lab's network, with `KUBECONFIG` set for this cluster.
    pub fn client(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.site.network.command(program.as_ref());
        command.env("KUBECONFIG", &self.kubeconfig);
        command.env("KUBECACHEDIR", self.kubeconfig.with_extension("cache"));
        command
    }

    /// kubectl itself, for uses that the other methods do not cover.
    pub fn command(&self) -> Command {
        self.client(&self.program)
    }

    /// Runs kubectl, and returns its output.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.command().args(arguments).run()
    }

    /// Applies YAML or JSON manifests, server-side.
    pub fn apply(&self, manifests: &str) -> Result<()> {
        let arguments = [
            "apply",
            "--server-side",
            "--force-conflicts",
            "--filename=-",
        ];
        self.command()
            .args(arguments)
            .run_with(manifests.as_bytes())
            .map(drop)
    }

    /// Merges a patch into what these words name, such as `cluster/demo --subresource=status`.
    pub fn patch(&self, what: &str, patch: &Value) -> Result<()> {
        self.command()
            .args(["patch", "--type=merge", "--patch", &patch.to_string()])
            .args(what.split_whitespace())
            .run()
            .map(drop)
    }

    /// What `kubectl get` finds for these words, such as `cluster/demo` or `pods -n kube-system`.
    pub fn get(&self, what: &str) -> Result<Value> {
        let json = self
            .command()
            .args(["get", "--output=json"])
            .args(what.split_whitespace())
            .run_with(&[])?;
        Ok(serde_json::from_slice(&json)?)
    }

    /// Like `get`, for a list: its items.
    pub fn list(&self, what: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(what)?["items"].take())?)
    }

    /// Waits until kubectl can use the kinds of these CRDs, given as `--output=name` prints them.
    /// That is later than their condition `Established`.
    pub fn wait_until_served(&self, crds: &str) -> Result<()> {
        let kinds = Vec::from_iter(crds.lines().filter_map(|name| name.rsplit('/').next()));
        wait_for("the CRDs to be served", SERVING_TIMEOUT, || {
            self.get(&kinds.join(",")).map(drop)
        })
    }

    /// Gets `what` until `is_done` holds for it. After `timeout` it fails with the last state.
    pub fn wait_for(
        &self,
        what: &str,
        timeout: Duration,
        mut is_done: impl FnMut(&Value) -> bool,
    ) -> Result<Value> {
        wait_for(what, timeout, || {
            let object = self.get(what)?;
            ensure!(is_done(&object), "its last state was {object:#}");
            Ok(object)
        })
    }
}

/// An object's condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let conditions = object["status"]["conditions"].as_array();
    conditions
        .and_then(|all| all.iter().find(|condition| condition["type"] == kind))
        .unwrap_or(&Value::Null)
}
