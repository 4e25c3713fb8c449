//! Docker Engine, packed as its publisher packs it.

use std::path::PathBuf;

use anyhow::Result;

use crate::cache::Recipe;
use crate::parts;

/// The Docker of Debian 12.
pub const DOCKER: &str = "20.10.24";

/// A file like `docker-VERSION.tgz`. Its programs are Debian's, so they are not static.
pub fn docker_archive() -> Result<PathBuf> {
    let built = Recipe::new("docker", include_str!("../recipes/docker.sh"))
        .args([parts::debs(&["docker.io"])?])
        .get()?;
    Ok(built.join("docker.tgz"))
}
