//! What the controller does for Machines that it has provisioned. Times include a `kubectl`.
//!
//! The hosts have stand-ins for their programs, and their Nodes are objects in the management
//! cluster. So an upgrade takes Keyway's time and none of kubeadm's.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use keyway_e2e::{Cli, Cluster, Controller, install_api, instance, list, program, secret};
use keyway_lab::{Host, Lab, Management, Process, Run, condition, sha256};
use serde_json::{Value, json};

use super::commands::{ensure_registry_mirror, ensure_upgraded, registry_mirror};
use super::cost::Cost;
use super::ground::{Ground, NEXT, TIMEOUT, ensure_bare, ensure_prepared, keyway, remove};
use super::plugins::padded;
use super::table::Table;
use super::watch::Watch;
use crate::cluster::scripted;

const UPGRADE: &str = "kkcluster.infrastructure.cluster.x-k8s.io/in-place-upgrade-version";
/// A Node that is silent for 50 s is no longer Ready.
const HEARTBEAT: Duration = Duration::from_secs(30);
/// Of the bootstrap data's output, for each host of the cluster.
const LINES: usize = 3000;

struct Scene<'a> {
    lab: &'a Lab,
    management: &'a Management,
    controller: &'a Process,
    cluster: Cluster<'a>,
    name: String,
    hosts: &'a [Host],
}

pub fn run(ground: &Ground, table: &mut Table) -> Result<()> {
    let lab = ground.lab();
    install_api(lab)?;
    for (size, hosts) in ground.sizes() {
        remove(lab, "controller")?;
        let controller = Controller::start(lab, &[], "info")?;
        let scene = Scene::new(lab, &controller.process, hosts)?;
        table.add(
            "controller: new Machines, cold cache",
            size,
            scene.provision()?,
        );
        let upgrade = "controller: an upgrade in place, without kubeadm's part";
        table.add(upgrade, size, scene.upgrade()?);
        table.add(
            "controller: a new registry mirror",
            size,
            scene.reconfigure()?,
        );
        table.add("controller: a swap of a plugin", size, scene.swap()?);
        table.add("`plugin list`", size, scene.list_plugins()?);
        table.add("`logs`", &format!("{} lines", scene.lines()), scene.logs()?);
        table.add("controller: deletion of Machines", size, scene.delete()?);
    }
    Ok(())
}

impl<'a> Scene<'a> {
    fn new(lab: &'a Lab, controller: &'a Process, hosts: &'a [Host]) -> Result<Self> {
        let (name, management) = (format!("of-{}", hosts.len()), lab.management()?);
        let instances: Vec<Value> = hosts.iter().map(instance).collect();
        let data = format!("#!/bin/sh\nseq {}\n", LINES * hosts.len());
        let mut kubeconfig = secret(
            &format!("{name}-kubeconfig"),
            json!({"value": fs::read_to_string(management.kubeconfig())?}),
        );
        kubeconfig["metadata"]["labels"] = json!({"cluster.x-k8s.io/cluster-name": name});
        management.apply(&kubeconfig.to_string())?;
        Ok(Self {
            cluster: scripted(lab, &name, &instances, &data)?,
            lab,
            management,
            controller,
            name,
            hosts,
        })
    }

    fn lines(&self) -> usize {
        LINES * self.hosts.len()
    }

    fn watch(&self, kind: &str, count: usize) -> Result<Watch> {
        Watch::start(self.management, kind, &self.cluster.selector(), count)
    }

    fn provision(&self) -> Result<Cost> {
        self.management.apply(&self.nodes(&Value::Null))?;
        let cost = Cost::during(self.controller, || {
            self.cluster.apply()?;
            self.watch("kkmachines", self.hosts.len())?
                .until(|_, machine| machine["status"]["initialization"]["provisioned"] == true)
        })
        .with_context(|| self.cluster.troubles())?;
        ensure_prepared(self.hosts)?;
        self.cluster
            .wait_until_running(self.hosts.len(), |_, _| {})?;
        Ok(cost)
    }

