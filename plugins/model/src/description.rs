//! What a plugin says of itself.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The answer to `describe`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub name: String,
    pub version: String,
    pub role: Role,
    /// One line on what the plugin does.
    #[serde(default)]
    pub summary: String,
    /// Other roles that the plugin fills too. Their steps are left out.
    #[serde(default)]
    pub provides: Vec<Role>,
    /// For a repository plugin: the `ID` and `ID_LIKE` values of os-release that it serves.
    #[serde(default)]
    pub os_releases: Vec<String>,
    #[serde(default)]
    pub capabilities: Capabilities,
    /// A JSON Schema for the plugin's settings. Without one, it takes no settings.
    #[serde(default)]
    pub settings_schema: Option<serde_json::Value>,
}

/// A plugin's place in the order of steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Os,
    Repository,
    Runtime,
    Distribution,
    Step,
}

impl Role {
    /// The name used in JSON and in messages.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Os => "os",
            Self::Repository => "repository",
            Self::Runtime => "runtime",
            Self::Distribution => "distribution",
            Self::Step => "step",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// All that a plugin may ask for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Capabilities {
    /// Programs for queries, each with its leading arguments: `systemctl is-active`.
    pub query: Vec<String>,
    /// Programs for changes and their undo, in the same form.
    pub run: Vec<String>,
    /// Names of environment variables that commands may set.
    pub env: Vec<String>,
    /// Files and folders to read and list, with all below them.
    pub read: Vec<String>,
    /// Files and folders to change, with all below them. They may be read too.
    pub write: Vec<String>,
    /// systemd units to control. A `*` at the start or end matches any text.
    pub units: Vec<String>,
    /// Host names that artifacts may come from.
    pub sites: Vec<String>,
    pub secrets: Vec<String>,
    /// Whether a declared program may be a shell, or another that runs any command.
    pub shell: bool,
}
