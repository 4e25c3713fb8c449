//! The cluster's authorities, under k3s's file names, and what they issue.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde::Deserialize;
use serde_json::json;

use crate::write;

/// The files that a cluster's servers share, by their paths in `server/tls`.
#[derive(Default, Deserialize)]
pub struct Files(pub BTreeMap<String, String>);

impl Files {
    /// Takes the authorities that the folder has, and makes the others.
    pub fn complete(folder: &str) -> Result<Self> {
        let mut files = Self::default();
        for name in ["server-ca", "client-ca", "etcd/peer-ca", "service"] {
            let (certificate, key) = (format!("{name}.crt"), format!("{name}.key"));
            if !fs::exists(format!("{folder}/{key}"))? {
                let (pair, mut params) = (KeyPair::generate()?, CertificateParams::default());
                params.distinguished_name.push(DnType::CommonName, name);
                params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
                let signed = params.self_signed(&pair)?;
                write(&format!("{folder}/{certificate}"), signed.pem())?;
                write(&format!("{folder}/{key}"), pair.serialize_pem())?;
            }
            for file in [certificate, key] {
                let content = fs::read_to_string(format!("{folder}/{file}"))?;
                files.0.insert(file, content);
            }
        }
        Ok(files)
    }

    pub fn get(&self, file: &str) -> Result<&str> {
        let content = self.0.get(file).map(String::as_str);
        content.with_context(|| format!("the cluster has no {file}"))
    }

    /// A certificate for a user in a group, or for these addresses; and its key.
    pub fn issue(
        &self,
        authority: &str,
        [user, group]: [&str; 2],
        addresses: &[&str],
    ) -> Result<[String; 2]> {
        let signer = KeyPair::from_pem(self.get(&format!("{authority}.key"))?)?;
        let issuer = Issuer::from_ca_cert_pem(self.get(&format!("{authority}.crt"))?, signer)?;
        let addresses: Vec<String> = addresses.iter().map(|&name| name.into()).collect();
        let (key, mut params) = (KeyPair::generate()?, CertificateParams::new(addresses)?);
        params.distinguished_name.push(DnType::CommonName, user);
        (params.distinguished_name).push(DnType::OrganizationName, group);
        Ok([params.signed_by(&key, &issuer)?.pem(), key.serialize_pem()])
    }

    pub fn kubeconfig(&self, server: &str, subject: [&str; 2]) -> Result<String> {
        let pair = self.issue("client-ca", subject, &[])?;
        let [certificate, key] = pair.map(|pem| BASE64_STANDARD.encode(pem));
        let authority = BASE64_STANDARD.encode(self.get("server-ca.crt")?);
        let cluster = json!({"server": server, "certificate-authority-data": authority});
        let user = json!({"client-certificate-data": certificate, "client-key-data": key});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "default",
            "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
            "clusters": [{"name": "default", "cluster": cluster}],
            "users": [{"name": "default", "user": user}],
        });
        Ok(config.to_string())
    }
}
