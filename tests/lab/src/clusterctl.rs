//! `clusterctl init` on a real cluster of the lab, with a stand-in for cert-manager.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::crd::any_fields_crd;
use crate::kubectl::Kubectl;
use crate::lab::Lab;
use crate::parts::{self, CLUSTER_API};
use crate::run::Run;

/// Cluster API's own providers: name, type, folder, and how the components file begins.
const PROVIDERS: [[&str; 4]; 3] = [
    ["cluster-api", "CoreProvider", "cluster-api", "core"],
    [
        "kubeadm",
        "BootstrapProvider",
        "bootstrap-kubeadm",
        "bootstrap",
    ],
    [
        "kubeadm",
        "ControlPlaneProvider",
        "control-plane-kubeadm",
        "control-plane",
    ],
];
const INJECT_FROM: &str = "cert-manager.io/inject-ca-from";

/// clusterctl for one cluster. It finds Cluster API's files and images in the lab.
pub struct Clusterctl<'a> {
    cluster: &'a Kubectl,
    program: PathBuf,
    home: PathBuf,
}

impl<'a> Clusterctl<'a> {
    /// `providers` are more entries for the list of that name in clusterctl's configuration.
    pub fn new(lab: &Lab, cluster: &'a Kubectl, mut providers: Vec<Value>) -> Result<Self> {
        let (repository, registry) = (parts::cluster_api_providers()?, lab.registry()?);
        for image in fs::read_dir(repository.join("images"))? {
            let image = image?;
            let name = image.file_name();
            registry.add_program(&name.to_string_lossy(), &image.path().join("manager"))?;
        }
        let mut images = json!({});
        for [name, kind, label, file] in PROVIDERS {
            let url = repository.join(format!("{label}/v{CLUSTER_API}/{file}-components.yaml"));
            providers.push(json!({"name": name, "type": kind, "url": url}));
            images[label] = json!({"repository": registry.address(), "tag": "lab"});
        }
        let home = lab.dir().join("clusterctl");
        fs::create_dir_all(home.join("cluster-api"))?;
        let configuration = json!({"providers": providers, "images": images});
        fs::write(
            home.join("cluster-api/clusterctl.yaml"),
            configuration.to_string(),
        )?;
        Ok(Self {
            cluster,
            program: parts::cluster_api()?.join("bin/clusterctl"),
            home,
        })
    }

    /// clusterctl itself.
    pub fn command(&self) -> Command {
        let mut command = self.cluster.client(&self.program);
        command
            .env("XDG_CONFIG_HOME", &self.home)
            .env("CLUSTERCTL_DISABLE_VERSIONCHECK", "true");
        command
    }

    /// Runs `clusterctl init`, and then does once what cert-manager would.
    pub fn init(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Result<String> {
        // clusterctl takes cert-manager as installed if it can create objects of these kinds.
        for kind in ["Issuer", "Certificate"] {
            let crd = any_fields_crd("cert-manager.io", "v1", kind);
            self.cluster.apply(&crd.to_string())?;
        }
        self.cluster
            .wait_until_served("issuers.cert-manager.io\ncertificates.cert-manager.io")?;
        let mut init = self.command();
        let output = init
            .arg("init")
            .args(arguments)
            .envs(variables.iter().copied())
            .run()?;
        let users = self
            .cluster
            .list("crd,mutatingwebhookconfigurations,validatingwebhookconfigurations")?;
        for certificate in self.cluster.list("certificates --all-namespaces")? {
            // clusterctl's own trial may still be there, in a namespace that is being deleted.
            if certificate["metadata"]["namespace"] != "cert-manager-test" {
                self.issue(&certificate, &users)?;
            }
        }
        Ok(output)
    }

    /// Signs a certificate with its own key, and has those `users` trust it that ask to.
    fn issue(&self, certificate: &Value, users: &[Value]) -> Result<()> {
        let (metadata, spec) = (&certificate["metadata"], &certificate["spec"]);
        let names: Vec<String> = serde_json::from_value(spec["dnsNames"].clone())?;
        let issued = rcgen::generate_simple_self_signed(names)?;
        let bundle = BASE64_STANDARD.encode(issued.cert.pem());
        let own_name = format!(
            "{}/{}",
            text(&metadata["namespace"])?,
            text(&metadata["name"])?
        );
        for user in users {
            if user["metadata"]["annotations"][INJECT_FROM] == own_name {
                self.inject(user, &bundle)?;
            }
        }
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"namespace": metadata["namespace"], "name": spec["secretName"]},
            "stringData": {"tls.crt": issued.cert.pem(), "tls.key": issued.signing_key.serialize_pem()},
        });
        self.cluster.apply(&secret.to_string())
    }

    fn inject(&self, user: &Value, bundle: &str) -> Result<()> {
        let places = match user["webhooks"].as_array() {
            Some(webhooks) => (0..webhooks.len())
                .map(|index| format!("/webhooks/{index}"))
                .collect(),
            None => vec!["/spec/conversion/webhook".to_owned()],
        };
        let add = |place| json!({"op": "add", "path": format!("{place}/clientConfig/caBundle"), "value": bundle});
        let patch = Value::from_iter(places.iter().map(add)).to_string();
        let (kind, name) = (text(&user["kind"])?, text(&user["metadata"]["name"])?);
        self.cluster
            .kubectl(&["patch", kind, name, "--type=json", "--patch", &patch])
            .map(drop)
    }
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().context("an object lacks a name")
}
