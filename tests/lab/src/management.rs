//! A management cluster of plain processes: etcd, two Kubernetes servers and Cluster API's managers.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::http;
use crate::kubectl::Kubectl;
use crate::parts::{self, KUBERNETES};
use crate::pki::Authority;
use crate::process::Process;
use crate::run::Run;
use crate::server::lock;
use crate::site::{GATEWAY, Site};
use crate::wait::in_parallel;
use crate::workload::Workload;

/// One of Cluster API's managers.
struct Manager {
    /// Its program, and its folder of manifests.
    name: &'static str,
    /// Its name to clusterctl.
    provider: &'static str,
    gates: &'static str,
    webhook_port: u16,
    health_port: u16,
}

/// The ports avoid the managers' defaults, which the controller under test may use.
const MANAGERS: [Manager; 3] = [
    Manager {
        name: "core",
        provider: "cluster-api",
        gates: "ClusterTopology=true,InPlaceUpdates=true,RuntimeSDK=true",
        webhook_port: 19441,
        health_port: 19451,
    },
    Manager {
        name: "bootstrap",
        provider: "bootstrap-kubeadm",
        gates: "KubeadmBootstrapFormatIgnition=true",
        webhook_port: 19442,
        health_port: 19452,
    },
    Manager {
        name: "controlplane",
        provider: "control-plane-kubeadm",
        gates: "ClusterTopology=true,InPlaceUpdates=true,KubeadmBootstrapFormatIgnition=true",
        webhook_port: 19443,
        health_port: 19453,
    },
];

const API_PORT: u16 = 6443;
const ETCD_PORT: u16 = 2379;
/// How far the ports of each further management cluster lie above those of the one before.
const PORT_STEP: u16 = 100;

/// A running management cluster. It has all methods of [`Kubectl`].
#[derive(Debug)]
pub struct Management {
    kubectl: Kubectl,
    dir: PathBuf,
    cluster_api: PathBuf,
    /// 0 for a lab's first management cluster.
    number: u16,
    api_server: Mutex<Option<Process>>,
    etcd: Option<Process>,
    /// Cluster API's, and Kubernetes' own.
    managers: Mutex<Vec<Process>>,
}

impl Deref for Management {
    type Target = Kubectl;

    fn deref(&self) -> &Kubectl {
        &self.kubectl
    }
}

impl Management {
    pub(crate) fn start(site: &Site, number: u16) -> Result<Self> {
        let dir = site.dir.join(numbered("management", number));
        fs::create_dir(&dir)?;
        let authority = Authority::new(&dir)?;
        authority.server()?;
        let admin = authority.client("admin", "system:masters")?;
        let mut management = Self {
            kubectl: Kubectl::new(site, dir.join("admin.kubeconfig"))?,
            cluster_api: parts::cluster_api()?,
            number,
            api_server: Mutex::default(),
            etcd: None,
            managers: Mutex::default(),
            dir,
        };
        let user = json!({
            "client-certificate-data": encoded(&admin.certificate)?,
            "client-key-data": encoded(&admin.key)?,
        });
        management.write_kubeconfig(management.kubeconfig(), &user)?;

        management.start_etcd()?;
        management.restart_api_server()?;
        // All of them first, since the managers look up each other's kinds as they start.
        in_parallel(&MANAGERS, |manager| management.install_crds(manager))?;
        let mut managers = in_parallel(&MANAGERS, |manager| management.start_manager(manager))?;
        // Last, since its garbage collector looks for new kinds only twice a minute.
        managers.push(management.start_controller_manager()?);
        management.managers = managers.into();
        Ok(management)
    }

    /// Leaves only etcd and the API server, which then calls no webhook.
    pub fn stop_managers(&self) -> Result<()> {
        let webhooks = "validatingwebhookconfigurations,mutatingwebhookconfigurations";
        self.kubectl(&["delete", webhooks, "--all"])?;
        let selector = "--selector=cluster.x-k8s.io/provider";
        let crds = self.kubectl(&["get", "crds", "--output=name", selector])?;
        let conversion = json!({"strategy": "None", "webhook": null});
        self.patch(&crds, &json!({"spec": {"conversion": conversion}}))?;
        lock(&self.managers).clear();
        Ok(())
    }

    fn spawn(&self, name: &str, program: &Path, arguments: &[&str]) -> Result<Process> {
        Process::spawn(
            &self.site,
            &numbered(name, self.number),
            self.client(program).current_dir(&self.dir).args(arguments),
        )
    }

    fn port(&self, first: u16) -> u16 {
        first + self.number * PORT_STEP
    }

