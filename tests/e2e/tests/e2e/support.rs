//! What several scenarios need.

pub mod images;
pub mod machines;
pub mod packages;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use keyway_e2e::{
    bare_cluster, bare_machine, checkout, component_configs, list, secret, serve_light_files,
    version,
};
use keyway_lab::{Host, Lab, Registry, Snapshot, condition, in_parallel, wait_for};
use serde_json::{Value, json};

pub const TIMEOUT: Duration = Duration::from_secs(180);
/// Bootstrap data that only leaves a trace.
pub const TOUCH: &str = "#cloud-config\nruncmd:\n- echo ran >>/run/bootstrapped\n";

/// A real cluster needs the cores of a small machine to itself.
pub fn alone() -> MutexGuard<'static, ()> {
    static HEAVY: Mutex<()> = Mutex::new(());
    HEAVY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A lab whose mirror has light files, for tests that run none of a node's programs.
pub fn light_lab() -> Result<Lab> {
    let lab = Lab::new()?;
    serve_light_files(&lab)?;
    Ok(lab)
}

/// Hosts as they were before Keyway came.
pub struct Before(Vec<(Host, Snapshot)>);

impl Before {
    pub fn take(hosts: &[Host]) -> Result<Self> {
        in_parallel(hosts, |host| Ok((host.clone(), host.snapshot()?))).map(Self)
    }

    /// For a host that has been reinstalled.
    pub fn retake(&mut self, host: &Host) -> Result<()> {
        self.0.retain(|(known, _)| known.name() != host.name());
        self.0.push((host.clone(), host.snapshot()?));
        Ok(())
    }

    pub fn assert_restored(&self, host: &Host) -> Result<()> {
        self.assert_restored_but(host, &[])
    }

    /// Leaves out the files at or under `paths`.
    pub fn assert_restored_but(&self, host: &Host, paths: &[&str]) -> Result<()> {
        let (_, before) = self
            .0
            .iter()
            .find(|(known, _)| known.name() == host.name())
            .unwrap();
        // The kernel takes a moment to remove the links of a network namespace that has gone.
        wait_for("the host to be as it was", Duration::from_secs(60), || {
            let diff = before.diff(&host.snapshot()?).without(paths);
            ensure!(diff.is_empty(), "{} differs:\n{diff}", host.name());
            Ok(())
        })
    }

    pub fn assert_all_restored(&self) -> Result<()> {
        self.0
            .iter()
            .try_for_each(|(host, _)| self.assert_restored(host))
    }
}

/// Applies a KKCluster and a Cluster that has no control plane, for Machines that bring their own data.
pub fn apply_cluster(lab: &Lab, kk_cluster: &Value) -> Result<()> {
    lab.management()?
        .apply(&list(&bare_cluster(kk_cluster.clone())))
}

/// Applies a worker Machine, its KKMachine and its bootstrap data, all of one name.
pub fn apply_machine(
    lab: &Lab,
    cluster: &str,
    name: &str,
    patch: &Value,
    data: &str,
) -> Result<()> {
    let mut spec = json!({"roles": ["worker"]});
    keyway_e2e::merge(&mut spec, patch);
    let mut objects = vec![secret(name, json!({"value": data}))];
    objects.extend(bare_machine(cluster, name, spec, name));
    lab.management()?.apply(&list(&objects))
}

pub fn wait_until_provisioned(lab: &Lab, machine: &str) -> Result<Value> {
    let is_provisioned =
        |machine: &Value| machine["status"]["initialization"]["provisioned"] == true;
    lab.management()?
        .wait_for(&format!("kkmachine/{machine}"), TIMEOUT, is_provisioned)
}

pub fn delete_machine(lab: &Lab, machine: &str) -> Result<()> {
    lab.management()?
        .kubectl(&["delete", "machine", machine, "--timeout=180s"])
        .map(drop)
}

/// Waits until a KKMachine's Ready condition and one of its Events each have all of `words`.
pub fn wait_for_complaint(lab: &Lab, machine: &str, words: &[&str]) -> Result<()> {
    let management = lab.management()?;
    let says_it = |text: &Value| {
        words
            .iter()
            .all(|word| text.as_str().is_some_and(|text| text.contains(word)))
    };
    wait_for(&format!("{machine} to report {words:?}"), TIMEOUT, || {
        let object = management.get(&format!("kkmachine/{machine}"))?;
        let ready = condition(&object, "Ready");
        ensure!(
            ready["status"] == "False" && says_it(&ready["message"]),
            "its condition is {ready}"
        );
        let events = management.list(&format!(
            "events --field-selector=involvedObject.kind=KKMachine,involvedObject.name={machine}"
        ))?;
        ensure!(
            events
                .iter()
                .any(|event| event["type"] == "Warning" && says_it(&event["message"])),
            "no Event says so"
        );
        Ok(())
    })
}

/// Adds a user who logs in by password and needs it for sudo.
pub fn add_sudo_user(host: &Host, user: &str, password: &str) -> Result<()> {
    host.write("/root/login", format!("{user}:{password}\n"))?;
    host.sh(&format!(
        "useradd -m -G sudo {user}; chpasswd </root/login; rm /root/login"
    ))
    .map(drop)
}

/// Puts a script ahead of a real program.
pub fn stub(host: &Host, program: &str, script: &str) -> Result<()> {
    let path = format!("/usr/local/sbin/{program}");
    host.write(&path, format!("#!/bin/sh\n{script}\n"))?;
    host.sh(&format!("chmod +x {path}")).map(drop)
}

/// Makes a host look like another machine at the same address.
pub fn replace_host_keys(host: &Host) -> Result<()> {
    host.sh("rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh")
        .map(drop)
}

/// The file of an example plugin, which `cargo xtask` builds before the tests.
pub fn example(name: &str) -> String {
    let file = checkout(&format!("plugins/target/components/{name}.wasm"));
    file.display().to_string()
}

/// The full name of busybox in a registry.
pub fn busybox(registry: &Registry) -> String {
    format!("{}/busybox:latest", registry.address())
}

/// Bootstrap data that names no CRI socket, so kubeadm has to find it.
pub fn kubeadm_init(registry: &Registry) -> String {
    let cluster = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": version(),
        "imageRepository": registry.address(),
        "networking": {"podSubnet": "10.244.0.0/16"},
    });
    let [proxy, kubelet] = component_configs();
    let data = json!({
        "write_files": [{"path": "/run/kubeadm.yaml", "content": format!("{cluster}\n---\n{proxy}\n---\n{kubelet}\n")}],
        "runcmd": ["kubeadm init --config /run/kubeadm.yaml"],
    });
    format!("#cloud-config\n{data}\n")
}
