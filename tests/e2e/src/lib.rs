//! Drives the built `keyway` in a lab, as its users would. The demo, the benchmarks and the
//! end-to-end tests share this.

mod cli;
mod cluster;
mod controller;
mod light;
mod manifests;
mod paths;
mod requests;

pub use cli::{Cli, Report};
pub use cluster::*;
pub use controller::{Controller, install_api, install_api_on};
pub use light::{serve_light_files, serve_light_files_but};
pub use manifests::*;
pub use paths::{checkout, given_path, program};
pub use requests::Requests;