    /// Where its etcd answers, on plain HTTP.
    pub fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port(ETCD_PORT))
    }

    fn start_etcd(&mut self) -> Result<()> {
        let arguments = [
            "--data-dir=etcd",
            // The data dies with the lab, so it need not reach the disk.
            "--unsafe-no-fsync",
            "--log-level=warn",
            &format!("--listen-client-urls={}", self.etcd_url()),
            &format!("--advertise-client-urls={}", self.etcd_url()),
            &format!(
                "--listen-peer-urls=http://127.0.0.1:{}",
                self.port(ETCD_PORT + 1)
            ),
        ];
        self.etcd = Some(self.spawn("etcd", &parts::etcd()?, &arguments)?);
        Ok(())
    }

    /// Kills the API server, starts it again, and waits until it is ready.
    pub fn restart_api_server(&self) -> Result<()> {
        let mut running = lock(&self.api_server);
        *running = None;
        let arguments = [
            &format!("--etcd-servers={}", self.etcd_url()),
            &format!("--advertise-address={GATEWAY}"),
            &format!("--secure-port={}", self.port(API_PORT)),
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--client-ca-file=ca.crt",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
            "--service-cluster-ip-range=10.78.0.0/24",
        ];
        let mut server = self.spawn(
            "kube-apiserver",
            &parts::kubernetes(KUBERNETES)?.join("kube-apiserver"),
            &arguments,
        )?;
        server.wait_until_ready(|| self.kubectl(&["get", "--raw=/readyz"]).map(drop))?;
        *running = Some(server);
        Ok(())
    }

    fn start_controller_manager(&self) -> Result<Process> {
        let name = "kube-controller-manager";
        let arguments = [
            "--kubeconfig=admin.kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            "--root-ca-file=ca.crt",
            "--service-account-private-key-file=tls.key",
        ];
        let mut process =
            self.spawn(name, &parts::kubernetes(KUBERNETES)?.join(name), &arguments)?;
        process.wait_until_ready(|| self.get("serviceaccount/default").map(drop))?;
        Ok(process)
    }

    fn start_manager(&self, manager: &Manager) -> Result<Process> {
        let arguments = [
            "--webhook-cert-dir=.",
            &format!("--webhook-port={}", self.port(manager.webhook_port)),
            &format!("--health-addr=127.0.0.1:{}", self.port(manager.health_port)),
            "--diagnostics-address=0",
            &format!("--feature-gates={}", manager.gates),
            "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
        ];
        let program = self.cluster_api.join("bin").join(manager.name);
        let mut process = self.spawn(&format!("capi-{}", manager.name), &program, &arguments)?;
        let probe = format!("http://127.0.0.1:{}/readyz", self.port(manager.health_port));
        process.wait_until_ready(|| {
            let (status, answer) = http::ask(self.site.network, &probe, None)?;
            ensure!(status == 200, "it answers {status}: {answer}");
            Ok(())
        })?;
        self.install_webhooks(manager)?;
        Ok(process)
    }

    fn manifests(&self, manager: &Manager) -> PathBuf {
        self.cluster_api.join("config").join(manager.name)
    }

    fn webhook_address(&self, manager: &Manager, path: &str) -> Result<Value> {
        Ok(json!({
            "url": format!("https://127.0.0.1:{}{path}", self.port(manager.webhook_port)),
            "caBundle": encoded(&self.dir.join("ca.crt"))?,
        }))
    }

    /// Creates a manager's CRDs, with what its kustomization and clusterctl would add.
    fn install_crds(&self, manager: &Manager) -> Result<()> {
        let names = self
            .command()
            .args(["create", "--output=name", "--validate=false", "--filename"])
            .arg(self.manifests(manager).join("crds"))
            .run()?;
        let mut labels = json!({"cluster.x-k8s.io/provider": manager.provider, "clusterctl.cluster.x-k8s.io": ""});
        if manager.name != "core" {
            labels["cluster.x-k8s.io/v1beta2"] = "v1beta2".into();
        }
        let webhook = json!({
            "conversionReviewVersions": ["v1"],
            "clientConfig": self.webhook_address(manager, "/convert")?,
        });
        let patch = json!({
            "metadata": {"labels": labels},
            "spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}},
        });
        self.patch(&names, &patch)?;
        self.wait_until_served(&names)
    }

    fn install_webhooks(&self, manager: &Manager) -> Result<()> {
        let manifests = self.manifests(manager).join("webhooks.yaml");
        let mut configurations: Vec<Value> =
            serde_saphyr::from_multiple(&fs::read_to_string(manifests)?)?;
        for configuration in &mut configurations {
            // All three managers' manifests use the same names.
            configuration["metadata"]["name"] = manager.provider.into();
            for webhook in configuration["webhooks"]
                .as_array_mut()
                .into_iter()
                .flatten()
            {
                let path = webhook["clientConfig"]["service"]["path"]
                    .as_str()
                    .context("a webhook has no path")?;
                webhook["clientConfig"] = self.webhook_address(manager, path)?;
            }
        }
        self.apply(
            &json!({"apiVersion": "v1", "kind": "List", "items": configurations}).to_string(),
        )
    }

    fn write_kubeconfig(&self, path: &Path, user: &Value) -> Result<()> {
        let cluster = json!({
            "server": format!("https://{GATEWAY}:{}", self.port(API_PORT)),
            "certificate-authority-data": encoded(&self.dir.join("ca.crt"))?,
        });
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        });
        Ok(fs::write(path, format!("{config:#}"))?)
    }

    /// A kubeconfig file with only the rights of an existing ServiceAccount.
    pub fn kubeconfig_for(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        let token = self.kubectl(&[
            "create",
            "token",
            account,
            "--namespace",
            namespace,
            "--duration=24h",
        ])?;
        let path = self.dir.join(format!("{namespace}.{account}.kubeconfig"));
        self.write_kubeconfig(&path, &json!({"token": token}))?;
        Ok(path)
    }

    /// clusterctl, set up for this cluster and with settings of its own.
    pub fn clusterctl(&self) -> Command {
        let mut command = self.client(self.cluster_api.join("bin/clusterctl"));
        command
            .env("XDG_CONFIG_HOME", &self.dir)
            .env("CLUSTERCTL_DISABLE_VERSIONCHECK", "true");
        command
    }

    /// The cluster `NAME` or `NAMESPACE/NAME`, once Cluster API has made its kubeconfig.
    pub fn workload(&self, cluster: &str) -> Result<Workload> {
        let (namespace, name) = cluster.split_once('/').unwrap_or(("default", cluster));
        Workload::of(self, namespace, name)
    }
}

fn numbered(name: &str, number: u16) -> String {
    match number {
        0 => name.into(),
        _ => format!("{name}-{}", number + 1),
    }
}

fn encoded(file: &Path) -> Result<String> {
    Ok(BASE64_STANDARD.encode(fs::read(file)?))
}
