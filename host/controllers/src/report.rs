//! What an object tells its operator: conditions and Events.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use keyway_api::conditions::{self, now};
use keyway_api::{KKCluster, KKMachine};
use keyway_engine::{Failure, Fault};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Resource};
use tokio::time::Instant;

use crate::runtime::Next;

pub(crate) const READY: &str = "Ready";
/// How many items of a list a message shows.
pub(crate) const SHOWN: usize = 5;
/// Cluster API copies messages into its own conditions, which have a limit.
const MAX_MESSAGE_BYTES: usize = 8192;

/// The state of one condition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Report {
    pub mood: Mood,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mood {
    Good,
    /// Not yet, and nobody need act.
    Pending,
    /// Worth a warning.
    Bad,
}

impl Report {
    pub fn new(mood: Mood, reason: &str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self {
            mood,
            reason: reason.into(),
            message,
        }
    }

    pub fn good(reason: &str) -> Self {
        Self::new(Mood::Good, reason, "")
    }

    pub fn pending(reason: &str, message: impl Into<String>) -> Self {
        Self::new(Mood::Pending, reason, message)
    }

    /// Whether condition `type_` says something else so far.
    pub fn is_news(&self, conditions: &[Condition], type_: &str) -> bool {
        conditions::find(conditions, type_)
            .is_none_or(|old| old.reason != self.reason || old.message != self.message)
    }

    /// Sets condition `type_`. Its transition time moves only with its status.
    pub fn set(&self, conditions: &mut Vec<Condition>, type_: &str, generation: Option<i64>) {
        let (holds, reason) = (self.mood == Mood::Good, &self.reason);
        conditions::set(conditions, type_, holds, reason, &self.message, generation);
    }

    /// Announces a bad report, unless condition `type_` of the `object` says the same already.
    pub async fn warn_if_news(&self, client: &Client, object: &impl Conditioned, type_: &str) {
        if self.mood == Mood::Bad && self.is_news(object.conditions(), type_) {
            self.announce(client, object.object_ref(&())).await;
        }
    }

    /// Logs it and makes an Event of it. A lost Event is no reason to stop.
    pub async fn announce(&self, client: &Client, about: ObjectReference) {
        let (kind, name) = (
            about.kind.clone().unwrap_or_default(),
            about.name.clone().unwrap_or_default(),
        );
        let namespace = about.namespace.clone().unwrap_or_default();
        let Self {
            reason, message, ..
        } = self;
        let type_ = if self.mood == Mood::Bad {
            tracing::warn!(kind, namespace, name, reason, "{message}");
            "Warning"
        } else {
            tracing::info!(kind, namespace, name, reason, "{message}");
            "Normal"
        };
        // The core group's Event, since the newer kind cuts a message at 1 kB, before its remedy.
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{name}-")),
                ..ObjectMeta::default()
            },
            involved_object: about,
            type_: Some(type_.into()),
            reason: Some(reason.clone()),
            message: Some(message.clone()),
            source: Some(EventSource {
                component: Some("keyway".into()),
                host: None,
            }),
            first_timestamp: Some(now()),
            last_timestamp: Some(now()),
            count: Some(1),
            ..Event::default()
        };
        let events = Api::namespaced(client.clone(), &namespace);
        if let Err(error) = events.create(&PostParams::default(), &event).await
            && !is_terminating(&error)
        {
            tracing::warn!(kind, namespace, name, %error, "cannot record an Event");
        }
    }
}

impl From<&Failure> for Report {
    fn from(failure: &Failure) -> Self {
        Self::new(Mood::Bad, failure.fault.reason, failure.to_string())
    }
}

impl From<Fault> for Report {
    fn from(fault: Fault) -> Self {
        Self::new(Mood::Bad, fault.reason, fault.to_string())
    }
}

/// Where a reconcile has left a machine, as to one condition.
pub(crate) struct Standing {
    /// `None` leaves the condition as it is.
    pub report: Option<Report>,
    pub next: Next,
}

impl Standing {
    pub const UNCHANGED: Self = Self {
        report: None,
        next: None,
    };

    /// A report that is to be looked at again at `time`.
    pub fn until(report: impl Into<Report>, time: Instant) -> Self {
        Self {
            report: Some(report.into()),
            next: Some(time),
        }
    }
}

impl<R: Into<Report>> From<R> for Standing {
    fn from(report: R) -> Self {
        Self {
            report: Some(report.into()),
            next: None,
        }
    }
}

/// A kind with conditions in its status.
pub(crate) trait Conditioned: Resource<DynamicType = ()> {
    fn conditions(&self) -> &[Condition];
}

impl Conditioned for KKCluster {
    fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |it| &it.conditions)
    }
}

impl Conditioned for KKMachine {
    fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |it| &it.conditions)
    }
}

/// The first few of `items`, and how many more there are.
pub(crate) fn some_of(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items
        .by_ref()
        .take(SHOWN)
        .map(|item| item.to_string())
        .collect();
    shown.extend(
        Some(items.count())
            .filter(|more| *more > 0)
            .map(|more| format!("and {more} more")),
    );
    shown.join(separator)
}

/// Whether the namespace is being deleted, so that nothing can be created in it.
pub(crate) fn is_terminating(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else {
        return false;
    };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    causes.any(|cause| cause.reason == "NamespaceTerminating")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(
            Report::pending("Long", "€".repeat(9000)).message.len(),
            8190
        );
    }
}
