//! What every controller asks of an object's name, labels, annotations, owners and finalizers.

use kube::{Resource, ResourceExt};

use crate::capi::{self, Cluster};
use crate::names::PAUSED_ANNOTATION;

/// Whether an object can have this name. Any other must not become part of a URL, in which `../`
/// or `?` would make it another request.
pub fn is_object_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let allowed = label
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        allowed && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// The value of a label.
pub fn label<'a>(object: &'a impl Resource, name: &str) -> Option<&'a str> {
    object.labels().get(name).map(String::as_str)
}

/// The value of an annotation.
pub fn annotation<'a>(object: &'a impl Resource, name: &str) -> Option<&'a str> {
    object.annotations().get(name).map(String::as_str)
}

/// Whether the object's deletion has begun.
pub fn is_deleting(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

/// Whether the object or its Cluster is paused.
pub fn is_paused(object: &impl Resource, cluster: Option<&Cluster>) -> bool {
    annotation(object, PAUSED_ANNOTATION).is_some()
        || cluster.is_some_and(|cluster| cluster.spec.paused)
}

/// The name of the object's owner of one of Cluster API's own kinds.
pub fn owner<'a>(object: &'a impl Resource, kind: &str) -> Option<&'a str> {
    let owner = object.owner_references().iter().find(|owner| {
        owner.kind == kind && owner.api_version.split('/').next() == Some(capi::GROUP)
    });
    owner.map(|owner| owner.name.as_str())
}

/// Whether the object has this finalizer.
pub fn has_finalizer(object: &impl Resource, finalizer: &str) -> bool {
    object.finalizers().iter().any(|name| name == finalizer)
}

/// Puts a finalizer on or takes it off. An object that is being deleted can get no new one.
pub fn set_finalizer(object: &mut impl Resource, finalizer: &str, wanted: bool) {
    match (has_finalizer(object, finalizer), wanted) {
        (true, false) => object.finalizers_mut().retain(|name| name != finalizer),
        (false, true) if !is_deleting(object) => object.finalizers_mut().push(finalizer.into()),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_lead_out_of_its_namespace() {
        assert!(is_object_name("ssh-login.v2"));
        for name in ["", "..", "../../b/secrets/c", "a/b", "a%2Fb", "a?watch=1"] {
            assert!(!is_object_name(name), "{name}");
        }
    }
}
