//! A cluster made from a shipped template.

mod endpoint;
mod render;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use keyway_lab::{Host, Kubectl, Lab, Run, Workload, condition, wait_for};
use serde_json::{Value, json};

pub use self::endpoint::{VIRTUAL_ADDRESS, keepalived_hosts, kube_vip_program};
pub use self::render::Shape;
use crate::{list, merge, ssh_secret};

const TIMEOUT: Duration = Duration::from_secs(600);
/// Cluster API replaces control planes one by one, and a busy machine takes minutes for each.
const ROLLOUT_TIMEOUT: Duration = Duration::from_secs(1200);
/// Between the looks of a long wait, each of which starts kubectl.
const PAUSE: Duration = Duration::from_secs(2);

/// A cluster's objects, and the management cluster that they are for.
pub struct Cluster<'a> {
    lab: &'a Lab,
    management: &'a Kubectl,
    namespace: String,
    name: String,
    pub objects: Vec<Value>,
}

impl<'a> Cluster<'a> {
    /// Fills in a template, and points it at the lab's mirror and registry.
    pub fn new(lab: &'a Lab, name: &str, instances: &[Value], shape: &Shape<'a>) -> Result<Self> {
        let management = shape.management.map_or_else(|| lab.management(), Ok)?;
        let objects = shape.render(management, name, instances)?;
        if shape.version != keyway_lab::parts::KUBERNETES {
            lab.mirror()?.add_kubernetes(shape.version)?;
            lab.registry()?.add_kubernetes(shape.version)?;
        }
        let mut cluster = Self::from_objects(lab, management, name, objects)?;
        cluster.namespace = shape.namespace.into();
        if !shape.kube_vip {
            endpoint::remove_kube_vip(&mut cluster);
        }
        Ok(cluster)
    }

    /// One control plane, which is the first of the `instances`, and workers.
    pub fn from_template(
        lab: &'a Lab,
        name: &str,
        instances: &[Value],
        workers: usize,
    ) -> Result<Self> {
        let shape = Shape {
            workers,
            ..Shape::default()
        };
        Self::new(lab, name, instances, &shape)
    }

    /// Points objects that are already rendered at the lab's mirror and registry.
    pub fn from_objects(
        lab: &'a Lab,
        management: &'a Kubectl,
        name: &str,
        objects: Vec<Value>,
    ) -> Result<Self> {
        let mut cluster = Self {
            lab,
            management,
            namespace: "default".into(),
            name: name.into(),
            objects,
        };
        render::fit_to_lab(&mut cluster)?;
        Ok(cluster)
    }

    /// Merges a patch into the spec of each object of a kind. `apply` sends it.
    pub fn set(&mut self, kind: &str, patch: &Value) {
        for object in self
            .objects
            .iter_mut()
            .filter(|object| object["kind"] == kind)
        {
            merge(&mut object["spec"], patch);
        }
    }

    /// Like `set`, and also for the ClusterClass's template of that kind.
    fn set_with_template(&mut self, kind: &str, patch: &Value) {
        self.set(kind, patch);
        let template = json!({"template": {"spec": patch}});
        self.set(&format!("{kind}Template"), &template);
    }

    /// Applies the objects, with their namespace and the lab's SSH key.
    pub fn apply(&self) -> Result<()> {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
        let objects = [&[namespace, ssh_secret(self.lab)?], &self.objects[..]].concat();
        self.command()
            .args([
                "apply",
                "--server-side",
                "--force-conflicts",
                "--filename=-",
            ])
            .run_with(list(&objects).as_bytes())
            .map(drop)
    }

    fn command(&self) -> Command {
        let mut command = self.management.command();
        command.args(["--namespace", &self.namespace]);
        command
    }

