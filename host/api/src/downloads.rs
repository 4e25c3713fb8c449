//! Where a cluster's programs come from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::shared::{SHA256, is_unset};

/// Where programs are downloaded from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    /// `cn` for mirrors in China. It is ignored once `host` is set.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub zone: String,
    /// The URL of a mirror that stands in for the publishers' sites.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub host: String,
    /// Other addresses, checksums or versions for single files.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub overrides: Vec<Override>,
    /// The service behind `s3://` URLs.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub s3: Option<S3>,
    /// The URL of a copy of the mirror, from which hosts fetch by themselves in place of uploads.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub site_mirror: String,
    /// Whether hosts import the images that `keyway artifacts pull` has put on the mirror.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub image_archives: bool,
}

/// Another address, checksum or version for one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Override {
    /// The artifact's id, such as `kubeadm`, `containerd` or `runc`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub id: String,
    /// The architecture that the entry is for.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub arch: String,
    /// The version that the entry is for. Where no other field names a version, this one is installed.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub version: String,
    /// The file's whole URL.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub url: String,
    /// The file's path on the mirror.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub path: String,
    /// What the file is checked against.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub checksum: Checksum,
}

/// What a file is checked against.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checksum {
    /// Its SHA-256, in hexadecimal.
    #[schemars(regex(pattern = SHA256))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub value: String,
    /// The path of a checksum file on the same site.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub path: String,
}

/// An S3 service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3 {
    /// Its URL; Amazon's if not set.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub endpoint: String,
    /// Its region; `us-east-1` if not set.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub region: String,
    /// A Secret with the keys `accessKeyID` and `secretAccessKey`.
    /// If not set, requests are not signed.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub secret: String,
}
