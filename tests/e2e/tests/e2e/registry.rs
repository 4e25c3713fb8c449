//! Real pulls through the container runtime, from each kind of registry and through a proxy.

use anyhow::{Result, ensure};
use keyway_e2e::{Cli, Controller, install_api, instance, kk_cluster, merge, secret, version};
use keyway_lab::{Access, Host, Lab, Registry, parts};
use serde_json::{Value, json};

use crate::support::images::{LOGIN, PASSWORD, ca, start_sandbox, with_password};
use crate::support::{self, Before, TOUCH, alone, busybox, light_lab};

/// A part of the password that no escaping changes.
const TELLTALE: &str = "Qu0ted";

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn containerd_2_pulls_from_every_kind_of_registry() -> Result<()> {
    pulls_from_every_kind_of_registry(parts::CONTAINERD)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn containerd_1_7_pulls_from_every_kind_of_registry() -> Result<()> {
    pulls_from_every_kind_of_registry(parts::CONTAINERD_1_7)
}

fn pulls_from_every_kind_of_registry(containerd: &str) -> Result<()> {
    let lab = Lab::new()?;
    lab.mirror()?.add_containerd(containerd)?;
    let host = lab.host("a")?;
    let mut cli = Cli::new(&lab, std::slice::from_ref(&host))?;
    cli.set_containerd(containerd);

    plain_http_and_mirrors(&lab, &mut cli, &host)?;
    assert!(host.sh("containerd --version")?.contains(containerd));
    login_and_private_ca(&lab, &mut cli, &host)?;
    client_certificate(&lab, &mut cli, &host)?;
    unverified_and_through_a_proxy(&lab, &mut cli, &host)
}

fn plain_http_and_mirrors(lab: &Lab, cli: &mut Cli, host: &Host) -> Result<()> {
    let registry = lab.registry()?;
    let mirrors =
        json!({"registryMirrors": [registry.url()], "mirrors": {"images.test": [registry.url()]}});
    cli.set(&json!({"registry": mirrors}));
    cli.run("apply", &[])?;
    pull(host, &busybox(registry))?;
    for origin in ["docker.io", "images.test"] {
        pull(host, &format!("{origin}/coredns/coredns:v1.12.1"))?;
        let asked = format!("/v2/coredns/coredns/manifests/v1.12.1?ns={origin} ");
        assert!(
            registry.log()?.contains(&asked),
            "the mirror was not asked for {origin}"
        );
    }
    Ok(())
}

fn login_and_private_ca(lab: &Lab, cli: &mut Cli, host: &Host) -> Result<()> {
    // The other registry would take the same login, and is asked first, as a mirror.
    let (own, other) = (lab.secure_registry(LOGIN)?, lab.secure_registry(LOGIN)?);
    let data = json!({"username": "puller", "password": PASSWORD, "ca.crt": ca(&own)?});
    cli.others.push(secret("login", data));
    let settings = json!({
        "privateRegistry": own.address(),
        "auth": {"secret": "login"},
        "insecureRegistries": [other.address()],
        "mirrors": {own.address(): [other.url()]},
    });
    apply_registry(cli, settings)?;
    pull(host, &busybox(&own))?;
    sandbox_runs_the_pause_image_of_kubeadm(host, &own)?;

    assert!(pull(host, &busybox(&other)).is_err());
    let log = other.log()?;
    assert!(log.contains("?ns=") && log.contains("\" 401 "), "{log}");
    assert!(
        !log.contains("\" 200 "),
        "the login went to another registry:\n{log}"
    );
    let holders = |mode| {
        let folders = "/etc /run /tmp /var/cache /var/lib/keyway /var/log";
        host.sh(&format!("find {folders} -xdev -type f -size -4096k {mode} -exec grep -l {TELLTALE} {{}} + || true"))
    };
    assert_eq!(holders("-perm /044")?, "");
    assert!(holders("")?.contains("/etc/containerd/config.toml"));
    Ok(())
}

fn client_certificate(lab: &Lab, cli: &mut Cli, host: &Host) -> Result<()> {
    let registry = lab.secure_registry(Access::ClientCertificate)?;
    let identity = registry.client_identity().unwrap();
    let auth = json!({"caFile": registry.ca_certificate(), "certFile": identity.certificate, "keyFile": identity.key});
    apply_registry(
        cli,
        json!({"privateRegistry": registry.address(), "auth": auth}),
    )?;
    pull(host, &busybox(&registry))?;
    let key = format!("/etc/containerd/certs.d/{}/client.key", registry.address());
    assert_eq!(host.sh(&format!("stat -c %a {key}"))?, "600");
    Ok(())
}

fn unverified_and_through_a_proxy(lab: &Lab, cli: &mut Cli, host: &Host) -> Result<()> {
    let (registry, proxy) = (lab.secure_registry(Access::Open)?, lab.proxy()?);
    let refused = pull(host, &busybox(&registry)).unwrap_err();
    assert!(
        format!("{refused:#}").contains("unknown authority"),
        "{refused:#}"
    );

    cli.set(&json!({"proxy": {"httpsProxy": proxy.url()}}));
    let auth = json!({"insecureSkipVerify": true});
    apply_registry(
        cli,
        json!({"privateRegistry": registry.address(), "auth": auth}),
    )?;
    pull(host, &busybox(&registry))?;
    assert!(
        proxy
            .requests()
            .contains(&format!("CONNECT {}", registry.address()))
    );
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn debians_own_containerd_gets_our_settings_and_has_its_own_back_after_a_reset() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts_with(&["a"], &["containerd"])?;
    let (host, registry) = (&hosts[0], lab.secure_registry(LOGIN)?);
    host.sh("systemctl start containerd")?;
    let before = Before::take(&hosts)?;
    let dump = host.sh("containerd config dump")?;
    assert!(dump.contains("SystemdCgroup = false"));

    let mut cli = Cli::new(&lab, &hosts)?;
    cli.cluster["spec"]["component"]["overrides"]
        .as_array_mut()
        .unwrap()
        .remove(0);
    apply_registry(&mut cli, with_password(&registry, PASSWORD)?)?;
    assert_eq!(host.sh("command -v containerd")?, "/usr/bin/containerd");
    pull(host, &busybox(&registry))?;
    sandbox_runs_the_pause_image_of_kubeadm(host, &registry)?;
    assert!(host.sh("crictl info")?.contains(r#""SystemdCgroup": true"#));
    let kubelet =
        host.sh("kubeadm config print init-defaults --component-configs KubeletConfiguration")?;
    assert!(kubelet.contains("cgroupDriver: systemd"));

    cli.run("reset", &["--purge"])?;
    assert_eq!(host.sh("systemctl is-active containerd")?, "active");
    assert_eq!(host.sh("containerd config dump")?, dump);
    // The images that were pulled stay in its store.
    before.assert_restored_but(host, &["/var/lib/containerd"])
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_proxy_sees_the_pulls_and_none_of_the_clusters_own_traffic() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a", "b"])?;
    let (host, registry) = (&hosts[0], lab.registry()?.address());
    let (proxy, stale) = (lab.proxy()?, lab.proxy()?);
    let conflicting = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"]
        .map(|name| format!("export {name}={}\n", stale.url()))
        .concat()
        + "export no_proxy=stale.test\nexport NO_PROXY=stale.test\n";
    host.write("/etc/profile.d/proxy.sh", &conflicting)?;
    host.write("/etc/environment", conflicting.replace("export ", ""))?;

    let mut cli = Cli::new(&lab, &hosts)?;
    cli.set(&json!({
        "controlPlaneLoadBalancer": {"host": "api.lab.test"},
        "proxy": {"httpProxy": proxy.url(), "httpsProxy": proxy.url(), "noProxy": [".intranet.test"]},
    }));
    let network = json!({"pods": {"cidrBlocks": ["10.244.0.0/16"]}, "services": {"cidrBlocks": ["10.96.0.0/12"]}});
    cli.add_network(&network);
    // With a proxy in its environment, kubeadm uses it and hands it to the control plane.
    let script = format!(
        "#!/bin/sh\nset -e\nenv >/run/bootstrap.env\necho {} api.lab.test >>/etc/hosts\n\
         HTTPS_PROXY={} kubeadm init --kubernetes-version {} --image-repository {registry} \
         --control-plane-endpoint api.lab.test --skip-phases addon\n",
        host.address(),
        proxy.url(),
        version(),
    );
    cli.run(
        "apply",
        &["a", "--bootstrap", &cli.file("init.sh", script)?],
    )?;

    let runtime =
        host.sh(r"tr '\0' '\n' </proc/$(systemctl show --value -p MainPID containerd)/environ")?;
    let bootstrap = host.sh("cat /run/bootstrap.env")?;
    let api_server = host.sh(r"tr '\0' '\n' </proc/$(pgrep -x kube-apiserver)/environ")?;
    let addresses = hosts
        .iter()
        .map(|host| host.address().to_string())
        .collect::<Vec<_>>();
    let others = [
        "api.lab.test",
        "10.244.0.0/16",
        "10.96.0.0/12",
        ".svc",
        ".intranet.test",
    ];
    for environment in [&runtime, &bootstrap, &api_server] {
        let listed = environment
            .lines()
            .find_map(|line| line.strip_prefix("NO_PROXY="));
        let listed: Vec<&str> = listed.unwrap_or_default().split(',').collect();
        for exception in addresses.iter().map(String::as_str).chain(others) {
            assert!(
                listed.contains(&exception),
                "no {exception} in:\n{environment}"
            );
        }
        assert!(!environment.contains(&stale.url()), "{environment}");
    }
    let requests = proxy.requests();
    assert!(
        requests
            .iter()
            .any(|request| request.contains("/v2/kube-apiserver/blobs/"))
    );
    assert!(
        requests.iter().all(|request| request.contains(&registry)),
        "{requests:#?}"
    );
    assert_eq!(stale.requests(), [""; 0]);
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_controller_downloads_through_its_proxy_from_a_server_with_a_private_ca() -> Result<()> {
    let lab = light_lab()?;
    let (host, mirror, proxy) = (lab.host("a")?, lab.mirror()?, lab.proxy()?);
    // A registry's blob is a file on a web server with TLS.
    let (server, runc) = (
        lab.secure_registry(Access::Open)?,
        mirror.path_of("runc.amd64")?,
    );
    let digest = server.add_blob("files", &mirror.read(&runc)?)?;
    mirror.remove(&runc)?;
    let mut cluster = kk_cluster(&lab, "lab", &[instance(&host)])?;
    let moved = json!({"url": format!("{}/v2/files/blobs/{digest}", server.url()), "checksum": {"value": digest}});
    merge(&mut cluster["spec"]["component"]["overrides"][1], &moved);
    install_api(&lab)?;
    support::apply_cluster(&lab, &cluster)?;
    support::apply_machine(&lab, "lab", "one", &json!({}), TOUCH)?;

    let url = proxy.url();
    let mut variables = vec![("HTTP_PROXY", url.as_str()), ("HTTPS_PROXY", &url)];
    let distrustful = Controller::start_with(&lab, &[], &variables)?;
    support::wait_for_complaint(&lab, "one", &["invalid peer certificate"])?;
    drop(distrustful);
    variables.push((
        "SSL_CERT_FILE",
        server.ca_certificate().unwrap().to_str().unwrap(),
    ));
    let _controller = Controller::start_with(&lab, &[], &variables)?;
    support::wait_until_provisioned(&lab, "one")?;

    let requests = proxy.requests();
    assert!(requests.contains(&format!("CONNECT {}", server.address())));
    assert!(requests.contains(&format!(
        "GET {}{}",
        mirror.url(),
        mirror.path_of("kubelet")?
    )));
    Ok(())
}

fn apply_registry(cli: &mut Cli, settings: Value) -> Result<()> {
    cli.cluster["spec"]["registry"] = settings;
    cli.run("apply", &[]).map(drop)
}

/// Pulls as kubelet does, over CRI.
fn pull(host: &Host, image: &str) -> Result<()> {
    host.sh(&format!("crictl pull {image}")).map(drop)
}

/// The runtime pulls the sandbox's image by itself, with no login from its caller.
fn sandbox_runs_the_pause_image_of_kubeadm(host: &Host, registry: &Registry) -> Result<()> {
    let listed = host.sh(&format!(
        "kubeadm config images list --kubernetes-version {} --image-repository {} | grep pause",
        version(),
        registry.address()
    ))?;
    let id = start_sandbox(host)?;
    let container = host.sh(&format!("ctr --namespace k8s.io containers info {id}"))?;
    let container: Value = serde_json::from_str(&container)?;
    ensure!(
        container["Image"] == listed,
        "the sandbox runs {}, not {listed}",
        container["Image"]
    );
    host.sh(&format!("crictl --timeout 60s rmp --force {id}"))
        .map(drop)
}
