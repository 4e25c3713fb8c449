//! A real cluster of one host goes up a minor version.

use std::process::Stdio;

use anyhow::{Result, ensure};
use keyway_e2e::{Cli, version};
use keyway_lab::{Host, Lab, parts, wait_for};

use super::invocation;
use crate::support::{Before, TIMEOUT, alone, kubeadm_init};

const MANIFESTS: &str = "/etc/kubernetes/manifests";

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn a_cluster_of_one_host_is_upgraded_though_a_try_is_killed_and_is_then_reset() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    lab.mirror()?.add_kubernetes(parts::KUBERNETES_PREVIOUS)?;
    lab.registry()?.add_kubernetes(parts::KUBERNETES_PREVIOUS)?;
    let hosts = lab.hosts(&["a"])?;
    let (host, before) = (&hosts[0], Before::take(&hosts)?);
    let cli = Cli::new(&lab, &hosts)?;
    let (old, new) = (format!("v{}", parts::KUBERNETES_PREVIOUS), version());
    let data = kubeadm_init(lab.registry()?).replace(&new, &old);
    let data = cli.file("data", data)?;
    cli.run(
        "apply",
        &["--kubernetes-version", &old, "--bootstrap", &data],
    )?;
    let cluster = lab.workload(host)?;
    cluster.install_network(&hosts)?;
    cluster.kubectl(&["wait", "node/a", "--for=condition=Ready", "--timeout=180s"])?;
    cluster.kubectl(&["create", "configmap", "kept"])?;
    cluster.kubectl(&["cordon", "a"])?;
    println!("the cluster runs {old}");

    let ledger = || host.read("/var/lib/keyway/ledger.jsonl");
    let untouched = ledger()?;
    for (asked, why) in [("v1.35.0", "skip a minor"), ("v1.33.1", "cannot go back")] {
        cli.attempt("upgrade", &["--kubernetes-version", asked])?
            .failed("a", "check", &[why])?;
    }
    assert_eq!(ledger()?, untouched);

    let containerd = invocation(host, "containerd")?;
    kill_an_upgrade_after_etcd(&cli, host)?;
    println!("the first try has been killed");
    cli.attempt("reconfigure", &[])?
        .failed("a", "", &["upgrade", "not finished"])?;
    let report = cli.run("upgrade", &[])?;
    println!("{}", report.changes("a").join("\n"));
    let apply = format!("run /usr/local/bin/kubeadm upgrade apply {new} --yes");
    assert!(report.changes("a").contains(&apply), "{report}");
    // The pause image is another in the new version.
    assert_ne!(invocation(host, "containerd")?, containerd);

    wait_for("the Node to report the new kubelet", TIMEOUT, || {
        let kubelet = &cluster.get("node/a")?["status"]["nodeInfo"]["kubeletVersion"];
        ensure!(*kubelet == new, "it has {kubelet}");
        Ok(())
    })?;
    let images = host.sh(&format!("cat {MANIFESTS}/* | grep ' image: '"))?;
    assert_eq!(images.matches(&new).count(), 3, "{images}");
    assert!(images.contains("/etcd:3.6."), "{images}");
    assert!(
        cluster
            .kubectl(&["get", "--raw", "/version"])?
            .contains(&new)
    );
    let proxy = cluster.get("daemonset/kube-proxy --namespace kube-system")?;
    assert!(
        proxy["spec"]
            .to_string()
            .contains(&format!("kube-proxy:{new}"))
    );
    cluster.get("configmap/kept")?;
    assert!(host.sh("kubectl version --client")?.contains(&new));
    for action in ["upgrade", "apply"] {
        assert_eq!(cli.run(action, &[])?.changes("a"), [""; 0], "{action}");
    }
    assert_eq!(host.sh("find /var/lib/keyway/backup -size +1M")?, "");

    cli.run("reset", &[])?;
    // Not before: a pod's sockets that cannot close would keep its link alive for minutes.
    cluster.remove_network(&hosts)?;
    before.assert_all_restored()
}

/// Leaves the worst that a kill can: etcd upgraded, the rest not, and a manifest moved away.
fn kill_an_upgrade_after_etcd(cli: &Cli, host: &Host) -> Result<()> {
    let mut command = cli.command("upgrade", &[])?;
    let mut keyway = command.stdout(Stdio::null()).spawn()?;
    let swapped = wait_for("kubeadm to replace etcd", TIMEOUT * 2, || {
        match keyway.try_wait()? {
            Some(_) => Ok(false),
            None => host
                .sh(&format!("grep -q /etcd:3.6 {MANIFESTS}/etcd.yaml"))
                .map(|_| true),
        }
    });
    keyway.kill()?;
    keyway.wait()?;
    ensure!(swapped?, "the upgrade ended before it came to etcd");
    wait_for("kubeadm to be ended", TIMEOUT, || {
        host.sh("! pgrep -x kubeadm")
    })?;
    host.sh(&format!(
        "mv {MANIFESTS}/kube-scheduler.yaml /etc/kubernetes/tmp/kubeadm-backup-manifests-*/"
    ))
    .map(drop)
}
