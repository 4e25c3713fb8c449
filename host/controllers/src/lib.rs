//! Keyway's Cluster API controllers.
//!
//! A reconcile reads caches and writes objects, and never waits on a machine. All SSH work is in
//! jobs, one for each host, which run beside the reconciles and wake them.

mod cluster;
mod context;
mod dispatch;
mod host;
mod job;
mod kinds;
mod kubeconfig;
mod lease;
pub mod logs;
mod machine;
mod manager;
mod meta;
mod metrics;
mod options;
mod plugins;
mod probes;
mod report;
mod runtime;
mod takeover;
mod update;

pub use kubeconfig::management_config;
pub use manager::{Error, run, run_provider};
pub use meta::PLUGIN_ERROR;
pub use options::{DEFAULT_NAMESPACE, Options};

/// The source of a plugin that is part of the program, as `status.plugins` has it.
pub const BUILT_IN: &str = "built-in";

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
