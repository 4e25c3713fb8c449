//! All that a plugin can reach.

use async_trait::async_trait;

use crate::{Command, Output};

/// Ends the plugin's call at once. The plugin cannot catch it, and the [`Host`] keeps the reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the plugin was stopped")]
pub struct Stop;

/// Answers a plugin's requests.
#[async_trait]
pub trait Host: Send + Sync {
    /// Runs commands that change nothing.
    async fn query(&self, batch: Vec<Command>) -> Result<Vec<Output>, Stop>;
    /// The content of each file that exists.
    async fn read(&self, paths: Vec<String>) -> Result<Vec<Option<Vec<u8>>>, Stop>;
    /// The names in each folder that exists.
    async fn list_folders(&self, paths: Vec<String>) -> Result<Vec<Option<Vec<String>>>, Stop>;
    /// A secret, if the operator has set it.
    fn secret(&self, name: &str) -> Result<Option<String>, Stop>;
    /// Takes a line for the operator, as the plugin wrote it.
    fn log(&self, message: &str);
}
