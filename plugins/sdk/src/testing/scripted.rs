//! A machine that answers as a test tells it to.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use keyway_model::Capabilities;

use crate::{Command, Machine, Output, Result};

/// Has only the files, programs and secrets that it is given.
#[derive(Default)]
pub struct ScriptedMachine {
    pub(super) granted: Capabilities,
    files: BTreeMap<String, Vec<u8>>,
    answers: RefCell<BTreeMap<String, VecDeque<Output>>>,
    secrets: BTreeMap<String, String>,
    log: RefCell<Vec<String>>,
    round_trips: Cell<usize>,
    requests: RefCell<Vec<String>>,
}

impl ScriptedMachine {
    pub(super) fn new(granted: Capabilities) -> Self {
        Self {
            granted,
            ..Self::default()
        }
    }

    /// Adds a file, and so the folders above it.
    pub fn file(&mut self, path: &str, content: impl AsRef<[u8]>) -> &mut Self {
        self.files.insert(path.into(), content.as_ref().into());
        self
    }

    /// Makes commands that start with this text succeed. The longest match answers.
    pub fn answer(&mut self, start: &str, stdout: &str) -> &mut Self {
        self.answers(
            start,
            [Output {
                stdout: stdout.into(),
                ..Output::default()
            }],
        )
    }

    /// Makes commands that start with this text fail.
    pub fn fail(&mut self, start: &str, status: i32, stderr: &str) -> &mut Self {
        self.answers(
            start,
            [Output {
                status,
                stderr: stderr.into(),
                ..Output::default()
            }],
        )
    }

    /// Gives the outputs in turn, and the last one from then on.
    pub fn answers(&mut self, start: &str, outputs: impl IntoIterator<Item = Output>) -> &mut Self {
        self.answers
            .get_mut()
            .insert(start.into(), outputs.into_iter().collect());
        self
    }

    /// Sets a secret.
    pub fn set_secret(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.secrets.insert(name.into(), value.to_string());
        self
    }

    /// What the plugin has logged.
    pub fn logged(&self) -> Vec<String> {
        self.log.borrow().clone()
    }

    /// The number of round trips since this was last asked.
    pub fn take_round_trips(&self) -> usize {
        self.round_trips.take()
    }

    /// The commands queried and the paths read or listed since this was last asked.
    pub fn take_requests(&self) -> Vec<String> {
        self.requests.take()
    }

    fn run(&self, command: &Command) -> Output {
        let granted = self.granted.allows_query(&command.argv)
            && command
                .env
                .iter()
                .all(|(name, _)| self.granted.allows_env(name));
        assert!(
            granted,
            "the capabilities do not cover the query: {command}"
        );
        let (line, mut answers) = (command.to_string(), self.answers.borrow_mut());
        self.requests.borrow_mut().push(line.clone());
        let outputs = answers
            .iter_mut()
            .rev()
            .find(|(start, _)| line.starts_with(*start));
        let output = outputs.and_then(|(_, outputs)| {
            if outputs.len() > 1 {
                outputs.pop_front()
            } else {
                outputs.front().cloned()
            }
        });
        output.unwrap_or(Output {
            status: Output::NOT_FOUND,
            ..Output::default()
        })
    }

    fn look<T>(&self, paths: &[&str], at: impl Fn(&str) -> T) -> Result<Vec<T>> {
        self.round_trips.update(|count| count + 1);
        for path in paths {
            assert!(
                self.granted.allows_read(path),
                "the capabilities do not cover reading {path}"
            );
        }
        self.requests.borrow_mut().extend(crate::strings(paths));
        Ok(paths.iter().map(|path| at(path)).collect())
    }
}

impl Machine for ScriptedMachine {
    fn query_all(&self, batch: &[Command]) -> Result<Vec<Output>> {
        self.round_trips.update(|count| count + 1);
        Ok(batch.iter().map(|command| self.run(command)).collect())
    }

    fn read_all(&self, paths: &[&str]) -> Result<Vec<Option<Vec<u8>>>> {
        self.look(paths, |path| self.files.get(path).cloned())
    }

    fn list_all(&self, paths: &[&str]) -> Result<Vec<Option<Vec<String>>>> {
        self.look(paths, |folder| {
            let below = self
                .files
                .keys()
                .filter_map(|path| path.strip_prefix(folder)?.strip_prefix('/'));
            let names: BTreeSet<&str> = below.filter_map(|rest| rest.split('/').next()).collect();
            (!names.is_empty()).then(|| names.into_iter().map(Into::into).collect())
        })
    }

    fn secret(&self, name: &str) -> Result<Option<String>> {
        assert!(
            self.granted.allows_secret(name),
            "the capabilities lack the secret {name}"
        );
        Ok(self.secrets.get(name).cloned())
    }

    fn log(&self, message: &str) {
        self.log.borrow_mut().push(message.into());
    }
}
