//! What a plugin needs for a request.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The answer to `resolve`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Resolution {
    pub artifacts: Vec<Artifact>,
    /// What other machines of this architecture would get in place of some of `artifacts`.
    /// They go into an offline folder, and never to this machine.
    pub alternatives: Vec<Artifact>,
    /// The container images that the node will need, as full references.
    pub images: Vec<String>,
    /// For the other plugins. Keyway passes it on unread.
    pub exports: serde_json::Value,
    /// Environment variables for the commands of the bootstrap data.
    pub bootstrap_environment: BTreeMap<String, String>,
    /// Values for fields that the bootstrap data's YAML files leave open.
    pub bootstrap_defaults: Vec<DocumentDefaults>,
}

/// Defaults for each YAML document of one `kind`. Keyway fills them in, so the plugin sees none of the data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DocumentDefaults {
    pub kind: String,
    /// A JSON pointer to the map that gets them. A document that lacks it is left alone.
    pub at: String,
    pub values: serde_json::Value,
}

/// A file that Keyway downloads, checks and brings to the machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Artifact {
    /// What `install` and an operator's overrides call it.
    pub id: String,
    pub version: String,
    /// At the publisher's site.
    pub url: String,
    /// Its path on an operator's mirror, if that differs from the path in `url`.
    pub mirror_path: Option<String>,
    /// Other addresses, by zone.
    pub zones: BTreeMap<String, String>,
    pub sha256: Option<String>,
    /// The name of the checksum file beside it, where `{file}` is the artifact's own name.
    pub checksum_file: Option<String>,
    /// Set if it is a tar archive, plain or gzipped, whose members are to be placed.
    pub archive: Option<Archive>,
}

/// Keyway unpacks archives itself, so a machine needs no tar and gets only what is used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Archive {
    /// The regular files wanted, with no leading `./`. Empty means all.
    pub members: Vec<String>,
}
