//! `keyway controller`, run against a lab's management plane under the shipped RBAC.

use std::fs;

use anyhow::Result;
use keyway_lab::{Lab, Management, Process};

use crate::{checkout, program, ssh_secret};

/// A running controller. It is killed when this is dropped.
pub struct Controller {
    pub process: Process,
}

/// Installs the CRDs, the RBAC and the lab's SSH key.
pub fn install_api(lab: &Lab) -> Result<()> {
    install_api_on(lab.management()?)?;
    lab.management()?.apply(&ssh_secret(lab)?.to_string())
}

/// Installs the CRDs, labelled as `clusterctl init` would, and the RBAC.
pub fn install_api_on(management: &Management) -> Result<()> {
    let crds = format!("--filename={}", checkout("crds").display());
    let names = management.kubectl(&["apply", "--server-side", "--output=name", &crds])?;
    management.kubectl(&[
        "label",
        "--overwrite",
        &crds,
        "clusterctl.cluster.x-k8s.io=",
    ])?;
    management.apply(&fs::read_to_string(checkout("deploy/rbac.yaml"))?)?;
    management.wait_until_served(&names)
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
        Self::launch(lab, lab.management()?, arguments, variables)
    }

    /// Starts one for any of the lab's management clusters.
    pub fn start_on(lab: &Lab, management: &Management, arguments: &[&str]) -> Result<Self> {
        Self::launch(lab, management, arguments, &[("RUST_LOG", "info")])
    }

    fn launch(
        lab: &Lab,
        management: &Management,
        arguments: &[&str],
        variables: &[(&str, &str)],
    ) -> Result<Self> {
        let kubeconfig = management.kubeconfig_for("keyway-system", "keyway")?;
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
