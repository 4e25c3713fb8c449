//! Runs a plugin under plain `cargo test`, against a scripted machine.
//!
//! Like Keyway, a [`Trial`] refuses what the plugin's capabilities do not cover: it panics.

mod outcome;
mod scripted;

use std::marker::PhantomData;

use keyway_model::{Capabilities, Facts, Host, Request, Task};

pub use outcome::Outcome;
pub use scripted::ScriptedMachine;

use crate::{
    Artifact, Change, Changes, Command, Context, Machine, Plugin, Problem, Resolution, Result,
};

/// A plugin, with the context and the machine that it will be shown.
pub struct Trial<P> {
    /// At first a fit Debian 12 worker named `node-a`, at 10.0.0.5, for Kubernetes 1.34.3.
    pub context: keyway_model::Context,
    /// At first it has no file and no program.
    pub machine: ScriptedMachine,
    plugin: PhantomData<P>,
}

impl<P: Plugin> Default for Trial<P> {
    fn default() -> Self {
        let host = Host {
            name: "node-a".into(),
            internal_address: "10.0.0.5".into(),
            provider_id: "kk:///demo/node-a".into(),
            ..Host::default()
        };
        let facts = Facts {
            hostname: "node-a".into(),
            arch: "amd64".into(),
            machine: "x86_64".into(),
            kernel: "6.1.0".into(),
            os_release: [
                ("ID".into(), "debian".into()),
                ("VERSION_ID".into(), "12".into()),
            ]
            .into(),
            cpus: 2,
            memory_bytes: 4 << 30,
            free_disk_bytes: 20 << 30,
            cgroup_version: 2,
            addresses: vec!["10.0.0.5".into()],
            ..Facts::default()
        };
        let request = Request {
            host,
            kubernetes_version: "v1.34.3".into(),
            ..Request::default()
        };
        Self {
            context: keyway_model::Context {
                request,
                facts,
                ..Default::default()
            },
            machine: ScriptedMachine::new(P::describe().capabilities),
            plugin: PhantomData,
        }
    }
}

impl<P: Plugin> Trial<P> {
    /// Calls `resolve`.
    pub fn resolve(&self) -> Result<Resolution> {
        let resolution = P::resolve(&self.typed()?)?;
        for artifact in &resolution.artifacts {
            for url in artifact.zones.values().chain([&artifact.url]) {
                let site = url.split(['/', ':']).nth(3).unwrap_or_default();
                assert!(
                    self.machine.granted.allows_site(site),
                    "the capabilities lack the site of {url}"
                );
            }
        }
        Ok(resolution)
    }

    /// Calls `check`.
    pub fn check(&self) -> Vec<Problem> {
        let problems = self.typed().and_then(|cx| P::check(&cx, &self.machine));
        problems.unwrap_or_else(|problem| vec![problem])
    }

    /// Calls `apply` once. After `again`, raise `context.round` and call it once more.
    pub fn apply(&self) -> Result<Outcome> {
        self.changes_for(Task::Install, P::apply)
    }

    /// Calls `reset` once.
    pub fn reset(&self) -> Result<Outcome> {
        self.changes_for(Task::Install, P::reset)
    }

    /// Calls `upgrade` once.
    pub fn upgrade(&self, previous: keyway_model::Context) -> Result<Outcome> {
        let previous = previous.try_into()?;
        self.changes_for(Task::Upgrade, |cx, machine, out| {
            P::upgrade(cx, &previous, machine, out)
        })
    }

    /// Calls `reconfigure` once. The outcome has the artifacts too, which Keyway leaves out.
    pub fn reconfigure(&self, previous: keyway_model::Context) -> Result<Outcome> {
        let previous = previous.try_into()?;
        self.changes_for(Task::Reconfigure, |cx, machine, out| {
            P::reconfigure(cx, &previous, machine, out)
        })
    }

    /// Calls `adopt`.
    pub fn adopt(&self) -> Result<Outcome> {
        self.changes_for(Task::Adopt, P::adopt)
    }

    /// Gives the machine and its ledger the files of an outcome, as if Keyway had made them.
    pub fn carry_out(&mut self, outcome: &Outcome) {
        self.context.progress.claimed = true;
        self.context
            .facts
            .managed_paths
            .extend(outcome.changes.files());
        for path in outcome.changes.files() {
            if !self.context.own_files.contains(&path) {
                self.context.own_files.push(path);
            }
        }
        for change in outcome.changes.as_slice() {
            if let Change::Write { path, content, .. } = change {
                self.machine.file(path, content);
            }
        }
    }

    fn typed(&self) -> Result<Context<P::Settings>> {
        self.context.clone().try_into()
    }

    fn changes_for(
        &self,
        task: Task,
        call: impl Fn(&Context<P::Settings>, &dyn Machine, &mut Changes) -> Result<()>,
    ) -> Result<Outcome> {
        let artifacts = self.resolve()?.artifacts;
        let mut changes = Changes::default();
        let mut cx = self.typed()?;
        cx.progress.task = task;
        call(&cx, &self.machine, &mut changes)?;
        for change in changes.as_slice() {
            let line = outcome::summary(change);
            assert!(
                is_granted(&self.machine.granted, change),
                "the capabilities do not cover: {line}"
            );
            assert!(
                is_resolved(&artifacts, &self.context.image_archives, change),
                "resolve did not name what this needs: {line}"
            );
        }
        Ok(Outcome { changes })
    }
}

fn is_granted(granted: &Capabilities, change: &Change) -> bool {
    let may_run = |command: &Command| {
        granted.allows_run(&command.argv)
            && command.env.iter().all(|(name, _)| granted.allows_env(name))
    };
    match change {
        Change::Write { path, .. }
        | Change::Install { path, .. }
        | Change::Unpack { folder: path, .. }
        | Change::Folder { path, .. }
        | Change::Remove { path }
        | Change::Reserve { path } => granted.allows_write(path),
        Change::Link { path, target } => {
            granted.allows_write(path) && (target == "/dev/null" || granted.allows_write(target))
        }
        Change::Unit {
            name, restart_on, ..
        } => granted.allows_unit(name) && restart_on.iter().all(|path| granted.allows_read(path)),
        Change::Run {
            command,
            undo,
            watch,
            ..
        } => {
            may_run(command)
                && undo.iter().all(may_run)
                && watch.iter().all(|path| granted.allows_read(path))
        }
        Change::Again => true,
    }
}

fn is_resolved(artifacts: &[Artifact], image_archives: &[String], change: &Change) -> bool {
    let find = |id: &String| artifacts.iter().find(|artifact| artifact.id == *id);
    let members = |id| Some(&find(id)?.archive.as_ref()?.members);
    match change {
        Change::Install {
            artifact,
            member: None,
            ..
        } => find(artifact).is_some() || image_archives.contains(artifact),
        Change::Install {
            artifact,
            member: Some(member),
            ..
        } => members(artifact).is_some_and(|all| all.is_empty() || all.contains(member)),
        Change::Unpack { artifact, .. } => members(artifact).is_some(),
        _ => true,
    }
}
