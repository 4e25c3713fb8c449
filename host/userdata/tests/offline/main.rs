//! Tests that need no root. Scripts run under the real `sh`, inside a temporary folder.
#![cfg(test)]

mod access;
mod batches;
mod cloud_config;
#[path = "../common/mod.rs"]
mod common;
mod ignition;
mod limits;
mod properties;
mod redaction;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use keyway_userdata::{Error, Program};

/// A folder that documents call `@`.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(
            tempfile::Builder::new()
                .prefix("userdata")
                .tempdir()
                .unwrap(),
        )
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Fills in `@`, and `UID` and `GID` for the owner that these tests can give a file.
    fn fill(&self, document: &str) -> String {
        let owner = self.0.path().metadata().unwrap();
        let document = document.replace("UID", &owner.uid().to_string());
        document
            .replace("GID", &owner.gid().to_string())
            .replace('@', self.0.path().to_str().unwrap())
    }

    fn run(&self, document: &str) -> Output {
        self.execute(&common::compile(self.fill(document)).unwrap())
    }

    fn succeed(&self, document: &str) -> String {
        let output = self.run(document);
        assert!(output.status.success(), "{}", stderr(&output));
        String::from_utf8(output.stdout).unwrap()
    }

    fn execute(&self, program: &Program) -> Output {
        let paths = program
            .files
            .iter()
            .map(|file| &file.path)
            .chain(&program.folders);
        for path in paths {
            assert!(
                PathBuf::from(path).starts_with(self.0.path()),
                "{path} is outside the folder"
            );
        }
        self.sh("/bin/sh", &program.script)
    }

    fn sh(&self, shell: &str, script: &[u8]) -> Output {
        fs::create_dir_all(self.path("state")).unwrap();
        fs::write(self.path("state/program"), script).unwrap();
        let mut command = Command::new(shell);
        command
            .arg(self.path("state/program"))
            .env_clear()
            .env("KEYWAY_STATE", self.path("state"));
        command.stdin(Stdio::null()).output().unwrap()
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn names_in(&self, name: &str) -> Vec<OsString> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names
    }

    fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o7777
    }
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// The places that a document is refused for.
fn refused(document: impl AsRef<[u8]>) -> Vec<String> {
    match common::compile(document) {
        Err(Error::Refused(problems)) => {
            let mut places: Vec<_> = problems.into_iter().map(|problem| problem.place).collect();
            places.sort();
            places
        }
        other => panic!("not refused: {other:?}"),
    }
}
