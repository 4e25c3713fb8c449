//! The transport against real sshd, sudo and PAM, on hosts of the lab.
#![allow(clippy::unwrap_used)]

mod bastions;
mod host_keys;
mod logins;
mod machine;
mod network;
mod sudo;
