//! What all controllers stand on: one cache for each kind, and one queue.
//!
//! A reconcile reads the caches through a [`Reader`], which notes what it looked at. A change
//! to any of that runs it again, so no table of who watches whom has to be kept by hand.

mod cache;
mod key;
mod line;
mod pace;
mod queue;
mod write;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use cache::{Cache, Cached, Kind};
pub(crate) use key::{Group, Key};
pub(crate) use queue::{Next, Queue, Reader, Task, Topic, back_off};
pub(crate) use write::{FIELD_MANAGER, apply_params, difference, is_race, merge_params};

/// Locks a mutex. No critical section here can be left half done, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
