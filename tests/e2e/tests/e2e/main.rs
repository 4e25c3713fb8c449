//! End-to-end tests. Each module is a scenario of `cargo xtask e2e`.
#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod cluster;
mod command;
mod failures;
mod package;
mod secrets;
mod support;
