//! Lists of conditions, read and set as Kubernetes' conventions ask.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

/// The condition by which Cluster API's contract tells of a pause.
pub const PAUSED: &str = "Paused";

/// The condition of this type.
pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Whether condition `type_` is there, and says `holds`.
pub fn is(conditions: &[Condition], type_: &str, holds: bool) -> bool {
    find(conditions, type_).is_some_and(|found| found.status == status(holds))
}

/// Sets condition `type_`. Its transition time moves only with its status.
pub fn set(
    conditions: &mut Vec<Condition>,
    type_: &str,
    holds: bool,
    reason: &str,
    message: &str,
    generation: Option<i64>,
) {
    let unchanged = find(conditions, type_).filter(|old| old.status == status(holds));
    let new = Condition {
        type_: type_.into(),
        status: status(holds).into(),
        reason: reason.into(),
        message: message.into(),
        observed_generation: generation,
        last_transition_time: unchanged.map_or_else(now, |old| old.last_transition_time.clone()),
    };
    match conditions.iter_mut().find(|old| old.type_ == type_) {
        Some(old) => *old = new,
        None => conditions.push(new),
    }
}

/// Sets [`PAUSED`].
pub fn set_paused(conditions: &mut Vec<Condition>, paused: bool, generation: Option<i64>) {
    let reason = if paused { PAUSED } else { "NotPaused" };
    set(conditions, PAUSED, paused, reason, "", generation);
}

/// The present time in whole seconds, as the API server keeps it.
pub fn now() -> Time {
    Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default())
}

fn status(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transition_time_moves_only_with_the_status() {
        let long_ago = Time(Timestamp::UNIX_EPOCH);
        let mut conditions = Vec::new();
        set(&mut conditions, "Ready", false, "Preparing", "a", Some(1));
        conditions[0].last_transition_time = long_ago.clone();

        set(&mut conditions, "Ready", false, "Starting", "b", Some(2));
        assert_eq!(conditions[0].reason, "Starting");
        assert_eq!(conditions[0].last_transition_time, long_ago);

        set(&mut conditions, "Ready", true, "Provisioned", "", Some(2));
        assert_eq!(conditions.len(), 1);
        assert_ne!(conditions[0].last_transition_time, long_ago);
    }
}
