//! A cluster with no machines. Its API server is real; the test plays an infrastructure provider
//! that is not Keyway, and writes the Nodes as k3s would.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use keyway_e2e::list;
use keyway_lab::{Lab, Management, Process, Run, any_fields_crd, condition, parts, wait_for};
use serde_json::{Value, json};

use crate::support::TIMEOUT;

const GROUP: &str = "infrastructure.cluster.x-k8s.io";
const PORT: u16 = 7443;
const MEMBER: &str = "etcd.k3s.cattle.io/node-name";
const REMOVE: &str = "etcd.k3s.cattle.io/remove";

/// Installs the kinds `Mock…`, which take any fields.
pub fn install_kinds(management: &Management) -> Result<()> {
    let kinds = [
        "Cluster",
        "ClusterTemplate",
        "Machine",
        "MachinePool",
        "MachineTemplate",
    ];
    let crds = kinds.map(|kind| {
        let mut crd = any_fields_crd(GROUP, "v1alpha7", &format!("Mock{kind}"));
        crd["metadata"]["labels"] =
            json!({"cluster.x-k8s.io/v1beta2": "v1alpha7", "clusterctl.cluster.x-k8s.io": ""});
        crd
    });
    management.apply(&list(&crds))
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1alpha7"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub struct Mock<'a> {
    pub lab: &'a Lab,
    pub management: &'a Management,
    pub name: &'static str,
    /// The Nodes whose members have been removed, in order.
    pub removed: Vec<String>,
    /// The fewest and the most servers that there have been.
    pub range: (usize, usize),
    server: Option<Process>,
    started: Vec<String>,
}

impl<'a> Mock<'a> {
    /// Makes the machines' template.
    pub fn new(lab: &'a Lab, name: &'static str) -> Result<Self> {
        let management = lab.management()?;
        let template = json!({"template": {"spec": {"size": "small"}}});
        management.apply(&object("MockMachineTemplate", name, template).to_string())?;
        Ok(Self {
            lab,
            management,
            name,
            removed: Vec::new(),
            range: (usize::MAX, 0),
            server: None,
            started: Vec::new(),
        })
    }

