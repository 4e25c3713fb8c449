//! A cluster made from the shipped template.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use keyway_lab::{Host, Lab, Run, Workload, condition, wait_for};
use serde_json::{Value, json};

use crate::{checkout, component_configs, kk_cluster, list, merge, version};

const TIMEOUT: Duration = Duration::from_secs(300);
/// Takes more documents for the configuration of `kubeadm init`, in either bootstrap format.
const APPEND_TO_INIT: &str = "for file in /run/kubeadm/kubeadm.yaml /etc/kubeadm.yml; do \
    if grep -qs InitConfiguration $file; then printf '\\n%s\\n' \"$@\" >>$file; fi; done";

pub struct Cluster<'a> {
    lab: &'a Lab,
    name: String,
    pub objects: Vec<Value>,
}

impl<'a> Cluster<'a> {
    /// Fills in the template, and points it at the lab's mirror and registry.
    /// The first of the `instances` is the control plane.
    pub fn from_template(
        lab: &'a Lab,
        name: &str,
        instances: &[Value],
        workers: usize,
    ) -> Result<Self> {
        let yaml = lab
            .management()?
            .clusterctl()
            .args(["generate", "yaml", "--from"])
            .arg(checkout("deploy/templates/cluster-template-single.yaml"))
            .env("CLUSTER_NAME", name)
            .env("KUBERNETES_VERSION", version())
            .env("WORKER_MACHINE_COUNT", workers.to_string())
            .env(
                "CONTROL_PLANE_ENDPOINT_IP",
                instances
                    .first()
                    .and_then(|first| first["address"].as_str())
                    .unwrap_or_default(),
            )
            .env("INSTANCES", json!(instances).to_string())
            .run()?;
        let mut cluster = Self {
            lab,
            name: name.into(),
            objects: serde_saphyr::from_multiple(&yaml)?,
        };
        let of_lab = &kk_cluster(lab, name, instances)?["spec"];
        cluster.set("KKCluster", &json!({"component": of_lab["component"], "registry": of_lab["registry"], "plugins": of_lab["plugins"]}));
        let [proxy, kubelet] = component_configs();
        let kubeadm = json!({
            "clusterConfiguration": {"imageRepository": lab.registry()?.address()},
            "preKubeadmCommands": [format!("set -- --- '{proxy}' --- '{kubelet}'; {APPEND_TO_INIT}")],
        });
        cluster.set(
            "KubeadmControlPlane",
            &json!({"kubeadmConfigSpec": kubeadm}),
        );
        Ok(cluster)
    }

    /// Merges a patch into the spec of each object of a kind.
    pub fn set(&mut self, kind: &str, patch: &Value) {
        for object in self
            .objects
            .iter_mut()
            .filter(|object| object["kind"] == kind)
        {
            merge(&mut object["spec"], patch);
        }
    }

    pub fn apply(&self) -> Result<()> {
        self.lab.management()?.apply(&list(&self.objects))
    }

    /// The `--selector` option for this cluster's objects.
    pub fn selector(&self) -> String {
        format!("--selector=cluster.x-k8s.io/cluster-name={}", self.name)
    }

    /// Watches until `count` Machines are Running, and tells each new phase of one.
    pub fn wait_until_running(
        &self,
        count: usize,
        mut on_phase: impl FnMut(&str, &str),
    ) -> Result<()> {
        let management = self.lab.management()?;
        let mut watch = management
            .command()
            .args([
                "get",
                "machines",
                "--watch",
                &self.selector(),
                &format!("--request-timeout={}s", TIMEOUT.as_secs()),
            ])
            .arg(r#"--output=jsonpath={.metadata.name} {.status.phase}{"\n"}"#)
            .stdout(Stdio::piped())
            .spawn()?;
        let mut phases = BTreeMap::new();
        let mut lines = BufReader::new(watch.stdout.take().context("kubectl has no output")?)
            .lines()
            .map_while(Result::ok);
        let reached = lines.any(|line| {
            let Some((name, phase)) = line.trim().split_once(' ') else {
                return false;
            };
            if phases.insert(name.to_owned(), phase.to_owned()).as_deref() != Some(phase) {
                on_phase(name, phase);
            }
            phases.values().filter(|phase| *phase == "Running").count() == count
        });
        watch.kill()?;
        watch.wait()?;
        if !reached {
            bail!(
                "the Machines did not come up: {phases:?}\n{}",
                self.troubles()?
            );
        }
        Ok(())
    }

    /// Gives these hosts a pod network, and waits until they are the cluster's Nodes, all Ready.
    pub fn make_ready(&self, hosts: &[Host]) -> Result<Workload> {
        let workload = self.lab.management()?.workload(&self.name)?;
        workload.install_network(hosts)?;
        wait_for("the Nodes to be Ready", TIMEOUT, || {
            let nodes = workload.list("nodes")?;
            let ready = nodes
                .iter()
                .filter(|node| condition(node, "Ready")["status"] == "True")
                .count();
            ensure!(
                ready == hosts.len() && nodes.len() == ready,
                "{ready} of {} are",
                nodes.len()
            );
            Ok(())
        })?;
        Ok(workload)
    }

    pub fn scale_workers(&self, replicas: usize) -> Result<()> {
        let deployment = format!("machinedeployment/{}-workers", self.name);
        self.lab
            .management()?
            .kubectl(&["scale", &deployment, &format!("--replicas={replicas}")])
            .map(drop)
    }

    /// Deletes the Cluster, and waits until it is gone.
    pub fn delete(&self) -> Result<()> {
        let timeout = format!("--timeout={}s", TIMEOUT.as_secs());
        let deleted = self
            .lab
            .management()?
            .kubectl(&["delete", "cluster", &self.name, &timeout]);
        deleted
            .map(drop)
            .with_context(|| self.troubles().unwrap_or_default())
    }

    /// What the KKMachines say of themselves.
    fn troubles(&self) -> Result<String> {
        let machines = self
            .lab
            .management()?
            .list(&format!("kkmachines {}", self.selector()))?;
        Ok(machines
            .iter()
            .map(|machine| {
                format!(
                    "{}: {}\n",
                    machine["metadata"]["name"],
                    condition(machine, "Ready")
                )
            })
            .collect())
    }
}
