//! What the engine needs of its caller: the controller or the command line.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use keyway_model::Facts;
use keyway_sandbox::Plugin;
use keyway_ssh::KeyRecorder;

use crate::{Event, Fault, Pins};

/// The caller's side of one job. An error from any method ends the job with that fault.
#[async_trait]
pub trait Front: KeyRecorder {
    /// Progress. It must not block.
    fn event(&self, event: Event);

    /// The plugin that a name means, or `None` if it means none.
    async fn plugin(&self, name: &str) -> Result<Option<Arc<Plugin>>, Fault>;

    /// Every name that [`Front::plugin`] knows, the operator's before the built-in ones.
    fn plugin_names(&self) -> Vec<String>;

    /// Whether a plugin with this digest may run at all.
    fn admits(&self, _digest: &str) -> bool {
        true
    }

    /// Called with the facts before any check. Returns the problems that only the caller
    /// can see, such as another host with the same machine ID.
    async fn inspected(&self, _facts: &Facts) -> Vec<Fault> {
        Vec::new()
    }

    /// Like [`Front::inspected`], for problems that take time to learn of. Unless that has
    /// objected, it is awaited last in an install's checks, while the downloads run.
    async fn late_objections(&self, _facts: &Facts) -> Vec<Fault> {
        Vec::new()
    }

    /// Called once the checks have passed and the machine has its ledger, before any plugin
    /// changes it, and again when an upgrade or a reconfiguration is complete. `versions` holds
    /// the version of each artifact that the job installs, by id.
    async fn pinned(
        &self,
        _pins: &Pins,
        _versions: &BTreeMap<String, String>,
    ) -> Result<(), Fault> {
        Ok(())
    }

    /// Awaited once an upgrade has passed its checks and has its files on the machine, before
    /// the first change to the node: the place to drain it. It comes again after a cut.
    async fn disrupting(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether [`Front::bootstrap_data`] answers at once and always alike. The data is then
    /// checked before the machine is changed.
    fn has_bootstrap_data_at_hand(&self) -> bool {
        false
    }

    /// Waits for the bootstrap data. `None` ends the job with the machine prepared.
    async fn bootstrap_data(&self) -> Result<Option<Vec<u8>>, Fault>;

    /// Called after the bootstrap data has been checked and before it starts.
    async fn bootstrap_starting(&self) -> Result<(), Fault> {
        Ok(())
    }
}
