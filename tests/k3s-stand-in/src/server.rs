//! `k3s server`: etcd, the API server, the few controllers that Nodes need, and an agent.

use anyhow::{Result, ensure};

use crate::config::Config;
use crate::http::{Service, until};
use crate::join::{self, Token};
use crate::pki::Files;
use crate::programs::Programs;
use crate::{KUBECONFIG, agent, etcd, members, write};

/// Starts all parts, and gives this server's API once its Node is there.
pub async fn start(config: &Config, programs: &Programs) -> Result<Service> {
    ensure!(
        config.get("datastore-endpoint").is_none()
            && (config.get("cluster-init") == Some("true") || config.get("server").is_some()),
        "the stand-in has only embedded etcd: set cluster-init or server"
    );
    let (tls, token) = (config.data("server/tls"), Token::required(config)?);
    if config.get("server").is_some() && !etcd::has_data(config) {
        for (file, content) in join::fetch(config).await?.0 {
            write(&format!("{tls}/{file}"), content)?;
        }
    }
    let files = Files::complete(&tls)?;
    token.check(&files)?;
    let member = etcd::start(config, programs, &files).await?;

    let port = config.get("https-listen-port").unwrap_or("6443");
    let url = format!("https://127.0.0.1:{port}");
    start_api_server(config, programs, &files, port)?;
    let api = Service::at(&url, Some(&token.password))?;
    until("the API server", async || api.get("/readyz").await).await;
    until("the Secrets", async || {
        join::publish(config, &api, &files).await
    })
    .await;
    write(
        KUBECONFIG,
        files.kubeconfig(&url, ["system:admin", "system:masters"])?,
    )?;

    let flags = [
        format!("--kubeconfig={KUBECONFIG}"),
        format!("--root-ca-file={tls}/server-ca.crt"),
        "--controllers=node-lifecycle-controller,pod-garbage-collector-controller,\
         root-ca-certificate-publisher-controller,serviceaccount-controller"
            .into(),
        // These can run side by side, and a lease would be lost on a busy machine.
        "--leader-elect=false".into(),
        "--secure-port=0".into(),
    ];
    let flags = (flags.into_iter()).chain(config.flags("kube-controller-manager-arg"));
    programs.start("kube-controller-manager", flags)?;

    agent::start(config, programs, &files, &url).await?;
    until("the Node", async || {
        members::describe(config, &api, &member).await
    })
    .await;
    Ok(api)
}

fn start_api_server(config: &Config, programs: &Programs, files: &Files, port: &str) -> Result<()> {
    let (tls, address) = (config.data("server/tls"), config.required("node-ip")?);
    let mut names = vec!["127.0.0.1", "localhost", "kubernetes", address];
    names.extend(config.all("tls-san").iter().map(String::as_str));
    let [certificate, key] = files.issue("server-ca", ["kube-apiserver", "k3s"], &names)?;

    let mut logins = String::new();
    for (key, user) in [
        ("token", "server,server,system:masters"),
        ("agent-token", "node,node"),
    ] {
        if let Some(token) = Token::of(config, key)? {
            logins += &format!("\"{}\",{user}\n", token.password.replace('"', "\"\""));
        }
    }
    let save = |file: &str, content| write(&config.data(&format!("server/{file}")), content);
    let services = config.get("service-cidr").unwrap_or("10.43.0.0/16");
    let flags = [
        format!("--advertise-address={address}"),
        format!("--client-ca-file={tls}/client-ca.crt"),
        format!("--etcd-servers={}", etcd::LOCAL),
        format!("--secure-port={port}"),
        format!("--service-account-key-file={tls}/service.crt"),
        format!("--service-account-signing-key-file={tls}/service.key"),
        format!("--service-cluster-ip-range={services}"),
        format!(
            "--tls-cert-file={}",
            save("tls/serving-kube-apiserver.crt", certificate)?
        ),
        format!(
            "--tls-private-key-file={}",
            save("tls/serving-kube-apiserver.key", key)?
        ),
        format!("--token-auth-file={}", save("cred/passwd", logins)?),
    ];
    let fixed = [
        "--allow-privileged",
        "--anonymous-auth=false",
        "--authorization-mode=Node,RBAC",
        "--enable-admission-plugins=NodeRestriction",
        "--service-account-issuer=https://kubernetes.default.svc",
        // An idle cluster has no use for these, and they cost time.
        "--enable-priority-and-fairness=false",
        "--watch-cache=false",
    ];
    let flags = flags.into_iter().chain(fixed.map(String::from));
    programs.start(
        "kube-apiserver",
        flags.chain(config.flags("kube-apiserver-arg")),
    )
}
