//! The plugin through `keyway host`, with the bootstrap data of other projects.

use anyhow::{Result, ensure};
use keyway_e2e::{Cli, merge};
use keyway_lab::{Host, Lab, Run, condition, wait_for};
use serde_json::{Value, json};

use super::release::{self, DISABLED, assert_no_trace};
use crate::support::{Before, TIMEOUT, alone, busybox};

/// How k3s-io/cluster-api-k3s starts a server with `airGapped`, and how CAPKK starts an agent.
const AIR_GAPPED: &str =
    "INSTALL_K3S_SKIP_DOWNLOAD=true INSTALL_K3S_EXEC='server' sh /opt/install.sh";
const CAPKK: &str =
    "INSTALL_K3S_SKIP_DOWNLOAD=true INSTALL_K3S_EXEC='agent' /usr/local/bin/k3s-install.sh";
const TOKEN: &str = "a-token-of-the-lab";
const VOLUME: &str = "/var/lib/rancher/k3s/storage/pvc-1/rows";

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn an_offline_cluster_runs_pods_is_upgraded_under_them_and_leaves_only_volumes() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["server", "agent"])?;
    let (server, agent) = (&hosts[0], &hosts[1]);
    agent.sh("ip address add 10.77.2.2/16 dev eth0")?;
    let before = Before::take(&hosts)?;
    let (old, new) = (release::previous(&lab)?, release::current(&lab)?);
    let mut cli = k3s_cli(&lab, &hosts)?;
    let busybox = busybox(lab.registry()?);
    go_offline(&lab, &mut cli, &[&old, &new], &busybox)?;

    let mut settings =
        json!({"cluster-init": true, "disable": DISABLED, "disable-cloud-controller": true});
    let data = bootstrap_data(&lab, &cli, &settings, AIR_GAPPED)?;
    let apply = |host, version, more: &[&str]| {
        let arguments = [&["--kubernetes-version", version, host], more].concat();
        cli.run("apply", &arguments)
    };
    apply("server", &old, &["--bootstrap", &data])?;
    server.sh("test -s /var/lib/rancher/k3s/agent/images/k3s.tar.zst")?;
    let again = apply("server", &old, &[])?.changes("server");
    ensure!(again.is_empty(), "a second apply changed {again:?}");

    apply("agent", &old, &[])?;
    let refusal = agent.sh("! sh /opt/install.sh agent --node-name=other 2>&1")?;
    ensure!(refusal.contains("config.yaml"), "{refusal}");
    let url = format!("https://{}:6443", server.address());
    let refusal = agent.sh(&format!(
        "! timeout 20 k3s agent --server={url} --token=wrong --data-dir=/srv/wrong 2>&1; rm -rf /srv/wrong"
    ))?;
    ensure!(
        refusal.contains("token") || refusal.contains("401"),
        "{refusal}"
    );
    settings = json!({"server": url, "data-dir": "/srv/k3s", "node-ip": "10.77.2.2"});
    let data = bootstrap_data(&lab, &cli, &settings, CAPKK)?;
    apply("agent", &old, &["--bootstrap", &data])?;
    for (host, address) in [(server, "10.77.1.1"), (agent, "10.77.2.2")] {
        let node = wait_for_node(server, host, &old)?;
        assert_eq!(
            node["spec"]["providerID"],
            format!("kk:///lab/{}", host.name())
        );
        assert_eq!(node["status"]["addresses"][0]["address"], address);
    }

    // The server has the image from the archive. The agent, with its own data folder, must pull.
    start_pod(server, "server", &busybox, "Never")?;
    start_pod(server, "agent", &busybox, "Always")?;
    let pods = || {
        hosts
            .iter()
            .map(|host| host.sh("pgrep -fx 'sleep 3600'"))
            .collect::<Result<Vec<_>>>()
    };
    let running = wait_for("the pods", TIMEOUT, pods)?;
    for host in &hosts {
        cli.run("upgrade", &["--kubernetes-version", &new, host.name()])?;
        wait_for_node(server, host, &new)?;
    }
    assert_eq!(pods()?, running, "the pods' processes");
    let back = cli.attempt("upgrade", &["--kubernetes-version", &old, "server"])?;
    back.failed("server", "", &["1.33", "1.34"])?;

    server.write(VOLUME, "precious")?;
    let report = cli.run("reset", &[])?;
    ensure!(
        report.stdout.contains("kept the local-path volumes"),
        "{report}"
    );
    assert_eq!(server.sh("find /var/lib/rancher -type f")?, VOLUME);
    server.sh("rm -r /var/lib/rancher")?;
    agent.sh("rmdir /srv/k3s")?;
    before.assert_all_restored()?;
    hosts.iter().try_for_each(assert_no_trace)?;
    for host in &hosts {
        host.sh("! pgrep -afx 'sleep 3600'")?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_binary_that_is_not_the_releases_and_a_host_with_old_keys_are_refused() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["node"])?;
    let before = Before::take(&hosts)?;
    let tag = release::previous(&lab)?;
    let cli = k3s_cli(&lab, &hosts)?;
    let apply = || cli.attempt("apply", &["--kubernetes-version", &tag]);
    let binary = format!("/k3s-io/k3s/releases/download/{tag}/k3s");
    lab.mirror()?.put(&binary, "#!/bin/sh\n");

    hosts[0].write("/var/lib/rancher/k3s/server/token", "old")?;
    apply()?.failed("node", "check", &["an earlier k3s", "k3s/server"])?;
    hosts[0].sh("rm -r /var/lib/rancher")?;
    apply()?.failed(
        "node",
        "",
        &["/k3s has the checksum", "sha256sum-amd64.txt"],
    )?;
    hosts[0].sh("test ! -e /usr/local/bin/k3s")?;
    cli.run("reset", &[])?;
    before.assert_all_restored()
}

