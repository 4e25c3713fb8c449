//! The command line's side of jobs that change no machine.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use keyway_engine::{Event, Fault, Front};
use keyway_model::Facts;
use keyway_sandbox::Plugin;
use keyway_ssh::KeyRecorder;

use crate::catalog::Catalog;
use crate::state::SeenKeys;

/// Hands out plugins, and gathers the facts of the machines that are looked at.
pub struct PullFront {
    pub catalog: Catalog,
    pub keys: SeenKeys,
    pub seen: Mutex<Vec<Facts>>,
}

impl PullFront {
    pub fn take_seen(&self) -> Vec<Facts> {
        std::mem::take(&mut self.seen.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[async_trait]
impl KeyRecorder for PullFront {
    async fn record(&self, address: &str, port: u16, key: &str) -> Result<(), String> {
        self.keys.record(address, port, key).await
    }
}

#[async_trait]
impl Front for PullFront {
    fn event(&self, _event: Event) {}

    async fn plugin(&self, name: &str) -> Result<Option<Arc<Plugin>>, Fault> {
        self.catalog.plugin(name).await
    }

    fn plugin_names(&self) -> Vec<String> {
        self.catalog.names()
    }

    async fn inspected(&self, facts: &Facts) -> Vec<Fault> {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.push(facts.clone());
        Vec::new()
    }

    async fn bootstrap_data(&self) -> Result<Option<Vec<u8>>, Fault> {
        Ok(None)
    }
}
