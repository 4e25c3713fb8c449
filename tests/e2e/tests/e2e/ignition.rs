//! A real cluster from the kubeadm provider's own Ignition output, on hosts with two networks.

use anyhow::{Result, ensure};
use keyway_e2e::{Cluster, Controller, instance};
use keyway_lab::{Host, Lab};
use serde_json::{Value, json};

use crate::support::{Before, alone};

/// Gives a host a second interface, and makes it the one with the default route.
fn add_public_interface(host: &Host, number: usize) -> Result<()> {
    host.sh(&format!(
        "ip link add public link eth0 type macvlan || ip link add public type bridge
        ip address add 10.78.0.{}/24 dev public; ip link set public up
        ip route add 10.244.0.0/16 via {}; ip route replace default via 10.78.0.1 dev public",
        number + 2,
        keyway_lab::GATEWAY
    ))
    .map(drop)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_cluster_comes_up_from_ignition_on_its_internal_addresses_and_leaves_clean_hosts() -> Result<()>
{
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a", "b"])?;
    for (number, host) in hosts.iter().enumerate() {
        add_public_interface(host, number)?;
    }
    let before = Before::take(&hosts)?;
    let _controller = Controller::install(&lab)?;
    let instances: Vec<Value> = hosts.iter().map(instance).collect();
    let mut cluster = Cluster::from_template(&lab, "lit", &instances, 1)?;
    // Ignition has no templates, so kubeadm takes the host's name.
    let unnamed = json!({"nodeRegistration": {"name": null, "imagePullPolicy": "IfNotPresent"}});
    let config =
        json!({"format": "ignition", "initConfiguration": unnamed, "joinConfiguration": unnamed});
    cluster.set("KubeadmControlPlane", &json!({"kubeadmConfigSpec": config}));
    cluster.set(
        "KubeadmConfigTemplate",
        &json!({"template": {"spec": {"format": "ignition", "joinConfiguration": unnamed}}}),
    );
    cluster.apply()?;
    cluster.wait_until_running(2, |_, _| {})?;
    let workload = cluster.make_ready(&hosts)?;

    for host in &hosts {
        let addresses = &workload.get(&format!("node/{}", host.name()))?["status"]["addresses"];
        assert_eq!(
            addresses[0],
            json!({"type": "InternalIP", "address": host.address().to_string()})
        );
        assert_eq!(host.sh("systemctl is-enabled kubeadm; ls /etc/kubeadm.yml /tmp/kubeadm.yml 2>/dev/null || true")?, "enabled");
    }
    let (manifests, internal) = (
        hosts[0].sh("cat /etc/kubernetes/manifests/*")?,
        hosts[0].address(),
    );
    ensure!(
        manifests.contains(&format!("--advertise-address={internal}"))
            && manifests.contains(&format!("--listen-peer-urls=https://{internal}:2380"))
            && !manifests.contains("10.78."),
        "{manifests}"
    );
    let template =
        r#"go-template={{range .items}}{{index .data "token-secret" | base64decode}} {{end}}"#;
    let tokens = workload.kubectl(&[
        "get",
        "secrets",
        "-n",
        "kube-system",
        "--field-selector=type=bootstrap.kubernetes.io/token",
        "-o",
        template,
    ])?;
    assert!(!tokens.trim().is_empty());
    for (host, token) in hosts
        .iter()
        .flat_map(|host| tokens.split_whitespace().map(move |token| (host, token)))
    {
        let search = format!(
            "set +e; grep -rls -D skip {token} /etc /root /tmp /var/lib/keyway /var/log; journalctl | grep {token}; exit 0"
        );
        assert_eq!(host.sh(&search)?, "", "a join token on {}", host.name());
    }

    cluster.delete()?;
    workload.remove_network(&hosts)?;
    before.assert_all_restored()
}
