//! Pieces that several kinds share.

use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A DNS name, an IPv4 address, or an IPv6 address with or without brackets.
pub(crate) const ADDRESS: &str =
    r"^([A-Za-z0-9_][A-Za-z0-9_.-]*|\[?([0-9A-Fa-f]*:){2}[0-9A-Fa-f:.]*\]?)$";
/// Empty, or a DNS name in either case.
pub(crate) const HOST_NAME: &str =
    r"^([A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?)*)?$";
/// Empty, or what a label's value may be, as a plugin's name has to be one.
pub(crate) const PLUGIN_NAME: &str = r"^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$";
/// Empty, or a SHA-256 in hexadecimal.
pub(crate) const SHA256: &str = r"^((sha256:)?[0-9A-Fa-f]{64})?$";

/// What a value that matches one of the patterns above is, in words.
pub(crate) fn meaning_of(pattern: &str) -> &str {
    match pattern {
        ADDRESS => "a DNS name or an IP address, with no user or port",
        HOST_NAME => "a host name of letters, digits, `-` and `.`",
        PLUGIN_NAME => "a plugin's name of up to 63 letters, digits, `-`, `_` and `.`",
        SHA256 => "a SHA-256 of 64 hexadecimal digits",
        other => other,
    }
}

/// Text that `Debug` does not show.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Sensitive(String);

impl Sensitive {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether it is not set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<&str> for Sensitive {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Sensitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_empty() { "\"\"" } else { "<hidden>" })
    }
}

/// What Cluster API waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Initialization {
    /// Whether provisioning has finished. It never goes back to false.
    #[serde(default)]
    pub provisioned: bool,
}

/// Labels and annotations for the objects made from a template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateMetadata {
    /// Their labels.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub labels: BTreeMap<String, String>,
    /// Their annotations.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub annotations: BTreeMap<String, String>,
}

/// Whether a field has its empty value, and so is left out of an object.
pub fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn or_default<'a>(value: &'a str, default: &'a str) -> &'a str {
    if value.is_empty() { default } else { value }
}

/// The schema of an object whose fields the API server keeps without knowing them.
pub fn free_form(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}
