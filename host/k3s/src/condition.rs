//! Conditions, and what keeps an object from going on.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

pub(crate) const PAUSED: &str = "Paused";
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
    /// A transition time moves only with the status.
    pub fn set(&mut self, type_: &str, holds: bool, why: impl Into<Why>) {
        let Why { reason, message } = why.into();
        let status = if holds { "True" } else { "False" };
        let since = find(self.0, type_).filter(|old| old.status == status);
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        let new = Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation: self.1,
            last_transition_time: since.map_or(Time(now), |old| old.last_transition_time.clone()),
        };
        match self.0.iter_mut().find(|old| old.type_ == type_) {
            Some(old) => *old = new,
            None => self.0.push(new),
        }
    }

    /// Sets a condition whose reason is its type while it holds, and else `otherwise`.
    pub fn flag(&mut self, type_: &'static str, holds: bool, otherwise: &'static str) {
        self.set(type_, holds, if holds { type_ } else { otherwise });
    }
}

pub(crate) fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Whether condition `type_` is there with this status.
pub(crate) fn is(conditions: &[Condition], type_: &str, holds: bool) -> bool {
    find(conditions, type_)
        .is_some_and(|found| found.status == if holds { "True" } else { "False" })
}
