//! A lab with a controller and a cluster, and the plugins to swap in.

use std::fs;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use keyway_e2e::{Controller, install_api, instance, kk_cluster, program};
use keyway_lab::{Host, Lab, Run, condition, wait_for};
use serde_json::{Value, json};

use crate::author::project::Project;
use crate::support::{self, Before, TIMEOUT, TOUCH, light_lab};

pub const CLUSTER: &str = "swap";
pub const CONFIG_MAP: &str = "configmap/keyway-plugin-containerd -n keyway-system";
pub const ERROR: &str = "keyway.cluster.x-k8s.io/error";

/// The built-in runtime plugin after `new --from`, an edit, `build` and `pack`.
pub struct Changed {
    component: Vec<u8>,
    pub manifest: String,
}

pub static CHANGED: LazyLock<Changed> = LazyLock::new(|| change().unwrap());

fn change() -> Result<Changed> {
    let project = Project::new(&["containerd", "--from", "containerd"])?;
    let code = fs::read_to_string(project.path("src/lib.rs"))?;
    fs::write(
        project.path("src/lib.rs"),
        code.replace("keyway_sdk::export!(Containerd);", "mod changed;"),
    )?;
    fs::write(
        project.path("src/changed.rs"),
        include_str!("../../../fixtures/changed.rs"),
    )?;
    Ok(Changed {
        component: fs::read(project.build()?)?,
        manifest: project.keyway(&["pack"])?.run()?,
    })
}

/// An edition of fixtures/changed.rs.
pub fn edition(digit: u8) -> Vec<u8> {
    replaced(
        &CHANGED.component,
        "changed-edition-1",
        &format!("changed-edition-{digit}"),
    )
}

pub fn replaced(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut copy = bytes.to_vec();
    let places = bytes
        .windows(old.len())
        .enumerate()
        .filter(|(_, window)| *window == old.as_bytes());
    let count = places
        .map(|(at, _)| copy[at..at + old.len()].copy_from_slice(new.as_bytes()))
        .count();
    assert!(count > 0, "{old} is not there");
    copy
}

pub fn digest(component: &[u8]) -> String {
    format!("sha256:{}", keyway_lab::sha256(component).unwrap())
}

/// A labelled ConfigMap with the component as it is, not gzipped.
pub fn config_map(namespace: &str, name: &str, component: &[u8]) -> String {
    let labels = json!({"keyway.cluster.x-k8s.io/plugin": name});
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": format!("keyway-plugin-{name}"), "namespace": namespace, "labels": labels},
        "binaryData": {"plugin.wasm": BASE64_STANDARD.encode(component)},
    })
    .to_string()
}

/// The edition that has installed a host, or nothing for the built-in plugin.
pub fn installed_by(host: &Host) -> Result<String> {
    host.sh(
        "systemctl is-active --quiet containerd; cat /etc/containerd/edition 2>/dev/null || true",
    )
}

/// The edition that has reset a host, likewise.
pub fn reset_by(host: &Host) -> Result<String> {
    host.sh("ls /var/log | sed -n 's/^reset-by-//p'")
}

pub struct Stage {
    pub controller: Controller,
    /// Machines take them in this order.
    pub hosts: Vec<Host>,
    pub before: Before,
    pub lab: Lab,
}

impl Stage {
    pub fn new(hosts: &[&str], arguments: &[&str]) -> Result<Self> {
        let lab = light_lab()?;
        let hosts = lab.hosts(hosts)?;
        let before = Before::take(&hosts)?;
        install_api(&lab)?;
        let controller = Controller::start(&lab, arguments, "info")?;
        let instances: Vec<Value> = hosts.iter().map(instance).collect();
        let mut cluster = kk_cluster(&lab, CLUSTER, &instances)?;
        // Not a host's address, which workers would leave to a control plane.
        cluster["spec"]["controlPlaneLoadBalancer"]["host"] = "10.77.0.1".into();
        support::apply_cluster(&lab, &cluster)?;
        Ok(Self {
            controller,
            hosts,
            before,
            lab,
        })
    }

    /// Kills the controller, and starts one that has an empty state folder.
    pub fn restart(&mut self) -> Result<()> {
        self.controller.process.kill()?;
        fs::remove_dir_all(self.lab.dir().join("controller"))?;
        self.controller = Controller::start(&self.lab, &[], "info")?;
        Ok(())
    }

    /// Puts a component in the place of a plugin, for all clusters.
    pub fn supply(&self, name: &str, component: &[u8]) -> Result<()> {
        self.lab
            .management()?
            .apply(&config_map("keyway-system", name, component))
    }

    pub fn withdraw(&self) -> Result<()> {
        self.lab
            .management()?
            .command()
            .arg("delete")
            .args(CONFIG_MAP.split(' '))
            .run()?;
        self.wait_until_resolved("source", "built-in")
    }

    /// Waits until a field of the runtime plugin's entry in the cluster's status has a value.
    pub fn wait_until_resolved(&self, field: &str, value: &str) -> Result<()> {
        wait_for("the plugin to resolve", TIMEOUT, || {
            let (status, ready) = self.status("containerd")?;
            ensure!(
                status[field] == value && ready["status"] == "True",
                "{status} {ready}"
            );
            Ok(())
        })
    }

    /// A plugin's entry in the cluster's status, and the condition of them all.
    pub fn status(&self, name: &str) -> Result<(Value, Value)> {
        let cluster = self
            .lab
            .management()?
            .get(&format!("kkcluster/{CLUSTER}"))?;
        let mut entries = cluster["status"]["plugins"]
            .as_array()
            .into_iter()
            .flatten();
        let entry = entries.find(|entry| entry["name"] == name).cloned();
        Ok((
            entry.unwrap_or_default(),
            condition(&cluster, "PluginsReady").clone(),
        ))
    }

    pub fn add_machine(&self, name: &str, patch: &Value) -> Result<()> {
        support::apply_machine(&self.lab, CLUSTER, name, patch, TOUCH)
    }

    pub fn provision(&self, name: &str) -> Result<()> {
        self.add_machine(name, &json!({}))?;
        support::wait_until_provisioned(&self.lab, name).map(drop)
    }

    /// `keyway`, with a kubeconfig and nothing else.
    pub fn keyway(&self, arguments: &[&str]) -> Result<std::process::Command> {
        let mut command = self.lab.management()?.client(program("keyway")?);
        command
            .args(arguments)
            .env("HOME", self.lab.dir().join("nowhere"));
        Ok(command)
    }
}
