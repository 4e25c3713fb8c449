//! Writing a plugin: `keyway plugin new`, `build`, `inspect`, `pack`, `push` and `test`.

mod on_a_host;
pub mod project;
mod python;
mod tutorial;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::{Result, ensure};
use keyway_e2e::Report;
use keyway_lab::Run;
use serde_json::Value;

use self::project::Project;

/// Runs a command that must fail, and say all of `words`.
pub fn refused(command: &mut Command, words: &[&str]) -> Result<Report> {
    let report = Report::of(command)?;
    let said = report.to_string();
    ensure!(
        !report.succeeded && words.iter().all(|word| said.contains(word)),
        "it should have failed with {words:?}:\n{said}"
    );
    Ok(report)
}

#[test]
fn a_new_project_of_each_role_passes_its_tests_and_builds_as_it_stands() -> Result<()> {
    for role in ["os", "repository", "runtime", "distribution", "step"] {
        let name = format!("my-{role}");
        let project = Project::new(&[&name, "--role", role])?;
        let tests = project.test()?;
        assert!(tests.contains("1 passed; 0 failed"), "{tests}");

        let component = fs::File::open(project.build()?)?;
        let shown: Value =
            serde_json::from_str(&project.keyway(&["inspect", "--output", "json"])?.run()?)?;
        assert_eq!(shown["description"]["name"], name);
        assert_eq!(shown["description"]["role"], role);
        assert_eq!(
            shown["digest"],
            format!("sha256:{}", keyway_lab::sha256(component)?)
        );
    }
    Ok(())
}

#[test]
fn each_mistake_of_an_author_gets_its_remedy() -> Result<()> {
    let project = Project::new(&["mistaken", "--role", "step"])?;
    let refuses = |arguments: &[&str], words: &[&str]| {
        refused(&mut project.keyway(arguments)?, words).map(drop)
    };
    refuses(
        &["new", "other", "--role", "step", "--dir", "."],
        &["not empty", "--dir"],
    )?;
    refuses(
        &["new", "../Other", "--role", "step"],
        &["lower-case letters"],
    )?;
    refuses(&["new", "other", "--from", "nothing"], &["containerd"])?;
    refuses(&["build", "src"], &["has no Cargo.toml"])?;
    refuses(
        &["inspect"],
        &["no file or built-in plugin", "keyway plugin build"],
    )?;
    refuses(
        &["pack", "Cargo.toml"],
        &["Cargo.toml: the plugin is not WebAssembly"],
    )?;
    refuses(&["push", "plugin.wasm"], &["names no registry"])?;

    let rustc = project.path("rustc-without-wasm");
    fs::write(&rustc, "#!/bin/sh\necho \"$0.d/lib\"\n")?;
    fs::set_permissions(&rustc, fs::Permissions::from_mode(0o755))?;
    refused(
        project.keyway(&["build"])?.env("RUSTC", &rustc),
        &["rustup target add wasm32-unknown-unknown"],
    )?;

    let code = fs::read_to_string(project.path("src/lib.rs"))?;
    fs::write(
        project.path("src/lib.rs"),
        code.replace(
            "&[FILE]",
            "&[FILE, FILE.strip_prefix('x').expect(\"no such start\")]",
        ),
    )?;
    refuses(
        &["build"],
        &["while describing itself", "src/lib.rs:", "no such start"],
    )?;
    assert!(!project.path("plugin.wasm").exists());

    let built_in = project.keyway(&["inspect", "deb"])?.run()?;
    assert!(
        built_in.contains("role      repository\nsystems   debian\n"),
        "{built_in}"
    );
    Ok(())
}
