//! Versions of components.

use std::fmt;

use crate::{Problem, Result};

/// `major.minor.patch` with an optional suffix, such as `-rc.1` or `+k3s1`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
    /// Safe in an address or a file name.
    pub suffix: String,
}

impl Version {
    /// Reads a version, with or without its leading `v`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_prefix('v');
        let (numbers, suffix) = text.split_at(text.find(['-', '+', '~']).unwrap_or(text.len()));
        let mut numbers = numbers.split('.').map(|number| number.parse().ok());
        let (major, minor, patch) = (numbers.next()??, numbers.next()??, numbers.next()??);
        let plain = suffix
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-+~._".contains(c));
        (plain && numbers.next().is_none()).then(|| Self {
            major,
            minor,
            patch,
            suffix: suffix.into(),
        })
    }

    /// As [`Version::parse`], with a problem that names the component.
    pub fn named(component: &str, text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| {
            Problem::new(
                format!("\"{text}\" is not a version of {component}"),
                "give all three numbers, as in 1.2.3",
            )
        })
    }

    /// The first version in the output of `--version`.
    pub fn find(output: &str) -> Option<Self> {
        output.split([' ', ',', '\n']).find_map(Self::parse)
    }

    /// Whether this is the release line `major.minor` or a later one.
    pub fn at_least(&self, major: u32, minor: u32) -> bool {
        (self.major, self.minor) >= (major, minor)
    }

    /// The three numbers, for comparing.
    pub fn numbers(&self) -> (u32, u32, u32) {
        (self.major, self.minor, self.patch)
    }

    /// Refuses to take a node of Kubernetes `installed` back, or on by more than one minor version.
    pub fn ensure_may_follow(&self, installed: &Self) -> Result<()> {
        let (from, to) = (installed.tag(), self.tag());
        if self.numbers() < installed.numbers() {
            return Err(Problem::new(
                format!("the node has Kubernetes {from}, and cannot go back to {to}"),
                format!("ask for {from} or later, or replace the Machine"),
            ));
        }
        let (major, next) = (installed.major, installed.minor.saturating_add(1));
        if (self.major, self.minor) > (major, next) {
            return Err(Problem::new(
                format!("the node has Kubernetes {from}, and {to} would skip a minor version"),
                format!("upgrade to v{major}.{next} first"),
            ));
        }
        Ok(())
    }

    /// With a leading `v`.
    pub fn tag(&self) -> String {
        format!("v{self}")
    }
}

/// Without a leading `v`.
impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}.{}.{}{}",
            self.major, self.minor, self.patch, self.suffix
        )
    }
}
