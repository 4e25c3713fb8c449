//! Conditions, and what keeps an object from going on.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use keyway_api::conditions;

/// Cluster API copies messages into its own conditions, which have a limit.
const MAX_MESSAGE_BYTES: usize = 2048;

/// A condition's reason, and a message that gives the cause and the remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Why {
    pub reason: &'static str,
    pub message: String,
}

impl Why {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { reason, message }
    }

    pub fn no_infrastructure() -> Self {
        Self::new(
            "WaitingForClusterInfrastructure",
            "the Cluster's infrastructure is not provisioned, or has given it no controlPlaneEndpoint",
        )
    }
}

impl From<&'static str> for Why {
    fn from(reason: &'static str) -> Self {
        Self::new(reason, "")
    }
}

/// The conditions of one generation of an object.
pub(crate) struct Conditions<'a>(pub &'a mut Vec<Condition>, pub Option<i64>);

impl Conditions<'_> {
    pub fn set(&mut self, type_: &str, holds: bool, why: impl Into<Why>) {
        let Why { reason, message } = why.into();
        conditions::set(self.0, type_, holds, reason, &message, self.1);
    }

    /// Sets a condition whose reason is its type while it holds, and else `otherwise`.
    pub fn flag(&mut self, type_: &'static str, holds: bool, otherwise: &'static str) {
        self.set(type_, holds, if holds { type_ } else { otherwise });
    }
}
