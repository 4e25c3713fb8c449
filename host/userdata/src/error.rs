//! Why bootstrap data cannot be used. No message quotes the data.

use std::fmt;

use crate::Limit;

/// Keeps a refusal short enough for a condition.
const PROBLEMS_SHOWN: usize = 30;

/// Why bootstrap data cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The data is in none of the known formats.
    #[error("the bootstrap data is not cloud-config, Ignition or a #! script")]
    UnknownFormat,
    /// The data is past a limit.
    #[error("the bootstrap data is over the limit of {0}")]
    TooLarge(Limit),
    /// The data is not well-formed.
    #[error("the bootstrap data is not valid {language}: line {line}: {reason}")]
    Syntax {
        /// YAML, JSON or UTF-8.
        language: &'static str,
        /// Counted from 1, in the text that Jinja made if the data is a template.
        line: usize,
        /// What is wrong there.
        reason: String,
    },
    /// The Jinja template cannot be rendered.
    #[error("the bootstrap data's Jinja template fails at line {line}: {reason}")]
    Template {
        /// Counted from 1.
        line: usize,
        /// What is wrong there.
        reason: String,
    },
    /// Everything in the data that is invalid or cannot be carried out.
    #[error("the bootstrap data is refused: {}", list(.0))]
    Refused(Vec<Problem>),
    /// A download failed.
    #[error("cannot fetch {place} of the bootstrap data: {reason}")]
    Fetch {
        /// The key that holds the URL.
        place: String,
        /// What the fetcher said.
        reason: String,
    },
    /// Content is not what its hash promises.
    #[error("the content of {place} in the bootstrap data does not match its hash")]
    HashMismatch {
        /// The key that holds the URL.
        place: String,
    },
}

impl Error {
    /// What to do about it.
    pub fn remedy(&self) -> String {
        match self {
            Self::UnknownFormat => {
                "begin the data with #cloud-config or #!, or give Ignition JSON, and save it as UTF-8; MIME archives, #include and boot hooks are not supported"
            }
            Self::TooLarge(_) => "make the data smaller, and have a command download large files",
            Self::Syntax {
                language: "YAML", ..
            } => {
                "correct that line, with plain spaces for indentation and after colons; a command that holds ': ' or begins with '[' needs quotes"
            }
            Self::Syntax { .. } => "correct that line, and save the data as UTF-8",
            Self::Template { .. } => {
                "use a variable listed in docs/bootstrap-data.md, or put text that is not Jinja between {% raw %} and {% endraw %}"
            }
            Self::Refused(_) => {
                "correct or remove these parts of the bootstrap configuration; prepare disks beforehand, and use commands for what docs/bootstrap-data.md does not list"
            }
            Self::Fetch { .. } => "make the URL reachable from where Keyway runs",
            Self::HashMismatch { .. } => {
                "correct the hash, which covers the content after decompression, or restore the content"
            }
        }
        .to_owned()
    }

    /// Whether the same data may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Fetch { .. })
    }

    pub(crate) fn refused(place: &str, reason: &str) -> Self {
        Self::Refused(vec![Problem::new(place, reason)])
    }
}

/// One part of the data that is invalid or cannot be carried out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// A key such as `write_files[2].owner`, a path or a unit.
    pub place: String,
    /// The rest of a sentence about it.
    pub reason: String,
}

impl Problem {
    pub(crate) fn new(place: &str, reason: &str) -> Self {
        Self {
            place: place.to_owned(),
            reason: reason.to_owned(),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.place, self.reason)
    }
}

fn list(problems: &[Problem]) -> String {
    let mut shown: Vec<_> = problems
        .iter()
        .take(PROBLEMS_SHOWN)
        .map(Problem::to_string)
        .collect();
    if problems.len() > PROBLEMS_SHOWN {
        shown.push(format!("and {} more", problems.len() - PROBLEMS_SHOWN));
    }
    shown.join("; ")
}
