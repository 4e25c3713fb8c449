//! `cargo xtask test` and `cargo xtask e2e`.

use std::env;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::workspace::{Profile, cargo, program, run};
use crate::{need_lab, plugins, root};

/// Tests that need a program that the lab cannot get: the variable that names the program, and
/// how the tests' full names begin. Without the variable such a test fails, so it is left out.
const OPTIONAL: &[(&str, &str)] = &[("KEYWAY_CRI_DOCKERD", "docker::with_cri_dockerd_")];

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
        run_in_lab(&mut tests, "")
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
    let filter = scenario.map(|name| format!("{name}::")).unwrap_or_default();
    run_in_lab(
        &mut cargo(&["test", "--workspace", "--test", "e2e"]),
        &filter,
    )
}

/// Runs the tests that match `filter`, the ignored ones too, and names those that it leaves out.
fn run_in_lab(tests: &mut Command, filter: &str) -> Result<()> {
    let is_set = |variable: &str| env::var_os(variable).is_some_and(|path| !path.is_empty());
    let skipped = skipped(filter, is_set);
    tests.args(["--", "--include-ignored", filter]);
    for (_, name) in &skipped {
        tests.args(["--skip", name]);
    }
    let outcome = run(tests);
    for (variable, name) in skipped {
        println!("Skipped {name}*: set {variable} to the program's absolute path to run it.");
    }
    outcome
}

fn skipped(filter: &str, is_set: impl Fn(&str) -> bool) -> Vec<(&'static str, &'static str)> {
    let lacks_program =
        |(variable, name): &(&str, &str)| name.contains(filter) && !is_set(variable);
    OPTIONAL.iter().copied().filter(lacks_program).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_is_named_as_skipped_only_if_it_was_asked_for_and_lacks_its_program() {
        assert_eq!(skipped("", |_| false), OPTIONAL);
        assert_eq!(skipped("docker::", |_| false), OPTIONAL[..1]);
        assert!(skipped("docker::", |_| true).is_empty());
        assert!(skipped("rpm::", |_| false).is_empty());
    }
}
