//! A watched copy of one kind, with an index.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
pub(crate) use keyway_api::Kind;
use kube::core::DeserializeGuard;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Group, Key, Queue, Reader, Task, Topic, lock};

/// A list is decoded a page at a time, which bounds the memory that a start takes.
const PAGE_SIZE: u32 = 100;
/// A changed status wakes its own task only after this long, so that two controllers that disagree
/// about it do not flood the API server.
const STATUS_ECHO: Duration = Duration::from_secs(1);
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// How a kind is cached.
pub(crate) trait Cached: Kind {
    const NAME: &'static str;

    /// The task that looks after this object. Any change wakes it.
    fn task(&self) -> Option<Task> {
        None
    }

    /// The groups that it is listed in, within its namespace.
    fn groups(&self) -> Vec<Group<'_>> {
        Vec::new()
    }

    /// Whether other tasks would see no difference from `old`.
    fn looks_like(&self, _old: &Self) -> bool {
        false
    }

    /// Whether it differs from `old` so much that it counts as a new member of its groups.
    fn is_reshaped(&self, _old: &Self) -> bool {
        false
    }

    /// Drops what nobody reads.
    fn trim(&mut self) {}
}

#[derive(Default)]
struct Members {
    names: BTreeSet<String>,
    /// The number of the group's last arrival.
    edition: u64,
}

struct Contents<K> {
    objects: HashMap<Key, Arc<K>>,
    groups: HashMap<Key, Members>,
    /// How many arrivals have been announced, in all groups.
    arrivals: u64,
    /// Objects that exist but cannot be decoded.
    unreadable: HashSet<Key>,
}

impl<K> Contents<K> {
    /// Moves a name between groups. Gives those that got their first member, or lost their last.
    fn regroup(&mut self, name: &str, before: &BTreeSet<Key>, after: &BTreeSet<Key>) -> Vec<Key> {
        let mut turned = Vec::new();
        for group in before.symmetric_difference(after) {
            let names = &mut self.groups.entry(group.clone()).or_default().names;
            let was_empty = names.is_empty();
            if after.contains(group) {
                names.insert(name.into());
            } else {
                names.remove(name);
            }
            if was_empty != names.is_empty() {
                turned.push(group.clone());
            }
            if names.is_empty() {
                self.groups.remove(group);
            }
        }
        turned
    }
}

pub(crate) struct Cache<K> {
    pub(super) client: Client,
    pub(super) queue: Arc<Queue>,
    contents: Mutex<Contents<K>>,
    filled: CancellationToken,
}

impl<K: Cached> Cache<K> {
    pub fn new(client: &Client, queue: &Arc<Queue>) -> Self {
        let contents = Contents {
            objects: HashMap::new(),
            groups: HashMap::new(),
            arrivals: 0,
            unreadable: HashSet::new(),
        };
        Self {
            client: client.clone(),
            queue: queue.clone(),
            contents: Mutex::new(contents),
            filled: CancellationToken::new(),
        }
    }

    /// The object, without following it.
    pub fn peek(&self, key: &Key) -> Option<Arc<K>> {
        lock(&self.contents).objects.get(key).cloned()
    }

    /// All objects of all namespaces, without following them.
    pub fn peek_all(&self) -> Vec<Arc<K>> {
        lock(&self.contents).objects.values().cloned().collect()
    }

    pub fn get(&self, reader: &Reader<'_>, key: &Key) -> Option<Arc<K>> {
        reader.follow(Topic::Object(K::NAME, key.clone()));
        self.peek(key)
    }

    /// Whether the object is there, even if it cannot be decoded.
    pub fn exists(&self, reader: &Reader<'_>, key: &Key) -> bool {
        self.get(reader, key).is_some() || lock(&self.contents).unreadable.contains(key)
    }