    fn nodes(&self, status: &Value) -> String {
        let node = |host: &Host| {
            json!({
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": host.name()},
                "spec": {"providerID": format!("kk:///{}/{}", self.name, host.name())},
                "status": status,
            })
        };
        list(&Vec::from_iter(self.hosts.iter().map(node)))
    }

    /// What a new kubelet would report. Any time counts that differs from the last.
    fn heartbeat(&self, number: u32) -> Result<()> {
        let time = format!("{}-01-01T00:00:00Z", 2000 + number);
        let status = json!({
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": time}],
            "nodeInfo": {"kubeletVersion": NEXT},
        });
        self.management
            .command()
            .args(["apply", "--server-side", "--force-conflicts"])
            .args(["--subresource=status", "--validate=false", "--filename=-"])
            .run_with(self.nodes(&status).as_bytes())
            .map(drop)
    }

    fn upgrade(&self) -> Result<Cost> {
        self.heartbeat(0)?;
        let mut watch = self.watch("kkclusters", 1)?;
        let cost = thread::scope(|scope| {
            let (_running, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                let is_due =
                    |_: &u32| ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout);
                (1..)
                    .take_while(is_due)
                    .try_for_each(|number| self.heartbeat(number))
            });
            Cost::during(self.controller, || {
                let annotation = format!("{UPGRADE}={NEXT}");
                self.cluster
                    .kubectl(&["annotate", "kkcluster", &self.name, &annotation])?;
                watch.until(|_, cluster| {
                    condition(cluster, "InPlaceUpgrade")["reason"] == "Upgraded"
                })
            })
        });
        let cost = cost.with_context(|| self.cluster.troubles())?;
        ensure_upgraded(self.hosts).map(|()| cost)
    }

    fn reconfigure(&self) -> Result<Cost> {
        let installed = |host: &Value| host["spec"]["claim"]["installed"].clone();
        let mut watch = self.watch("kkhosts", self.hosts.len())?;
        let before = watch.objects.clone();
        let cost = Cost::during(self.controller, || {
            self.cluster
                .patch(&format!("kkcluster/{}", self.name), &registry_mirror())?;
            watch.until(|name, host| {
                let now = installed(host);
                now["change"].is_null() && now["settings"] != installed(&before[name])["settings"]
            })
        })?;
        ensure_registry_mirror(self.hosts).map(|()| cost)
    }

    /// Until the cluster's status has the new digest, compiling included.
    fn swap(&self) -> Result<Cost> {
        let (cli, component) = (Cli::new(self.lab, &[])?, padded(1)?);
        let digest = sha256(&component[..])?;
        let file = cli.file("plugin.wasm", component)?;
        let manifest = keyway(&cli, self.lab, &["plugin", "pack", &file]).run()?;
        let mut watch = self.watch("kkclusters", 1)?;
        let cost = Cost::during(self.controller, || {
            self.management.apply(&manifest)?;
            watch.until(|_, cluster| cluster["status"]["plugins"].to_string().contains(&digest))
        })?;
        self.management
            .command()
            .args(["delete", "--filename=-"])
            .run_with(manifest.as_bytes())?;
        Ok(cost)
    }

    fn list_plugins(&self) -> Result<Cost> {
        self.time_client(&["plugin", "list"], &format!("default/{}", self.name))
    }

    fn logs(&self) -> Result<Cost> {
        // The very last number is in the data too, and so might be hidden.
        let late_line = format!("{}\n", self.lines() - 1);
        self.time_client(&["logs", &format!("{}-0", self.name)], &late_line)
    }

    fn time_client(&self, arguments: &[&str], says: &str) -> Result<Cost> {
        let (cost, report) = Cost::of(self.management.client(program("keyway")?).args(arguments))?;
        ensure!(report.stdout.contains(says), "{arguments:?} lacks {says:?}");
        Ok(cost)
    }

    fn delete(&self) -> Result<Cost> {
        let timeout = format!("--timeout={}s", TIMEOUT.as_secs());
        let cost = Cost::during(self.controller, || {
            let arguments = ["delete", "machines", &self.cluster.selector(), &timeout];
            self.cluster.kubectl(&arguments).map(drop)
        })?;
        ensure_bare(self.hosts)?;
        self.cluster.delete().map(|()| cost)
    }
}
