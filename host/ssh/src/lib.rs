//! One privileged shell over one SSH connection.
//!
//! A [`Connector`] logs in to a [`Target`] and returns a [`Shell`], which runs commands, takes
//! uploads and holds a lock, all pipelined on a single channel. Whatever the machine answers is
//! untrusted: it is limited in size and time, and cleaned before it is put in an [`Error`].

mod error;
mod login;
mod shell;
mod slots;
mod target;

pub use error::{Error, SudoProblem};
pub use login::Connector;
pub use shell::{Chain, Command, Output, Part, Shell, Stats};
pub use target::{HostKeys, KeyRecorder, Login, Target};

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
