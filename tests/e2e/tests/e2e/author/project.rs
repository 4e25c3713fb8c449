//! Plugin projects outside the checkout, made and built by `keyway plugin`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use keyway_e2e::program;
use keyway_lab::{Run, add_wasm_target};
use tempfile::TempDir;

/// A folder with a project in it. It is removed when this is dropped.
pub struct Project(TempDir);

/// Gives a command the Wasm target, and the target folder that all projects share.
pub fn equip(command: &mut Command) -> Result<&mut Command> {
    add_wasm_target()?;
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects");
    Ok(command.env("CARGO_TARGET_DIR", target))
}

impl Project {
    /// Runs `keyway plugin new` with these arguments.
    pub fn new(arguments: &[&str]) -> Result<Self> {
        let project = Self(tempfile::tempdir()?);
        fs::create_dir(project.path(""))?;
        project
            .keyway(&["new", "--dir", "."])?
            .args(arguments)
            .run()?;
        // cargo goes by times, and would compile each copy of the SDK anew.
        let mut backdate = Command::new("find");
        backdate
            .arg(project.path("keyway"))
            .args(["-exec", "touch", "-r"]);
        backdate.arg(program("keyway")?).args(["{}", "+"]).run()?;
        Ok(project)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("project").join(name)
    }

    /// `keyway plugin`, in the project.
    pub fn keyway(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = Command::new(program("keyway")?);
        equip(&mut command)?
            .current_dir(self.path(""))
            .arg("plugin")
            .args(arguments);
        command.env("KEYWAY_STATE_DIR", self.0.path().join("state"));
        Ok(command)
    }

    /// The output of `cargo test`.
    pub fn test(&self) -> Result<String> {
        equip(&mut Command::new("cargo"))?
            .current_dir(self.path(""))
            .arg("test")
            .run()
    }

    /// Builds it, and gives the component's path.
    pub fn build(&self) -> Result<String> {
        self.keyway(&["build"])?.run()?;
        Ok(self.path("plugin.wasm").display().to_string())
    }
}