    /// Runs kubectl in the cluster's namespace of the management cluster.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.command().args(arguments).run()
    }

    /// Merges a patch into the spec of a live object, such as `machinedeployment/NAME-workers`.
    pub fn patch(&self, object: &str, spec: &Value) -> Result<()> {
        let what = format!("{object} --namespace={}", self.namespace);
        self.management.patch(&what, &json!({"spec": spec}))
    }

    /// The live objects of these kinds that are labelled as this cluster's.
    pub fn list(&self, kinds: &str) -> Result<Vec<Value>> {
        let (namespace, selector) = (&self.namespace, self.selector());
        self.management
            .list(&format!("{kinds} --namespace={namespace} {selector}"))
    }

    /// The `--selector` option for this cluster's objects.
    pub fn selector(&self) -> String {
        format!("--selector=cluster.x-k8s.io/cluster-name={}", self.name)
    }

    /// The cluster itself, once Cluster API has made its kubeconfig.
    pub fn workload(&self) -> Result<Workload> {
        Workload::of(self.management, &self.namespace, &self.name)
    }

    /// Waits long for `check` to pass. Prints each new failure of it, and at the end what is amiss.
    pub fn wait_for<T>(&self, what: &str, mut check: impl FnMut() -> Result<T>) -> Result<T> {
        let mut last = String::new();
        wait_for(what, ROLLOUT_TIMEOUT, || {
            check().inspect_err(|error| {
                let state = format!("{error:#}");
                if state != last {
                    eprintln!("waiting for {what}: {state}");
                    last = state;
                }
                thread::sleep(PAUSE);
            })
        })
        .with_context(|| self.troubles())
    }

    /// Watches until `count` Machines are Running, and tells each new phase of one.
    pub fn wait_until_running(&self, count: usize, on_phase: impl FnMut(&str, &str)) -> Result<()> {
        self.wait_until("Running", count, on_phase)
    }

    /// Likewise, for any phase.
    pub fn wait_until(
        &self,
        goal: &str,
        count: usize,
        mut on_phase: impl FnMut(&str, &str),
    ) -> Result<()> {
        let mut watch = self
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
            phases.values().filter(|phase| *phase == goal).count() == count
        });
        watch.kill()?;
        watch.wait()?;
        if !reached {
            bail!(
                "the Machines did not come up: {phases:?}\n{}",
                self.troubles()
            );
        }
        Ok(())
    }

    /// Gives these hosts a pod network, and waits until they are the cluster's Nodes, all Ready.
    pub fn make_ready(&self, hosts: &[Host]) -> Result<Workload> {
        let workload = self.workload()?;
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

    /// Waits until there are just `count` Machines, all Running, Ready and as `is_wanted` says,
    /// and gives them. Meanwhile each new Node gets a pod network, without which a rollout stalls.
    pub fn settle(
        &self,
        hosts: &[Host],
        count: usize,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>> {
        let mut connected = Vec::new();
        self.wait_for("the Machines to settle", || {
            let machines = self.list("machines")?;
            let mut states = Vec::new();
            let mut settled = 0;
            for machine in &machines {
                let (name, status) = (&machine["metadata"]["name"], &machine["status"]);
                let node = &status["nodeRef"]["name"];
                let is_running = status["phase"] == "Running";
                let is_ready = condition(machine, "Ready")["status"] == "True";
                let host = hosts.iter().find(|host| *node == host.name());
                if let Some(host) = host.filter(|_| is_running && !is_ready && is_wanted(machine))
                    && !connected.contains(name)
                {
                    self.workload()?
                        .install_network(std::slice::from_ref(host))?;
                    connected.push(name.clone());
                }
                settled += usize::from(is_running && is_ready && is_wanted(machine));
                let ready = if is_ready { " and ready" } else { "" };
                states.push(format!("{name} {}{ready} on {node}", status["phase"]));
            }
            ensure!(
                settled == count && machines.len() == count,
                "{}",
                states.join(", ").replace('"', "")
            );
            Ok(machines)
        })
    }

    /// Scales the template's MachineDeployment.
    pub fn scale_workers(&self, replicas: usize) -> Result<()> {
        let deployment = format!("machinedeployment/{}-workers", self.name);
        self.kubectl(&["scale", &deployment, &format!("--replicas={replicas}")])
            .map(drop)
    }

    /// Deletes the Cluster, and waits until it is gone.
    pub fn delete(&self) -> Result<()> {
        let timeout = format!("--timeout={}s", TIMEOUT.as_secs());
        self.kubectl(&["delete", "cluster", &self.name, &timeout])
            .map(drop)
            .with_context(|| self.troubles())
    }

    /// The conditions of the cluster's objects that have something to say.
    pub fn troubles(&self) -> String {
        let mut lines = Vec::new();
        for object in self.list("cluster-api").unwrap_or_default() {
            let (kind, name) = (&object["kind"], &object["metadata"]["name"]);
            let conditions = object["status"]["conditions"].as_array();
            for condition in conditions.into_iter().flatten() {
                if let Some(message) = condition["message"].as_str().filter(|m| !m.is_empty()) {
                    let (about, status) = (&condition["type"], &condition["status"]);
                    lines.push(format!("{kind} {name} {about}={status}: {message}"));
                }
            }
        }
        lines.join("\n").replace('"', "")
    }
}
