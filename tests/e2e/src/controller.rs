//! `keyway controller`, run against a lab's management plane under the shipped RBAC.

use std::fs;

use anyhow::Result;
use keyway_lab::{Lab, Process};

use crate::{checkout, program, ssh_secret};

/// A running controller. It is killed when this is dropped.
pub struct Controller {
    pub process: Process,
}

/// Installs the CRDs, the RBAC and the lab's SSH key.
pub fn install_api(lab: &Lab) -> Result<()> {
    let management = lab.management()?;
    management.kubectl(&[
        "apply",
        "--server-side",
        "--filename",
        &checkout("crds").display().to_string(),
    ])?;
    management.apply(&fs::read_to_string(checkout("deploy/rbac.yaml"))?)?;
    management.apply(&ssh_secret(lab)?.to_string())?;
    management
        .kubectl(&["wait", "--for=condition=Established", "crd", "--all"])
        .map(drop)
}

impl Controller {
    /// Installs the API and starts a controller.
    pub fn install(lab: &Lab) -> Result<Self> {
        install_api(lab)?;
        Self::start(lab, &[], "info")
    }

    /// Starts one with more arguments, and `level` for its log.
    pub fn start(lab: &Lab, arguments: &[&str], level: &str) -> Result<Self> {
        Self::start_with(lab, arguments, &[("RUST_LOG", level)])
    }

    /// Starts one with more arguments and environment variables.
    pub fn start_with(lab: &Lab, arguments: &[&str], variables: &[(&str, &str)]) -> Result<Self> {
        let kubeconfig = lab
            .management()?
            .kubeconfig_for("keyway-system", "keyway")?;
        let mut command = lab.command(program("keyway")?);
        command
            .args(["controller", "--state-dir"])
            .arg(lab.dir().join("controller"))
            .args(arguments);
        command
            .env("KUBECONFIG", kubeconfig)
            .envs(variables.iter().copied());
        Ok(Self {
            process: lab.spawn("keyway", command)?,
        })
    }
}
