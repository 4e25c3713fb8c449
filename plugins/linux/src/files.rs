//! The files that one call looks at.

use std::borrow::Cow;

use keyway_sdk::{Machine, Result};

/// Those of the files asked for that exist.
pub struct Files(Vec<(&'static str, Vec<u8>)>);

impl Files {
    /// Takes one round trip.
    pub fn read(machine: &dyn Machine, paths: Vec<&'static str>) -> Result<Self> {
        let contents = machine.read_all(&paths)?;
        let found = paths.into_iter().zip(contents);
        let found = found.filter_map(|(path, content)| Some((path, content?)));
        Ok(Self(found.collect()))
    }

    pub fn has(&self, path: &str) -> bool {
        self.0.iter().any(|(own, _)| *own == path)
    }

    /// Empty for a missing file. One that is written back must keep bytes that are not UTF-8.
    pub fn bytes(&self, path: &str) -> &[u8] {
        let file = self.0.iter().find(|(own, _)| *own == path);
        file.map_or(&[], |(_, content)| content)
    }

    /// Empty for a missing file.
    pub fn text(&self, path: &str) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(path))
    }
}
