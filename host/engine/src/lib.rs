//! Takes one machine through its steps. It knows no Kubernetes object and no distribution.
//!
//! `provision.rs` holds the order of the steps for a new node, `maintain.rs` for a running one,
//! and `broker/` the gate that plugins pass.

mod adopt;
mod bootstrap;
mod broker;
mod choose;
mod delivery;
mod engine;
mod event;
mod facts;
mod failure;
mod front;
mod job;
mod ledger;
mod machine;
mod maintain;
mod member;
mod provision;
mod reset;
mod resolve;
mod run;
mod script;
mod site_mirror;
mod visit;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use engine::Engine;
pub use event::{Audit, Event, Outcome, Step, Verdict};
pub use failure::{Failure, Fault, Outlook};
pub use front::Front;
pub use job::{Claim, ExtraStep, Grants, Job, Lineup, Pins, PluginOptions, ResetJob, Trust};

/// Locks data that is valid after every single change, so that poisoning means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
