//! Looking at the machine.

use keyway_model::{PROXY_SECRET, ProxySecret, REGISTRY_SECRET, RegistrySecret};
use serde::de::DeserializeOwned;

use crate::{Command, Output, Problem, Result};

/// The machine, as far as the plugin's capabilities reach.
///
/// Each query, read or listing is one round trip, however much it asks for: batch.
pub trait Machine {
    /// Runs commands that change nothing, side by side.
    fn query_all(&self, batch: &[Command]) -> Result<Vec<Output>>;
    /// The content of each file, or `None` where there is no such file.
    fn read_all(&self, paths: &[&str]) -> Result<Vec<Option<Vec<u8>>>>;
    /// The names in each folder, or `None` where there is no such folder.
    fn list_all(&self, paths: &[&str]) -> Result<Vec<Option<Vec<String>>>>;
    /// A granted secret, or `None` if the operator has not set it.
    fn secret(&self, name: &str) -> Result<Option<String>>;
    /// A line for the operator.
    fn log(&self, message: &str);
}

impl dyn Machine + '_ {
    /// [`Machine::query_all`] for a fixed number of commands.
    pub fn query<const N: usize>(&self, batch: [Command; N]) -> Result<[Output; N]> {
        Ok(fixed(self.query_all(&batch)?))
    }

    /// Runs those of the commands that are there, and answers each in its place.
    pub fn query_some<const N: usize>(
        &self,
        batch: [Option<Command>; N],
    ) -> Result<[Option<Output>; N]> {
        let asked: Vec<Command> = batch.iter().flatten().cloned().collect();
        if asked.is_empty() {
            return Ok(batch.map(|_| None));
        }
        let mut answers = self.query_all(&asked)?.into_iter();
        Ok(batch.map(|command| command.and_then(|_| answers.next())))
    }

    /// [`Machine::read_all`] for a fixed number of text files.
    pub fn read<const N: usize>(&self, paths: [&str; N]) -> Result<[Option<String>; N]> {
        let files: [Option<Vec<u8>>; N] = fixed(self.read_all(&paths)?);
        Ok(files.map(|file| file.map(String::from_utf8_lossy_owned)))
    }

    /// [`Machine::list_all`] for a fixed number of folders.
    pub fn list<const N: usize>(&self, paths: [&str; N]) -> Result<[Option<Vec<String>>; N]> {
        Ok(fixed(self.list_all(&paths)?))
    }

    /// The private registry's login and client certificate. Needs the secret `registry`.
    pub fn registry_secret(&self) -> Result<RegistrySecret> {
        self.json_secret(REGISTRY_SECRET)
    }

    /// The proxy's addresses. Needs the secret `proxy`.
    pub fn proxy_secret(&self) -> Result<ProxySecret> {
        self.json_secret(PROXY_SECRET)
    }

    fn json_secret<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let Some(text) = self.secret(name)? else {
            return Ok(T::default());
        };
        // The parser's message may quote the secret.
        serde_json::from_str(&text).map_err(|_| {
            Problem::new(
                format!("the secret {name} is not in the form that this plugin knows"),
                "build the plugin against the SDK of this Keyway",
            )
        })
    }
}

/// Keyway gives one answer for each request.
fn fixed<T: Default, const N: usize>(answers: Vec<T>) -> [T; N] {
    let mut answers = answers.into_iter();
    std::array::from_fn(|_| answers.next().unwrap_or_default())
}
