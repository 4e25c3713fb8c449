//! A cluster on the lab's hosts: its pod network, and the proof that it works.

use std::fs;
use std::ops::Deref;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::host::Host;
use crate::kubectl::{Kubectl, condition};
use crate::registry;
use crate::run::Run;
use crate::site::{GATEWAY, Site};
use crate::wait::{in_parallel, wait_for};

const TIMEOUT: Duration = Duration::from_secs(180);
const KUBE_PROXY_PATIENCE: Duration = Duration::from_secs(20);
const NETWORK_FILE: &str = "/etc/cni/net.d/10-lab.conflist";
const BRIDGE: &str = "cni0";
const SERVICE: &str = "lab-server";
const CLIENT: &str = "lab-client";

/// A cluster whose nodes are the lab's hosts. It has all methods of [`Kubectl`].
#[derive(Clone, Debug)]
pub struct Workload(Kubectl);

impl Deref for Workload {
    type Target = Kubectl;

    fn deref(&self) -> &Kubectl {
        &self.0
    }
}

impl Workload {
    pub(crate) fn new(site: &Site, name: &str, kubeconfig: &[u8]) -> Result<Self> {
        let path = site.dir.join(format!("{name}.kubeconfig"));
        fs::write(&path, kubeconfig)?;
        Ok(Self(Kubectl::new(site, path)?))
    }

    /// A cluster that `management` manages, once Cluster API has made its kubeconfig.
    pub fn of(management: &Kubectl, namespace: &str, name: &str) -> Result<Self> {
        let what = format!("secret/{name}-kubeconfig --namespace {namespace}");
        let secret = wait_for(&what, TIMEOUT, || management.get(&what))?;
        let kubeconfig = secret["data"]["value"]
            .as_str()
            .context("the Secret has no kubeconfig")?;
        Self::new(
            &management.site,
            &format!("{namespace}.{name}"),
            &BASE64_STANDARD.decode(kubeconfig)?,
        )
    }

    /// Gives each host a bridge network for its Node's `podCIDR`, waiting for that Node first.
    /// The routes between them are on the gateway, so a host gets just one file.
    pub fn install_network(&self, hosts: &[Host]) -> Result<()> {
        in_parallel(hosts, |host| {
            let subnet = wait_for(&format!("the Node of {}", host.name()), TIMEOUT, || self.pod_subnet(host))?;
            self.route(&["replace", &subnet], host)?;
            // CoreDNS backs off for long if it starts before Services work. A cluster may have no
            // kube-proxy, though, so we go on in any case.
            let has_services = || host.sh("iptables -t nat -S KUBE-SERVICES | grep -q KUBE-SVC");
            wait_for("kube-proxy", KUBE_PROXY_PATIENCE, has_services).ok();
            let ipam = json!({"type": "host-local", "dataDir": "/run/lab/ipam", "ranges": [[{"subnet": subnet}]]});
            let bridge = json!({"type": "bridge", "bridge": BRIDGE, "isDefaultGateway": true, "hairpinMode": true, "ipam": ipam});
            host.write(NETWORK_FILE, json!({"cniVersion": "1.0.0", "name": "lab", "plugins": [bridge]}).to_string())
        })
        .map(drop)
    }

    /// Removes the file, the bridge and the route of `install_network`, wherever they still are.
    /// It needs no running cluster.
    pub fn remove_network(&self, hosts: &[Host]) -> Result<()> {
        for host in hosts {
            self.route(&["flush"], host)?;
            host.sh(&format!(
                "rm -rf {NETWORK_FILE} /run/lab/ipam; [ ! -e /sys/class/net/{BRIDGE} ] || ip link delete {BRIDGE}"
            ))?;
        }
        Ok(())
    }

    fn route(&self, action: &[&str], via: &Host) -> Result<String> {
        self.site
            .network
            .command("ip")
            .arg("route")
            .args(action)
            .args(["via", &via.address().to_string()])
            .run()
    }

    fn pod_subnet(&self, host: &Host) -> Result<String> {
        let address = host.address().to_string();
        let is_host = |node: &Value| {
            let mut addresses = node["status"]["addresses"].as_array().into_iter().flatten();
            addresses.any(|entry| entry["address"] == address)
        };
        let node = self
            .list("nodes")?
            .into_iter()
            .find(is_host)
            .with_context(|| format!("no Node has the address {address}"))?;
        let subnet = node["spec"]["podCIDR"]
            .as_str()
            .context("it has no podCIDR: does the cluster have a pod network?")?;
        Ok(subnet.to_owned())
    }

    /// Checks that a pod resolves a Service by name and reaches it on another node, and removes
    /// both again. Returns the names of the client's node and the server's.
    pub fn check_service(&self) -> Result<(String, String)> {
        let (from, to) = wait_for("two Ready nodes", TIMEOUT, || self.two_ready_nodes())?;
        let service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": SERVICE},
            "spec": {"selector": {"app": SERVICE}, "ports": [{"port": 80}]},
        });
        let items = [
            service,
            pod(SERVICE, &to, "nc -ll -p 80 -e echo $NODE"),
            pod(CLIENT, &from, "sleep 3600"),
        ];
        let manifests = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
        // A new cluster refuses pods until it has made the default ServiceAccount.
        wait_for("the test pods to be accepted", TIMEOUT, || {
            self.apply(&manifests)
        })?;

        let request = format!("sleep 0.2 | timeout 3 nc {SERVICE} 80");
        wait_for("the Service to answer", TIMEOUT, || {
            let answer = self.kubectl(&["exec", CLIENT, "--", "sh", "-c", &request])?;
            ensure!(answer == to, "it answered {answer:?}, not {to:?}");
            Ok(())
        })
        .with_context(|| {
            self.kubectl(&["get", "pods", "--all-namespaces", "--output=wide"])
                .unwrap_or_default()
        })?;
        self.command()
            .args(["delete", "--filename=-"])
            .run_with(manifests.as_bytes())?;
        Ok((from, to))
    }

    fn two_ready_nodes(&self) -> Result<(String, String)> {
        let nodes = self.list("nodes")?;
        let ready: Vec<_> = nodes
            .iter()
            .filter(|node| condition(node, "Ready")["status"] == "True")
            .filter_map(|node| node["metadata"]["name"].as_str())
            .collect();
        match ready[..] {
            [.., from, to] => Ok((from.to_owned(), to.to_owned())),
            _ => bail!("of {} nodes, these are Ready: {ready:?}", nodes.len()),
        }
    }
}

fn pod(name: &str, node: &str, script: &str) -> Value {
    let container = json!({
        "name": name,
        "image": format!("{GATEWAY}:{}/busybox", registry::PORT),
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", script],
        "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
    });
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {
            "nodeName": node,
            "containers": [container],
            "terminationGracePeriodSeconds": 1,
            "tolerations": [{"operator": "Exists"}],
        },
    })
}
