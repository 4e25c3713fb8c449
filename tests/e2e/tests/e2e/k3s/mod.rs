//! k3s, as the lab's stand-in unless `KEYWAY_K3S` and `KEYWAY_K3S_PREVIOUS` name real binaries.

mod etcd;
mod life;
mod plugin;
pub mod providers;
mod release;
