//! A host that records what reaches it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use keyway_sandbox::{Command, Host, Output, Stop};

#[derive(Default)]
pub struct Machine {
    /// How long a query takes.
    pub delay: Duration,
    pub logged: Mutex<Vec<String>>,
}

impl Machine {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn logged(&self) -> Vec<String> {
        self.logged.lock().unwrap().clone()
    }
}

#[async_trait]
impl Host for Machine {
    async fn query(&self, batch: Vec<Command>) -> Result<Vec<Output>, Stop> {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        Ok(vec![
            Output {
                status: 0,
                stdout: Vec::new(),
                stderr: Vec::new()
            };
            batch.len()
        ])
    }

    async fn read(&self, _: Vec<String>) -> Result<Vec<Option<Vec<u8>>>, Stop> {
        Err(Stop)
    }

    async fn list_folders(&self, _: Vec<String>) -> Result<Vec<Option<Vec<String>>>, Stop> {
        Err(Stop)
    }

    fn secret(&self, name: &str) -> Result<Option<String>, Stop> {
        Ok(Some(format!("value of {name}")))
    }

    fn log(&self, message: &str) {
        self.logged.lock().unwrap().push(message.to_owned());
    }
}
