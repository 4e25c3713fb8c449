//! `keyway host`, run in a lab.

use std::fmt;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use keyway_lab::{Host, Lab};
use serde_json::{Value, json};

use crate::{
    add_plugin, capi_object, instance, kk_cluster, list, machine_template, merge, program,
    ssh_secret, version,
};

/// A file of manifests and a state folder, to run commands with.
pub struct Cli<'a> {
    lab: &'a Lab,
    /// The `keyway` to run.
    pub program: PathBuf,
    pub cluster: Value,
    /// The file's other objects.
    pub others: Vec<Value>,
}

/// How a command ended.
pub struct Report {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl<'a> Cli<'a> {
    /// Manifests of the cluster `lab`, which lists these hosts.
    pub fn new(lab: &'a Lab, hosts: &[Host]) -> Result<Self> {
        let instances: Vec<Value> = hosts.iter().map(instance).collect();
        Ok(Self {
            lab,
            program: program("keyway")?,
            cluster: kk_cluster(lab, "lab", &instances)?,
            others: vec![ssh_secret(lab)?],
        })
    }

    /// Merges a patch into the KKCluster's spec.
    pub fn set(&mut self, patch: &Value) {
        merge(&mut self.cluster["spec"], patch);
    }

    /// Merges a patch into an entry of `nodes.instances`.
    pub fn set_host(&mut self, index: usize, patch: &Value) {
        merge(
            &mut self.cluster["spec"]["nodes"]["instances"][index],
            patch,
        );
    }

    /// Makes this the spec of the file's only KKMachineTemplate.
    pub fn set_template(&mut self, spec: &Value) {
        let template = machine_template("nodes", spec);
        self.others
            .retain(|other| other["kind"] != template["kind"]);
        self.others.push(template);
    }

    /// Asks for this version of containerd.
    pub fn set_containerd(&mut self, version: &str) {
        self.cluster["spec"]["component"]["overrides"][0]["version"] = version.into();
    }

    /// Adds a Cluster with this `clusterNetwork`.
    pub fn add_network(&mut self, network: &Value) {
        let spec = json!({"clusterNetwork": network});
        self.others.push(capi_object("Cluster", "lab", spec));
    }

    /// Adds an entry to the KKCluster's `plugins`.
    pub fn add_plugin(&mut self, entry: Value) {
        add_plugin(&mut self.cluster, entry);
    }

    /// Writes a file into the lab's folder, and gives its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> Result<String> {
        let path = self.lab.dir().join(name);
        fs::write(&path, content)?;
        Ok(path.display().to_string())
    }

    /// Writes the manifests, and gives the file's path.
    pub fn manifests(&self) -> Result<String> {
        self.file(
            "hosts.json",
            list(&[std::slice::from_ref(&self.cluster), &self.others].concat()),
        )
    }

    /// `keyway host ACTION`, with the file, the state folder and what else the action must have.
    pub fn command(&self, action: &str, arguments: &[&str]) -> Result<Command> {
        let mut command = self.lab.command(&self.program);
        command
            .args(["host", action, "-f", &self.manifests()?, "--state-dir"])
            .arg(self.lab.dir().join("state"));
        match action {
            "reset" => command.arg("--yes"),
            _ if arguments.contains(&"--kubernetes-version") => &mut command,
            _ => command.args(["--kubernetes-version", &version()]),
        };
        command.args(arguments).env_remove("SSH_AUTH_SOCK");
        Ok(command)
    }

    /// Runs an action with JSON output, however it ends.
    pub fn attempt(&self, action: &str, arguments: &[&str]) -> Result<Report> {
        Report::of(self.command(action, arguments)?.args(["--output", "json"]))
    }

    /// Runs an action that must succeed.
    pub fn run(&self, action: &str, arguments: &[&str]) -> Result<Report> {
        let report = self.attempt(action, arguments)?;
        ensure!(report.succeeded, "keyway host {action} failed:\n{report}");
        Ok(report)
    }
}

impl Report {
    /// Runs a command, however it ends.
    pub fn of(command: &mut Command) -> Result<Self> {
        let output = command.output()?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Self {
            succeeded: output.status.success(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        })
    }

    /// A host's events of one kind.
    pub fn events(&self, host: &str, kind: &str) -> Vec<Value> {
        let events = self
            .stdout
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events
            .filter(|event| event["host"] == host && event["event"] == kind)
            .collect()
    }

    /// The summaries of a host's changes.
    pub fn changes(&self, host: &str) -> Vec<String> {
        self.events(host, "change")
            .iter()
            .filter_map(|change| Some(change["summary"].as_str()?.to_owned()))
            .collect()
    }

    /// The event that ends a host's work well.
    pub fn done(&self, host: &str) -> Result<Value> {
        self.events(host, "done")
            .pop()
            .with_context(|| format!("{host} did not succeed:\n{self}"))
    }

    /// Checks that a host failed at `step`, with a remedy and a cause that has all of `words`.
    pub fn failed(&self, host: &str, step: &str, words: &[&str]) -> Result<Value> {
        let failure = self
            .events(host, "failed")
            .pop()
            .with_context(|| format!("{host} did not fail:\n{self}"))?;
        let text = |key: &str| failure[key].as_str().unwrap_or_default();
        let has_words = words.iter().all(|word| text("cause").contains(word));
        ensure!(
            !self.succeeded
                && text("step").starts_with(step)
                && has_words
                && !text("remedy").is_empty(),
            "{host} should have failed at {step} with {words:?}, but: {failure}"
        );
        Ok(failure)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = self
            .stdout
            .lines()
            .filter(|line| !line.contains(r#""event":"audit""#));
        lines.try_for_each(|line| writeln!(f, "{line}"))?;
        f.write_str(&self.stderr)
    }
}
