//! Where a cluster's container images come from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Sensitive;
use crate::shared::is_unset;

/// Where container images are pulled from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Registry {
    /// The registry that holds the cluster's images: a host, with an optional port and path.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub private_registry: String,
    /// A path within the private registry.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub namespace_override: String,
    /// Registries reached over plain HTTP, or over TLS that is not verified.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub insecure_registries: Vec<String>,
    /// The URLs of mirrors of docker.io.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub registry_mirrors: Vec<String>,
    /// The URLs of mirrors, by registry.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub mirrors: BTreeMap<String, Vec<String>>,
    /// How to reach the private registry.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub auth: RegistryAuth,
    /// Ignored. CAPKK's manifests may have it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub api_version: String,
    /// Ignored. CAPKK's manifests may have it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kind: String,
}

/// How to reach the private registry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegistryAuth {
    /// A Secret that fills the empty fields, from its keys `username`, `password`, `ca.crt`,
    /// `tls.crt` and `tls.key`, or from `.dockerconfigjson`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub secret: String,
    /// The user's name.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub username: String,
    /// The password. Prefer `secret`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub password: Sensitive,
    /// The certificate of the registry's CA, in PEM form.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub ca: String,
    /// A file that holds the CA's certificate.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub ca_file: String,
    /// A file that holds a client certificate.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cert_file: String,
    /// A file that holds the client certificate's key.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub key_file: String,
    /// A folder with a CA certificate (`*.crt`), a client certificate (`*.cert`) and its key (`*.key`).
    #[serde(default, skip_serializing_if = "is_unset")]
    pub certs_path: String,
    /// Whether the registry's certificate goes unchecked.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub insecure_skip_verify: bool,
    /// Whether the registry speaks plain HTTP.
    #[serde(rename = "plainHTTP", default, skip_serializing_if = "is_unset")]
    pub plain_http: bool,
}
