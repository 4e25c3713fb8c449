//! The command line's side of one host's job.

use std::sync::Arc;

use async_trait::async_trait;
use keyway_engine::{Event, Failure, Fault, Front};
use keyway_jobs::seen_key_name;
use keyway_model::Facts;
use keyway_sandbox::Plugin;
use keyway_ssh::KeyRecorder;

use super::run::Run;
use crate::state::OutputLog;

/// What the engine calls back for one host.
pub struct HostFront {
    pub name: String,
    /// Its own [`seen_key_name`], then its bastion's.
    pub hops: Vec<String>,
    pub run: Arc<Run>,
    pub log: OutputLog,
}

impl HostFront {
    /// Adds the ways out that only the command line has.
    pub fn with_own_remedy(&self, mut failure: Failure) -> Failure {
        let fault = &mut failure.fault;
        let output = self
            .log
            .path()
            .map(|path| format!("read the bootstrap data's output in {}", path.display()));
        match (fault.reason, output) {
            ("BootstrapFailed", output) => {
                let first = output
                    .map(|output| format!("{output}, "))
                    .unwrap_or_default();
                fault.remedy = format!(
                    "{first}put the cause right, and run `keyway host reset` before the next `apply`: bootstrap data never runs twice"
                );
            }
            (_, Some(output)) => fault.remedy += &format!("; {output}"),
            (_, None) => {}
        }
        failure
    }
}

#[async_trait]
impl KeyRecorder for HostFront {
    async fn record(&self, address: &str, port: u16, key: &str) -> Result<(), String> {
        self.run.keys.record(address, port, key).await
    }

    fn answered(&self, address: &str, port: u16) {
        if self.hops.first() == Some(&seen_key_name(address, port)) {
            self.run.census.answered(&self.name);
        }
    }
}

#[async_trait]
impl Front for HostFront {
    fn event(&self, event: Event) {
        match event {
            Event::BootstrapOutput { offset, bytes } => self.log.write(offset, &bytes),
            event => self.run.report.event(&self.name, &event),
        }
    }

    async fn plugin(&self, name: &str) -> Result<Option<Arc<Plugin>>, Fault> {
        self.run.catalog.plugin(name).await
    }

    fn plugin_names(&self) -> Vec<String> {
        self.run.catalog.names()
    }

    async fn inspected(&self, facts: &Facts) -> Vec<Fault> {
        Vec::from_iter(self.run.census.enter(&self.name, &facts.machine_id))
    }

    async fn late_objections(&self, facts: &Facts) -> Vec<Fault> {
        Vec::from_iter(self.run.census.verdict(&facts.machine_id).await)
    }

    async fn disrupting(&self) -> Result<(), Fault> {
        let note = "the command line does not drain a node: its pods stay on it";
        self.event(Event::Note(note.into()));
        Ok(())
    }

    fn has_bootstrap_data_at_hand(&self) -> bool {
        true
    }

    async fn bootstrap_data(&self) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.run.bootstrap_data.clone())
    }
}
