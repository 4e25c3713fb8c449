//! `cargo xtask test` and `cargo xtask e2e`.

use std::panic::resume_unwind;
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Result, ensure};

use crate::workspace::{cargo, program, run};
use crate::{is_set, need_lab, plugins};

/// Tests that need a program that the lab cannot get: the variable that names the program, and
/// how the tests' full names begin. Without the variable such a test fails, so it is left out.
const OPTIONAL: &[(&str, &str)] = &[("KEYWAY_CRI_DOCKERD", "docker::with_cri_dockerd_")];

/// Scenarios that `cargo xtask test` leaves to `cargo xtask e2e`, so that it ends within an hour.
const LONG: &[&str] = &[
    "clusterclass",
    "ha",
    "inplace",
    "install",
    "k3s",
    "maintain",
    "remediate",
    "takeover",
    "upgrade",
];

/// How the full names begin of tests that are quick, though their scenario is long.
const QUICK: &[&str] = &["install::process::", "k3s::plugin::", "maintain::resets::"];

const END_TO_END: [&str; 4] = ["test", "--workspace", "--test", "e2e"];

/// Runs all tests but the long scenarios. Those that need the lab are marked `ignore`, so without
/// root they show as skipped.
pub fn test() -> Result<()> {
    let is_root = rustix::process::geteuid().is_root();
    let mut tests = cargo(&["test", "--workspace", "--no-fail-fast"]);
    if !is_root {
        test_plugins()?;
        run(&mut tests)?;
        println!("The tests marked as ignored were skipped: the lab needs root.");
        return Ok(());
    }
    need_lab()?;
    // Each side leaves a core idle at times: one for downloads, the other for its last crates.
    let parts = thread::spawn(keyway_lab::parts::prepare);
    test_plugins()?;
    let listed = list()?;
    parts.join().unwrap_or_else(|panic| resume_unwind(panic))?;
    let (long, others): (Vec<_>, Vec<_>) = listed.into_iter().partition(|test| is_long(test));
    for scenario in scenarios(&long) {
        println!("Skipped the long tests of {scenario}: `cargo xtask e2e {scenario}` runs them.");
    }
    let skipped = long.into_iter().chain(unrunnable(&others));
    let skips: Vec<_> = skipped.map(|test| format!("--skip={test}")).collect();
    run(by_full_name(&mut tests).args(skips))
}

/// Runs one scenario, or all.
pub fn e2e(scenario: Option<&str>) -> Result<()> {
    need_lab()?;
    prepare()?;
    let mut tests = list()?;
    if let Some(scenario) = scenario {
        let known = scenarios(&tests).join(", ");
        tests.retain(|test| scenario_of(test) == scenario);
        ensure!(
            !tests.is_empty(),
            "no test belongs to a scenario {scenario}: choose from {known}"
        );
    }
    let skipped = unrunnable(&tests);
    tests.retain(|test| !skipped.contains(test));
    ensure!(!tests.is_empty(), "no test is left to run");
    run(by_full_name(&mut cargo(&END_TO_END)).args(tests))
}

fn test_plugins() -> Result<()> {
    prepare()?;
    run(cargo(&["test", "--workspace"]).args(["--manifest-path", "plugins/Cargo.toml"]))
}

fn prepare() -> Result<()> {
    plugins::build_examples()?;
    program("keyway").map(drop)
}

/// Otherwise `pool::` would also mean `move::pool::`.
fn by_full_name(tests: &mut Command) -> &mut Command {
    tests.args(["--", "--include-ignored", "--exact"])
}

/// The full names of all end-to-end tests, in order.
fn list() -> Result<Vec<String>> {
    let mut listing = cargo(&END_TO_END);
    listing.args(["--", "--list"]).stderr(Stdio::inherit());
    let output = listing.output()?;
    ensure!(output.status.success(), "cannot list the end-to-end tests");
    Ok(String::from_utf8(output.stdout)?
        .lines()
        .filter_map(|line| Some(line.strip_suffix(": test")?.to_owned()))
        .collect())
}

/// The module at the top of a test's name.
fn scenario_of(test: &str) -> &str {
    let module = test.split_once("::").map_or(test, |(module, _)| module);
    module.trim_start_matches("r#")
}

fn scenarios(tests: &[String]) -> Vec<&str> {
    let mut names: Vec<_> = tests.iter().map(|test| scenario_of(test)).collect();
    names.sort_unstable();
    names.dedup();
    names
}

fn is_long(test: &str) -> bool {
    LONG.contains(&scenario_of(test)) && !QUICK.iter().any(|start| test.starts_with(start))
}

/// Names and returns the tests whose optional program is not given.
fn unrunnable(tests: &[String]) -> Vec<String> {
    let mut skipped = Vec::new();
    for test in tests {
        if let Some(variable) = lacking(test, is_set) {
            println!("Skipped {test}: set {variable} to the program's absolute path to run it.");
            skipped.push(test.clone());
        }
    }
    skipped
}

fn lacking(test: &str, is_set: impl Fn(&str) -> bool) -> Option<&'static str> {
    let needs = OPTIONAL.iter().filter(|(_, start)| test.starts_with(start));
    needs
        .map(|(variable, _)| *variable)
        .find(|name| !is_set(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_is_left_out_only_if_it_lacks_its_program() {
        let test = "docker::with_cri_dockerd_a_node_joins";
        assert_eq!(lacking(test, |_| false), Some("KEYWAY_CRI_DOCKERD"));
        assert_eq!(lacking(test, |_| true), None);
        assert_eq!(lacking("docker::it_installs", |_| false), None);
    }

    #[test]
    fn the_workflow_runs_each_long_scenario() {
        let workflow = include_str!("../../.github/workflows/ci.yml");
        assert!(workflow.contains(&format!("name: [{}]", LONG.join(", "))));
    }

    #[test]
    fn only_the_top_module_decides_a_tests_scenario() {
        let tests = ["r#move::pool::a", "r#move::b", "alpha::ha::c"].map(String::from);
        assert_eq!(scenarios(&tests), ["alpha", "move"]);
        assert!(is_long("ha::a") && is_long("k3s::a"));
        assert!(!is_long("alpha::ha::c") && !is_long("k3s::plugin::a"));
    }
}
