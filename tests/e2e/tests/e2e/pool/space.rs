//! One namespace of a management cluster, and the objects to put in it.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use keyway_e2e::{
    Controller, bare_cluster, bare_machine, install_api_on, kk_cluster, list, merge, object,
    secret, serve_light_files, ssh_secret,
};
use keyway_lab::{Host, Lab, Management, Run, condition, wait_for};
use serde_json::{Value, json};

use crate::support::{TIMEOUT, TOUCH};

pub const NAMESPACE: &str = "fleet";
/// Not a host's address.
const BALANCER: &str = "10.77.9.9";

pub struct Space<'a> {
    pub lab: &'a Lab,
    pub management: &'a Management,
}

impl<'a> Space<'a> {
    /// With light files on the mirror, the API installed, and the SSH key in the namespace.
    pub fn light(lab: &'a Lab) -> Result<Self> {
        serve_light_files(lab)?;
        let space = Self {
            lab,
            management: lab.management()?,
        };
        install_api_on(space.management)?;
        space.kubectl(&format!("create namespace {NAMESPACE}"))?;
        space.apply(&[ssh_secret(lab)?])?;
        Ok(space)
    }

    pub fn start_controller(&self, arguments: &[&str]) -> Result<Controller> {
        Controller::start_on(self.lab, self.management, arguments)
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = self.management.command();
        command
            .args(["--namespace", NAMESPACE])
            .args(words.split_whitespace());
        command
    }

    pub fn kubectl(&self, words: &str) -> Result<String> {
        self.command(words).run()
    }

    /// Applies as a GitOps tool would, but with no force: taking a field from the controller fails.
    pub fn apply(&self, objects: &[Value]) -> Result<()> {
        let mut apply = self.command("apply --server-side --field-manager=gitops --filename=-");
        apply.run_with(list(objects).as_bytes()).map(drop)
    }

    pub fn patch(&self, object: &str, patch: &Value) -> Result<()> {
        self.management
            .patch(&format!("{object} --namespace={NAMESPACE}"), patch)
    }

    pub fn get(&self, what: &str) -> Result<Value> {
        self.management
            .get(&format!("{what} --namespace={NAMESPACE}"))
    }

    pub fn list(&self, what: &str) -> Result<Vec<Value>> {
        self.management
            .list(&format!("{what} --namespace={NAMESPACE}"))
    }

    /// Waits for `check` to pass, and otherwise shows what the objects say of themselves.
    pub fn until<T>(&self, what: &str, check: impl FnMut() -> Result<T>) -> Result<T> {
        eprintln!("waiting for {what}");
        wait_for(what, TIMEOUT, check).with_context(|| {
            let table =
                self.kubectl("get clusters,kkclusters,machines,kkmachines,kkhosts --output=wide");
            table.unwrap_or_default()
        })
    }

    /// Waits until the field at a JSON pointer has a value, and gives the object.
    pub fn until_field(
        &self,
        object: &str,
        pointer: &str,
        value: impl Into<Value>,
    ) -> Result<Value> {
        let value = value.into();
        self.until(&format!("{object} to have {value} at {pointer}"), || {
            let found = self.get(object)?;
            ensure!(
                *found.pointer(pointer).unwrap_or(&Value::Null) == value,
                "it is {found}"
            );
            Ok(found)
        })
    }

    /// Waits until a condition has a reason, and gives the object.
    pub fn until_reason(&self, object: &str, type_: &str, reason: &str) -> Result<Value> {
        self.until(&format!("{object} to say {reason}"), || {
            let found = self.get(object)?;
            ensure!(
                condition(&found, type_)["reason"] == reason,
                "it says {}",
                condition(&found, type_)
            );
            Ok(found)
        })
    }

    pub fn until_provisioned(&self, machine: &str) -> Result<Value> {
        self.until_reason(&format!("kkmachine/{machine}"), "Ready", "Provisioned")
    }

    /// Waits until the KKMachines' reasons are just these, each so many times.
    pub fn until_machines(&self, wanted: &[(&str, usize)]) -> Result<Vec<Value>> {
        self.until(&format!("the KKMachines to be {wanted:?}"), || {
            let machines = self.list("kkmachines")?;
            let reasons: Vec<_> = machines
                .iter()
                .map(|machine| &condition(machine, "Ready")["reason"])
                .collect();
            let count = |reason: &str| reasons.iter().filter(|own| ***own == reason).count();
            let total: usize = wanted.iter().map(|(_, times)| times).sum();
            ensure!(
                reasons.len() == total
                    && wanted.iter().all(|(reason, times)| count(reason) == *times),
                "they are {reasons:?}"
            );
            Ok(machines)
        })
    }

    pub fn until_gone(&self, objects: &str) -> Result<()> {
        self.until(&format!("{objects} to go"), || {
            let left = self.kubectl(&format!("get {objects} --ignore-not-found --output=name"))?;
            ensure!(left.is_empty(), "there is still {left}");
            Ok(())
        })
    }

    pub fn delete(&self, objects: &str) -> Result<()> {
        self.kubectl(&format!("delete {objects} --wait=false"))?;
        self.until_gone(objects)
    }

    /// A KKCluster with `patch` in its spec, and a Cluster with no control plane. With no
    /// `nodes.instances` in the patch, it takes the namespace's pool.
    pub fn cluster(&self, name: &str, patch: &Value) -> Result<Vec<Value>> {
        let mut infrastructure = kk_cluster(self.lab, name, &[])?;
        infrastructure["spec"]["controlPlaneLoadBalancer"]["host"] = BALANCER.into();
        merge(&mut infrastructure["spec"], patch);
        Ok(bare_cluster(infrastructure))
    }
}

/// A free-standing KKHost, with `patch` in its spec.
pub fn pool_host(host: &Host, patch: &Value) -> Value {
    let mut spec = json!({"address": host.address().to_string()});
    merge(&mut spec, patch);
    object("KKHost", host.name(), spec)
}

/// The Secret `data`, with bootstrap data that leaves a line for each time that it runs.
pub fn bootstrap_data() -> Value {
    secret("data", json!({"value": TOUCH}))
}

pub fn bootstrap_runs(host: &Host) -> Result<usize> {
    Ok(host
        .sh("cat /run/bootstrapped 2>/dev/null || true")?
        .lines()
        .count())
}

pub fn has_ledger(host: &Host) -> Result<bool> {
    Ok(host.sh("test ! -e /var/lib/keyway || echo yes")? == "yes")
}

pub fn logins(hosts: &[Host]) -> Result<Vec<usize>> {
    hosts.iter().map(Host::logins).collect()
}

/// A KKMachine with this spec, and its Machine, which runs [`bootstrap_data`].
pub fn machine(cluster: &str, name: &str, spec: Value) -> Vec<Value> {
    bare_machine(cluster, name, spec, "data")
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}