fn k3s_cli<'a>(lab: &'a Lab, hosts: &[Host]) -> Result<Cli<'a>> {
    let mut cli = Cli::new(lab, hosts)?;
    cli.set(&json!({"distribution": "k3s", "plugins": null, "component": {"overrides": null}}));
    Ok(cli)
}

/// Pulls the releases and an image into a folder, and takes all files from there.
fn go_offline(lab: &Lab, cli: &mut Cli<'_>, versions: &[&str], image: &str) -> Result<()> {
    let folder = lab.dir().join("offline");
    for version in versions {
        lab.command(&cli.program)
            .args(["artifacts", "pull", "--arch=amd64", "-f", &cli.manifests()?])
            .args(["--kubernetes-version", version, "--image", image])
            .arg("--state-dir")
            .arg(lab.dir().join("state"))
            .arg("--to")
            .arg(&folder)
            .run()?;
    }
    let host = format!("file://{}", folder.display());
    cli.set(&json!({"component": {"host": host, "imageArchives": true}}));
    Ok(())
}

fn bootstrap_data(lab: &Lab, cli: &Cli<'_>, settings: &Value, command: &str) -> Result<String> {
    let mut config = release::node_settings(lab)?;
    merge(&mut config, settings);
    config["token"] = TOKEN.into();
    let content = serde_saphyr::to_string(&config)?;
    let data = json!({
        "write_files": [{"path": "/etc/rancher/k3s/config.yaml", "permissions": "0640", "content": content}],
        "runcmd": [format!("{command} && mkdir -p /run/cluster-api && echo success > /run/cluster-api/bootstrap-success.complete")],
    });
    let data = serde_saphyr::to_string(&data)?;
    cli.file(
        "data.yaml",
        format!("## template: jinja\n#cloud-config\n{data}"),
    )
}

/// Waits until a host's Node is Ready at a version. The stand-in's kubelet has no build tag.
fn wait_for_node(server: &Host, host: &Host, tag: &str) -> Result<Value> {
    let version = tag.split('+').next().unwrap_or_default();
    wait_for(&format!("the Node {}", host.name()), TIMEOUT, || {
        let node = server.sh(&format!("kubectl get node {} --output=json", host.name()))?;
        let node: Value = serde_json::from_str(&node)?;
        let kubelet = &node["status"]["nodeInfo"]["kubeletVersion"];
        ensure!(kubelet == version || kubelet == tag, "it runs {kubelet}");
        let ready = condition(&node, "Ready");
        ensure!(ready["status"] == "True", "{ready}");
        Ok(node)
    })
}

fn start_pod(server: &Host, node: &str, image: &str, policy: &str) -> Result<()> {
    let placed = json!({"spec": {"nodeName": node}});
    let run = format!(
        "kubectl run {node} --image={image} --image-pull-policy={policy} --overrides='{placed}' --command -- sleep 3600"
    );
    wait_for("the pod to be accepted", TIMEOUT, || server.sh(&run)).map(drop)
}
