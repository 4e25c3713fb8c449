//! Writes to cached objects. Each sends only what differs, and nothing if nothing does.

use std::sync::Arc;

use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::{Cache, Cached, Key};

pub(crate) const FIELD_MANAGER: &str = "keyway";
const MAX_RACES: u32 = 20;

/// For objects that are wholly ours.
pub(crate) fn apply_params() -> PatchParams {
    PatchParams::apply(FIELD_MANAGER).force()
}

fn is_gone(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.is_not_found())
}

/// Whether somebody else wrote first.
pub(crate) fn is_race(error: &kube::Error) -> bool {
    is_gone(error)
        || matches!(error, kube::Error::Api(status) if status.is_conflict() || status.is_already_exists())
}

impl<K: Cached + Serialize> Cache<K> {
    pub fn api(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Changes spec or metadata. It fails if the object has changed since `seen`.
    pub async fn update(&self, seen: &Arc<K>, change: impl FnOnce(&mut K)) -> kube::Result<Arc<K>> {
        let Some(patch) = self.patch_for(seen, change)? else {
            return Ok(seen.clone());
        };
        let key = Key::of(&**seen);
        Ok(self.learn(
            self.api(&key.namespace)
                .patch(&key.name, &merge_params(), &patch)
                .await?,
        ))
    }

    /// Changes the status, in the same way.
    pub async fn update_status(
        &self,
        seen: &Arc<K>,
        change: impl FnOnce(&mut K),
    ) -> kube::Result<Arc<K>> {
        let Some(patch) = self.patch_for(seen, change)? else {
            return Ok(seen.clone());
        };
        let key = Key::of(&**seen);
        Ok(self.learn(
            self.api(&key.namespace)
                .patch_status(&key.name, &merge_params(), &patch)
                .await?,
        ))
    }

    /// Changes the newest version of an object, however often others write first.
    /// Returns `None` if there is no such object.
    pub async fn amend(&self, key: &Key, change: impl Fn(&mut K)) -> kube::Result<Option<Arc<K>>> {
        let mut seen = self.peek(key);
        let mut races = 0;
        while let Some(object) = &seen {
            match self.update(object, &change).await {
                Err(error) if is_race(&error) && races < MAX_RACES => races += 1,
                result => return result.map(Some),
            }
            seen = self
                .api(&key.namespace)
                .get_opt(&key.name)
                .await?
                .map(|object| self.learn(object));
        }
        Ok(None)
    }

    /// The patch that is about to be sent, if there is any.
    fn patch_for(
        &self,
        seen: &K,
        change: impl FnOnce(&mut K),
    ) -> kube::Result<Option<Patch<Value>>> {
        let patch = checked_patch(seen, change)?;
        Ok(patch.inspect(|_| self.queue.pace.count_write(Instant::now())))
    }
}

pub(crate) fn merge_params() -> PatchParams {
    PatchParams {
        field_manager: Some(FIELD_MANAGER.into()),
        ..PatchParams::default()
    }
}

fn checked_patch<K: Cached + Serialize>(
    seen: &K,
    change: impl FnOnce(&mut K),
) -> kube::Result<Option<Patch<Value>>> {
    let mut wanted = seen.clone();
    change(&mut wanted);
    // Nearly all calls change nothing, and texts are much cheaper to make than trees.
    let text = |object| serde_json::to_vec(object).map_err(kube::Error::SerdeError);
    if text(seen)? == text(&wanted)? {
        return Ok(None);
    }
    let [before, after] = [seen, &wanted].map(|object| {
        let mut object = object.clone();
        // So that taking out the last entry of these never takes others that the cache left out.
        object.annotations_mut();
        object.labels_mut();
        serde_json::to_value(object).map_err(kube::Error::SerdeError)
    });
    Ok(difference(&before?, &after?).map(|mut patch| {
        patch["metadata"]["resourceVersion"] = json!(seen.resource_version());
        Patch::Merge(patch)
    }))
}

/// The JSON merge patch from `before` to `after`.
pub(crate) fn difference(before: &Value, after: &Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(after)) = (before, after) else {
        return (before != after).then(|| after.clone());
    };
    let removed = before
        .keys()
        .filter(|name| !after.contains_key(*name))
        .map(|name| (name.clone(), Value::Null));
    let changed = after.iter().filter_map(|(name, value)| {
        Some((
            name.clone(),
            difference(before.get(name).unwrap_or(&Value::Null), value)?,
        ))
    });
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_what_differs() {
        let before =
            json!({"spec": {"address": "a", "claim": {"token": "t"}, "roles": ["worker"]}});
        let after = json!({"spec": {"address": "a", "dirty": {"token": "t"}, "roles": []}});
        let patch = json!({"spec": {"claim": null, "dirty": {"token": "t"}, "roles": []}});
        assert_eq!(difference(&before, &after), Some(patch));
        assert_eq!(difference(&before, &before), None);
    }
}
