//! Drives the built `keyway` in a lab, as its users would. The demo, the benchmarks and the
//! end-to-end tests share this.

mod cli;
mod cluster;
mod controller;
mod light;
mod manifests;
mod paths;

pub use cli::{Cli, Report};
pub use cluster::*;
pub use controller::{Controller, install_api, install_api_on};
pub use light::serve_light_files;
pub use manifests::*;
pub use paths::{checkout, program};
