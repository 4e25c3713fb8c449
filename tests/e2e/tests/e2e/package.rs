//! `cargo install` from the repository alone gives a `keyway` that works.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use keyway_e2e::{Cli, checkout};
use keyway_lab::{Lab, Run};

use crate::support::alone;

/// It installs the last commit, and unoptimised, to be quick.
#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn an_installed_keyway_provisions_a_host() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let repository = format!("file://{}", checkout("").canonicalize()?.display());
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // The workspace's compiled dependencies serve again, unless this test's variables spoil them.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    for (name, _) in env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    cargo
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
        .env("CARGO_TARGET_DIR", lab.dir().join("target"))
        .env("CARGO_BUILD_BUILD_DIR", target)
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
