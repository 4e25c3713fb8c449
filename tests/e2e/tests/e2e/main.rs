//! End-to-end tests. Each module is a scenario of `cargo xtask e2e`.
#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod airgap;
mod author;
mod chaos;
mod cluster;
mod clusterclass;
mod command;
mod completions;
mod containment;
mod deb;
mod docker;
mod failures;
mod frozen;
mod ha;
mod hosts;
mod ignition;
mod inplace;
mod install;
mod k3s;
mod maintain;
mod r#move;
mod package;
mod plugins;
mod pool;
mod registry;
mod remediate;
mod reuse;
mod rpm;
mod secrets;
mod support;
mod takeover;
mod upgrade;
mod userdata;
