//! What an upgrade asks of the cluster, with the node's own credentials.

use keyway_sdk::{Command, Machine, Output, Problem, Result, Value, Version};

use crate::{Cx, manifests};

/// A raw request needs no discovery, so kubectl leaves no cache in root's home.
const AS_ADMIN: &str = "/usr/local/bin/kubectl --kubeconfig=/etc/kubernetes/admin.conf --request-timeout=20s get --raw";
const AS_NODE: &str = "/usr/local/bin/kubectl --kubeconfig=/etc/kubernetes/kubelet.conf --request-timeout=20s get --raw";
const KUBELET_HEALTH: &str = "/usr/local/bin/kubectl --kubeconfig=/dev/null --server=http://127.0.0.1:10248 --request-timeout=20s get --raw /healthz";
pub const QUERIES: [&str; 3] = [AS_ADMIN, AS_NODE, KUBELET_HEALTH];

const API_SERVERS: &str =
    "/api/v1/namespaces/kube-system/pods?labelSelector=component%3Dkube-apiserver";
const CONFIGURATION: &str = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config";

/// Waits for the API server, and refuses a worker that would be ahead of it.
pub fn ensure_ready_for(
    wanted: &Version,
    control_plane: bool,
    machine: &dyn Machine,
) -> Result<()> {
    let [ready, version] =
        machine.query(["/readyz", "/version"].map(|path| Command::new(AS_NODE).arg(path)))?;
    ready.text().ok_or_else(|| unready(&ready))?;
    match document(&version)?["gitVersion"]
        .as_str()
        .and_then(Version::parse)
    {
        Some(server) if !control_plane && !server.at_least(wanted.major, wanted.minor) => {
            Err(Problem::new(
                format!(
                    "the API server has {}, and a kubelet of {} must not be ahead of it",
                    server.tag(),
                    wanted.tag()
                ),
                "upgrade the control planes first",
            ))
        }
        _ => Ok(()),
    }
}

/// Whether `kubeadm upgrade apply` has run on another control plane. kubeadm's configuration
/// alone cannot tell, since KubeadmControlPlane puts the new version there beforehand.
pub fn has_upgraded(cx: &Cx, wanted: &Version, machine: &dyn Machine) -> Result<bool> {
    let [pods, configuration] =
        machine.query([API_SERVERS, CONFIGURATION].map(|path| Command::new(AS_ADMIN).arg(path)))?;
    let (pods, configuration) = (document(&pods)?, document(&configuration)?);
    let is_wanted =
        |version: Option<Version>| version.is_some_and(|v| v.numbers() == wanted.numbers());
    let configured = configuration["data"]["ClusterConfiguration"].as_str();
    let configured = (configured.unwrap_or_default().lines())
        .find_map(|line| Version::parse(line.strip_prefix("kubernetesVersion:")?.trim()));
    let mut others = (pods["items"].as_array().into_iter().flatten())
        .filter(|pod| pod["spec"]["nodeName"] != cx.request.host.name.as_str())
        .filter_map(|pod| pod["spec"]["containers"][0]["image"].as_str());
    Ok(is_wanted(configured) && others.any(|image| is_wanted(manifests::version_of(image))))
}

pub fn ensure_kubelet_is_healthy(machine: &dyn Machine) -> Result<()> {
    let [health] = machine.query([Command::new(KUBELET_HEALTH)])?;
    if health.ok() {
        return Ok(());
    }
    let cause = format!("kubelet is not healthy: {}", health.complaint());
    Err(Problem::new(
        cause,
        "see `journalctl -u kubelet`, then run the upgrade again",
    )
    .retry())
}

fn document(answer: &Output) -> Result<Value> {
    let document = answer.text().and_then(|text| text.parse().ok());
    document.ok_or_else(|| unready(answer))
}

fn unready(answer: &Output) -> Problem {
    Problem::new(
        format!("the API server is not ready: {}", answer.complaint()),
        "bring the control plane back, then run the upgrade again",
    )
    .retry()
}