    /// A group's members in the order of their names, without following it.
    pub fn peek_group(&self, group: &Key) -> Vec<Arc<K>> {
        let contents = lock(&self.contents);
        let mut key = group.clone();
        let names = contents
            .groups
            .get(group)
            .into_iter()
            .flat_map(|members| &members.names);
        names
            .filter_map(|name| {
                key.name.clone_from(name);
                contents.objects.get(&key).cloned()
            })
            .collect()
    }

    /// A group's members. Follows who is in it, not what they hold.
    pub fn group(&self, reader: &Reader<'_>, group: &Key) -> Vec<Arc<K>> {
        self.follow_members(reader, group);
        self.read_group(reader, group)
    }

    fn read_group(&self, reader: &Reader<'_>, group: &Key) -> Vec<Arc<K>> {
        let members = self.peek_group(group);
        reader.count_objects(members.len());
        members
    }

    /// Follows who is in a group.
    pub fn follow_members(&self, reader: &Reader<'_>, group: &Key) {
        reader.follow(Topic::Group(K::NAME, group.clone()));
    }

    /// Follows only the first to join and the last to leave.
    pub fn has_members(&self, reader: &Reader<'_>, group: &Key) -> bool {
        reader.follow(Topic::Occupancy(K::NAME, group.clone()));
        lock(&self.contents).groups.contains_key(group)
    }

    /// A group's members. Follows those who join it or change in it, not those who leave.
    pub fn arrivals(&self, reader: &Reader<'_>, group: &Key) -> Vec<Arc<K>> {
        reader.follow(Topic::Arrival(K::NAME, group.clone()));
        self.read_group(reader, group)
    }

    /// Follows both who is in a group and what they hold.
    pub fn follow_wholly(&self, reader: &Reader<'_>, group: &Key) {
        self.follow_members(reader, group);
        reader.follow(Topic::Arrival(K::NAME, group.clone()));
    }

    /// A number that changes with each of a group's arrivals, which it follows.
    pub fn edition(&self, reader: &Reader<'_>, group: &Key) -> u64 {
        reader.follow(Topic::Arrival(K::NAME, group.clone()));
        let contents = lock(&self.contents);
        contents
            .groups
            .get(group)
            .map_or(0, |members| members.edition)
    }

    /// Wakes those who follow a group's arrivals.
    pub fn announce_arrival(&self, group: Key) {
        let mut contents = lock(&self.contents);
        contents.arrivals += 1;
        let edition = contents.arrivals;
        if let Some(members) = contents.groups.get_mut(&group) {
            members.edition = edition;
        }
        drop(contents);
        self.queue.publish(&Topic::Arrival(K::NAME, group));
    }

    /// Waits until the first list is complete.
    pub async fn filled(&self) {
        self.filled.cancelled().await;
    }

    /// Takes in the answer to a request, so that the next reconcile need not wait for the watch.
    pub fn learn(&self, object: K) -> Arc<K> {
        let object = Self::trimmed(object);
        // An object that is not here may have been deleted since: only the watch adds any.
        self.put(&Key::of(&*object), Some(object.clone()), |old| {
            old.is_some_and(|old| is_newer(&*object, old))
        });
        object
    }

