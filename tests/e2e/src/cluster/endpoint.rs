//! The address that several control planes share.

use std::path::PathBuf;

use anyhow::Result;
use keyway_lab::{Host, Lab, in_parallel};
use serde_json::json;

use super::Cluster;
use crate::given_path;

/// The endpoint of a cluster with several control planes.
pub const VIRTUAL_ADDRESS: &str = "10.77.0.100";

/// kube-vip's program, if `KEYWAY_KUBE_VIP` names one.
pub fn kube_vip_program() -> Option<PathBuf> {
    given_path("KEYWAY_KUBE_VIP")
}

/// Boots hosts whose own keepalived puts [`VIRTUAL_ADDRESS`] on one with a ready API server.
pub fn keepalived_hosts(lab: &Lab, names: &[&str]) -> Result<Vec<Host>> {
    let hosts = lab.hosts_with(names, &["curl", "keepalived"])?;
    // It is slow to give up, so that a busy machine does not move the address.
    let configuration = format!(
        r#"global_defs {{
    script_user root
}}
vrrp_script api {{
    script "/usr/bin/curl -fks -m 10 -o /dev/null https://127.0.0.1:6443/readyz"
    interval 2
    timeout 11
    fall 4
    rise 1
    init_fail
}}
vrrp_instance endpoint {{
    interface eth0
    virtual_router_id 77
    advert_int 2
    state BACKUP
    nopreempt
    virtual_ipaddress {{
        {VIRTUAL_ADDRESS}/32
    }}
    track_script {{
        api
    }}
}}
"#
    );
    in_parallel(&hosts, |host| {
        host.write("/etc/keepalived/keepalived.conf", &configuration)?;
        host.sh("systemctl enable --now keepalived")
    })?;
    Ok(hosts)
}

/// Takes the static pod, and the command that changes it, out of a cluster's objects.
pub fn remove_kube_vip(cluster: &mut Cluster<'_>) {
    let without = json!({"kubeadmConfigSpec": {"files": null, "postKubeadmCommands": null}});
    cluster.set("KubeadmControlPlane", &without);
}
