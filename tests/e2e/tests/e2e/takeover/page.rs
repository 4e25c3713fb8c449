//! Runs the commands of docs/from-capkk.md as its reader would.

use std::os::unix::fs::symlink;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use keyway_e2e::checkout;
use keyway_lab::{Lab, Run, parts};

/// The step that the test does in its own way.
const INSTALL: &str = "\n## 5. Install Keyway\n";

/// Runs all steps before the one that installs Keyway.
pub fn stop_capkk(lab: &Lab) -> Result<()> {
    symlink(checkout("crds"), lab.dir().join("crds"))?;
    run(lab, |before, _| before)
}

/// Runs the steps after that one.
pub fn resume(lab: &Lab) -> Result<()> {
    run(lab, |_, after| after)
}

fn run(lab: &Lab, part: impl for<'a> Fn(&'a str, &'a str) -> &'a str) -> Result<()> {
    let page = fs::read_to_string(checkout("docs/from-capkk.md"))?;
    let (before, after) = page.split_once(INSTALL).context("the step has moved")?;
    let mut script = String::new();
    for block in part(before, after).split("\n```").skip(1).step_by(2) {
        script += block.strip_prefix("sh").context("an untested block")?;
    }
    ensure!(!script.is_empty(), "the page has no commands");
    let mut path = vec![parts::kubernetes(parts::KUBERNETES)?];
    path.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let output = lab
        .management()?
        .client("sh")
        .args(["-euc", &script])
        .current_dir(lab.dir())
        .env("PATH", env::join_paths(path)?)
        .run()?;
    eprintln!("{output}");
    Ok(())
}