    /// Keeps the cache current, for ever.
    pub async fn watch(&self, namespace: Option<&str>, config: watcher::Config) {
        let api: Api<DeserializeGuard<K>> = match namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        let mut events = pin!(watcher::watcher(api, config.page_size(PAGE_SIZE)).default_backoff());
        let mut unseen = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => {
                    let contents = lock(&self.contents);
                    unseen = contents
                        .objects
                        .keys()
                        .chain(&contents.unreadable)
                        .cloned()
                        .collect();
                }
                // A list is believed even if it is older: the API server may have been restored.
                Ok(Event::InitApply(object)) => {
                    unseen.remove(&Key::of(&object));
                    self.observe(object, |new, old| {
                        new.meta().resource_version != old.meta().resource_version
                    });
                }
                Ok(Event::InitDone) => {
                    std::mem::take(&mut unseen)
                        .iter()
                        .for_each(|key| self.forget(key));
                    self.filled.cancel();
                }
                Ok(Event::Apply(object)) => self.observe(object, is_newer),
                Ok(Event::Delete(object)) => self.forget(&Key::of(&object)),
                Err(error) => log_watch_error(K::NAME, &error),
            }
        }
    }

    fn observe(&self, object: DeserializeGuard<K>, replaces: fn(&K, &K) -> bool) {
        let key = Key::of(&object);
        match object.0 {
            Ok(object) => {
                let object = Self::trimmed(object);
                self.put(&key, Some(object.clone()), |old| {
                    old.is_none_or(|old| replaces(&object, old))
                });
                lock(&self.contents).unreadable.remove(&key);
            }
            // The decoder's own message quotes values, and a value may be a password.
            Err(_) => {
                tracing::warn!(kind = K::NAME, %key, "ignoring an object that does not fit the schema; correct it or update the CRDs");
                lock(&self.contents).unreadable.insert(key.clone());
                self.put(&key, None, |old| old.is_some());
            }
        }
    }

    fn forget(&self, key: &Key) {
        lock(&self.contents).unreadable.remove(key);
        self.put(key, None, |_| true);
    }

    fn trimmed(mut object: K) -> Arc<K> {
        let meta = object.meta_mut();
        meta.managed_fields = None;
        if let Some(annotations) = &mut meta.annotations {
            annotations.remove(LAST_APPLIED);
        }
        object.trim();
        Arc::new(object)
    }

    fn put(&self, key: &Key, new: Option<Arc<K>>, wanted: impl FnOnce(Option<&K>) -> bool) {
        let mut contents = lock(&self.contents);
        if !wanted(contents.objects.get(key).map(Arc::as_ref)) {
            return;
        }
        let old = match &new {
            Some(new) => contents.objects.insert(key.clone(), new.clone()),
            None => contents.objects.remove(key),
        };
        let groups = |object: &Option<Arc<K>>| -> BTreeSet<Key> {
            object
                .iter()
                .flat_map(|object| object.groups())
                .map(|group| group.beside(key))
                .collect()
        };
        let (before, after) = (groups(&old), groups(&new));
        let turned = contents.regroup(&key.name, &before, &after);
        drop(contents);

        for group in turned {
            self.queue.publish(&Topic::Occupancy(K::NAME, group));
        }
        let task = new.iter().chain(&old).find_map(|object| object.task());
        let both = new.zip(old);
        let looks_the_same =
            before == after && both.as_ref().is_some_and(|(new, old)| new.looks_like(old));
        if let Some(task) = task {
            let delay = if looks_the_same {
                STATUS_ECHO
            } else {
                Duration::ZERO
            };
            self.queue.wake_at(task, Instant::now() + delay);
        }
        let reshaped = both.as_ref().is_some_and(|(new, old)| new.is_reshaped(old));
        for group in before.union(&after) {
            if reshaped || before.contains(group) != after.contains(group) {
                self.queue.publish(&Topic::Group(K::NAME, group.clone()));
            }
        }
        if !looks_the_same {
            self.queue.publish(&Topic::Object(K::NAME, key.clone()));
            after
                .into_iter()
                .for_each(|group| self.announce_arrival(group));
        }
    }
}

fn log_watch_error(kind: &str, error: &watcher::Error) {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    let code = match error {
        WatchError(status)
        | InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status)) => status.code,
        _ => 0,
    };
    match code {
        410 => tracing::debug!(
            kind,
            "the watch is too old, so all objects are listed again"
        ),
        403 | 404 => {
            tracing::warn!(kind, %error, "cannot watch, and will try again; check that the CRDs and RBAC are installed")
        }
        _ => tracing::warn!(kind, %error, "cannot watch, and will try again"),
    }
}

/// Resource versions of one kind are decimal numbers that grow.
fn is_newer<K: Resource>(new: &K, old: &K) -> bool {
    let rank = |object: &K| {
        object
            .meta()
            .resource_version
            .clone()
            .map(|version| (version.len(), version))
    };
    rank(new) > rank(old)
}

#[cfg(test)]
mod tests;
