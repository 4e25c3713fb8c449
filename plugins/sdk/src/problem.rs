//! The one error type of plugins.

use std::fmt;

/// The result of anything that a plugin does.
pub type Result<T> = std::result::Result<T, Problem>;

/// What is wrong and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub cause: String,
    pub remedy: String,
    /// Whether it may pass by itself.
    pub retry: bool,
}

impl Problem {
    /// A problem that stays until somebody acts. Both parts are one line, in lower case.
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            remedy: remedy.into(),
            retry: false,
        }
    }

    /// Marks the problem as one that may pass by itself.
    pub fn retry(self) -> Self {
        Self {
            retry: true,
            ..self
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.cause, self.remedy)
    }
}

impl std::error::Error for Problem {}
