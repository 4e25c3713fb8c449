//! `cargo install` from the repository alone gives a `keyway` that works.

use std::env;
use std::process::Command;

use anyhow::Result;
use keyway_e2e::{Cli, checkout};
use keyway_lab::{Lab, Run};

use crate::support::alone;

/// It installs the last commit, and unoptimised, which takes half the time.
#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn an_installed_keyway_provisions_a_host() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let repository = format!("file://{}", checkout("").canonicalize()?.display());
    Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args([
            "install",
            "--quiet",
            "--locked",
            "--debug",
            "--git",
            &repository,
            "keyway",
            "--root",
        ])
        .arg(lab.dir().join("installed"))
        .args([
            "--target-dir",
            concat!(env!("CARGO_TARGET_TMPDIR"), "/install"),
        ])
        .current_dir(lab.dir())
        .run()?;

    let hosts = lab.hosts(&["a"])?;
    let mut cli = Cli::new(&lab, &hosts)?;
    cli.program = lab.dir().join("installed/bin/keyway");
    cli.run("apply", &[])?;
    assert_eq!(
        hosts[0].sh("systemctl is-active containerd; kubeadm version -o short")?,
        format!("active\n{}", keyway_e2e::version())
    );
    Ok(())
}
