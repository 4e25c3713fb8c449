//! Waiting for objects without asking again and again, which would take the cores and blur the time.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result};
use keyway_lab::Kubectl;
use serde_json::de::IoRead;
use serde_json::{Deserializer, StreamDeserializer, Value};

use super::ground::TIMEOUT;

/// The objects of one kind, by their names.
pub type Objects = BTreeMap<String, Value>;

pub struct Watch {
    kubectl: Child,
    changes: StreamDeserializer<'static, IoRead<BufReader<ChildStdout>>, Value>,
    pub objects: Objects,
}

impl Watch {
    /// Returns once it has seen the `count` objects that there are.
    pub fn start(management: &Kubectl, kind: &str, selector: &str, count: usize) -> Result<Self> {
        let mut kubectl = management
            .command()
            .args(["get", kind, selector, "--watch", "--output=json"])
            .arg(format!("--request-timeout={}s", TIMEOUT.as_secs()))
            .stdout(Stdio::piped())
            .spawn()?;
        let output = kubectl.stdout.take().context("kubectl has no output")?;
        let mut watch = Self {
            kubectl,
            changes: Deserializer::from_reader(BufReader::new(output)).into_iter(),
            objects: Objects::new(),
        };
        while watch.objects.len() < count {
            watch.advance()?;
        }
        Ok(watch)
    }

    /// Waits until `is_done` holds for each object, which it gets with its name.
    pub fn until(&mut self, is_done: impl Fn(&str, &Value) -> bool) -> Result<()> {
        while !self.objects.iter().all(|(name, now)| is_done(name, now)) {
            self.advance()?;
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<()> {
        let object = self.changes.next().context("the watch has timed out")??;
        let name = object["metadata"]["name"].as_str().context("no name")?;
        self.objects.insert(name.to_owned(), object);
        Ok(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.kubectl.kill().ok();
        self.kubectl.wait().ok();
    }
}
