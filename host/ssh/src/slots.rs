//! A lock for each key, which exists only while somebody refers to it.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

pub(crate) type Slot<V> = Arc<tokio::sync::Mutex<V>>;

pub(crate) struct Slots<K, V>(Mutex<HashMap<K, Weak<tokio::sync::Mutex<V>>>>);

impl<K, V> Default for Slots<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Default> Slots<K, V> {
    pub fn get(&self, key: K) -> Slot<V> {
        let mut slots = locked(&self.0);
        if let Some(slot) = slots.get(&key).and_then(Weak::upgrade) {
            return slot;
        }
        slots.retain(|_, slot| slot.strong_count() > 0);
        let slot = Slot::default();
        slots.insert(key, Arc::downgrade(&slot));
        slot
    }
}

/// Locks data that is valid after every single change, so that poisoning means nothing.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
