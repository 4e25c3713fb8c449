//! `k3s agent`: the container runtime and kubelet.

use std::fs;

use anyhow::Result;

use crate::config::Config;
use crate::http::{Service, until};
use crate::pki::Files;
use crate::programs::Programs;
use crate::{runtime, write};

/// Starts a node of the API server at `server`.
pub async fn start(
    config: &Config,
    programs: &Programs,
    files: &Files,
    server: &str,
) -> Result<()> {
    let (name, address) = (config.required("node-name")?, config.required("node-ip")?);
    let kubeconfig = files.kubeconfig(server, [&format!("system:node:{name}"), "system:nodes"])?;
    let kubeconfig = write(&config.data("agent/kubelet.kubeconfig"), kubeconfig)?;
    let clients = write(
        &config.data("agent/client-ca.crt"),
        files.get("client-ca.crt")?,
    )?;
    // k3s keeps this one outside its data folder, where a reset must find it too.
    write(
        "/etc/rancher/node/password",
        format!("{:032x}", rand::random::<u128>()),
    )?;
    let static_pods = config.data("agent/pod-manifests");
    fs::create_dir_all(&static_pods)?;
    runtime::start(config, programs).await?;

    let flags = [
        format!("--kubeconfig={kubeconfig}"),
        format!("--client-ca-file={clients}"),
        format!("--container-runtime-endpoint=unix://{}", runtime::SOCKET),
        format!("--hostname-override={name}"),
        format!("--node-ip={address}"),
        format!("--pod-manifest-path={static_pods}"),
    ];
    let fixed = [
        "--anonymous-auth=false",
        "--cgroup-driver=systemd",
        "--read-only-port=0",
        // The disk is the real machine's, whose fullness must not evict pods.
        "--eviction-hard=memory.available<100Mi",
        "--image-gc-high-threshold=100",
    ];
    let each = |key, flag| (config.all(key).iter()).map(move |value| format!("--{flag}={value}"));
    let taints = config.all("node-taint").join(",");
    let flags = (flags.into_iter().chain(fixed.map(String::from)))
        .chain(each("node-label", "node-labels"))
        .chain((!taints.is_empty()).then(|| format!("--register-with-taints={taints}")))
        .chain(config.flags("kubelet-arg"));
    programs.start("kubelet", flags)?;
    let kubelet = Service::at("http://127.0.0.1:10248", None)?;
    until("kubelet", async || kubelet.get("/healthz").await).await;
    Ok(())
}
