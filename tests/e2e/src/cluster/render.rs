//! From a shipped template to objects that fit the lab.

use std::path::PathBuf;

use anyhow::Result;
use keyway_lab::{Management, Run, parts};
use serde_json::{Value, json};

use super::{Cluster, VIRTUAL_ADDRESS};
use crate::{checkout, component_configs, kk_cluster};

/// Takes more documents for the configuration of `kubeadm init`, in either bootstrap format.
const APPEND_TO_INIT: &str = "for file in /run/kubeadm/kubeadm.yaml /etc/kubeadm.yml; do \
    if grep -qs InitConfiguration $file; then printf '\\n%s\\n' \"$@\" >>$file; fi; done";

/// Which template a cluster is made from, and how it is filled in.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    /// clusterctl's `--flavor`, `single` unless set. The default template has an empty one.
    pub flavor: &'a str,
    /// [`parts::KUBERNETES`] unless set. The lab then serves this one too.
    pub version: &'a str,
    /// With one, the first instance is the endpoint. With more it is [`VIRTUAL_ADDRESS`], and the
    /// hosts must come from [`crate::keepalived_hosts`] unless `kube_vip` is set.
    pub control_planes: usize,
    pub workers: usize,
    pub namespace: &'a str,
    /// The lab's first unless set.
    pub management: Option<&'a Management>,
    /// Keeps the template's kube-vip, for which the lab has no image of its own.
    pub kube_vip: bool,
    /// More of the template's variables, or other values for those above.
    pub variables: &'a [(&'a str, &'a str)],
}

impl Default for Shape<'_> {
    fn default() -> Self {
        Self {
            flavor: "single",
            version: parts::KUBERNETES,
            control_planes: 1,
            workers: 0,
            namespace: "default",
            management: None,
            kube_vip: false,
            variables: &[],
        }
    }
}

impl Shape<'_> {
    /// What clusterctl makes of the template, after the ClusterClass that it names, if any.
    pub fn render(
        &self,
        management: &Management,
        name: &str,
        instances: &[Value],
    ) -> Result<Vec<Value>> {
        let first = instances.first().and_then(|host| host["address"].as_str());
        let endpoint = first.filter(|_| self.control_planes == 1 && !self.kube_vip);
        let render = |file: String| -> Result<Vec<Value>> {
            let yaml = management
                .clusterctl()
                .args(["generate", "yaml", "--from"])
                .arg(template(&file))
                .env("CLUSTER_NAME", name)
                .env("KUBERNETES_VERSION", format!("v{}", self.version))
                .env(
                    "CONTROL_PLANE_MACHINE_COUNT",
                    self.control_planes.to_string(),
                )
                .env("WORKER_MACHINE_COUNT", self.workers.to_string())
                .env(
                    "CONTROL_PLANE_ENDPOINT_IP",
                    endpoint.unwrap_or(VIRTUAL_ADDRESS),
                )
                .env("KUBE_VIP_ENABLED", self.kube_vip.to_string())
                .env("INSTANCES", json!(instances).to_string())
                .envs(self.variables.iter().copied())
                .run()?;
            Ok(serde_saphyr::from_multiple(&yaml)?)
        };
        let objects = render(match self.flavor {
            "" => "cluster-template".into(),
            flavor => format!("cluster-template-{flavor}"),
        })?;
        let class = objects
            .iter()
            .find_map(|object| object["spec"]["topology"]["classRef"]["name"].as_str());
        let class = class.map(|class| render(format!("clusterclass-{class}")));
        Ok([class.transpose()?.unwrap_or_default(), objects].concat())
    }
}

fn template(name: &str) -> PathBuf {
    checkout(&format!("deploy/templates/{name}.yaml"))
}

/// Points the objects at the lab's mirror and registry, and adds what its hosts need.
pub fn fit_to_lab(cluster: &mut Cluster<'_>) -> Result<()> {
    let of_lab = &kk_cluster(cluster.lab, &cluster.name, &[])?["spec"];
    let sources = json!({"component": of_lab["component"], "registry": of_lab["registry"], "plugins": of_lab["plugins"]});
    cluster.set_with_template("KKCluster", &sources);
    let [proxy, kubelet] = component_configs();
    let kubeadm = json!({
        "clusterConfiguration": {"imageRepository": cluster.lab.registry()?.address()},
        "preKubeadmCommands": [format!("set -- --- '{proxy}' --- '{kubelet}'; {APPEND_TO_INIT}")],
    });
    cluster.set_with_template(
        "KubeadmControlPlane",
        &json!({"kubeadmConfigSpec": kubeadm}),
    );
    Ok(())
}
