//! The commands of a plugin's author.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use keyway_e2e::{Cli, checkout, version};
use keyway_lab::{Run, add_wasm_target, sha256};

use super::cost::Cost;
use super::ground::{Ground, keyway};
use super::table::Table;

pub fn run(ground: &Ground, table: &mut Table) -> Result<()> {
    let (lab, cli) = (ground.lab(), Cli::new(ground.lab(), ground.one())?);
    let plugin = |arguments: &[&str]| keyway(&cli, lab, &[&["plugin"], arguments].concat());
    let mut time = |case, size: &str, command: &Command, says: &str| {
        let (cost, report) = Cost::of(command)?;
        table.add(case, size, cost);
        ensure!(report.stdout.contains(says), "{case} says:\n{report}");
        Ok(())
    };

    for factor in [1, 10] {
        let component = padded(factor)?;
        let size = format!("{:.1} MB", component.len() as f64 / 1e6);
        let digest = sha256(&component[..])?;
        let file = cli.file("plugin.wasm", component)?;
        let inspect = plugin(&["inspect", &file]);
        time("`plugin inspect`, which compiles", &size, &inspect, &digest)?;
        time("a second `plugin inspect`", &size, &inspect, &digest)?;
        time(
            "`plugin pack`",
            &size,
            &plugin(&["pack", &file]),
            "plugin.wasm.gz",
        )?;
        let reference = format!("{}/plugins/padded:{factor}", lab.registry()?.address());
        let push = plugin(&["push", "--plain-http", &reference, &file]);
        time("`plugin push`", &size, &push, "")?;
        let remote = plugin(&["inspect", "--plain-http", &format!("oci://{reference}")]);
        time(
            "`plugin inspect` of what was pushed",
            &size,
            &remote,
            &digest,
        )?;
        let mut test = plugin(&["test", &file, "--yes", "-f", &cli.manifests()?]);
        test.args(["--kubernetes-version", &version()]);
        // They are the lab's own, and six times the files of the host.
        test.args(["--ignore", "/media/lab-parts"]);
        time("`plugin test`", &size, &test, "ok: reset restores the host")?;
    }

    let project = lab.dir().join("project");
    let mut new = plugin(&["new", "own", "--role=step", "--dir"]);
    time("`plugin new`", "a step", new.arg(&project), "")?;
    add_wasm_target()?;
    // Outside the lab, where cargo can reach its registry.
    let mut build = Command::new(&cli.program);
    build
        .args(["plugin", "build"])
        .arg(&project)
        .env("KEYWAY_STATE_DIR", lab.dir().join("state"))
        .env("CARGO_TARGET_DIR", checkout("target/tmp/projects"))
        .run()?;
    let (source, built) = (project.join("src/lib.rs"), project.join("plugin.wasm"));
    fs::write(&source, format!("\n{}", fs::read_to_string(&source)?))?;
    fs::remove_file(&built)?;
    time(
        "`plugin build` after an edit, with cargo",
        "a step",
        &build,
        "",
    )?;
    ensure!(built.is_file(), "nothing was built");
    Ok(())
}

/// The `containerd` plugin at `factor` times its size, by a custom section. So its digest is new.
pub fn padded(factor: usize) -> Result<Vec<u8>> {
    let mut component = fs::read(checkout("plugins/built/containerd.wasm"))?;
    let length = component.len() * (factor - 1) + 1;
    // The section's ID, its length in five bytes of LEB128, and then an empty name and zeros.
    component.push(0);
    component.extend([0, 7, 14, 21].map(|shift| (length >> shift) as u8 | 0x80));
    component.resize(component.len() + 1 + length, 0);
    Ok(component)
}
