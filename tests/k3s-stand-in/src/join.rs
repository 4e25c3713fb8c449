//! How a node gets the cluster's keys for its token. k3s serves them on the API server's port;
//! here they are Secrets, and the API server itself checks the token.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use serde_json::json;

use crate::config::Config;
use crate::http::{Service, until};
use crate::pki::Files;

const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system";
/// k3s refuses a server whose values for these are not the cluster's.
const CRITICAL: [&str; 6] = [
    "cluster-cidr",
    "cluster-dns",
    "cluster-domain",
    "disable-cloud-controller",
    "flannel-backend",
    "service-cidr",
];

/// A plain password, or `K10<hash of the CA>::<user>:<password>`.
pub struct Token {
    authority: Option<String>,
    pub password: String,
}

impl Token {
    pub fn of(config: &Config, key: &str) -> Result<Option<Self>> {
        let Some(text) = config.secret(key)? else {
            return Ok(None);
        };
        let Some(secure) = text.strip_prefix("K10") else {
            return Ok(Some(Self {
                authority: None,
                password: text,
            }));
        };
        let (authority, login) = secure.split_once("::").context("invalid token format")?;
        let (_, password) = login.split_once(':').context("invalid token format")?;
        Ok(Some(Self {
            authority: Some(authority.into()),
            password: password.into(),
        }))
    }

    pub fn required(config: &Config) -> Result<Self> {
        Self::of(config, "token")?.context("token is not set")
    }

    pub fn check(&self, files: &Files) -> Result<()> {
        let hash = hex::encode(digest(&SHA256, files.get("server-ca.crt")?.as_bytes()));
        ensure!(
            self.authority.as_ref().is_none_or(|known| *known == hash),
            "the token's CA hash does not match the cluster's CA"
        );
        Ok(())
    }
}

/// The API server that `server` names.
pub fn endpoint(config: &Config) -> Result<Service> {
    let token = Token::required(config)?;
    Service::at(config.required("server")?, Some(&token.password))
}

pub async fn fetch(config: &Config) -> Result<Files> {
    let api = endpoint(config)?;
    let role = if config.is_server { "server" } else { "agent" };
    let answer = until("the server to join", async || {
        match api.get(&format!("{SECRETS}/k3s-{role}")).await {
            Err(error)
                if ["401", "403"]
                    .iter()
                    .any(|no| error.to_string().starts_with(no)) =>
            {
                Ok(None)
            }
            answer => answer.map(Some),
        }
    });
    let Some(secret) = answer.await else {
        bail!("the server does not take this token for the role {role}");
    };
    let encoded = secret["data"]["files"].as_str().unwrap_or_default();
    let mut files: Files = serde_json::from_slice(&BASE64_STANDARD.decode(encoded)?)?;
    Token::required(config)?.check(&files)?;
    if let Some(theirs) = files.0.remove("critical") {
        let ours = critical(config);
        ensure!(
            ours == theirs,
            "critical configuration mismatch: {ours}, not {theirs}"
        );
    }
    Ok(files)
}

fn critical(config: &Config) -> String {
    json!(CRITICAL.map(|key| (key, config.all(key).join(",")))).to_string()
}

/// An agent issues its own certificate, so it gets a key that real agents never see.
pub async fn publish(config: &Config, api: &Service, files: &Files) -> Result<()> {
    let (mut server, mut agent) = (files.0.clone(), files.0.clone());
    server.insert("critical".into(), critical(config));
    agent.retain(|file, _| file.starts_with("client-ca") || file == "server-ca.crt");
    for (role, files) in [("server", server), ("agent", agent)] {
        let data = json!({"files": BASE64_STANDARD.encode(json!(files).to_string())});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": data});
        api.apply(&format!("{SECRETS}/k3s-{role}"), secret).await?;
    }
    let version = "rbac.authorization.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["k3s-agent"], "verbs": ["get"]});
    let role = json!({"apiVersion": version, "kind": "Role", "rules": [rule]});
    let binding = json!({
        "apiVersion": version,
        "kind": "RoleBinding",
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "k3s-agent"},
        "subjects": [{"kind": "User", "name": "node"}],
    });
    for (kind, object) in [("roles", role), ("rolebindings", binding)] {
        api.apply(&format!("{RBAC}/{kind}/k3s-agent"), object)
            .await?;
    }
    Ok(())
}
