//! The command line's front, with the plugin under test put before all others.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use keyway_engine::{Event, Fault, Front, Step};
use keyway_model::Facts;
use keyway_sandbox::Plugin;
use keyway_ssh::KeyRecorder;

const KUBELET_PORT: u16 = 10250;

/// What one job has been seen to do.
#[derive(Default)]
pub struct Seen {
    pub changes: Vec<String>,
    pub plugin_ran: bool,
    pub kubelet_listens: bool,
}

pub struct TrialFront {
    inner: Arc<dyn Front>,
    plugin: Arc<Plugin>,
    seen: Mutex<Seen>,
}

impl TrialFront {
    pub fn new(inner: Arc<dyn Front>, plugin: Arc<Plugin>) -> Self {
        Self {
            inner,
            plugin,
            seen: Mutex::default(),
        }
    }

    /// What has been seen since this was last asked.
    pub fn take_seen(&self) -> Seen {
        self.with_seen(std::mem::take)
    }

    fn with_seen<T>(&self, act: impl FnOnce(&mut Seen) -> T) -> T {
        act(&mut self.seen.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn is_tested(&self, name: &str) -> bool {
        name == self.plugin.description().name
    }
}

#[async_trait]
impl KeyRecorder for TrialFront {
    async fn record(&self, address: &str, port: u16, key: &str) -> Result<(), String> {
        self.inner.record(address, port, key).await
    }
}

#[async_trait]
impl Front for TrialFront {
    fn event(&self, event: Event) {
        self.with_seen(|seen| match &event {
            Event::Change { summary, .. } => seen.changes.push(summary.clone()),
            Event::Finished(Step::Plugin(_, name), _) => seen.plugin_ran |= self.is_tested(name),
            _ => {}
        });
        self.inner.event(event);
    }

    async fn plugin(&self, name: &str) -> Result<Option<Arc<Plugin>>, Fault> {
        if self.is_tested(name) {
            return Ok(Some(self.plugin.clone()));
        }
        self.inner.plugin(name).await
    }

    fn plugin_names(&self) -> Vec<String> {
        self.inner.plugin_names()
    }

    async fn inspected(&self, facts: &Facts) -> Vec<Fault> {
        self.with_seen(|seen| seen.kubelet_listens = facts.listening_ports.contains(&KUBELET_PORT));
        Vec::new()
    }

    fn has_bootstrap_data_at_hand(&self) -> bool {
        self.inner.has_bootstrap_data_at_hand()
    }

    async fn bootstrap_data(&self) -> Result<Option<Vec<u8>>, Fault> {
        self.inner.bootstrap_data().await
    }
}
