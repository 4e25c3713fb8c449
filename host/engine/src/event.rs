//! Progress, as it flows back to the caller. No event but `BootstrapOutput` holds a secret.

use std::fmt;
use std::time::Duration;

use keyway_model::Role;
use serde::{Deserialize, Serialize};

/// A stage on the way of a machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Connect,
    Resolve,
    Check,
    /// The caller moves the node's work elsewhere, before an upgrade.
    Drain,
    /// A plugin's changes, with the name that the plugin goes by.
    Plugin(Role, String),
    Bootstrap,
    /// The caller's own look at the node, after an upgrade.
    Verify,
    Reset,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connect => f.write_str("connect"),
            Self::Resolve => f.write_str("resolve"),
            Self::Check => f.write_str("check"),
            Self::Plugin(Role::Step, name) => write!(f, "extra ({name})"),
            Self::Plugin(role, name) => write!(f, "{role} ({name})"),
            Self::Bootstrap => f.write_str("bootstrap"),
            Self::Drain => f.write_str("drain"),
            Self::Verify => f.write_str("verify"),
            Self::Reset => f.write_str("reset"),
        }
    }
}

/// Something that happened. All but the first two belong to the step last started.
#[derive(Clone, Debug)]
pub enum Event {
    Started(Step),
    Finished(Step, Duration),
    /// A line for the operator.
    Note(String),
    /// A change that has been made or, in a plan, would be.
    Change {
        summary: String,
        /// For a text file, in a plan: a unified diff, or why it is hidden.
        diff: Option<String>,
    },
    /// Bytes of artifacts on the machine so far, and in all as far as is known.
    Uploaded {
        done: u64,
        total: u64,
    },
    Audit(Audit),
    /// The bootstrap data's output from `offset` on. It may hold tokens.
    BootstrapOutput {
        offset: u64,
        bytes: Vec<u8>,
    },
}

/// The record of one request of a plugin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    pub time: jiff::Timestamp,
    pub host: String,
    pub plugin: String,
    pub digest: String,
    pub request: String,
    pub verdict: Verdict,
    /// The exit status, if something ran on the machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<i32>,
    pub milliseconds: u64,
}

/// What the broker made of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allowed,
    /// Allowed, but the machine was in that state already.
    Unchanged,
    /// Allowed, but only shown.
    Planned,
    Denied,
}

/// What a job that ended well amounts to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// Changes made or, in a plan, to be made.
    pub changes: u64,
    /// Whether the bootstrap data has run, now or earlier.
    pub bootstrapped: bool,
    /// Round trips after login, file data aside.
    pub round_trips: u64,
    pub bytes_sent: u64,
}
