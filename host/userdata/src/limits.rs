//! How much bootstrap data may ask of the controller.

use std::fmt;

use crate::Error;

const MIB: usize = 1 << 20;

/// A bound on bootstrap data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// Bytes in one document: as given, and after gunzip, Jinja and YAML aliases.
    Document,
    /// Bytes in all files and included configurations together, decoded.
    Content,
    /// Levels of lists and maps.
    Nesting,
    /// Values in a document and all that it includes.
    Values,
    /// Levels of Ignition configurations that include each other.
    IncludeDepth,
    /// Included Ignition configurations.
    Includes,
    /// Instructions that a template may run. Each 64 bytes that it makes count as one more.
    TemplateSteps,
}

impl Limit {
    /// The most that is allowed.
    pub const fn value(self) -> usize {
        match self {
            Self::Document => 4 * MIB,
            Self::Content => 16 * MIB,
            Self::Nesting => 32,
            Self::Values | Self::TemplateSteps => 100_000,
            Self::IncludeDepth => 8,
            Self::Includes => 32,
        }
    }

    pub(crate) fn check(self, amount: usize) -> Result<(), Error> {
        if amount > self.value() {
            return Err(Error::TooLarge(self));
        }
        Ok(())
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value();
        match self {
            Self::Document => write!(f, "{} MiB for a document", value / MIB),
            Self::Content => write!(f, "{} MiB for all content together", value / MIB),
            Self::Nesting => write!(f, "{value} levels of nesting"),
            Self::Values => write!(f, "{value} values in a document"),
            Self::IncludeDepth => write!(f, "{value} levels of included configurations"),
            Self::Includes => write!(f, "{value} included configurations"),
            Self::TemplateSteps => write!(f, "{value} steps in a template"),
        }
    }
}

/// What has been used of [`Limit::Content`].
#[derive(Default)]
pub(crate) struct Budget {
    spent: usize,
}

impl Budget {
    pub fn left(&self) -> usize {
        Limit::Content.value().saturating_sub(self.spent)
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.spent = self.spent.saturating_add(bytes);
        Limit::Content.check(self.spent)
    }
}
