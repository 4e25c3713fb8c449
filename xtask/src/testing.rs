//! `cargo xtask test` and `cargo xtask e2e`.

use anyhow::{Result, ensure};

use crate::workspace::{Profile, cargo, program, run};
use crate::{need_lab, plugins, root};

/// Runs every test. Those that need the lab are marked `ignore`, so without root they show as skipped.
pub fn test() -> Result<()> {
    let is_root = rustix::process::geteuid().is_root();
    if is_root {
        need_lab()?;
    }
    prepare()?;
    run(&mut cargo(&[
        "test",
        "--workspace",
        "--manifest-path",
        "plugins/Cargo.toml",
    ]))?;
    let mut tests = cargo(&["test", "--workspace", "--no-fail-fast"]);
    if is_root {
        run(program("keyway-lab", Profile::Dev)?.arg("prepare"))?;
        run(tests.args(["--", "--include-ignored"]))
    } else {
        run(&mut tests)?;
        println!("The tests marked as ignored were skipped: the lab needs root.");
        Ok(())
    }
}

/// Runs one scenario, or all.
pub fn e2e(scenario: Option<&str>) -> Result<()> {
    if let Some(scenario) = scenario {
        let known = scenarios()?;
        ensure!(
            known.iter().any(|name| name == scenario),
            "there is no scenario {scenario}: choose from {}",
            known.join(", ")
        );
    }
    need_lab()?;
    prepare()?;
    let mut tests = cargo(&[
        "test",
        "--workspace",
        "--test",
        "e2e",
        "--",
        "--include-ignored",
    ]);
    run(tests.args(scenario.map(|name| format!("{name}::"))))
}

fn prepare() -> Result<()> {
    plugins::build_examples()?;
    program("keyway", Profile::Dev).map(drop)
}

/// The modules of the end-to-end test.
fn scenarios() -> Result<Vec<String>> {
    let main = std::fs::read_to_string(root().join("tests/e2e/tests/e2e/main.rs"))?;
    let modules = main
        .lines()
        .filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    Ok(modules
        .filter(|name| *name != "support")
        .map(String::from)
        .collect())
}
