//! End-to-end tests. Each module is a scenario of `cargo xtask e2e`.
#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod airgap;
mod author;
mod cluster;
mod command;
mod containment;
mod deb;
mod docker;
mod failures;
mod hosts;
mod ignition;
mod package;
mod plugins;
mod registry;
mod rpm;
mod secrets;
mod support;
mod userdata;