    /// Gives the cluster's infrastructure an endpoint and failure domains.
    pub fn provision(&self) -> Result<()> {
        let found = wait_for("the MockCluster", TIMEOUT, || self.first("mockclusters"))?;
        let domain = |name| json!({"name": name, "controlPlane": name != "workers"});
        let domains = ["a", "b", "c", "workers"].map(domain);
        let provisioned = json!({
            "spec": {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": PORT}},
            "status": {"initialization": {"provisioned": true}, "failureDomains": domains},
        });
        self.management
            .patch(&format!("mockcluster/{}", name(&found)), &provisioned)
    }

    fn first(&self, kinds: &str) -> Result<Value> {
        self.management
            .list(kinds)?
            .pop()
            .with_context(|| format!("there are no {kinds}"))
    }

    pub fn plane(&self) -> Result<Value> {
        self.first("k3scontrolplanes")
    }

    pub fn servers(&self) -> Result<Vec<Value>> {
        self.management
            .list("machines --selector=cluster.x-k8s.io/control-plane")
    }

    pub fn secret(&self, name: &str, key: &str) -> Result<String> {
        let secret = self.management.get(&format!("secret/{name}"))?;
        let value = secret["data"][key].as_str().context("no such key")?;
        Ok(String::from_utf8(BASE64_STANDARD.decode(value)?)?)
    }

    /// A file of a Machine's bootstrap data.
    pub fn file(&self, machine: &Value, path: &str) -> Result<String> {
        let secret = machine["spec"]["bootstrap"]["dataSecretName"].as_str();
        let data: Value =
            serde_saphyr::from_str(&self.secret(secret.context("no data yet")?, "value")?)?;
        let mut files = data["write_files"].as_array().into_iter().flatten();
        let file = files
            .find(|file| file["path"] == path)
            .context("no such file")?;
        let content = file["content"].as_str().unwrap_or_default();
        Ok(match file["encoding"].as_str() {
            Some(_) => String::from_utf8(BASE64_STANDARD.decode(content)?)?,
            None => content.into(),
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.lab.dir().join(name)
    }

    pub fn openssl(&self, arguments: &str) -> Result<String> {
        Command::new("openssl")
            .current_dir(self.lab.dir())
            .args(arguments.split_whitespace())
            .run()
    }

    /// Starts an API server from the authorities in the first server's bootstrap data.
    pub fn start(&mut self, first: &Value) -> Result<()> {
        for name in [
            "server-ca.crt",
            "server-ca.key",
            "client-ca.crt",
            "client-ca.key",
        ] {
            let content = self.file(first, &format!("/var/lib/rancher/k3s/server/tls/{name}"))?;
            fs::write(self.path(name), content)?;
        }
        self.openssl(
            "req -x509 -newkey rsa:2048 -noenc -keyout tls.key -out tls.crt -subj /CN=api \
             -CA server-ca.crt -CAkey server-ca.key -addext subjectAltName=IP:127.0.0.1 \
             -addext basicConstraints=CA:false",
        )?;
        let mut command = self
            .lab
            .command(parts::kubernetes(parts::KUBERNETES)?.join("kube-apiserver"));
        command.current_dir(self.lab.dir()).args([
            &format!("--etcd-servers={}", self.management.etcd_url()),
            &format!("--secure-port={PORT}"),
            &format!("--advertise-address={}", keyway_lab::GATEWAY),
            "--etcd-prefix=/workload",
            "--authorization-mode=RBAC",
            "--client-ca-file=client-ca.crt",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--service-account-issuer=https://workload",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
        ]);
        let kubeconfig = wait_for("the kubeconfig", TIMEOUT, || {
            self.secret(&format!("{}-kubeconfig", self.name), "value")
        })?;
        fs::write(self.path("workload.kubeconfig"), kubeconfig)?;
        let mut server = self.lab.spawn("workload-apiserver", command)?;
        server.wait_until_ready(|| self.workload(&["get", "--raw=/readyz"]).run().map(drop))?;
        self.server = Some(server);
        Ok(())
    }

    fn workload(&self, arguments: &[&str]) -> Command {
        let mut command = self.management.command();
        command
            .env("KUBECONFIG", self.path("workload.kubeconfig"))
            .args(arguments);
        command
    }

    pub fn set_health(&self, node: &str, is_healthy: bool) -> Result<()> {
        let (ready, votes) = if is_healthy {
            ("True", "True")
        } else {
            ("Unknown", "False")
        };
        let conditions = [("Ready", ready), ("EtcdIsVoter", votes), ("MemoryPressure", "False"), ("DiskPressure", "False"), ("PIDPressure", "False")]
            .map(|(kind, status)| json!({"type": kind, "status": status, "lastTransitionTime": "2020-01-01T00:00:00Z"}));
        let patch = json!({"status": {"conditions": conditions}}).to_string();
        self.workload(&[
            "patch",
            "node",
            node,
            "--subresource=status",
            "--patch",
            &patch,
        ])
        .run()
        .map(drop)
    }

    /// Does what the machines and k3s would have done by now.
    fn tend(&mut self) -> Result<()> {
        let machines = self.management.list("machines")?;
        let is_server = |machine: &&Value| {
            machine["metadata"]["labels"]["cluster.x-k8s.io/control-plane"].is_string()
        };
        let servers = machines.iter().filter(is_server).count();
        self.range = (self.range.0.min(servers), self.range.1.max(servers));
        for machine in &machines {
            let node = name(machine);
            if machine["spec"]["bootstrap"]["dataSecretName"].is_null()
                || self.started.iter().any(|it| it == node)
            {
                continue;
            }
            let mut metadata = json!({"name": node});
            if is_server(&machine) {
                metadata["labels"] = json!({"node-role.kubernetes.io/control-plane": "true"});
                metadata["annotations"] = json!({MEMBER: node});
            }
            let spec = json!({"providerID": format!("mock://{node}")});
            let manifest =
                json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec});
            self.workload(&["apply", "--validate=false", "--filename=-"])
                .run_with(manifest.to_string().as_bytes())?;
            self.set_health(node, true)?;
            let provisioned =
                json!({"spec": spec, "status": {"initialization": {"provisioned": true}}});
            let infrastructure = machine["spec"]["infrastructureRef"]["name"]
                .as_str()
                .unwrap_or_default();
            self.management
                .patch(&format!("mockmachine/{infrastructure}"), &provisioned)?;
            self.started.push(node.into());
        }
        let nodes: Value =
            serde_json::from_str(&self.workload(&["get", "nodes", "--output=json"]).run()?)?;
        for node in nodes["items"].as_array().into_iter().flatten() {
            let (annotations, node) = (&node["metadata"]["annotations"], name(node));
            if annotations[REMOVE] == "true" && annotations[MEMBER].is_string() {
                let machine = self.management.get(&format!("mockmachine/{node}"));
                assert!(
                    machine.is_ok(),
                    "{node} was switched off before its member went: {machine:?}"
                );
                let removed = format!("etcd.k3s.cattle.io/removed-node-name={node}");
                self.workload(&["annotate", "node", node, &removed, &format!("{MEMBER}-")])
                    .run()?;
                self.removed.push(node.into());
            }
        }
        Ok(())
    }

    /// Tends the cluster until `holds` is true of its control plane's status for its present spec.
    pub fn until(&mut self, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        eprintln!("waiting for {what}");
        wait_for(what, TIMEOUT * 2, || {
            self.tend()?;
            let plane = self.plane()?;
            let is_current =
                plane["status"]["observedGeneration"] == plane["metadata"]["generation"];
            ensure!(
                is_current && holds(&plane),
                "its status is {:#}",
                plane["status"]
            );
            Ok(plane)
        })
    }

    /// Until it has this many servers, all available and of this version, and nothing left to do.
    pub fn settle(&mut self, replicas: usize, version: &str) -> Result<Value> {
        self.until(&format!("{replicas} servers of {version}"), |plane| {
            let counts = [
                "replicas",
                "readyReplicas",
                "availableReplicas",
                "upToDateReplicas",
            ];
            counts
                .iter()
                .all(|count| plane["status"][count] == replicas)
                && plane["status"]["versions"]
                    == json!([{"version": version, "replicas": replicas}])
                && condition(plane, "Settled")["status"] == "True"
        })
    }
}
